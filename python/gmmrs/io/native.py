"""The codec between the native format and the classes that it may hold."""

import gmmrs

from .._base.records import Saveable
from ..formats.native import KINDS, decode_record, encode_record, malformed
from ..formats.native import recognises as recognises


def encode(value: Saveable) -> bytes:
    kind = next(cls.__name__ for cls in type(value).__mro__ if cls.__name__ in KINDS)
    return encode_record(kind, value._to_record())


def decode(data: bytes) -> Saveable:
    name, record = decode_record(data)
    kind: type[Saveable] = getattr(gmmrs, name)
    with malformed(name):
        return kind._from_record(record)
