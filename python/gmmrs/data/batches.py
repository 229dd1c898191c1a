"""The one interface of every input: batches of rows that know where they came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .._base.arrays import Floats, Indices
from .._base.errors import RowError
from .columns import Choice, Kept, Names

# Large enough to keep all threads busy, and small enough that three fit in the last cache.
BATCH_BYTES = 8 << 20
# About what Python needs to describe a span, which matters when each is one row.
_SPAN_BYTES = 256

T = TypeVar("T")


class Span(NamedTuple):
    """Consecutive rows of one input: a part of one utterance, or several whole ones."""

    keys: Sequence[str]
    """The names of the utterances. A file of one matrix is one utterance."""
    lengths: Sequence[int] | Indices
    place: str
    """What an error calls them; empty for a lone array."""
    start: int = 0
    """The row within the first utterance. Above 0, the span goes on with the one before it."""
    place_needs_key: bool = False

    def place_of(self, utterance: int) -> str:
        return f"{self.place} {self.keys[utterance]}" if self.place_needs_key else self.place


class Batch(NamedTuple):
    """Rows for one call into the core, which many short utterances may share."""

    rows: Floats
    spans: Sequence[Span]
    names: Names = None
    kept: Kept = None

    @classmethod
    def of_utterance(cls, key: str, rows: Floats, kind: str = "utterance") -> "Batch":
        return Origin(key, f"{kind} {key}").batch(rows)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """The batches end to end. A lone one is not copied."""
        spans = [span for part in parts for span in part.spans]
        # An empty utterance may have any width and type.
        filled = [part for part in parts if len(part.rows)] or parts[:1]
        first = filled[0]
        if len(filled) == 1:
            return first._replace(spans=spans)
        rows = np.concatenate([part.rows for part in filled])
        if first.kept is None:
            return cls(rows, spans, first.names)
        columns = zip(*((part.kept or {}).values() for part in filled), strict=True)
        cells = (list(chain.from_iterable(pieces)) for pieces in columns)
        return cls(rows, spans, first.names, dict(zip(first.kept, cells, strict=True)))

    @property
    def keys(self) -> list[str]:
        """The name of each utterance, or part of one."""
        return [key for span in self.spans for key in span.keys]

    @property
    def lengths(self) -> list[int]:
        """The rows of each."""
        return [int(length) for span in self.spans for length in span.lengths]

    def memory(self) -> int:
        return self.rows.nbytes + _SPAN_BYTES * len(self.spans)

    @contextmanager
    def locating(self, offset: int = 0) -> Iterator[None]:
        """Gives an error about one of `rows[offset:]` the row's place in its own input."""
        try:
            yield
        except RowError as error:
            raise self._located(error.row + offset, error.fault) from None

    def _located(self, row: int, fault: str) -> ValueError:
        for span in self.spans:
            for utterance, length in enumerate(map(int, span.lengths)):
                if row < length:
                    found = RowError(span.start + row, fault)
                    place = span.place_of(utterance)
                    return ValueError(f"{place}: {found}") if place else found
                row -= length
        raise AssertionError("the spans do not cover the rows")


class Origin(NamedTuple):
    """One utterance of an input."""

    key: str
    place: str

    def batch(self, rows: Floats, start: int = 0, names: Names = None, kept: Kept = None) -> Batch:
        """Its rows from `start` on."""
        return Batch(rows, [Span([self.key], [len(rows)], self.place, start)], names, kept)


class Input(Protocol):
    """One file, array or collection."""

    @property
    def rereadable(self) -> bool:
        """Whether it can be read again for about what a copy on disk would cost."""

    def batches(self, choice: Choice) -> Iterator[Batch]: ...


def grouped(items: Iterable[T], size_of: Callable[[T], float], limit: float) -> Iterator[list[T]]:
    """The items in order, in lists that each end once their sizes add up to `limit`."""
    group: list[T] = []
    size = 0.0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= limit:
            yield group
            group = []
            size = 0.0
    if group:
        yield group


def enlarged(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches, with small ones joined."""
    return map(Batch.joined, grouped(batches, Batch.memory, BATCH_BYTES // 4))


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The items, each fetched by another thread while the one before it is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "gmmrs-reader") as reader:
        try:
            coming = reader.submit(next, items, None)
        except RuntimeError:
            # The system has no room for another thread.
            yield from items
            return
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
