"""Writes the items that `reader` reads."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats
from .reader import as_bytes

#: Enough digits to restore a float32 or a float64 exactly. Kaldi's seven are not.
DIGITS = {4: "%.9g ", 8: "%.17g "}

# A four-byte number in a binary file, behind the byte that gives its size.
_CELL = np.dtype([("size", "u1"), ("value", "<i4")])
_INTEGER = struct.Struct("<bi")
# A pdf's record is a few kilobytes, which is too little for a system call of its own.
_PIECES_AT_ONCE = 256


class Writer:
    """Writes items in binary or text. Floats are float32 unless `double` is given."""

    def __init__(self, stream: BinaryIO, binary: bool) -> None:
        self.binary = binary
        self.write = stream.write

    def header(self) -> None:
        if self.binary:
            self.write(b"\0B")

    def text(self, text: str) -> None:
        self.write(as_bytes(text))

    def token(self, token: str) -> None:
        self.text(token + " ")

    def newline(self) -> None:
        if not self.binary:
            self.write(b"\n")

    def line(self, token: str) -> None:
        self.write(self.encode_line(token))

    def integer(self, value: int) -> None:
        self.write(self.encode_integer(value))

    def integers(self, values: Sequence[int] | NDArray[np.integer[Any]]) -> None:
        if self.binary:
            cells = np.empty(len(values), _CELL)
            cells["size"] = 4
            cells["value"] = values
            self.write(cells.view(np.uint8).data)
        else:
            self.text("%d " * len(values) % tuple(np.asarray(values).tolist()))

    def int_list(self, values: ArrayLike) -> None:
        """A binary list whose integers have no size bytes."""
        self.integer(np.size(values))
        self.write(np.asarray(values, "<i4").tobytes())

    def number(self, value: float, double: bool = False) -> None:
        array = stored([value], double)
        self.write(bytes([array.itemsize]) + array.tobytes() if self.binary else _digits(array))

    def vector(self, values: ArrayLike, double: bool = False) -> None:
        self._array(stored(values, double))

    def matrix(self, values: ArrayLike, double: bool = False) -> None:
        self._array(stored(values, double))

    def _array(self, array: Floats) -> None:
        if self.binary:
            self.write(_binary_head(array))
            self.write(array.reshape(-1).view(np.uint8).data)
        else:
            self.write(_as_text(array))

    def interleave(self, *fields: Iterable[bytes]) -> None:
        """Writes records, each of the next piece of every field, until one field runs out."""
        pieces = chain.from_iterable(zip(*fields, strict=False))
        while data := b"".join(islice(pieces, _PIECES_AT_ONCE)):
            self.write(data)

    def encode_line(self, token: str) -> bytes:
        """A token that ends a line of text."""
        return as_bytes(token) + (b" " if self.binary else b" \n")

    def encode_integer(self, value: int) -> bytes:
        return _INTEGER.pack(4, value) if self.binary else b"%d " % value

    def encode_flags(self, value: int) -> bytes:
        return struct.pack("<BH", 0xFE, value) if self.binary else b"%d " % value

    def encode_parts(self, token: str, array: Floats, sizes: Sequence[int]) -> Iterator[bytes]:
        """`token` and a part of `array`, for consecutive parts of these sizes.

        A part of a stack of symmetric matrices is their lower triangles, one after another.
        """
        prefix = as_bytes(token + " ")
        heads: dict[int, bytes] = {}
        for start, stop in pairwise(accumulate(sizes, initial=0)):
            part = array[start:stop]
            if array.ndim == 3:
                yield prefix + self._encode_triangles(part)
            elif not self.binary:
                yield prefix + _as_text(part)
            else:
                if len(part) not in heads:
                    heads[len(part)] = prefix + _binary_head(part)
                yield heads[len(part)] + part.tobytes()

    def _encode_triangles(self, matrices: Floats) -> bytes:
        size = matrices.shape[-1]
        rows, columns = np.tril_indices(size)
        triangles = matrices[:, rows, columns]
        if self.binary:
            head = _type_letter(matrices) + b"P " + self.encode_integer(size)
            return b"".join(head + triangle.tobytes() for triangle in triangles)
        row_starts = np.cumsum(np.arange(1, size))
        lines = (b"\n".join(map(_digits, np.split(each, row_starts))) for each in triangles)
        return b"".join(b"[\n%b]\n" % text for text in lines)


def stored(values: ArrayLike, double: bool = False) -> Floats:
    """`values` in the precision in which they are written."""
    dtype = np.dtype("<f8" if double else "<f4")
    if isinstance(values, np.ndarray) and values.dtype == dtype:
        return np.ascontiguousarray(values)
    try:
        with np.errstate(over="raise"):
            return np.ascontiguousarray(values, dtype)
    except FloatingPointError:
        raise ValueError(
            "a number is too large for Kaldi's float32 format; rescale the features"
        ) from None


def _type_letter(array: Floats) -> bytes:
    return b"F" if array.itemsize == 4 else b"D"


def _binary_head(array: Floats) -> bytes:
    if array.ndim == 1:
        return _type_letter(array) + b"V " + _INTEGER.pack(4, len(array))
    # Kaldi's reader insists that an empty matrix has neither rows nor columns.
    rows, columns = array.shape if array.size else (0, 0)
    return _type_letter(array) + b"M " + _INTEGER.pack(4, rows) + _INTEGER.pack(4, columns)


def _as_text(array: Floats) -> bytes:
    if array.ndim == 1 or not array.size:
        return b" [ %b]\n" % _digits(array.ravel())
    return b" [%b]\n" % b"".join(b"\n  " + _digits(row) for row in array)


def _digits(values: Floats) -> bytes:
    return (DIGITS[values.itemsize] * len(values) % tuple(values.tolist())).encode()
