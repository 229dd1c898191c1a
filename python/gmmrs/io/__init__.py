"""Saving and loading, in the native format and in those of other programs.

A format is a module with `encode(value, **options) -> bytes`, `decode(data, **options)` and
`recognises(head) -> bool`, where `head` is the start of a file.
"""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from .._base.atomic import replacing
from .._base.errors import about
from .._base.records import PathLike, Saveable
from .._base.records import Record as Record  # Pickles from 0.1.0 look for it here.

FORMATS = {
    "gmmrs": ".native",
    "kaldi": ".kaldi.objects",
    "sptk": ".sptk",
    "sptk3": ".sptk3",
}
# A file is read whole, so a wrong name must not be able to fill the memory.
MAX_FILE_BYTES = 1 << 32
_TOO_LARGE = f"a model file may have at most {MAX_FILE_BYTES >> 30} GiB"
# Enough for every format to recognise its own.
_HEAD_BYTES = 64


def save(value: Saveable, path: PathLike, format: str, **options: Any) -> None:
    codec = _codec(format)
    data = codec.encode(value, **options)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{_TOO_LARGE}, and this one would have {len(data) / 2**30:.1f}")
    if format == "kaldi":
        # Rounding to float32 can leave a model that is not valid.
        with about("the file would not load, so it was not written"):
            codec.decode(data)
    with replacing(path) as file:
        file.write(data)


def load(path: PathLike, format: str | None = None, **options: Any) -> Any:
    """Reads what `save` wrote. The file's content tells its format, unless that is SPTK's."""
    codec = None if format is None else _codec(format)
    with Path(path).open("rb") as file, about(os.fspath(path)):
        head = file.read(_HEAD_BYTES)
        if not head:
            raise ValueError("the file is empty")
        codec = codec or next((c for c in map(_codec, FORMATS) if c.recognises(head)), None)
        if codec is None:
            raise ValueError(
                "not a gmmrs or Kaldi model file, or its start is damaged; "
                "an SPTK file needs its format and its number of features to be given"
            )
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise ValueError(_TOO_LARGE)
        return codec.decode(head + file.read(), **options)


def _codec(format: str) -> ModuleType:
    if format not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    return import_module(FORMATS[format], __name__)
