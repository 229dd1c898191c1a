"""What a model says about rows: a result for each, or a sum over them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import upward
from .._base.arrays import (
    Data,
    Floats,
    Indices,
    Ragged,
    Selection,
    SelectionLike,
    as_count,
    as_data,
    as_rows,
    as_selection,
    is_lazy,
    is_ready,
    paired,
)
from .mixture import Mixture
from .stats import Stats

if TYPE_CHECKING:
    from ..data.dataset import DataLike

Result = TypeVar("Result", Floats, Indices)

_NOTHING_COUNTS = "the data has no rows with a weight above zero and a cell that is not missing"


class Scoring(Mixture):
    """The methods of `Gmm` that score rows."""

    def log_likelihood(
        self, x: DataLike, *, selection: SelectionLike | None = None, missing: bool = False
    ) -> Floats:
        """ln Σₖ wₖ N(x | μₖ, Σₖ) of each row: (N,)."""
        if selection is None:
            return self._each_row(_core.Gmm.log_likelihood, x, missing)
        data = self._all_rows(x, missing)
        return self._native.log_likelihood(data.rows, data.missing, as_selection(selection))

    def component_log_likelihood(
        self, x: DataLike, *, selection: SelectionLike | None = None, missing: bool = False
    ) -> Floats:
        """ln wₖ N(x | μₖ, Σₖ), weight included: (N, K), or one value for each listed entry."""
        if selection is None:
            return self._each_row(_core.Gmm.component_log_likelihood, x, missing)
        return self._each_entry(_core.Gmm.component_log_likelihood, x, missing, selection)

    def posteriors(
        self, x: DataLike, *, selection: SelectionLike | None = None, missing: bool = False
    ) -> Floats:
        """The probability of each component given each row: (N, K), or one for each entry."""
        if selection is None:
            return self._each_row(_core.Gmm.posteriors, x, missing)
        return self._each_entry(_core.Gmm.posteriors, x, missing, selection)

    def mahalanobis(self, x: DataLike, *, missing: bool = False) -> Floats:
        """The distance, not its square, of each row from each component: (N, K)."""
        return self._each_row(_core.Gmm.mahalanobis, x, missing)

    def predict(self, x: DataLike, *, missing: bool = False) -> Indices:
        """The most probable component of each row: (N,)."""
        return self._each_row(_core.Gmm.predict, x, missing)

    @overload
    def top_components(self, x: DataLike, n: int, *, missing: bool = False) -> Indices: ...

    @overload
    def top_components(
        self,
        x: DataLike,
        n: int,
        *,
        selection: SelectionLike | None = None,
        within: float | None = None,
        missing: bool = False,
    ) -> Any: ...

    def top_components(
        self,
        x: DataLike,
        n: int,
        *,
        selection: SelectionLike | None = None,
        within: float | None = None,
        missing: bool = False,
    ) -> Indices | Ragged:
        """The `n` most probable components of each row, best first: (N, n).

        With a `selection` of lists that differ in length, the result is `Ragged` too. So it is
        with `within`, which leaves out those that score that many nats below the row's best.
        """
        count = as_count(n, "n")
        if selection is None and within is None:
            return self._each_row(partial(_core.Gmm.top_components, n=count), x, missing)
        data = self._all_rows(x, missing)
        if selection is not None and within is None:
            lists = as_selection(selection)
            ranked = self._native.rank_selected(data.rows, data.missing, lists)
            return _first_of_each(ranked, lists, count)
        if selection is not None or within is None or not within >= 0:
            raise ValueError("within must be at least 0, and does not go with a selection")
        return _listed(self._native.top_components(data.rows, data.missing, count, within))

    def mean_log_likelihood(
        self, x: DataLike, weights: ArrayLike | None = None, *, missing: bool = False
    ) -> float:
        """The weighted mean of `log_likelihood`, without a value for each row in memory."""
        totals = _checked_totals(self._source(x, weights, missing), self._native)
        return totals.log_likelihood / totals.weight

    def bic(self, x: DataLike, weights: ArrayLike | None = None, *, missing: bool = False) -> float:
        """The Bayesian information criterion on these rows. Lower is better.

        Weights that are whole numbers are counts. Others give only ratios, as in `Trainer.fit`.
        """
        source = self._source(x, weights, missing)
        totals = _checked_totals(source, self._native)
        rows = _effective_rows(source, weights, totals)
        return _core.bic(self.n_parameters, rows, totals.log_likelihood / totals.weight)

    def aic(self, x: DataLike, weights: ArrayLike | None = None, *, missing: bool = False) -> float:
        """The Akaike information criterion on these rows. Lower is better."""
        source = self._source(x, weights, missing)
        totals = _checked_totals(source, self._native)
        rows = _effective_rows(source, weights, totals)
        return 2 * self.n_parameters - 2 * totals.log_likelihood * (rows / totals.weight)

    def icl(self, x: DataLike, weights: ArrayLike | None = None, *, missing: bool = False) -> float:
        """The integrated completed likelihood on these rows. Lower is better.

        It is `bic` less twice the log-posterior of each row's most probable component, so it
        favours components that do not overlap.
        """
        source = self._source(x, weights, missing)
        total: float = source.classification_log_likelihood(self._native)
        census: _core.Census = source.census()
        if not census.weight:
            raise ValueError(_NOTHING_COUNTS)
        return _core.bic(self.n_parameters, census.effective_rows, total / census.weight)

    def accumulate(
        self,
        x: DataLike,
        weights: ArrayLike | None = None,
        *,
        selection: SelectionLike | None = None,
        missing: bool = False,
    ) -> Stats:
        """The E-step: the statistics of the rows."""
        if type(x) is not np.ndarray and selection is None:
            return Stats._wrap(self._source(x, weights, missing).accumulate(self._native))
        lists = None if selection is None else as_selection(selection)
        data = self._all_rows(x, missing, weights)
        return Stats._wrap(self._native.accumulate(data, lists))

    def _source(self, x: DataLike, weights: ArrayLike | None, missing: bool) -> Any:
        return upward.open_source(x, weights, like=self, missing=missing)

    def _each_row(
        self, score: Callable[[_core.Gmm, Floats, bool], Result], x: Any, missing: bool
    ) -> Result:
        """`score` of the core's model, the rows and `missing`, wherever the rows are."""
        # A service that scores one frame at a time would spend a third of each call in the checks.
        if is_ready(x) and not self.is_complex:
            return score(self._native, x if x.ndim == 2 else as_rows(x, self._width), missing)
        if type(x) is np.ndarray or _lists_numbers(x):
            return score(self._native, self._rows(x, missing=missing), missing)
        if is_lazy(x):
            of_part = partial(self._each_row, score, missing=missing)
            return cast(Result, upward.score_on_cluster(of_part, self, x))
        dataset = _as_dataset(x, missing)
        if dataset is None:
            return score(self._native, self._rows(x, missing=missing), missing)
        parts = []
        for batch in dataset.batches(self):
            if len(batch.rows):
                with batch.locating():
                    parts.append(score(self._native, paired(batch.rows), dataset.missing))
        return np.concatenate(parts)

    def _each_entry(
        self,
        score: Callable[[_core.Gmm, Floats, bool, Selection], Floats],
        x: Any,
        missing: bool,
        selection: SelectionLike,
    ) -> Floats:
        """`score` of each listed entry. Lists of one length get a row each."""
        lists = as_selection(selection)
        data = self._all_rows(x, missing)
        values = score(self._native, data.rows, data.missing, lists)
        return values.reshape(-1, lists.bounds) if isinstance(lists.bounds, int) else values

    def _all_rows(self, x: Any, missing: bool, weights: ArrayLike | None = None) -> Data:
        """The rows as one array, for a selection that spans them."""
        dataset = None if type(x) is np.ndarray else _as_dataset(x, missing)
        if dataset is not None:
            x = dataset.read(self)
            missing = dataset.missing
        return as_data(self._rows(x, missing=missing), weights)._replace(missing=missing)


def _checked_totals(source: Any, model: _core.Gmm) -> _core.Totals:
    totals: _core.Totals = source.totals(model)
    if not totals.weight:
        raise ValueError(_NOTHING_COUNTS)
    return totals


def _effective_rows(source: Any, weights: ArrayLike | None, totals: _core.Totals) -> float:
    """How many rows the data counts for. Without weights, that needs no other pass."""
    return float(totals.n_rows if weights is None else source.census().effective_rows)


def _lists_numbers(x: Any) -> bool:
    """Whether `x` is one row or one matrix as plain lists, which needs no `Dataset`."""
    if type(x) is not list or not x:
        return False
    first = x[0][0] if type(x[0]) is list and x[0] else x[0]
    return isinstance(first, float | int)


def _as_dataset(x: Any, missing: bool) -> Any:
    """A `Dataset` of files or utterances, or `None` for one matrix or one row in memory."""
    from ..data.dataset import Dataset
    from ..data.memory import Matrix

    dataset = Dataset(x, missing=missing)
    is_matrix = isinstance(dataset._inputs[0], Matrix) and not isinstance(x, Dataset)
    return None if is_matrix else dataset


def _listed(table: Indices) -> Ragged:
    """The entries of each row, up to the -1 that pads it."""
    places = np.flatnonzero(table >= 0)
    offsets = np.searchsorted(places, table.shape[1] * np.arange(len(table) + 1))
    return Ragged(table.ravel()[places], offsets)


def _first_of_each(entries: Indices, lists: Selection, n: int) -> Indices | Ragged:
    """The first `n` entries of each list."""
    offsets = lists.bounds
    if isinstance(offsets, int):
        return entries.reshape(-1, offsets)[:, :n]
    lengths = np.diff(offsets)
    ranks = np.arange(len(entries)) - np.repeat(offsets[:-1], lengths)
    kept = np.minimum(lengths, n)
    return Ragged(entries[ranks < n], np.concatenate([[0], kept.cumsum()]))
