"""The native format: safetensors, with a version and a checksum. docs/files.md describes it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy

from .. import _core
from .._base.records import Record

VERSION = 2
# Public classes that a file may name.
KINDS = (
    "DiagGmm",
    "FullGmm",
    "ComplexGmm",
    "Stats",
    "AmDiagGmm",
    "AmStats",
    "Occupancies",
    "TransitionModel",
    "GmmHmm",
    "Aligner",
    "Verifier",
)
# One metadata key, because safetensors writes several in no fixed order.
_KEY = "gmmrs"
_MALFORMED = (LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def recognises(head: bytes) -> bool:
    return head[8:].startswith(b'{"') and not any(head[4:8])


@contextmanager
def malformed(kind: str) -> Iterator[None]:
    """Explains the errors of a record that lacks a part, or has one of the wrong type."""
    try:
        yield
    except _MALFORMED as error:
        raise ValueError(f"the file does not describe a {kind} ({error!r})") from None


def encode_record(kind: str, record: Record) -> bytes:
    # safetensors writes an array's memory as it lies.
    arrays = {name: np.asarray(array, order="C") for name, array in record.arrays.items()}
    description = {"version": VERSION, "kind": kind, "fields": record.fields}
    description["checksum"] = _checksum(description, arrays)
    # It makes three copies, and aborts if it cannot.
    _core.check_room(3 * sum(array.nbytes for array in arrays.values()))
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(description)})


def decode_record(data: bytes) -> tuple[str, Record]:
    _core.check_room(len(data))
    try:
        arrays = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"][_KEY])
        version = int(description["version"])
        stored = description.pop("checksum")
    except (safetensors.SafetensorError, *_MALFORMED, ValueError) as error:
        raise ValueError(f"the file is cut short, damaged or not from gmmrs ({error})") from None
    if version > VERSION:
        raise ValueError(f"the file has format version {version}; upgrade gmmrs to read it")
    if stored != _checksum(description, arrays):
        raise ValueError("the checksum does not match; the file was altered after it was saved")
    if description.get("kind") not in KINDS:
        raise ValueError(f"the file holds a {description.get('kind')}; upgrade gmmrs to read it")
    return description["kind"], Record(description.get("fields"), arrays)


def _checksum(description: dict[str, Any], arrays: dict[str, Any]) -> str:
    shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    crc = zlib.crc32(json.dumps([description, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name], crc)
    return f"{crc:08x}"
