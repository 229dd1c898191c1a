"""Files of numbers as they lie in memory: `.npy`, `.npz` and raw floats."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import RowError, about
from .blocks import BLOCK_BYTES, Block, Origin
from .columns import Choice

NPY_MAGIC = b"\x93NUMPY"
MAX_WIDTH = 1 << 20


class Layout(NamedTuple):
    """How a matrix is stored."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    """Empty for a vector or an array of records."""
    n_rows: int | None = None
    """Unknown for raw floats."""
    by_column: bool = False

    @classmethod
    def of_npy(cls, file: IO[bytes]) -> "Layout":
        """Reads a header, and leaves the file at the first row."""
        npy = np.lib.format
        try:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(file)
        except Exception as error:  # NumPy lets the errors of Python's own parser through.
            raise ValueError(f"not a .npy file, or its header is damaged ({error})") from None
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded; save numbers")
        if len(shape) not in (1, 2) or min(shape) < 0 or not dtype.itemsize:
            raise ValueError(f"the data must have shape (rows, columns), not {shape}")
        if not 0 < math.prod(shape[1:]) <= MAX_WIDTH:
            raise ValueError(f"rows must have from 1 to {MAX_WIDTH} columns, not {shape[1]}")
        return cls(dtype, shape[1:], shape[0], by_column and len(shape) == 2)

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)

    @property
    def block_rows(self) -> int:
        # Integers and half floats grow to 8 bytes each when they are read.
        single = self.dtype.kind == "f" and self.dtype.itemsize == 4
        size = self.dtype.itemsize if single else max(self.dtype.itemsize, 8)
        return max(1, BLOCK_BYTES // (size * math.prod(self.row_shape)))

    def rows_in(self, size: int) -> int:
        """The number of rows, if `size` bytes hold all of them."""
        count, extra = divmod(size, self.row_bytes)
        if self.n_rows is None and extra:
            raise ValueError(
                f"the last row is incomplete: row {count} has {extra} of {self.row_bytes} bytes; "
                "the data is cut short, or --dim or --dtype is wrong"
            )
        if self.n_rows is not None and count < self.n_rows:
            raise ValueError(f"the file is cut short: row {count} of {self.n_rows} is incomplete")
        if self.n_rows is not None and size > self.n_rows * self.row_bytes:
            raise ValueError(f"more data follows the {self.n_rows} rows; save one array to a file")
        return count

    def block(self, values: NDArray[Any], origin: Origin, choice: Choice) -> Block:
        """A vector in a file is a column, unless it is just one row of the model's width."""
        if values.ndim == 1 and not self.dtype.names and self.n_rows != choice.width:
            values = values[:, None]
        try:
            rows, names = choice.rows(values)
        except RowError as error:
            raise RowError(origin.start + error.row, error.fault) from None
        return Block(rows, origin, names)


@dataclass(frozen=True)
class MatrixFile:
    """Some or all of the rows of a file on disk. Any of them can be read at any time."""

    path: str
    origin: Origin
    layout: Layout
    offset: int
    span: range
    stamp: tuple[int, int]
    rereadable = True

    @classmethod
    def open(cls, path: str, origin: Origin, raw: Layout | None = None) -> "MatrixFile":
        with open(path, "rb") as file, about(origin.place):
            layout, stamp = raw or Layout.of_npy(file), _stamp(file)
            count = layout.rows_in(stamp[0] - file.tell())
            layout = layout._replace(n_rows=count)
            return cls(os.path.abspath(path), origin, layout, file.tell(), range(count), stamp)

    def blocks(self, choice: Choice) -> Iterator[Block]:
        step = self.layout.block_rows
        with open(self.path, "rb") as file, about(self.origin.place):
            for start in self.span[::step] or [self.span.start]:
                values = self._read(file, start, min(step, self.span.stop - start))
                if _stamp(file) != self.stamp:
                    raise ValueError("the file changed while it was in use")
                yield self.layout.block(values, self.origin._replace(start=start), choice)

    def _read(self, file: Any, start: int, count: int) -> NDArray[Any]:
        dtype, row_shape, n_rows, by_column = self.layout
        if not by_column:
            values = np.empty((count, *row_shape), dtype)
            file.seek(self.offset + start * self.layout.row_bytes)
            file.readinto(values.reshape(-1).view(np.uint8))
            return values
        values = np.empty((*row_shape, count), dtype)
        for index, column in enumerate(values):
            file.seek(self.offset + (index * (n_rows or 0) + start) * dtype.itemsize)
            file.readinto(column.view(np.uint8))
        return values.T


def stream(file: IO[bytes], layout: Layout, origin: Origin, choice: Choice) -> Iterator[Block]:
    """The rows of a pipe or of a member of an archive, which can only be read in order."""
    # The first row of a matrix that is stored by column ends near the end of the file.
    wanted = -1 if layout.by_column else layout.block_rows * layout.row_bytes
    size = 0
    while True:
        data = file.read(wanted)
        start, size, last = size // layout.row_bytes, size + len(data), len(data) != wanted
        if last:
            layout.rows_in(size)
        if data or not size:
            shape = (len(data) // layout.row_bytes, *layout.row_shape)
            values = np.ndarray(shape, layout.dtype, data, order="F" if layout.by_column else "C")
            yield layout.block(values, origin._replace(start=start), choice)
        if last:
            return


@dataclass(frozen=True)
class NpzFile:
    """Each array is an utterance, unless one `member` is named."""

    path: str
    place: str
    member: str | None = None
    rereadable = False

    def blocks(self, choice: Choice) -> Iterator[Block]:
        import zipfile
        import zlib

        try:
            with zipfile.ZipFile(self.path) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                if self.member is not None and self.member not in members:
                    raise ValueError(f"{self.place}: there is no array named {self.member!r}")
                keys = list(members) if self.member is None else [self.member]
                for key in keys:
                    origin = Origin(key, f"{self.place}: array {key}")
                    with archive.open(members[key]) as file, about(origin.place):
                        layout = Layout.of_npy(file)
                        if len(keys) > 1:
                            self._check_is_utterance(layout, choice)
                        yield from stream(file, layout, origin, choice)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"{self.place}: the file is cut short or damaged ({error})") from None

    def _check_is_utterance(self, layout: Layout, choice: Choice) -> None:
        if layout.n_rows and not (layout.row_shape or layout.dtype.names or choice.width == 1):
            raise ValueError(
                f"an utterance must have shape (rows, columns), not ({layout.n_rows},); "
                f"to read one array, write {self.place}:NAME"
            )


def _stamp(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
