"""Sufficient statistics: all that an update needs to know about the rows."""

from __future__ import annotations

from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import (
    Doubles,
    SelectionLike,
    as_count,
    as_data,
    as_doubles,
    as_posteriors,
    as_selection,
    frozen,
)
from .._base.records import Record, Saveable
from .mixture import Mixture


class Stats(Saveable):
    """Sums over rows of γ = row weight × posterior, for each component. They add with `+`.

    `first` is Σ γ x, of shape (K, D). `second` is Σ γ x² (K, D) or Σ γ x xᵀ (K, D, D). With
    `centres`, both are given about those points instead of the origin. They are kept that way
    inside, so that an offset in the data costs no precision. `parts` names the parameters that
    the statistics can update, since a Kaldi accumulator may lack some moments.
    """

    def __init__(
        self,
        occupancy: ArrayLike,
        first: ArrayLike,
        second: ArrayLike,
        *,
        centres: ArrayLike | None = None,
        log_likelihood: float = 0.0,
        weight: float | None = None,
        n_rows: int = 0,
        parts: str = "wmv",
    ) -> None:
        if not isinstance(parts, str) or set(parts) - set("wmvt"):
            raise ValueError(f"parts takes the letters w, m, v and t, not {parts!r}")
        self._parts = "".join(letter for letter in "wmvt" if letter in parts)
        counts = as_doubles(occupancy, "occupancy", 1)
        sums = as_doubles(first, "first", 2)
        squares = as_doubles(second, "second", 2, 3)
        self._native = _core.Stats(
            is_full=squares.ndim == 3,
            occupancy=counts,
            centres=np.zeros_like(sums) if centres is None else as_doubles(centres, "centres", 2),
            first=sums,
            second=squares.reshape(len(squares), np.prod(squares.shape[1:])),
            totals=_core.Totals(
                log_likelihood=log_likelihood,
                weight=counts.sum() if weight is None else weight,
                n_rows=as_count(n_rows, "n_rows", 0),
            ),
        )

    @classmethod
    def _wrap(cls, native: _core.Stats, parts: str = "wmv") -> Self:
        stats = cls.__new__(cls)
        stats._native = native
        stats._parts = parts
        return stats

    def _require(self, parts: str) -> None:
        missing = [letter for letter in "wmvt" if letter in parts and letter not in self._parts]
        if missing:
            raise ValueError(
                f"cannot update {''.join(missing)!r}: the statistics were gathered for "
                f"{self._parts!r} alone"
            )

    @classmethod
    def empty(cls, gmm: Mixture) -> Self:
        """The statistics of no rows."""
        return cls._wrap(gmm._native.empty_stats())

    @classmethod
    def from_posteriors(
        cls,
        gmm: Mixture,
        x: ArrayLike,
        selection: SelectionLike,
        posteriors: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Statistics shaped like `gmm`'s, from labels or from a posterior for each listed entry."""
        data = as_data(gmm._rows(x), weights)
        lists = as_selection(selection)
        shares = as_posteriors(posteriors)
        return cls._wrap(gmm._native.stats_from_posteriors(data, lists, shares))

    @property
    def parts(self) -> str:
        """Letters for weights, means, variances and Kaldi's transitions."""
        return self._parts

    @cached_property
    def occupancy(self) -> Doubles:
        """Σ γ, of shape (K,)."""
        return frozen(self._native.occupancy())

    @property
    def first(self) -> Doubles:
        """Σ γ x, of shape (K, D)."""
        return self._raw[0]

    @property
    def second(self) -> Doubles:
        """Σ γ x², of shape (K, D), or Σ γ x xᵀ, of shape (K, D, D)."""
        return self._raw[1]

    @property
    def log_likelihood(self) -> float:
        """Σ weight × log-likelihood."""
        return self._native.totals.log_likelihood

    @property
    def weight(self) -> float:
        """The sum of the row weights."""
        return self._native.totals.weight

    @property
    def n_rows(self) -> int:
        """How many rows had a weight above zero."""
        return self._native.totals.n_rows

    def about(self, centres: ArrayLike) -> tuple[Doubles, Doubles]:
        """The first and second moments about one point for each component."""
        moved = self._native.recentred(as_doubles(centres, "centres", 2))
        return moved.first(), _second(moved)

    @cached_property
    def _raw(self) -> tuple[Doubles, ...]:
        return tuple(map(frozen, self.about(np.zeros(self._native.shape))))

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Stats):
            return NotImplemented
        if self._parts != other._parts:
            raise ValueError(f"statistics for {self._parts!r} and {other._parts!r} do not add")
        return self._wrap(self._native.plus(other._native), self._parts)

    def __radd__(self, other: Literal[0]) -> Self:
        """Lets `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, factor: float) -> Self:
        """The statistics with every row's weight multiplied by `factor`."""
        return self._wrap(self._native.scaled(factor), self._parts)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        k, d = self._native.shape
        kind = "full" if self._native.is_full else "diag"
        return f"<Stats n_components={k}, n_features={d}, {kind}, weight={self.weight:.6g}>"

    def _to_record(self) -> Record:
        fields = {
            "log_likelihood": self.log_likelihood,
            "weight": self.weight,
            "n_rows": self.n_rows,
            "parts": self._parts,
        }
        arrays = {
            "occupancy": self.occupancy,
            "centres": self._native.centres(),
            "first": self._native.first(),
            "second": _second(self._native),
        }
        return Record(fields, arrays)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls(**record.arrays, **record.fields)


def _second(native: _core.Stats) -> Doubles:
    k, d = native.shape
    return native.second().reshape(k, d, d) if native.is_full else native.second()
