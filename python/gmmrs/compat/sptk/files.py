"""SPTK's files, which are bare float64, so that only their sizes can show a wrong flag."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Doubles
from ..._base.atomic import check_not_input, check_writable, replacing
from ..._base.errors import about
from ...data.binary import Storage, read_raw
from ...formats.sptk import record_bytes
from ...io import sptk
from ...models.gmm import DiagGmm, FullGmm

# The longest vector whose length is suggested for a model file of the wrong size.
_LONGEST_GUESS = 4096


class _Vectors(Storage):
    def rows_in(self, size: int) -> int:
        if size % self.row_bytes:
            raise ValueError(
                f"it has {size} bytes, which ends in a partial vector of length "
                f"{self.row_shape[0]}; the data is cut short, or -l is wrong"
            )
        return size // self.row_bytes


def read_batches(path: str | None, length: int, size: int | None = None) -> Iterator[Doubles]:
    """The vectors of a file or of standard input, about `size` bytes at a time or all at once."""
    storage = _Vectors(np.dtype(np.float64), (length,))
    count = None if size is None else 1 + size // storage.row_bytes
    opened = nullcontext(sys.stdin.buffer) if path is None else open(path, "rb")  # noqa: SIM115
    with opened as file, about(path or "the input"):
        status = os.fstat(file.fileno())
        # A wrong -l then shows before any output.
        if stat.S_ISREG(status.st_mode):
            storage.rows_in(status.st_size - file.tell())
        yield from filter(len, read_raw(file, storage, count))


def read_vectors(path: str | None, length: int) -> Doubles:
    for vectors in read_batches(path, length):
        return vectors
    raise ValueError(f"{path or 'the input'} is empty")


def read_model(path: str, k: int, d: int, full: bool) -> DiagGmm | FullGmm:
    data = Path(path).read_bytes()
    with about(path):
        if len(data) != (expected := k * record_bytes(d, full)):
            sptk.check_version(data, d)
            kind = "full" if full else "diagonal"
            raise ValueError(
                f"{k} {kind} components of dimension {d} take {expected} bytes, but the file has "
                f"{len(data)}{_what_fits(len(data), k, d)}"
            )
        return sptk.decode(data, d, "full" if full else "diag")


def _what_fits(size: int, k: int, d: int) -> str:
    fits = []
    for full, flag in ((False, "without -f"), (True, "with -f")):
        if size and size % record_bytes(d, full) == 0:
            fits.append(f"-k {size // record_bytes(d, full)} {flag}")
        for length in range(1, _LONGEST_GUESS):
            if length != d and k * record_bytes(length, full) == size:
                fits.append(f"dimension {length} (see -l) {flag}")
    return f", which fits {' or '.join(fits)}" if fits else ""


def check_side_files(flags: SimpleNamespace, *paths: str | None) -> None:
    """Fails before any work if a side file cannot be written, or would replace an input."""
    data = sys.stdin.fileno() if flags.infile is None else flags.infile
    inputs = [data] if flags.start is None else [data, flags.start]
    for path in paths:
        if path is not None:
            check_not_input(path, inputs)
            check_writable(path)


def write(result: bytes, side_files: list[tuple[str | None, NDArray[Any]]]) -> None:
    sys.stdout.buffer.write(result)
    sys.stdout.flush()
    for path, values in side_files:
        if path is not None:
            with replacing(path, sync=False) as file:
                file.write(values.tobytes())
