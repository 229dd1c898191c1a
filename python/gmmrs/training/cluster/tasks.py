"""What runs on the workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ... import _core
from ..._base.arrays import Data, Doubles
from ..._base.errors import rows_from
from ...data.batches import Batch, Input, enlarged
from ...data.columns import Choice
from ...data.dataset import of_one_width
from ...data.memory import Matrix
from ...models.gmm import Gmm
from ...models.stats import Stats
from ..passes import Passes, PerRow


class Files:
    """A partition that a worker reads. Dask passes it on as it is, and does not look inside."""

    def __init__(self, files: Input) -> None:
        self.files = files


class Size(NamedTuple):
    n_rows: int
    n_bytes: int


def memory_limit(dask_worker: Any) -> int:
    return int(dask_worker.memory_manager.memory_limit or 0)


def _batches(choice: Choice, part: Any) -> Iterator[Batch]:
    """The rows of a partition: files, the batches read from them, or an array or a frame."""
    if isinstance(part, list):
        return iter(part)
    one_input = part.files if isinstance(part, Files) else Matrix(part)
    return enlarged(of_one_width([one_input], choice))


def load(choice: Choice, part: Files) -> list[Batch]:
    with _alone(0):
        return list(_batches(choice, part))


def measure(choice: Choice, part: Any) -> Size:
    # A fault in a collection's values is found later, when its row's number is known.
    if not isinstance(part, Files):
        return Size(len(part), 0)
    size = Size(0, 0)
    with _alone(0):
        for batch in _batches(choice, part):
            size = Size(size.n_rows + len(batch.rows), size.n_bytes + batch.memory())
    return size


def first_row(choice: Choice, part: Any) -> Batch:
    batch = next(batch for batch in _batches(choice, part) if len(batch.rows))
    return Batch(batch.rows[:1].copy(), (), batch.names)


def run(
    work: Any, choice: Choice, part: Any, weights: Any, labels: Any, start: int, argument: Any
) -> Any:
    passes = Passes(partial(_batches, choice, part), PerRow.of(weights, labels), choice.missing)
    with _alone(start):
        return work(passes, argument)


def score(method: Callable[[Any], Any], example: Any, rows: Any, start: int = 0) -> Any:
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


def accumulate(passes: Passes, gmm: Gmm) -> Stats:
    return Stats._wrap(passes.accumulate(gmm._native))


def totals(passes: Passes, gmm: Gmm) -> _core.Totals:
    return passes.totals(gmm._native)


def least_likely(passes: Passes, gmm: Gmm, limit: float, n: int) -> Data:
    return passes.least_likely(gmm._native, limit, n)


def classification_log_likelihood(passes: Passes, gmm: Gmm) -> float:
    return passes.classification_log_likelihood(gmm._native)


def census(n_rows: int, weights: Any, start: int) -> _core.Census:
    with rows_from(start):
        return _core.Census.of(n_rows, PerRow.of(weights).weights)


def rows_at(passes: Passes, places: Doubles) -> Data:
    return passes.rows_at(places)


def census_of_rows(passes: Passes, _: None) -> _core.Census:
    return passes.census()


def fingerprint(passes: Passes, _: None) -> str:
    return passes.fingerprint()
