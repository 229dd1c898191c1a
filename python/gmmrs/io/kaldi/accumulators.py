"""Kaldi's accumulators. Diagonal ones hold raw moments, and full ones the centred scatter.

In float32, the raw moments of features with a large offset no longer hold their variance. Kaldi
reads doubles wherever it reads floats, so those are written then. A file that has lost its
variances already is refused.
"""

import math
from functools import reduce

import numpy as np

from ... import _core
from ..._base.arrays import Doubles, Floats
from ...formats.kaldi.mixtures import DOUBLE_ROUNDING, NO_MOMENTS, SINGLE_ROUNDING, Sums
from ...models.stats import Stats
from ...speech.acoustic_stats import AmStats

#: Kaldi's default `--min-variance`. An error far below the floor changes no model.
MIN_VARIANCE = 0.001
# The error of a variance, as a share of itself, above which doubles are written,
_ERROR_WRITTEN = 0.001
# and above which a file is refused.
_ERROR_READ = 0.05
# σ² = S/n − (F/n)² has the rounding of S, twice that of F, and that of n.
_ROUNDINGS = 4
# An accumulator without moments takes no room for them, so its file cannot bound their size.
_MOST_ABSENT_VALUES = 1 << 24


def to_stats(sums: Sums, min_variance: float = MIN_VARIANCE) -> Stats:
    """`min_variance` is the floor of the update for which the statistics are meant."""
    shape = (len(sums.occupancy), sums.width, sums.width)[: 2 + sums.full]
    if "v" not in sums.parts and math.prod(shape) > _MOST_ABSENT_VALUES:
        raise ValueError(f"statistics of shape {shape} are too large to be read without variances")
    first = sums.first if "m" in sums.parts else np.zeros(shape[:2])
    second = sums.second if "v" in sums.parts else np.zeros(shape, first.dtype)
    if not sums.full:
        whole = _alike(sums._replace(first=first, second=second))
        stats = _core.stats_of_raw_moments(whole, sums.log_likelihood, sums.weight)
        _check_digits(sums, min_variance)
        return Stats._wrap(stats, sums.parts)
    if "v" not in sums.parts:
        return Stats(sums.occupancy, first, second, parts=sums.parts)
    residues = np.where(sums.occupancy[:, None] > 0, 0.0, first)
    means = _means(sums.occupancy, first)
    return Stats(sums.occupancy, residues, second, centres=means, parts=sums.parts)


def to_am_stats(sums: Sums, min_variance: float = MIN_VARIANCE) -> AmStats:
    return AmStats(to_stats(sums, min_variance), sums.sizes, sums.transition_counts)


def to_sums(stats: Stats | AmStats, parts: str | None = None) -> Sums:
    """What a file holds of the statistics, or of these `parts` of them."""
    if isinstance(stats, AmStats):
        sums = to_sums(stats.gaussians, parts)
        counts = stats.transition_counts
        return sums._replace(sizes=stats.sizes.tolist(), has_pdfs=True, transition_counts=counts)
    count, width = stats._native.shape
    bare = Sums(
        sizes=[count],
        width=width,
        parts=parts or stats.parts,
        full=stats._native.is_full,
        occupancy=stats.occupancy,
        first=NO_MOMENTS,
        second=NO_MOMENTS,
        rounding=SINGLE_ROUNDING,
        log_likelihood=stats.log_likelihood,
        weight=stats.weight,
    )
    sums = _with_scatters(bare, stats) if bare.full else _with_raw_moments(bare, stats)
    return sums._replace(
        first=sums.first if "m" in sums.parts else NO_MOMENTS,
        second=sums.second if "v" in sums.parts else NO_MOMENTS,
    )


def _with_raw_moments(bare: Sums, stats: Stats) -> Sums:
    single = bare._replace(**_core.raw_moments(stats._native, double=False))
    is_finite = np.isfinite(single.second).all()
    if is_finite and _variance_error(single, floor=0.0) <= _ERROR_WRITTEN:
        return single
    del single
    return bare._replace(**_core.raw_moments(stats._native, double=True), rounding=DOUBLE_ROUNDING)


def _with_scatters(bare: Sums, stats: Stats) -> Sums:
    means = _means(stats.occupancy, stats.first)
    scatters = stats.about(means)[1]
    spreads = np.diagonal(scatters, axis1=1, axis2=2).sum(axis=0) / (stats.occupancy.sum() or 1)
    # The scatter is centred, so only the means lose digits, and slowly.
    mean_errors = SINGLE_ROUNDING * np.abs(means).max(axis=0)
    needs_doubles = "v" in bare.parts and (mean_errors**2 > _ERROR_WRITTEN**2 * spreads).any()
    rounding = DOUBLE_ROUNDING if needs_doubles else SINGLE_ROUNDING
    return bare._replace(first=stats.first, second=scatters, rounding=rounding)


def _means(occupancy: Doubles, first: Floats) -> Doubles:
    with np.errstate(all="ignore"):
        return np.where(occupancy[:, None] > 0, first / occupancy[:, None], 0.0)


def _alike(sums: Sums) -> Sums:
    """The sums with both moments in one precision."""
    dtype = np.result_type(sums.first, sums.second)
    return sums._replace(first=np.asarray(sums.first, dtype), second=np.asarray(sums.second, dtype))


def _variance_error(sums: Sums, floor: float) -> float:
    """The largest share of itself by which rounding may have changed a variance."""
    if sums.full or "v" not in sums.parts:
        return 0.0
    return _ROUNDINGS * sums.rounding * _core.worst_cancellation(_alike(sums), floor)["factor"]


def _check_digits(sums: Sums, min_variance: float) -> None:
    if _variance_error(sums, min_variance) > _ERROR_READ:
        worst = _core.worst_cancellation(_alike(sums), min_variance)
        component = worst["component"]
        column = worst["column"]
        mean = sums.first[component, column] / sums.occupancy[component]
        remedy = "subtract the features' mean (apply-cmvn)"
        if sums.rounding > DOUBLE_ROUNDING:
            remedy += ", or accumulate and sum with gmmrs, which then writes doubles"
        raise ValueError(
            f"the accumulator's rounded sums have lost the variance of Gaussian {component} in "
            f"column {column}, whose mean is {mean:g}; {remedy}"
        )


class Total:
    """The sum of accumulators, which it keeps in about the memory of two."""

    def __init__(self) -> None:
        # Sums of different precision stay apart, so that the coarser can be judged in the end.
        self._by_rounding: dict[float, Sums] = {}

    def add(self, more: Sums) -> None:
        for other in self._by_rounding.values():
            _check_alike(other, more)
        if more.rounding in self._by_rounding:
            self._by_rounding[more.rounding] = _plus(self._by_rounding[more.rounding], more)
        else:
            self._by_rounding[more.rounding] = _widened(more)

    def finish(self) -> Sums:
        """The sum, which is written in doubles only if one of its terms was."""
        rounding = min(*self._by_rounding, SINGLE_ROUNDING)
        for term in self._by_rounding.values():
            if term.rounding > rounding:
                _check_digits(term, MIN_VARIANCE)
        total = reduce(_plus, self._by_rounding.values())
        arrays = [total.occupancy, total.first, total.second, total.transition_counts]
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("the statistics are not finite")
        return total._replace(rounding=rounding)


def _check_alike(sums: Sums, other: Sums) -> None:
    if sums.parts != other.parts:
        raise ValueError(f"statistics for {sums.parts!r} and {other.parts!r} do not add")
    shapes = [(s.sizes, s.width, s.full, len(s.transition_counts)) for s in (sums, other)]
    if shapes[0] != shapes[1]:
        raise ValueError("the statistics are of models of different shapes")


def _widened(sums: Sums) -> Sums:
    return sums._replace(first=sums.first.astype(np.float64), second=sums.second.astype(np.float64))


def _plus(total: Sums, more: Sums) -> Sums:
    """The sum, in the arrays of `total`, which hold doubles."""
    if total.full and "v" in total.parts:
        np.add(total.second, _scatter_between(total, more), out=total.second)
    np.add(total.first, more.first, out=total.first)
    np.add(total.second, more.second, out=total.second)
    return total._replace(
        occupancy=total.occupancy + more.occupancy,
        transition_counts=total.transition_counts + more.transition_counts,
        log_likelihood=total.log_likelihood + more.log_likelihood,
        weight=total.weight + more.weight,
    )


def _scatter_between(one: Sums, other: Sums) -> Doubles:
    """What the distance of two means adds to the scatters about them: n₁ n₂ / (n₁ + n₂) δ δᵀ."""
    gaps = _means(one.occupancy, one.first) - _means(other.occupancy, other.first)
    both = np.maximum(one.occupancy + other.occupancy, np.finfo(float).tiny)
    scaled = gaps * np.sqrt(one.occupancy * other.occupancy / both)[:, None]
    return np.asarray(scaled[:, :, None] * scaled[:, None, :])
