"""Dask: the rows stay with the workers, and only models and statistics travel."""

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import Data, Doubles, Indices, as_doubles
from .._base.errors import rows_from
from .._base.extras import require
from ..data.batches import Batch, Input, enlarged
from ..data.binary import MatrixFile
from ..data.columns import Choice
from ..data.dataset import Dataset, HasColumns, of_one_width
from ..data.files import Sequential
from ..data.frames import Picker, heading_of
from ..data.memory import Matrix
from ..models.gmm import Gmm
from ..models.stats import Stats
from .passes import Passes, PerRow, Source, join, lowest, moderated, where_labelled

dask = require("dask", "dask")
da = require("dask.array", "dask")

_PARTITION_BYTES = 64 << 20
# Statistics that one task adds up. The tree is fixed, so the sum does not depend on timing.
_FAN_IN = 8
# The share of their memory in which workers hold the rows of files. At 0.6, Dask spills to disk.
_HELD_SHARE = 0.5


class _Files:
    """A partition that a worker reads. Dask passes it on as it is, and does not look inside."""

    def __init__(self, source: Input) -> None:
        self.source = source


class _Size(NamedTuple):
    n_rows: int
    n_bytes: int


class ClusterSource(Source):
    """Passes over a Dask collection, or over files that every worker can read."""

    def __init__(self, dataset: Dataset, weights: Any, labels: Any, like: HasColumns | None):
        self._held = None
        self._per_row = PerRow()
        self.missing = dataset.missing
        choice = dataset._choice(like)
        parts = _partitions(dataset)
        sizes = dask.compute(*map(dask.delayed(partial(_measure, choice)), parts))
        self._parts = [part for part, size in zip(parts, sizes, strict=True) if size.n_rows]
        self._counts: list[int] = [size.n_rows for size in sizes if size.n_rows]
        if not self._parts:
            raise ValueError("the data has no rows")
        self._n_rows = sum(self._counts)

        first = dask.delayed(partial(_first_row, choice))(self._parts[0]).compute()
        self._choice = choice.after(first.rows, first.names)
        self.n_features = first.rows.shape[1]
        self.is_complex = np.iscomplexobj(first.rows)
        self.feature_names = choice.names or first.names
        if dataset.in_files and _can_hold([size.n_bytes for size in sizes]):
            self._parts = _kept(list(map(dask.delayed(partial(_load, self._choice)), self._parts)))

        self._weights = _shares(weights, "weights", self._counts)
        self._labels = _shares(labels, "labels", self._counts)

    def moderate_weights(self) -> None:
        if self._weights[0] is None:
            return
        shares = [dask.delayed(as_doubles)(share, "weights", 1) for share in self._weights]
        top = max(dask.compute(*map(dask.delayed(np.max), shares)))
        self._weights = _kept([dask.delayed(moderated)(share, top) for share in shares])

    def accumulate(self, model: _core.Gmm) -> _core.Stats:
        level = self._on_model(_accumulate, model)
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(reduce)(operator.add, group) for group in groups]
        total: Stats = level[0].compute()
        return total._native

    def totals(self, model: _core.Gmm) -> _core.Totals:
        parts: list[_core.Totals] = dask.compute(*self._on_model(_totals, model))
        return reduce(_core.Totals.plus, parts)

    def classification_log_likelihood(self, model: _core.Gmm) -> float:
        return float(sum(dask.compute(*self._on_model(_classification_log_likelihood, model))))

    def census(self) -> _core.Census:
        return reduce(_core.Census.plus, self._censuses())

    def rows_at(self, places: Doubles) -> Data:
        weights = np.array([census.weight for census in self._censuses()])
        starts = np.cumsum(weights) - weights
        # Rounding must not leave a place to a partition whose rows have no weight.
        holders = np.flatnonzero(weights)
        owners = holders[np.searchsorted(starts[holders], places, "right") - 1]
        own = [places[owners == part] - start for part, start in enumerate(starts)]
        return join(list(dask.compute(*self._tasks(_rows_at, own))))

    def labelled(self, labels: Indices) -> Source:
        partition = copy.copy(self)
        partition._labels = _shares(labels, "labels", self._counts)
        pairs = zip(self._weights, partition._labels, strict=True)
        partition._weights = [dask.delayed(where_labelled)(*pair) for pair in pairs]
        return partition

    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data:
        parts = self._on_model(partial(_least_likely, limit=limit, n=n), model)
        return lowest(model, join(list(dask.compute(*parts))), limit, n)

    def fingerprint(self) -> str:
        import hashlib

        parts = dask.compute(*self._tasks(_fingerprint, [None] * len(self._parts)))
        return hashlib.sha256("".join(parts).encode()).hexdigest()

    def _censuses(self) -> Sequence[_core.Census]:
        if self.missing:
            # Only the rows can show which of them have no cells.
            return list(dask.compute(*self._tasks(_census_of_rows, [None] * len(self._parts))))
        starts = accumulate(self._counts[:-1], initial=0)
        each = zip(self._counts, self._weights, starts, strict=True)
        censuses: Sequence[_core.Census] = dask.compute(
            *(dask.delayed(_census)(*own) for own in each)
        )
        return censuses

    def _on_model(self, work: Callable[[Passes, Gmm], Any], model: _core.Gmm) -> list[Any]:
        return self._tasks(work, [dask.delayed(Gmm._wrap(model))] * len(self._parts))

    def _tasks(self, work: Callable[[Passes, Any], Any], arguments: Sequence[Any]) -> list[Any]:
        """A task for each partition, which gives `work` its passes and its own argument."""
        task = dask.delayed(partial(_run, work, self._choice))
        starts = accumulate(self._counts[:-1], initial=0)
        each = zip(self._parts, self._weights, self._labels, starts, arguments, strict=True)
        return [task(*own) for own in each]


def lazily(method: Callable[[Any], Any], gmm: Gmm, x: Any) -> Any:
    """A Dask array of `method`'s result for each row of a Dask array or data frame."""
    if hasattr(x, "columns"):
        # An absent column is reported now, and not when the result is computed.
        Picker(heading_of(x), Choice(names=gmm.feature_names))
        example = method(np.zeros((1, gmm.n_features)))[:0]
        shape = (np.nan, *example.shape[1:])
        task = dask.delayed(partial(_score, method, example))
        parts = [da.from_delayed(task(part), shape, meta=example) for part in x.to_delayed()]
        return da.concatenate(parts, allow_unknown_chunksizes=True)
    x = _whole_rows(x.to_dask_array() if hasattr(x, "to_dask_array") else x)
    example = method(np.zeros((1, x.shape[1]), x.dtype))[:0]

    def of_chunk(rows: Any, block_info: Any) -> Any:
        start = block_info[0]["array-location"][0][0]
        return _score(method, example, rows, 0 if np.isnan(start) else start)

    chunks = (x.chunks[0], *((size,) for size in example.shape[1:]))
    return x.map_blocks(of_chunk, chunks=chunks, drop_axis=[1] * (example.ndim == 1), meta=example)


def _whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"the data must have shape (rows, columns), not {array.shape}")
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def _partitions(dataset: Dataset) -> list[Any]:
    if hasattr(dataset._data, "to_delayed"):
        lazy = dataset._data
        return _chunks(lazy if hasattr(lazy, "columns") else _whole_rows(_as_dask_array(lazy)))
    inputs: list[Input] = []
    for each in dataset._inputs:
        if isinstance(each, Sequential) and each.is_pipe:
            raise ValueError("workers cannot read standard input or a pipe; give them files")
        if isinstance(each, MatrixFile):
            step = max(1, _PARTITION_BYTES // each.storage.row_bytes)
            inputs += [replace(each, rows=each.rows[i : i + step]) for i in each.rows[::step]]
        else:
            inputs.append(each)
    return [_Files(each) for each in inputs]


def _as_dask_array(values: Any) -> Any:
    is_frame = hasattr(values, "to_dask_array")
    return da.asarray(values.to_dask_array(lengths=True) if is_frame else values)


def _client() -> Any:
    try:
        return require("distributed", "dask").get_client()
    except (ValueError, ImportError):
        return None


def _chunks(lazy: Any) -> list[Any]:
    return _kept(list(np.array(lazy.to_delayed(), object).flat))


def _kept(parts: list[Any]) -> list[Any]:
    """A cluster keeps the partitions for the next pass. Without one, we would hold them all."""
    client = _client()
    return parts if client is None else list(client.compute(parts))


def _can_hold(sizes: Sequence[int]) -> bool:
    """Whether there is a cluster whose workers have room for partitions of so many bytes."""
    client = _client()
    if client is None:
        return False
    limits = [_HELD_SHARE * limit for limit in client.run(_memory_limit).values()]
    return sum(sizes) <= sum(limits) and max(sizes) <= min(limits)


def _shares(values: Any, name: str, counts: Sequence[int]) -> list[Any]:
    """Each partition's part of something that has an entry for each row."""
    if values is None:
        return [None] * len(counts)
    lazy = _as_dask_array(values)
    if np.isnan(lazy.shape).any():
        lazy = lazy.copy().compute_chunk_sizes()
    if lazy.shape != (sum(counts),):
        raise ValueError(f"the {name} have shape {lazy.shape}, for {sum(counts)} rows")
    return _chunks(lazy.rechunk((tuple(counts),)))


# The rest runs on the workers.


def _memory_limit(dask_worker: Any) -> int:
    return int(dask_worker.memory_manager.memory_limit or 0)


def _batches(choice: Choice, part: Any) -> Iterator[Batch]:
    """The rows of a partition: files, the batches read from them, or an array or a frame."""
    if isinstance(part, list):
        return iter(part)
    source = part.source if isinstance(part, _Files) else Matrix(part)
    return enlarged(of_one_width([source], choice))


def _load(choice: Choice, part: _Files) -> list[Batch]:
    with _alone(0):
        return list(_batches(choice, part))


def _measure(choice: Choice, part: Any) -> _Size:
    # A fault in a collection's values is found later, when its row's number is known.
    if not isinstance(part, _Files):
        return _Size(len(part), 0)
    size = _Size(0, 0)
    with _alone(0):
        for batch in _batches(choice, part):
            size = _Size(size.n_rows + len(batch.rows), size.n_bytes + batch.memory())
    return size


def _first_row(choice: Choice, part: Any) -> Batch:
    batch = next(batch for batch in _batches(choice, part) if len(batch.rows))
    return Batch(batch.rows[:1].copy(), (), batch.names)


def _run(
    work: Any, choice: Choice, part: Any, weights: Any, labels: Any, start: int, argument: Any
) -> Any:
    passes = Passes(partial(_batches, choice, part), PerRow.of(weights, labels), choice.missing)
    with _alone(start):
        return work(passes, argument)


def _score(method: Callable[[Any], Any], example: Any, rows: Any, start: int = 0) -> Any:
    with _alone(start):
        return method(rows).astype(example.dtype, copy=False) if len(rows) else example


@contextmanager
def _alone(start: int) -> Iterator[None]:
    """Keeps work on the rows from `start` to this thread, as Dask has a task on each core."""
    _core.work_alone(True)
    try:
        with rows_from(start):
            yield
    finally:
        _core.work_alone(False)


def _accumulate(passes: Passes, gmm: Gmm) -> Stats:
    return Stats._wrap(passes.accumulate(gmm._native))


def _totals(passes: Passes, gmm: Gmm) -> _core.Totals:
    return passes.totals(gmm._native)


def _least_likely(passes: Passes, gmm: Gmm, limit: float, n: int) -> Data:
    return passes.least_likely(gmm._native, limit, n)


def _classification_log_likelihood(passes: Passes, gmm: Gmm) -> float:
    return passes.classification_log_likelihood(gmm._native)


def _census(n_rows: int, weights: Any, start: int) -> _core.Census:
    with rows_from(start):
        return _core.Census.of(n_rows, PerRow.of(weights).weights)


def _rows_at(passes: Passes, places: Doubles) -> Data:
    return passes.rows_at(places)


def _census_of_rows(passes: Passes, _: None) -> _core.Census:
    return passes.census()


def _fingerprint(passes: Passes, _: None) -> str:
    return passes.fingerprint()
