"""Files of numbers as they lie in memory: `.npy`, `.npz` and raw floats."""

import errno
import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.arrays import as_count
from .._base.errors import about, rows_from
from .batches import BATCH_BYTES, Batch, Origin
from .columns import Choice
from .frames import pick

NPY_MAGIC = b"\x93NUMPY"
# Far more columns than any mixture has: a larger number is a damaged header.
MAX_WIDTH = 1 << 20
# Room for the names of some thousands of fields. NumPy parses a header as Python, slowly.
_MAX_HEADER_BYTES = 1 << 18


class Storage(NamedTuple):
    """How a matrix is stored."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    """Empty for a vector or an array of records."""
    n_rows: int | None = None
    """Unknown for raw floats."""
    by_column: bool = False
    options: str = "--dim or --dtype"
    """Those that describe raw floats, for an error to blame."""

    @classmethod
    def of_raw(cls, dim: int, dtype: DTypeLike) -> "Storage":
        try:
            kind = np.dtype(dtype)
        except (TypeError, SyntaxError):
            kind = np.dtype(object)
        if kind.kind not in "iufc":
            raise ValueError(
                f"dtype must be a type of number, such as float32 or >f8, not {dtype!r}"
            )
        if as_count(dim, "dim") > MAX_WIDTH:
            raise ValueError(f"dim must be at most {MAX_WIDTH}, not {dim}")
        return cls(kind, (int(dim),))

    @classmethod
    def of_npy(cls, file: IO[bytes]) -> "Storage":
        """Reads a header, and leaves the file at the first row."""
        try:
            shape, by_column, dtype = _read_npy_header(file)
        except Exception as error:  # NumPy lets the errors of Python's own parser through.
            raise ValueError(f"not a .npy file, or its header is damaged ({error})") from None
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded; save numbers")
        if len(shape) not in (1, 2) or min(shape) < 0 or not dtype.itemsize or dtype.shape:
            raise ValueError(f"the data must have shape (rows, columns), not {shape + dtype.shape}")
        if not 0 < math.prod(shape[1:]) <= MAX_WIDTH:
            raise ValueError(f"rows must have from 1 to {MAX_WIDTH} columns, not {shape[1]}")
        return cls(dtype, shape[1:], shape[0], by_column and len(shape) == 2)

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)

    @property
    def batch_rows(self) -> int:
        # Integers and half floats grow to 8 bytes each when they are read.
        single = self.dtype.kind == "f" and self.dtype.itemsize == 4
        size = self.dtype.itemsize if single else max(self.dtype.itemsize, 8)
        return max(1, BATCH_BYTES // (size * math.prod(self.row_shape)))

    def rows_in(self, size: int) -> int:
        """The number of rows, if `size` bytes hold all of them."""
        count, extra = divmod(size, self.row_bytes)
        if self.n_rows is None and extra:
            raise ValueError(
                f"the last row is incomplete: row {count} has {extra} of {self.row_bytes} bytes; "
                f"the data is cut short, or {self.options} is wrong"
            )
        if self.n_rows is not None and count < self.n_rows:
            raise ValueError(f"the file is cut short: row {count} of {self.n_rows} is incomplete")
        if self.n_rows is not None and size > self.n_rows * self.row_bytes:
            raise ValueError(f"more data follows the {self.n_rows} rows; save one array to a file")
        return count

    def batch(self, values: NDArray[Any], origin: Origin, start: int, choice: Choice) -> Batch:
        """A vector in a file is a column, unless it is just one row of the model's width."""
        if values.ndim == 1 and not self.dtype.names and self.n_rows != choice.width:
            values = values[:, None]
        with rows_from(start):
            rows, names, kept = pick(values, choice)
        return origin.batch(rows, start, names, kept)


def _read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    version, _ = npy.read_magic(file)
    size = int.from_bytes(file.read(2 if version == 1 else 4), "little")
    if not 1 <= version <= 3 or size > _MAX_HEADER_BYTES:
        raise ValueError(f"version {version}, {size} bytes")
    text = file.read(size).decode("utf-8" if version == 3 else "latin-1")
    # NumPy has a public reader for Latin-1 alone, in which escapes can spell any name.
    header = text.encode("latin-1", "backslashreplace")
    stream = io.BytesIO(len(header).to_bytes(4, "little") + header)
    return npy.read_array_header_2_0(stream, max_header_size=len(header))


def read_raw(file: IO[bytes], storage: Storage, n_rows: int | None) -> Iterator[NDArray[Any]]:
    """The rest of a file or a pipe, `n_rows` at a time or all at once. There is always an array."""
    # The first row of a matrix that is stored by column ends near the end of the file.
    wanted = -1 if n_rows is None or storage.by_column else n_rows * storage.row_bytes
    size = 0
    while True:
        data = file.read(wanted)
        size += len(data)
        is_last = len(data) != wanted
        if is_last:
            storage.rows_in(size)
        if data or not size:
            shape = (len(data) // storage.row_bytes, *storage.row_shape)
            yield np.ndarray(shape, storage.dtype, data, order="F" if storage.by_column else "C")
        if is_last:
            return


def in_order(file: IO[bytes], storage: Storage, origin: Origin, choice: Choice) -> Iterator[Batch]:
    """The rows of a pipe, a compressed file or a member of an archive, none of which can seek."""
    start = 0
    for values in read_raw(file, storage, storage.batch_rows):
        yield storage.batch(values, origin, start, choice)
        start += len(values)


@dataclass(frozen=True)
class MatrixFile:
    """Some or all of the rows of a file on disk. Any of them can be read at any time."""

    path: str
    origin: Origin
    storage: Storage
    offset: int
    rows: range
    stamp: tuple[int, int]
    rereadable = True

    @classmethod
    def open(cls, path: str, origin: Origin, raw: Storage | None = None) -> "MatrixFile":
        with open(path, "rb") as file, about(origin.place):
            storage = raw or Storage.of_npy(file)
            count = storage.rows_in(os.fstat(file.fileno()).st_size - file.tell())
            storage = storage._replace(n_rows=count)
            return cls(path, origin, storage, file.tell(), range(count), _stamp(file))

    def batches(self, choice: Choice) -> Iterator[Batch]:
        step = self.storage.batch_rows
        with open(self.path, "rb") as file, about(self.origin.place):
            for start in self.rows[::step] or [self.rows.start]:
                values = self._read(file, start, min(step, self.rows.stop - start))
                if _stamp(file) != self.stamp:
                    raise ValueError("the file changed while it was in use")
                yield self.storage.batch(values, self.origin, start, choice)

    def _read(self, file: Any, start: int, count: int) -> NDArray[Any]:
        storage = self.storage
        if not storage.by_column:
            values = np.empty((count, *storage.row_shape), storage.dtype)
            file.seek(self.offset + start * storage.row_bytes)
            file.readinto(values.reshape(-1).view(np.uint8))
            return values
        values = np.empty((*storage.row_shape, count), storage.dtype)
        for index, column in enumerate(values):
            position = index * (storage.n_rows or 0) + start
            file.seek(self.offset + position * storage.dtype.itemsize)
            file.readinto(column.view(np.uint8))
        return values.T


@dataclass(frozen=True)
class NpzFile:
    """Each array is an utterance, unless one `member` is named."""

    path: str
    place: str
    member: str | None = None
    rereadable = False

    def batches(self, choice: Choice) -> Iterator[Batch]:
        import zipfile
        import zlib

        damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                if self.member is not None and self.member not in members:
                    raise ValueError(f"{self.place}: there is no array named {self.member!r}")
                keys = list(members) if self.member is None else [self.member]
                for key in keys:
                    origin = Origin(key, f"{self.place}: array {key}")
                    with archive.open(members[key]) as file, about(origin.place):
                        storage = Storage.of_npy(file)
                        if len(keys) > 1:
                            self._check_is_utterance(storage, choice)
                        yield from in_order(file, storage, origin, choice)
        except (*damage, OSError) as error:
            # A damaged directory can point before the start of the file.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise ValueError(f"{self.place}: the file is cut short or damaged ({error})") from None

    def _check_is_utterance(self, storage: Storage, choice: Choice) -> None:
        if storage.n_rows and not (storage.row_shape or storage.dtype.names or choice.width == 1):
            raise ValueError(
                f"an utterance must have shape (rows, columns), not ({storage.n_rows},); "
                f"to read one array, write {self.place}:NAME"
            )


def _stamp(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
