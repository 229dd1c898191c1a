"""A bounded, even sample of all the rows that a stream has had."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Data, Doubles, Floats
from .._base.records import NamedFields, public

# Multiples of this, modulo 1, spread evenly over any run of rows, and over every n-th row.
_GOLDEN = (5**0.5 - 1) / 2
# Small batches are joined once there are so many, so that adding one stays cheap.
_MOST_PARTS = 32

_Part = tuple[Floats, Doubles, Floats]


@public
@dataclass(frozen=True)
class Reservoir(NamedFields):
    """Each row has a key from 0 to 1, and is kept while that is under `share`."""

    parts: tuple[_Part, ...] = ()
    """Rows, with their weights and their keys."""
    n_seen: int = 0
    share: float = 1.0

    def __len__(self) -> int:
        return sum(len(rows) for rows, _, _ in self.parts)

    def plus(self, batch: Data, capacity: int) -> Reservoir:
        """The reservoir after one more batch. It keeps copies, as callers may refill a buffer."""
        count = len(batch.rows)
        weights = np.ones(count) if batch.weights is None else batch.weights
        keys = np.arange(self.n_seen, self.n_seen + count) * _GOLDEN % 1
        share = self.share
        while (self.n_seen + count) * share > capacity:
            share /= 2
        parts = (*self.parts, _below(share, (batch.rows, weights, keys)))
        if share < self.share or len(parts) > _MOST_PARTS:
            parts = (_below(share, _joined(parts)),)
        return Reservoir(parts, self.n_seen + count, share)

    def data(self) -> Data:
        rows, weights, _ = _joined(self.parts)
        return Data(rows, weights)


def _below(share: float, part: _Part) -> _Part:
    rows, weights, keys = part
    kept = keys < share
    return rows[kept], weights[kept], keys[kept]


def _joined(parts: tuple[_Part, ...]) -> _Part:
    rows, weights, keys = map(np.concatenate, zip(*parts, strict=True))
    return rows, weights, keys
