"""What a model says about rows: a result for each, or a sum over them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import upward
from .._base.arrays import (
    Floats,
    Indices,
    Ragged,
    Selection,
    SelectionLike,
    as_count,
    as_data,
    as_selection,
    is_lazy,
    paired,
)
from .mixture import Mixture
from .stats import Stats

if TYPE_CHECKING:
    from ..data.dataset import DataLike

Result = TypeVar("Result", Floats, Indices)


class Scoring(Mixture):
    """The methods of `Gmm` that read rows."""

    def log_likelihood(self, x: DataLike, *, selection: SelectionLike | None = None) -> Floats:
        """ln Σₖ wₖ N(x | μₖ, Σₖ) of each row: (N,)."""
        if selection is None:
            return self._each_row(lambda model, rows: model.log_likelihood(rows, None), x)
        return self._native.log_likelihood(self._all_rows(x), as_selection(selection))

    def component_log_likelihood(
        self, x: DataLike, *, selection: SelectionLike | None = None
    ) -> Floats:
        """ln wₖ N(x | μₖ, Σₖ), weight included: (N, K), or one value for each listed entry."""
        if selection is None:
            return self._each_row(lambda model, rows: model.component_log_likelihood(rows, None), x)
        lists = as_selection(selection)
        return _by_row(self._native.component_log_likelihood(self._all_rows(x), lists), lists)

    def posteriors(self, x: DataLike, *, selection: SelectionLike | None = None) -> Floats:
        """The probability of each component given each row: (N, K), or one for each entry."""
        if selection is None:
            return self._each_row(lambda model, rows: model.posteriors(rows, None), x)
        lists = as_selection(selection)
        return _by_row(self._native.posteriors(self._all_rows(x), lists), lists)

    def mahalanobis(self, x: DataLike) -> Floats:
        """The distance, not its square, of each row from each component: (N, K)."""
        return self._each_row(lambda model, rows: model.mahalanobis(rows), x)

    def predict(self, x: DataLike) -> Indices:
        """The most probable component of each row: (N,)."""
        return self._each_row(lambda model, rows: model.predict(rows), x)

    @overload
    def top_components(self, x: DataLike, n: int) -> Indices: ...

    @overload
    def top_components(
        self,
        x: DataLike,
        n: int,
        *,
        selection: SelectionLike | None = None,
        within: float | None = None,
    ) -> Any: ...

    def top_components(
        self,
        x: DataLike,
        n: int,
        *,
        selection: SelectionLike | None = None,
        within: float | None = None,
    ) -> Indices | Ragged:
        """The `n` most probable components of each row, best first: (N, n).

        With a `selection` of lists that differ in length, the result is `Ragged` too. So it is
        with `within`, which leaves out those that score that many nats below the row's best.
        """
        count = as_count(n, "n")
        if within is not None:
            if selection is not None or not within >= 0:
                raise ValueError("within must be at least 0, and does not go with a selection")
            return _listed(self._native.top_components(self._all_rows(x), count, within))
        if selection is None:
            return self._each_row(lambda model, rows: model.top_components(rows, count, None), x)
        lists = as_selection(selection)
        return _first_of_each(self._native.rank_selected(self._all_rows(x), lists), lists, count)

    def mean_log_likelihood(self, x: DataLike, weights: ArrayLike | None = None) -> float:
        """The weighted mean of `log_likelihood`, without a value for each row in memory."""
        totals = self._totals(x, weights)
        if not totals.weight:
            raise ValueError("the data has no rows with a weight above zero")
        return totals.log_likelihood / totals.weight

    def bic(self, x: DataLike) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        totals = self._totals(x)
        return self.n_parameters * math.log(totals.n_rows) - 2 * totals.log_likelihood

    def aic(self, x: DataLike) -> float:
        """The Akaike information criterion on these rows. Lower is better."""
        return 2 * self.n_parameters - 2 * self._totals(x).log_likelihood

    def accumulate(
        self,
        x: DataLike,
        weights: ArrayLike | None = None,
        *,
        selection: SelectionLike | None = None,
    ) -> Stats:
        """The E-step: the statistics of the rows."""
        if type(x) is not np.ndarray and selection is None:
            return Stats._wrap(self._source(x, weights).accumulate(self._native))
        lists = None if selection is None else as_selection(selection)
        data = as_data(self._all_rows(x), weights)
        return Stats._wrap(self._native.accumulate(data, lists))

    def _source(self, x: DataLike, weights: ArrayLike | None = None) -> Any:
        return upward.open_source(x, weights, like=self)

    def _totals(self, x: DataLike, weights: ArrayLike | None = None) -> _core.Totals:
        totals: _core.Totals = self._source(x, weights).totals(self._native)
        return totals

    def _each_row(self, score: Callable[[_core.Gmm, Floats], Result], x: Any) -> Result:
        """`score` of the core's model and the rows, wherever those are."""
        if type(x) is np.ndarray:
            return score(self._native, self._rows(x))
        if is_lazy(x):
            lazy = upward.score_on_cluster(lambda rows: self._each_row(score, rows), self, x)
            return cast(Result, lazy)
        dataset = _as_dataset(x)
        if dataset is None:
            return score(self._native, self._rows(x))
        parts = []
        for batch in dataset.batches(self):
            if len(batch.rows):
                with batch.locating():
                    parts.append(score(self._native, paired(batch.rows)))
        return np.concatenate(parts)

    def _all_rows(self, x: Any) -> Floats:
        """The rows as one array, for a selection that spans them."""
        dataset = None if type(x) is np.ndarray else _as_dataset(x)
        return self._rows(x if dataset is None else dataset.read(self))


def _as_dataset(x: Any) -> Any:
    """A `Dataset` of files or utterances, or `None` for one matrix or one row in memory."""
    from ..data.dataset import Dataset
    from ..data.memory import Matrix

    if isinstance(x, Dataset):
        return x
    dataset = Dataset(x)
    return None if isinstance(dataset._inputs[0], Matrix) else dataset


def _by_row(values: Floats, lists: Selection) -> Floats:
    """Gives the values for lists of one length a row each."""
    _, length = lists
    return values.reshape(-1, length) if isinstance(length, int) else values


def _listed(table: Indices) -> Ragged:
    """The entries of each row, up to the -1 that pads it."""
    places = np.flatnonzero(table >= 0)
    offsets = np.searchsorted(places, table.shape[1] * np.arange(len(table) + 1))
    return Ragged(table.ravel()[places], offsets)


def _first_of_each(entries: Indices, lists: Selection, n: int) -> Indices | Ragged:
    """The first `n` entries of each list."""
    _, offsets = lists
    if isinstance(offsets, int):
        return entries.reshape(-1, offsets)[:, :n]
    lengths = np.diff(offsets)
    ranks = np.arange(len(entries)) - np.repeat(offsets[:-1], lengths)
    kept = np.minimum(lengths, n)
    return Ragged(entries[ranks < n], np.concatenate([[0], kept.cumsum()]))
