"""Writes the items that `reader` reads."""

import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .reader import BINARY_HEADER, CELL, Floats

#: Enough digits to restore a float32 or a float64 exactly. Kaldi's seven are not.
DIGITS = {4: "%.9g ", 8: "%.17g "}


class Writer:
    """Writes items in binary or text. Floats are float32 unless `double` is given."""

    def __init__(self, stream: BinaryIO, binary: bool) -> None:
        self.binary = binary
        self.write = stream.write

    def header(self) -> None:
        if self.binary:
            self.write(BINARY_HEADER)

    def text(self, text: str) -> None:
        self.write(text.encode(errors="surrogateescape"))

    def token(self, token: str) -> None:
        self.text(token + " ")

    def newline(self) -> None:
        if not self.binary:
            self.write(b"\n")

    def line(self, token: str) -> None:
        """A token that ends a line of text."""
        self.text(token + (" " if self.binary else " \n"))

    def integer(self, value: int) -> None:
        self.write(struct.pack("<bi", 4, value) if self.binary else b"%d " % value)

    def integers(self, values: Sequence[int] | NDArray[np.integer[Any]]) -> None:
        if self.binary:
            cells = np.empty(len(values), CELL)
            cells["size"], cells["value"] = 4, values
            self.write(cells.view(np.uint8).data)
        else:
            self.text("%d " * len(values) % tuple(np.asarray(values).tolist()))

    def int_list(self, values: ArrayLike) -> None:
        """A binary list whose integers have no size bytes."""
        self.integer(np.size(values))
        self.write(np.asarray(values, "<i4").tobytes())

    def flags(self, value: int) -> None:
        self.write(struct.pack("<BH", 0xFE, value) if self.binary else b"%d " % value)

    def number(self, value: float, double: bool = False) -> None:
        array = stored([value], double)
        if self.binary:
            self.write(bytes([array.itemsize]) + array.tobytes())
        else:
            self.text(_digits(array))

    def vector(self, values: ArrayLike, double: bool = False) -> None:
        array = stored(values, double)
        if self.binary:
            self._raw(b"V", array.shape, array)
        else:
            self.text(f" [ {_digits(array)}]\n")

    def matrix(self, values: ArrayLike, double: bool = False) -> None:
        array = stored(values, double)
        if self.binary:
            # Kaldi's reader insists that an empty matrix has neither rows nor columns.
            self._raw(b"M", array.shape if array.size else (0, 0), array)
        elif array.size:
            self.text(" [" + "".join(f"\n  {_digits(row)}" for row in array) + "]\n")
        else:
            self.text(" [ ]\n")

    def symmetric(self, matrices: Floats, double: bool = False) -> None:
        """The lower triangle of each of a stack of matrices."""
        size = matrices.shape[-1]
        rows, columns = np.tril_indices(size)
        for triangle in stored(matrices[:, rows, columns], double):
            if self.binary:
                self._raw(b"P", (size,), triangle)
            else:
                lines = np.split(triangle, np.cumsum(np.arange(1, size)))
                self.text("[\n" + "\n".join(map(_digits, lines)) + "]\n")

    def _raw(self, kind: bytes, sizes: tuple[int, ...], array: Floats) -> None:
        width = b"F" if array.itemsize == 4 else b"D"
        self.write(width + kind + b" " + b"".join(struct.pack("<bi", 4, size) for size in sizes))
        self.write(array.reshape(-1).view(np.uint8).data)


def stored(values: ArrayLike, double: bool = False) -> Floats:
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


def _digits(values: Floats) -> str:
    return DIGITS[values.itemsize] * len(values) % tuple(values.tolist())
