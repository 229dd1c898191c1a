"""Handing whole utterances to the core, many short ones to a call."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from .._base.arrays import Floats, as_rows
from .audio import Audio
from .batches import BATCH_BYTES, Batch, grouped
from .columns import Names
from .dataset import DataLike, Dataset, HasColumns

Named: TypeAlias = tuple[str, Floats]


class Packed(NamedTuple):
    """Utterances as the core takes them."""

    frames: Floats
    offsets: list[int]
    """The row at which each utterance starts, and the last one ends."""


def named(utterances: DataLike, like: HasColumns | None) -> Iterator[Named]:
    """Each utterance's name and frames. Those of a list are named by their positions."""
    return Dataset(utterances).utterances(like)


def audio_columns(dataset: Dataset) -> Names:
    """The names of its features, if it is audio."""
    first = dataset._inputs[0]
    return first.settings.columns if isinstance(first, Audio) else None


def speakers_of(dataset: Dataset) -> dict[str, str] | None:
    """The speaker of each utterance, if it is audio."""
    first = dataset._inputs[0]
    return first.speakers if isinstance(first, Audio) else None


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
    max_bytes: int = BATCH_BYTES,
    max_count: int = 1 << 14,
    kind: str = "utterance",
) -> Iterator[Batch]:
    """The utterances joined end to end, with none cut in two."""

    def share(batch: Batch) -> float:
        """How much of a batch an utterance takes."""
        return max(batch.rows.nbytes, math.ceil(max_bytes / max_count))

    return map(Batch.joined, grouped(_with_frames(utterances, kind), share, max_bytes))


def _with_frames(utterances: Iterable[Named], kind: str) -> Iterator[Batch]:
    for name, frames in utterances:
        if not len(frames):
            raise ValueError(f"{kind} {name} has no frames")
        yield Batch.of_utterance(name, frames, kind)


def joined(utterances: Iterable[Named]) -> Batch:
    """All of one or more utterances, end to end."""
    return Batch.joined(list(_with_frames(utterances, "utterance")))


def packed(batch: Batch) -> Packed:
    return Packed(as_rows(batch.rows), [0, *accumulate(batch.lengths)])
