"""The sums that one pass over some batches of rows can give."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Doubles, Floats, Indices, as_doubles, as_indices, paired
from ..data.batches import Batch
from ..data.columns import check_cells

# Rows that are not contiguous are copied in order to be hashed, this many values at a time.
_HASHED_VALUES = 1 << 20
T = TypeVar("T")


class PerRow(NamedTuple):
    """What comes with the rows of a dataset. `Data` has a field of each name."""

    weights: Doubles | None = None
    labels: Indices | None = None

    @classmethod
    def of(cls, weights: ArrayLike | None = None, labels: ArrayLike | None = None) -> "PerRow":
        """From vectors, or from lists with a vector for each utterance."""
        return cls(
            None if weights is None else as_doubles(_end_to_end(weights), "weights", 1),
            None if labels is None else as_indices(_end_to_end(labels), "labels"),
        )

    def check_count(self, n_rows: int) -> None:
        for name, values in self._asdict().items():
            if values is not None and values.shape != (n_rows,):
                count = " × ".join(map(str, values.shape))
                raise ValueError(f"there are {count} {name} for {n_rows} rows")

    def with_rows(self, rows: Floats, start: int, missing: bool) -> Data:
        """The rows from `start` on, as the core takes them."""
        own = {
            name: values[start : start + len(rows)]
            for name, values in self._asdict().items()
            if values is not None
        }
        return Data(paired(rows), missing=missing, **own)


class Passes:
    """The sums of a pass over some batches of rows, which `batches` gives anew each time."""

    def __init__(
        self, batches: Callable[[], Iterable[Batch]], per_row: PerRow, missing: bool
    ) -> None:
        self._batches = batches
        self._per_row = per_row
        self.missing = missing
        self._n_rows: int | None = None

    @property
    def n_rows(self) -> int:
        if self._n_rows is None:
            self._n_rows = sum(len(batch.rows) for batch in self._batches())
        return self._n_rows

    def accumulate(self, model: _core.Gmm) -> _core.Stats:
        return reduce(_core.Stats.plus, self._each(lambda data, _: model.accumulate(data, None)))

    def totals(self, model: _core.Gmm) -> _core.Totals:
        return reduce(_core.Totals.plus, self._each(lambda data, _: model.totals(data)))

    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data:
        parts = self._each(lambda data, _: lowest(model, data, limit, n))
        return reduce(lambda found, more: lowest(model, join([found, more]), limit, n), parts)

    def classification_log_likelihood(self, model: _core.Gmm) -> float:
        return sum(self._each(lambda data, _: _core.classification_log_likelihood(model, data)))

    def census(self) -> _core.Census:
        return _core.Census.of(self.n_rows - len(self._empty_rows), self._counted_weights())

    def rows_at(self, places: Doubles) -> Data:
        """The row at each rising place, when the rows are laid end to end by their weights."""
        picks = _core.rows_along(self._counted_weights(), as_doubles(places, "places", 1))
        others_before = self._empty_rows - np.arange(len(self._empty_rows))
        picks += np.searchsorted(others_before, picks, "right")

        def gather(data: Data, start: int) -> Data:
            low, high = np.searchsorted(picks, [start, start + len(data.rows)])
            return _take_checked(data, picks[low:high] - start)

        return join(list(self._each(gather)))._replace(weights=None)

    def fingerprint(self) -> str:
        """A hash of every row and of all that comes with it, however they are cut into batches."""
        import hashlib

        hashes: dict[str, Any] = {}
        for data in self._each(lambda data, _: data):
            for name, value in data._asdict().items():
                if not isinstance(value, np.ndarray):
                    hashes.setdefault(f"{name}={value!r}", hashlib.sha256())
                    continue
                own = hashes.setdefault(f"{name} {value.dtype} {value.shape[1:]}", hashlib.sha256())
                step = max(1, _HASHED_VALUES // value[0].size)
                for start in range(0, len(value), step):
                    own.update(np.ascontiguousarray(value[start : start + step]))
        digests = sorted((name, own.hexdigest()) for name, own in hashes.items())
        return hashlib.sha256(repr(digests).encode()).hexdigest()

    @cached_property
    def _empty_rows(self) -> Indices:
        """The rows whose cells are all missing, which count for nothing."""

        def find(data: Data, start: int) -> Indices:
            suspects = np.flatnonzero(np.isnan(data.rows[:, 0]))
            empty: Indices = suspects[np.isnan(data.rows[suspects]).all(axis=1)]
            return start + empty

        return np.concatenate([np.empty(0, np.int64), *(self._each(find) if self.missing else ())])

    def _counted_weights(self) -> Doubles | None:
        weights = self._per_row.weights
        if weights is None or not len(self._empty_rows):
            return weights
        return np.delete(weights, self._empty_rows)

    def _each(self, work: Callable[[Data, int], T]) -> Iterator[T]:
        """One pass: `work` on each batch, and the position of its first row."""
        start = 0
        for batch in self._batches():
            if len(batch.rows):
                with batch.locating():
                    yield work(self._per_row.with_rows(batch.rows, start, self.missing), start)
            start += len(batch.rows)
        if self._n_rows not in (None, start):
            raise ValueError(f"the data changed from {self._n_rows} to {start} rows during the fit")
        self._n_rows = start


def _end_to_end(values: Any) -> Any:
    by_utterance = isinstance(values, list | tuple) and values and np.ndim(values[0]) == 1
    return (
        np.concatenate([part for part in values if len(part)] or [[]]) if by_utterance else values
    )


def _take_checked(data: Data, picks: Indices) -> Data:
    """Some rows. A fault among them is reported under its number in `data`."""
    taken = data._replace(**{name: values[picks] for name, values in _arrays(data).items()})
    columns = range(data.rows.shape[1])
    try:
        check_cells(taken.rows, columns, data.missing)
    except ValueError:
        check_cells(data.rows, columns, data.missing)
    return taken


def lowest(model: _core.Gmm, data: Data, limit: float, n: int) -> Data:
    return _take_checked(data, np.array(_core.least_likely(model, data, limit, n), np.int64))


def join(parts: list[Data]) -> Data:
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _arrays(parts[0])
    }
    return parts[0]._replace(**joined)


def _arrays(data: Data) -> dict[str, Any]:
    """The fields that have an entry for each row."""
    return {name: value for name, value in data._asdict().items() if isinstance(value, np.ndarray)}
