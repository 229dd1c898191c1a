"""SPTK's files, which are bare float64, so that only their sizes can show a wrong flag."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Doubles
from ..._base.atomic import replacing
from ..._base.errors import about
from ...io import sptk
from ...models.gmm import Gmm


def blocks(path: str | None, length: int, size: int | None = None) -> Iterator[Doubles]:
    """The vectors of a file or of standard input, about `size` bytes at a time or all at once."""

    def check(total: int) -> None:
        if total % (8 * length):
            raise ValueError(
                f"{path or 'the input'} has {total} bytes, which ends in a partial vector of "
                f"length {length}; the data is cut short, or -l is wrong"
            )

    wanted, total = -1 if size is None else -(-size // (8 * length)) * 8 * length, 0
    with nullcontext(sys.stdin.buffer) if path is None else open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            check(status.st_size - file.tell())
        while data := file.read(wanted):
            check(total := total + len(data))
            yield np.frombuffer(data).reshape(-1, length)


def read_vectors(path: str | None, length: int) -> Doubles:
    for vectors in blocks(path, length):
        return vectors
    raise ValueError(f"{path or 'the input'} is empty")


def read_model(path: str, k: int, d: int, full: bool) -> Gmm:
    data = Path(path).read_bytes()
    with about(path):
        if len(data) != (expected := k * sptk.record_bytes(d, full)):
            kind = "full" if full else "diagonal"
            raise ValueError(
                f"{k} {kind} components of dimension {d} take {expected} bytes, but the file has "
                f"{len(data)}{_what_fits(len(data), k, d)}"
            )
        return sptk.decode(data, d, "full" if full else "diag")


def _what_fits(size: int, k: int, d: int) -> str:
    fits = []
    for full, flag in ((False, "without -f"), (True, "with -f")):
        if size and size % sptk.record_bytes(d, full) == 0:
            fits.append(f"-k {size // sptk.record_bytes(d, full)} {flag}")
        lengths = (n for n in range(1, 4096) if n != d and k * sptk.record_bytes(n, full) == size)
        fits += [f"dimension {length} (see -l) {flag}" for length in lengths]
    return f", which fits {' or '.join(fits)}" if fits else ""


def write(result: bytes, side_files: list[tuple[str | None, NDArray[Any]]]) -> None:
    sys.stdout.buffer.write(result)
    sys.stdout.flush()
    for path, values in side_files:
        if path is not None:
            with replacing(path, sync=False) as file:
                file.write(values.tobytes())
