"""A dataset as the EM loop sees it: rows that can be passed over any number of times."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Doubles, Indices, as_doubles, paired
from ..data.binary import MatrixFile
from ..data.blocks import Batch, batches, read_ahead
from ..data.dataset import Dataset, HasColumns

# Data up to this size is read once and kept.
MEMORY_BYTES = 96 << 20

Totals = tuple[float, float, int]
T = TypeVar("T")


class Passes:
    """The sums of a pass over some batches of rows, which `batches` gives anew each time."""

    def __init__(self, batches: Callable[[], Iterable[Batch]], weights: Doubles | None) -> None:
        self._batches, self._weights = batches, weights
        self._n_rows: int | None = None

    @property
    def n_rows(self) -> int:
        if self._n_rows is None:
            self._n_rows = sum(len(batch.rows) for batch in self._batches())
        return self._n_rows

    def accumulate(self, model: _core.Gmm) -> _core.Stats:
        return reduce(_core.Stats.plus, self._each(lambda data, _: model.accumulate(data, None)))

    def totals(self, model: _core.Gmm) -> Totals:
        return add_totals(self._each(lambda data, _: model.totals(data)))

    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data:
        parts = self._each(lambda data, _: lowest(model, data, limit, n))
        return reduce(lambda found, more: lowest(model, join([found, more]), limit, n), parts)

    def take(self, picks: Indices) -> Data:
        """The rows at these rising positions among those whose weight is not zero."""
        if self._weights is not None:
            picks = np.flatnonzero(self._weights)[picks]

        def gather(data: Data, start: int) -> Data:
            low, high = np.searchsorted(picks, [start, start + len(data[0])])
            return _take_checked(data, picks[low:high] - start)

        return join(list(self._each(gather)))

    def _each(self, work: Callable[[Data, int], T]) -> Iterator[T]:
        """One pass: `work` on each batch, with its weights, and the position of its first row."""
        start = 0
        for batch in self._batches():
            stop = start + len(batch.rows)
            weights = None if self._weights is None else self._weights[start:stop]
            if stop > start:
                with batch.locating():
                    yield work((paired(batch.rows), weights), start)
            start = stop
        if self._n_rows not in (None, start):
            raise ValueError(f"the data changed from {self._n_rows} to {start} rows during the fit")
        self._n_rows = start


class Source(Passes):
    """Implements `_core.Callbacks` for rows on this machine."""

    def __init__(self, dataset: Dataset, weights: ArrayLike | None, like: HasColumns | None):
        super().__init__(
            lambda: dataset._batches(like), None if weights is None else _as_weights(weights)
        )
        self._held: Batch | None = None
        blocks, first, size = dataset._blocks(like), [], 0
        for block in blocks:
            first.append(block)
            size += block.rows.nbytes + 256
            # A lone array is in memory already, whatever its size.
            if size > MEMORY_BYTES and len(first) > 1:
                break
        else:
            self._held = Batch.of(first)
            self._batches, self._n_rows = [self._held].copy, len(self._held.rows)
        leader = next(block for block in reversed(first) if len(block.rows))
        self.n_features: int = leader.rows.shape[1]
        self.is_complex = leader.rows.dtype.kind == "c"
        self.feature_names = (like and like.feature_names) or leader.names
        if self._held is None and dataset._rereadable:
            files = [each for each in dataset._inputs if isinstance(each, MatrixFile)]
            if len(files) == len(dataset._inputs):
                self._n_rows = sum(len(file.span) for file in files)
        elif self._held is None:
            self._batches = _Spool(batches(itertools.chain(_drained(first), blocks))).batches
        if self._weights is not None and len(self._weights) != self.n_rows:
            raise ValueError(f"there are {len(self._weights)} weights for {self.n_rows} rows")

    def moderate_weights(self) -> None:
        """Rescales very large or small weights, for a job that needs only their ratios."""
        top = 0.0 if self._weights is None else self._weights.max(initial=0.0)
        if self._weights is not None and 0 < top < np.inf and not 1e-9 < top < 1e9:
            # A negative weight stays as it is, to be reported.
            scaled = np.ldexp(self._weights, -np.frexp(top)[1])
            self._weights = np.where(self._weights > 0, scaled, self._weights)

    def for_core(self) -> "Data | Source":
        """Rows in memory need no calls back into Python. Use the result inside `locating`."""
        return self if self._held is None else (paired(self._held.rows), self._weights)

    def locating(self) -> AbstractContextManager[None]:
        return nullcontext() if self._held is None else self._held.locating()

    def sample(self, size: int, seed: int) -> Data:
        """The very rows that the core would draw from one array."""
        return self.take(_core.sample_rows(self.n_weighted, size, seed))

    @property
    def n_weighted(self) -> int:
        """How many rows have a weight above zero."""
        return self.n_rows if self._weights is None else int(np.count_nonzero(self._weights))


class _Spool:
    """A copy on disk of rows that are slow or impossible to read again.

    The file has no name, so it goes with the process however that ends.
    """

    def __init__(self, source: Iterable[Batch]) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile(prefix="gmmrs-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._index = []
        for rows, spans, _ in source:
            self._index.append((rows.shape, rows.dtype, spans))
            try:
                self._file.write(np.ascontiguousarray(rows).data)
                self._file.flush()
            except OSError as error:
                advice = "for a copy of the rows; set TMPDIR to a folder with room"
                raise OSError(
                    error.errno, f"{error.strerror} {advice}", tempfile.gettempdir()
                ) from None

    def batches(self) -> Iterator[Batch]:
        return read_ahead(self._read())

    def _read(self) -> Iterator[Batch]:
        self._file.seek(0)
        for shape, dtype, spans in self._index:
            self._file.readinto((rows := np.empty(shape, dtype)).data)
            yield Batch(rows, spans)


def _as_weights(weights: ArrayLike) -> Doubles:
    """One weight a row, from a vector or from a list with a vector for each utterance."""
    if isinstance(weights, list | tuple) and weights and np.ndim(weights[0]) == 1:
        return np.concatenate([as_doubles(part, "weights", 1) for part in weights])
    return as_doubles(weights, "weights", 1)


def add_totals(parts: Iterable[Totals]) -> Totals:
    log_likelihood, weight, rows = map(sum, zip(*parts, strict=True))
    return log_likelihood, weight, rows


def _take_checked(data: Data, picks: Indices) -> Data:
    """Some rows. A fault among them is reported under its number in `data`."""
    rows, weights = data
    taken = rows[picks], None if weights is None else weights[picks]
    try:
        _core.check_data(taken)
    except ValueError:
        _core.check_data(data)
    return taken


def lowest(model: _core.Gmm, data: Data, limit: float, n: int) -> Data:
    return _take_checked(data, np.array(_core.least_likely(model, data, limit, n), np.int64))


def join(parts: list[Data]) -> Data:
    rows, weights = zip(*parts, strict=True)
    return np.concatenate(rows), None if weights[0] is None else np.concatenate(weights)


def _drained(items: list[T]) -> Iterator[T]:
    """The items, each freed once it has been used."""
    items.reverse()
    while items:
        yield items.pop()
