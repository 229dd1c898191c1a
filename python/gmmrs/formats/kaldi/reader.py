"""The items that Kaldi's files are made of: tokens, numbers, vectors and matrices."""

import io
import os
import stat
from typing import BinaryIO, Self

from ... import _core


class FormatError(ValueError):
    """A file is not what Kaldi would have written. The message names the file and the byte."""


class Reader(_core.KaldiReader):
    """Reads items from an unbuffered file or pipe, in the mode that `header` last found.

    It waits for no byte that the present item does not need, and takes memory only for bytes that
    are there, whatever a size field claims.
    """

    name: str

    def __new__(cls, stream: BinaryIO, name: str) -> Self:
        size = _file_size(stream)
        start = 0 if size is None else stream.tell()
        reader = super().__new__(cls, stream, printable(name), start, size)
        reader.name = name
        return reader


def as_text(raw: bytes) -> str:
    """A key or a file name, which to Kaldi is any bytes, as text that `as_bytes` restores."""
    return raw.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def printable(text: str) -> str:
    return as_bytes(text).decode(errors="backslashreplace")


def _file_size(stream: BinaryIO) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except io.UnsupportedOperation:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
