"""Vector quantisation by the Linde-Buzo-Gray algorithm."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, Indices, as_count, as_doubles, as_rows
from .._base.records import public


@public
class Codebook(NamedTuple):
    codewords: Doubles
    """Shape (size, D)."""
    labels: Indices
    """The nearest codeword of each row."""
    distortion: float
    """The mean squared distance in the last pass."""


def lbg(
    x: ArrayLike,
    size: int,
    *,
    start: ArrayLike | None = None,
    seed: int = 1,
    min_rows: int = 1,
    max_passes: int = 1000,
    tol: float = 1e-5,
    perturb: float | None = None,
) -> Codebook:
    """A codebook of `size` codewords, grown by splitting.

    For a power of two and `perturb=1e-5`, it is SPTK's.

    Args:
        start: The codewords to grow from. By default, the mean of the rows.
        min_rows: A cluster with fewer rows gives up its codeword, and the largest is split.
        max_passes: The most passes at each size.
        tol: The passes end when the distortion changes by less than this share.
        perturb: The standard deviation of the offset of two twins, in the data's units.
            By default, a thousandth of the data's spread.
    """
    rows = as_doubles(as_rows(x), "the data", 2)
    size = as_count(size, "size")
    if not rows.size:
        raise ValueError("the data has no rows")
    first = None if start is None else as_doubles(start, "start", 2)
    if first is not None and not (0 < len(first) <= size and first.shape[1] == rows.shape[1]):
        raise ValueError(
            f"start must hold 1 to {size} codewords of {rows.shape[1]} columns, not {first.shape}"
        )
    if first is not None and not np.isfinite(first).all():
        raise ValueError("a starting codeword is not finite")
    perturb = _small_step(rows) if perturb is None else perturb
    if not (tol >= 0 and 0 < perturb < math.inf):
        raise ValueError(f"tol must be at least 0 and perturb above 0, not {tol} and {perturb}")
    settings = {
        "size": size,
        "seed": as_count(seed, "the seed", -(2**63)) % 2**31,
        "min_rows": as_count(min_rows, "min_rows"),
        "max_passes": as_count(max_passes, "max_passes"),
        "tol": tol,
        "perturb": perturb,
    }
    return Codebook(**_core.lbg(rows, first, settings))


def _small_step(rows: Doubles) -> float:
    some = rows[:: 1 + rows.size // (1 << 16) // 2]
    with np.errstate(all="ignore"):
        gaps = np.abs(some - np.median(some, axis=0))
    gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
    return 1e-3 * float(np.median(gaps)) if gaps.size else 1e-5
