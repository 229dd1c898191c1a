"""The statistics of an acoustic model."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base.arrays import Doubles, as_doubles, as_indices, frozen
from .._base.records import Record, Saveable
from ..models.stats import Stats


class AmStats(Saveable):
    """The `Stats` of every pdf's Gaussians, end to end. They add with `+`.

    `sizes` is the number of Gaussians of each pdf, and `transition_counts` has one count for each
    of Kaldi's transition-ids, after an unused first one.
    """

    def __init__(self, gaussians: Stats, sizes: ArrayLike, transition_counts: ArrayLike = ()):
        self.gaussians = gaussians
        self.sizes = frozen(as_indices(sizes, "sizes").ravel().copy())
        counts = as_doubles(transition_counts, "transition_counts", 1)
        self.transition_counts = frozen(counts.copy())
        if self.sizes.sum() != len(gaussians.occupancy) or self.sizes.min() < 1:
            raise ValueError("the pdfs' sizes do not add up to the number of Gaussians")
        if not np.isfinite(counts).all():
            raise ValueError("a transition count is not finite")

    @property
    def n_features(self) -> int:
        return self.gaussians._native.shape[1]

    @property
    def occupancy(self) -> Doubles:
        """Σ γ of each pdf."""
        return np.add.reduceat(self.gaussians.occupancy, np.cumsum(self.sizes) - self.sizes)

    @property
    def log_likelihood(self) -> float:
        """Σ weight × log-likelihood under the frame's pdf."""
        return self.gaussians.log_likelihood

    @property
    def weight(self) -> float:
        return self.gaussians.weight

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, AmStats):
            return NotImplemented
        same_arcs = self.transition_counts.shape == other.transition_counts.shape
        if not (same_arcs and np.array_equal(self.sizes, other.sizes)):
            raise ValueError("the statistics are of acoustic models of different shapes")
        counts = self.transition_counts + other.transition_counts
        return type(self)(self.gaussians + other.gaussians, self.sizes, counts)

    def __radd__(self, other: Literal[0]) -> Self:
        """Lets `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<AmStats n_pdfs={len(self.sizes)}, weight={self.weight:.6g}>"

    def _to_record(self) -> Record:
        fields, arrays = self.gaussians._to_record()
        own = {"sizes": self.sizes, "transition_counts": self.transition_counts}
        return Record(fields, arrays | own)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        arrays = dict(record.arrays)
        sizes = arrays.pop("sizes")
        counts = arrays.pop("transition_counts")
        return cls(Stats._from_record(Record(record.fields, arrays)), sizes, counts)


class Occupancies(Saveable):
    """The occupancy of each pdf, as in Kaldi's `.occs` files. NumPy takes it as an array."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = frozen(as_doubles(values, "occupancies", 1).copy())
        if not np.isfinite(self.values).all():
            raise ValueError("an occupancy is not finite")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return np.array(self.values, dtype)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Occupancies n_pdfs={len(self)}, total={self.values.sum():.6g}>"

    def _to_record(self) -> Record:
        return Record({}, {"values": self.values})

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls(record.arrays["values"])
