"""The one interface of every source: blocks of rows that know where they came from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .._base.arrays import Floats
from .._base.errors import RowError
from .columns import Choice, Names

# Large enough to keep all threads busy, and small enough that three fit in the last cache.
BLOCK_BYTES = 8 << 20

T = TypeVar("T")


class Origin(NamedTuple):
    key: str
    """The name of the utterance. A file of one matrix is one utterance."""
    place: str
    """What an error calls it; empty for a lone array."""
    start: int = 0
    """The row within the utterance. A block that starts at 0 begins a new utterance."""


class Block(NamedTuple):
    rows: Floats
    origin: Origin
    names: Names = None


class Input(Protocol):
    """One file, array or collection."""

    @property
    def rereadable(self) -> bool:
        """Whether it can be read again for about what a copy on disk would cost."""

    def blocks(self, choice: Choice) -> Iterator[Block]: ...


class Batch(NamedTuple):
    """Blocks joined end to end, so that short utterances share one call into the core."""

    rows: Floats
    spans: Sequence[tuple[Origin, int]]
    """Each block's origin and length."""
    names: Names = None

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Batch":
        spans = [(block.origin, len(block.rows)) for block in blocks]
        # An empty utterance may have any width and type.
        filled = [block for block in blocks if len(block.rows)] or blocks[:1]
        rows = filled[0].rows if len(filled) == 1 else np.concatenate([b.rows for b in filled])
        return cls(rows, spans, filled[0].names)

    @contextmanager
    def locating(self, offset: int = 0) -> Iterator[None]:
        """Gives an error about one of `rows[offset:]` the row's place in its own input."""
        try:
            yield
        except RowError as error:
            row = error.row + offset
            for origin, length in self.spans:
                if row < length:
                    found = RowError(origin.start + row, error.fault)
                    named = ValueError(f"{origin.place}: {found}")
                    raise (named if origin.place else found) from None
                row -= length
            raise


def batches(blocks: Iterable[Block]) -> Iterator[Batch]:
    """The blocks, with small ones joined. Large ones are not copied."""
    waiting: list[Block] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        # A block's bookkeeping takes memory too, which matters when each is one row.
        size += block.rows.nbytes + 256
        if size >= BLOCK_BYTES // 2:
            yield Batch.of(waiting)
            waiting, size = [], 0
    if waiting:
        yield Batch.of(waiting)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The items, each fetched by another thread while the one before it is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "gmmrs-reader") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
