"""Dask: the rows stay with the workers, and only models and statistics travel."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import Data, Indices, as_doubles
from .._base.errors import RowError
from .._base.extras import require
from ..data.binary import MatrixFile
from ..data.columns import Names
from ..data.dataset import Dataset, HasColumns
from ..data.files import Pipe
from ..models.gmm import Gmm
from ..models.stats import Stats
from .passes import Passes, Source, Totals, add_totals, join, lowest

dask, da = require("dask", "dask"), require("dask.array", "dask")

_PARTITION_BYTES = 64 << 20
# Statistics that one task adds up. The tree is fixed, so the sum does not depend on timing.
_FAN_IN = 8


class _Columns(NamedTuple):
    n_features: int
    feature_names: Names
    is_complex: bool


class ClusterSource(Source):
    """Passes over a Dask collection, or over files that every worker can read."""

    def __init__(self, dataset: Dataset, weights: Any, like: HasColumns | None) -> None:
        self._held, self._weights, self._wanted = None, None, dataset._columns
        columns = _Columns(like.n_features, like.feature_names, like.is_complex) if like else None
        parts = _partitions(dataset)
        found = dask.compute(*(dask.delayed(_survey)(p, self._wanted, columns) for p in parts))
        filled = [(part, *each) for part, each in zip(parts, found, strict=True) if each[0]]
        if not filled:
            raise ValueError("the data has no rows")
        self._parts, self._counts, shapes = zip(*filled, strict=True)
        self._n_rows, self._like = sum(self._counts), columns or shapes[0]
        self.n_features, names, self.is_complex = self._like
        self.feature_names = names or shapes[0].feature_names
        self._shares: Sequence[Any] = [None] * len(filled)
        self._eligible: Sequence[int] = self._counts
        if weights is not None:
            self._shares = _shares(weights, self._counts)
            self._eligible = dask.compute(*map(dask.delayed(np.count_nonzero), self._shares))

    def accumulate(self, model: _core.Gmm) -> _core.Stats:
        level = self._on_model(_accumulate, model)
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(reduce)(operator.add, group) for group in groups]
        total: Stats = level[0].compute()
        return total._native

    def totals(self, model: _core.Gmm) -> Totals:
        return add_totals(dask.compute(*self._on_model(_totals, model)))

    def sample(self, size: int, seed: int) -> Data:
        starts = np.cumsum([0, *self._eligible])
        picks = _core.sample_rows(int(starts[-1]), size, seed)
        parts = np.split(picks, np.searchsorted(picks, starts[1:-1]))
        own = [part - start for part, start in zip(parts, starts, strict=False)]
        return join(list(dask.compute(*self._tasks(_take, own))))

    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data:
        parts = self._on_model(partial(_least_likely, limit=limit, n=n), model)
        return lowest(model, join(list(dask.compute(*parts))), limit, n)

    @property
    def n_weighted(self) -> int:
        return sum(self._eligible)

    def _on_model(self, work: Callable[[Passes, Gmm], Any], model: _core.Gmm) -> list[Any]:
        return self._tasks(work, [dask.delayed(Gmm._wrap(model))] * len(self._parts))

    def _tasks(self, work: Callable[[Passes, Any], Any], arguments: Sequence[Any]) -> list[Any]:
        starts = accumulate(self._counts[:-1], initial=0)
        each = zip(self._parts, self._shares, starts, arguments, strict=True)
        return [dask.delayed(_run)(work, self._wanted, self._like, *own) for own in each]


def lazily(method: Callable[[Any], Any], gmm: Gmm, x: Any) -> Any:
    """A Dask array of `method`'s result for each row of a Dask array or data frame."""
    if hasattr(x, "to_dask_array"):
        x = (x[list(gmm.feature_names)] if gmm.feature_names else x).to_dask_array()
    x = _whole_rows(x)
    example = method(np.zeros((1, x.shape[1]), x.dtype))[:0]

    def of_block(rows: Any, block_info: Any) -> Any:
        start = block_info[0]["array-location"][0][0]
        return _alone(method, rows, start=0 if np.isnan(start) else start) if len(rows) else example

    chunks = (x.chunks[0], *((size,) for size in example.shape[1:]))
    return x.map_blocks(of_block, chunks=chunks, drop_axis=[1] * (example.ndim == 1), meta=example)


def _whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"the data must have shape (rows, columns), not {array.shape}")
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def _partitions(dataset: Dataset) -> list[Any]:
    if (lazy := dataset._lazy) is not None:
        lazy = lazy if hasattr(lazy, "columns") else _whole_rows(da.asarray(_values(lazy)))
        return _kept(lazy)
    inputs: list[Any] = []
    for each in dataset._inputs:
        if isinstance(each, Pipe):
            raise ValueError("workers cannot read standard input or a pipe; give them files")
        if isinstance(each, MatrixFile):
            step = max(1, _PARTITION_BYTES // each.layout.row_bytes)
            inputs += [replace(each, span=each.span[i : i + step]) for i in each.span[::step]]
        else:
            inputs.append(each)
    return [Dataset._of([each]) for each in inputs]


def _values(lazy: Any) -> Any:
    return lazy.to_dask_array(lengths=True) if hasattr(lazy, "to_dask_array") else lazy


def _kept(lazy: Any) -> list[Any]:
    """The partitions. A cluster keeps them for the next pass; without one, we would hold it all."""
    parts = list(np.array(lazy.to_delayed(), object).flat)
    try:
        client = require("distributed", "dask").get_client()
    except (ValueError, ImportError):
        return parts
    return list(client.compute(parts))


def _shares(weights: Any, counts: Sequence[int]) -> list[Any]:
    """The weights of each partition."""
    lazy = da.asarray(_values(weights))
    if np.isnan(lazy.shape).any():
        lazy = lazy.copy().compute_chunk_sizes()
    if lazy.shape != (sum(counts),):
        raise ValueError(f"the weights have shape {lazy.shape}, for {sum(counts)} rows")
    return _kept(lazy.rechunk((tuple(counts),)))


def _survey(part: Any, wanted: Any, like: _Columns | None) -> tuple[int, _Columns | None]:
    """The number of rows in a partition, and its columns."""
    count, columns = 0, None
    if isinstance(part, Dataset):
        for rows, _, names in Dataset(part, columns=wanted)._batches(like):
            count, columns = (
                count + len(rows),
                _Columns(rows.shape[1], names, np.iscomplexobj(rows)),
            )
    elif count := len(part):
        # A fault in the values is found later, when its row's number is known.
        rows, names = Dataset(part, columns=wanted)._choice(like).rows(part[:0])
        columns = _Columns(rows.shape[1], names, np.iscomplexobj(rows))
    return count, columns


def _run(
    work: Any, wanted: Any, like: _Columns, part: Any, weights: Any, start: int, argument: Any
) -> Any:
    shares = None if weights is None else as_doubles(weights, "weights", 1)
    passes = Passes(lambda: Dataset(part, columns=wanted)._batches(like), shares)
    return _alone(work, passes, argument, start=start)


def _alone(work: Callable[..., Any], *arguments: Any, start: int) -> Any:
    """Runs `work` on this thread only, since Dask has a task on each of the worker's cores."""
    _core.work_alone(True)
    try:
        return work(*arguments)
    except RowError as error:
        raise RowError(start + error.row, error.fault) from None
    finally:
        _core.work_alone(False)


def _accumulate(passes: Passes, gmm: Gmm) -> Stats:
    return Stats._wrap(passes.accumulate(gmm._native))


def _totals(passes: Passes, gmm: Gmm) -> Totals:
    return passes.totals(gmm._native)


def _least_likely(passes: Passes, gmm: Gmm, limit: float, n: int) -> Data:
    return passes.least_likely(gmm._native, limit, n)


def _take(passes: Passes, picks: Indices) -> Data:
    return passes.take(picks)
