"""Judging the scores of verification trials."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_floats


class _Rates(NamedTuple):
    misses: float
    false_alarms: float

    @property
    def gap(self) -> float:
        return self.misses - self.false_alarms


def equal_error_rate(scores: ArrayLike, is_target: ArrayLike) -> float:
    """The mean of the miss and false-alarm rates at the threshold where they are closest.

    `is_target` has the shape of `scores`, and says which trials have the true speaker.
    """
    targets, others = _sorted_by_truth(scores, is_target)

    def rates_at(threshold: float) -> _Rates:
        misses = np.searchsorted(targets, threshold) / len(targets)
        false_alarms = 1 - np.searchsorted(others, threshold) / len(others)
        return _Rates(float(misses), float(false_alarms))

    # Misses only rise with the threshold and false alarms only fall, so they cross once.
    candidates = [_Rates(misses=1.0, false_alarms=0.0)]
    for thresholds in (targets, others):
        crossing = bisect_left(thresholds, 0.0, key=lambda threshold: rates_at(threshold).gap)
        candidates += map(rates_at, thresholds[max(crossing - 1, 0) : crossing + 1])
    closest = min(candidates, key=lambda rates: (abs(rates.gap), rates))
    return (closest.misses + closest.false_alarms) / 2


def _sorted_by_truth(scores: ArrayLike, is_target: ArrayLike) -> tuple[Floats, Floats]:
    """The scores of the targets and those of the others, each in rising order."""
    values = as_floats(scores, "scores")
    truth = np.asarray(is_target)
    if values.shape != truth.shape:
        raise ValueError(f"scores has shape {values.shape}, but is_target has {truth.shape}")
    if truth.dtype != bool and not np.isin(truth, (0, 1)).all():
        raise ValueError("is_target must hold only True and False, or 1 and 0")
    if np.isnan(values).any():
        raise ValueError(f"the score at {np.argwhere(np.isnan(values))[0].tolist()} is NaN")
    truth = truth.astype(bool)
    if truth.all() or not truth.any():
        raise ValueError("an equal error rate needs both target and non-target trials")
    return np.sort(values[truth]), np.sort(values[~truth])
