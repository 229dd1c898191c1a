"""Handing whole utterances to the core, many short ones to a call."""

import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TypeAlias

from .._base.arrays import Floats, as_rows
from .blocks import BLOCK_BYTES, Batch, Block, Origin
from .dataset import DataLike, Dataset, HasColumns

Named: TypeAlias = tuple[str, Floats]
Packed: TypeAlias = tuple[Floats, list[int]]

NO_LIMIT = sys.maxsize


def named(utterances: DataLike, like: HasColumns | None) -> Iterator[Named]:
    """Each utterance's name and frames. Those of a list are named by their positions."""
    return Dataset(utterances).utterances(like)


def distinct(utterances: Iterable[Named]) -> Iterator[Named]:
    """The utterances, for a caller that looks them up by name."""
    seen = set()
    for name, frames in utterances:
        if name in seen:
            raise ValueError(f"two utterances are named {name}")
        seen.add(name)
        yield name, frames


def batches(
    utterances: Iterable[Named],
    *,
    max_bytes: int = BLOCK_BYTES,
    max_count: int = 1 << 14,
    kind: str = "utterance",
) -> Iterator[Batch]:
    """The utterances joined end to end, with none cut in two."""
    waiting: list[Block] = []
    size = 0
    for name, frames in utterances:
        if not len(frames):
            raise ValueError(f"{kind} {name} has no frames")
        waiting.append(Block(frames, Origin(name, f"{kind} {name}")))
        size += frames.nbytes
        if size >= max_bytes or len(waiting) == max_count:
            yield Batch.of(waiting)
            waiting, size = [], 0
    if waiting:
        yield Batch.of(waiting)


def joined(utterances: Iterable[Named]) -> Batch:
    """All of one or more utterances, end to end."""
    return next(batches(utterances, max_bytes=NO_LIMIT, max_count=NO_LIMIT))


def names(batch: Batch) -> list[str]:
    return [origin.key for origin, _ in batch.spans]


def packed(batch: Batch) -> Packed:
    """The frames, and the row at which each utterance starts and the last one ends."""
    return as_rows(batch.rows), [0, *accumulate(length for _, length in batch.spans)]
