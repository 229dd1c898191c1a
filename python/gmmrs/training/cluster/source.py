"""A source whose passes the workers make, a partition each."""

import copy
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from ... import _core
from ..._base.arrays import Data, Doubles, Indices, as_doubles
from ..._base.extras import require
from ...data.dataset import Dataset, HasColumns
from ...models.gmm import Gmm
from ...models.stats import Stats
from ..passes import Passes, join, lowest
from ..source import Source, moderated, where_labelled
from . import partitions, tasks

dask = require("dask", "dask")

# Statistics that one task adds up. The tree is fixed, so the sum does not depend on timing.
_FAN_IN = 8


class ClusterSource(Source):
    """Passes over a Dask collection, or over files that every worker can read."""

    def __init__(self, dataset: Dataset, weights: Any, labels: Any, like: HasColumns | None):
        self.missing = dataset.missing
        choice = dataset._choice(like)
        parts = partitions.cut(dataset)
        sizes = dask.compute(*map(dask.delayed(partial(tasks.measure, choice)), parts))
        self._parts = [part for part, size in zip(parts, sizes, strict=True) if size.n_rows]
        self._counts: list[int] = [size.n_rows for size in sizes if size.n_rows]
        if not self._parts:
            raise ValueError("the data has no rows")

        first = dask.delayed(partial(tasks.first_row, choice))(self._parts[0]).compute()
        self._choice = choice.after(first.rows, first.names)
        self.n_features = first.rows.shape[1]
        self.is_complex = np.iscomplexobj(first.rows)
        self.feature_names = choice.names or first.names
        if dataset.in_files and partitions.can_hold([size.n_bytes for size in sizes]):
            load = dask.delayed(partial(tasks.load, self._choice))
            self._parts = partitions.kept(list(map(load, self._parts)))

        self._weights = partitions.shares(weights, "weights", self._counts)
        self._labels = partitions.shares(labels, "labels", self._counts)

    def moderate_weights(self) -> None:
        if self._weights[0] is None:
            return
        shares = [dask.delayed(as_doubles)(share, "weights", 1) for share in self._weights]
        top = max(dask.compute(*map(dask.delayed(np.max), shares)))
        self._weights = partitions.kept([dask.delayed(moderated)(share, top) for share in shares])

    def accumulate(self, model: _core.Gmm) -> _core.Stats:
        level = self._on_model(tasks.accumulate, model)
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(reduce)(operator.add, group) for group in groups]
        total: Stats = level[0].compute()
        return total._native

    def totals(self, model: _core.Gmm) -> _core.Totals:
        parts: list[_core.Totals] = dask.compute(*self._on_model(tasks.totals, model))
        return reduce(_core.Totals.plus, parts)

    def classification_log_likelihood(self, model: _core.Gmm) -> float:
        return float(sum(dask.compute(*self._on_model(tasks.classification_log_likelihood, model))))

    def census(self) -> _core.Census:
        return reduce(_core.Census.plus, self._censuses())

    def rows_at(self, places: Doubles) -> Data:
        weights = np.array([census.weight for census in self._censuses()])
        starts = np.cumsum(weights) - weights
        # Rounding must not leave a place to a partition whose rows have no weight.
        holders = np.flatnonzero(weights)
        owners = holders[np.searchsorted(starts[holders], places, "right") - 1]
        own = [places[owners == part] - start for part, start in enumerate(starts)]
        return join(list(dask.compute(*self._tasks(tasks.rows_at, own))))

    def labelled(self, labels: Indices) -> Source:
        partition = copy.copy(self)
        partition._labels = partitions.shares(labels, "labels", self._counts)
        pairs = zip(self._weights, partition._labels, strict=True)
        partition._weights = [dask.delayed(where_labelled)(*pair) for pair in pairs]
        return partition

    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data:
        parts = self._on_model(partial(tasks.least_likely, limit=limit, n=n), model)
        return lowest(model, join(list(dask.compute(*parts))), limit, n)

    def fingerprint(self) -> str:
        import hashlib

        parts = dask.compute(*self._tasks(tasks.fingerprint, [None] * len(self._parts)))
        return hashlib.sha256("".join(parts).encode()).hexdigest()

    def _censuses(self) -> Sequence[_core.Census]:
        if self.missing:
            # Only the rows can show which of them have no cells.
            return list(dask.compute(*self._tasks(tasks.census_of_rows, [None] * len(self._parts))))
        starts = accumulate(self._counts[:-1], initial=0)
        each = zip(self._counts, self._weights, starts, strict=True)
        censuses: Sequence[_core.Census] = dask.compute(
            *(dask.delayed(tasks.census)(*own) for own in each)
        )
        return censuses

    def _on_model(self, work: Callable[[Passes, Gmm], Any], model: _core.Gmm) -> list[Any]:
        return self._tasks(work, [dask.delayed(Gmm._wrap(model))] * len(self._parts))

    def _tasks(self, work: Callable[[Passes, Any], Any], arguments: Sequence[Any]) -> list[Any]:
        """A task for each partition, which gives `work` its passes and its own argument."""
        task = dask.delayed(partial(tasks.run, work, self._choice))
        starts = accumulate(self._counts[:-1], initial=0)
        each = zip(self._parts, self._weights, self._labels, starts, arguments, strict=True)
        return [task(*own) for own in each]
