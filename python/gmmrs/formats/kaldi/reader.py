"""The items that Kaldi's files are made of: tokens, numbers, vectors and matrices."""

import io
import os
import re
import stat
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from . import compressed

Floats = NDArray[np.floating[Any]]

BINARY_HEADER = b"\0B"
#: A four-byte number in a binary file, behind the byte that gives its size.
CELL = np.dtype([("size", "u1"), ("value", "<i4")])

_FLOAT_TYPES: dict[str, np.dtype[Any]] = {"F": np.dtype("<f4"), "D": np.dtype("<f8")}
_SPACE = re.compile(rb"\s*")
_WORD = re.compile(rb"\s*(\S*)")
_LONGEST_WORD = 4096
_SMALLEST_READ = 1 << 16
_LARGEST_READ = 1 << 24


class FormatError(ValueError):
    """A file is not what Kaldi would have written. The message names the file and the byte."""


class Reader:
    """Reads items from a file or a pipe, in the mode that `header` last found.

    Memory is taken only for bytes that are there, whatever a size field claims.
    """

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self.binary = False
        self._stream = stream
        self._data = b""
        self._at = 0
        self._size = _file_size(stream)
        #: The position in the file of the first byte of `_data`.
        self._start = 0 if self._size is None else stream.tell()

    def error(self, problem: str) -> FormatError:
        place = f"{self.name}, " * bool(self.name) + f"byte {self._start + self._at}"
        return FormatError(f"{place}: {problem}")

    def seek(self, position: int) -> None:
        if not self._start <= position <= self._start + len(self._data):
            self._start, self._data = self._stream.seek(position), b""
        self._at = position - self._start

    def _fill(self, count: int) -> bool:
        """Buffers `count` bytes, or all that remain, and tells whether there were enough."""
        missing = count - (len(self._data) - self._at)
        if missing > 0:
            parts = [self._data[self._at :]]
            while missing > 0 and (
                part := self._stream.read(min(max(missing, _SMALLEST_READ), _LARGEST_READ))
            ):
                parts.append(part)
                missing -= len(part)
            self._start, self._data, self._at = self._start + self._at, b"".join(parts), 0
        return missing <= 0

    def peek(self, count: int) -> memoryview:
        """The next `count` bytes, or as many as remain."""
        self._fill(count)
        return memoryview(self._data)[self._at : self._at + count]

    def require(self, count: int) -> None:
        """Fails unless `count` more bytes exist."""
        if self._at + count <= len(self._data):
            return
        in_file = self._size is None or self._start + self._at + count <= self._size
        if not (in_file and self._fill(count)):
            raise self.error(f"{count} more bytes are needed, so the data is cut short or damaged")

    def take(self, count: int) -> bytes:
        self.require(count)
        self._at += count
        return self._data[self._at - count : self._at]

    def array(self, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        """`count` raw values, as a read-only view that may not be aligned."""
        if count < 0:
            raise self.error(f"a size is {count}, so the data is damaged")
        self.require(count * dtype.itemsize)
        values = np.frombuffer(self._data, dtype, count, self._at)
        self._at += values.nbytes
        return values

    def until(self, end: bytes) -> bytes:
        """The bytes before the next `end`, which is consumed too."""
        parts = []
        while (stop := self._data.find(end, self._at)) < 0:
            parts.append(self._data[self._at :])
            self._at = len(self._data)
            if not self._fill(1):
                raise self.error(
                    f"no {end.decode()!r} ends the last item, so the data is cut short"
                )
        parts.append(self._data[self._at : stop])
        self._at = stop + 1
        return b"".join(parts)

    def at_end(self) -> bool:
        """Skips white space and tells whether that was all."""
        while self._fill(1):
            self._at = _SPACE.match(self._data, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._data):
                return False
        return True

    def header(self) -> None:
        """Finds out whether what follows is binary or text."""
        self.binary = self.peek(2) == BINARY_HEADER
        if self.binary:
            self._at += 2

    def peek_token(self) -> str:
        """The next word, or "" at the end."""
        while True:
            match = _WORD.match(self._data, self._at)
            assert match is not None
            if len(match[1]) > _LONGEST_WORD:
                raise self.error(f"expected a word, found {match[1][:20]!r} and more")
            self._at = match.start(1)
            if match.end() < len(self._data) or not self._fill(len(match[1]) + 1):
                return match[1].decode(errors="surrogateescape")

    def token(self) -> str:
        """The next word. One byte of white space after it is consumed, unless it ends a line."""
        word = self.peek_token()
        self._at += len(word.encode(errors="surrogateescape"))
        if self._data[self._at : self._at + 1] in (b" ", b"\t"):
            self._at += 1
        return word

    def expect(self, *tokens: str) -> str:
        """The next word, which must be one of `tokens`."""
        usual = tokens[0].encode() + b" "
        if self._data.startswith(usual, self._at):
            self._at += len(usual)
            return tokens[0]
        if (word := self.peek_token()) not in tokens:
            found = ascii(word[:30]) if word else "the end, so the data is cut short"
            raise self.error(f"expected {' or '.join(tokens)}, found {found}")
        return self.token()

    def accept(self, token: str) -> bool:
        """Consumes `token` if it comes next."""
        return self.peek_token() == token and bool(self.token())

    def parse(self, words: list[bytes] | list[str], dtype: type[np.number[Any]]) -> NDArray[Any]:
        """The numbers that some words of text spell."""
        try:
            with np.errstate(over="ignore"):
                return np.array(words, dtype)
        except (ValueError, OverflowError) as error:
            raise self.error(f"the text before here has a bad number ({error})") from None

    def cells(self, count: int) -> NDArray[np.int32]:
        """`count` binary four-byte numbers, as integers."""
        cells = self.array(CELL, count)
        if (cells["size"] != 4).any():
            raise self.error("expected four-byte numbers before here")
        return cells["value"].astype(np.int32)

    def integers(self, count: int) -> NDArray[np.int32]:
        if self.binary:
            return self.cells(count)
        return np.array([self.integer() for _ in range(count)], np.int32)

    def integer(self) -> int:
        if not self.binary:
            return int(self.parse([self.token()], np.int32)[0])
        cell = self.take(5)
        if cell[0] != 4:
            raise self.error("expected an integer before here")
        return int.from_bytes(cell[1:], "little", signed=True)

    def count(self) -> int:
        """An integer that is a size."""
        if (value := self.integer()) < 0:
            raise self.error(f"a size is {value}, so the data is damaged")
        return value

    def flags(self) -> int:
        if not self.binary:
            return self.integer()
        cell = self.take(3)
        if cell[0] != 0xFE:
            raise self.error("expected flags before here")
        return int.from_bytes(cell[1:], "little")

    def number(self) -> float:
        if not self.binary:
            return float(self.parse([self.token()], np.float64)[0])
        if (size := self.take(1)[0]) not in (4, 8):
            raise self.error("expected a floating-point number before here")
        return float(self.array(np.dtype(f"<f{size}"), 1)[0])

    def int_list(self) -> NDArray[np.int32]:
        """A binary list whose integers have no size bytes."""
        return self.array(np.dtype("<i4"), self.count())

    def vector(self) -> Floats:
        if self.binary:
            return self.array(_FLOAT_TYPES[self.expect("FV", "DV")[0]], self.count())
        return self.parse(self._bracketed().split(), np.float64)

    def matrix(self) -> Floats:
        if not self.binary:
            return self._text_matrix()
        kind = self.expect("FM", "DM", *compressed.KINDS)
        if kind in compressed.KINDS:
            return compressed.read(self, kind)
        rows, columns = self.count(), self.count()
        return self.array(_FLOAT_TYPES[kind[0]], rows * columns).reshape(rows, columns)

    def _text_matrix(self) -> Floats:
        lines = self._bracketed().replace(b";", b"\n").splitlines()
        rows = [row for line in lines if (row := line.split())]
        for index, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise self.error(
                    f"row {index} of the last matrix has {len(row)} numbers, not {len(rows[0])}"
                )
        values = self.parse([word for row in rows for word in row], np.float64)
        return values.reshape(len(rows), len(rows[0]) if rows else 0)

    def symmetric(self, count: int, size: int) -> Floats:
        """`count` packed lower triangles, as an array of shape (count, size, size)."""
        entries = size * (size + 1) // 2
        if not count * size:
            return np.empty((0, 0, 0))
        triangles = []
        for _ in range(count):
            if self.binary:
                dtype, found = _FLOAT_TYPES[self.expect("FP", "DP")[0]], self.count()
                triangles.append(self.array(dtype, found * (found + 1) // 2))
            else:
                triangles.append(self.vector())
            if len(triangles[-1]) != entries:
                raise self.error(f"expected a symmetric matrix of size {size} before here")
        rows, columns = np.tril_indices(size)
        matrices = np.empty((count, size, size))
        matrices[:, rows, columns] = matrices[:, columns, rows] = np.array(triangles)
        return matrices

    def _bracketed(self) -> bytes:
        if self.at_end() or bytes(self.peek(1)) != b"[":
            self.expect("[")
        self._at += 1
        return self.until(b"]")


def _file_size(stream: BinaryIO) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except io.UnsupportedOperation:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
