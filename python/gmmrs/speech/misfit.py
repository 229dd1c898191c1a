"""Telling when the best path through a transcript is still not what was said."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats
from .hmm import GmmHmm, Segment

# True transcripts of spoken digits and of synthetic sentences gave under 2 nats, or up to 5 with a
# model of other speakers. Another utterance's transcript gave 4 to 20, and silent audio over 20.
_LEAST_LIMIT = 6.0
_MOST_LIMIT = 15.0
# A model that suits a corpus badly raises every misfit.
_TIMES_THE_MEDIAN = 3
# Imagined frames that fit well, so that a word or two is not judged on a cough.
_DOUBT_FRAMES = 30
# A long recording is also judged in passages of ten seconds of speech.
_PASSAGE_FRAMES = 1000


class Passage(NamedTuple):
    start: int
    end: int
    """One past its last frame."""
    spoken: int
    """Its frames that lie in words."""
    nats: float
    """By how much, in all, those fit some other unit better than their own."""


def passages(
    hmm: GmmHmm, frames: Floats, segments: Sequence[Segment], silence: str
) -> list[Passage]:
    """How well each part of an utterance fits the units that it was aligned with."""
    positions = {unit: position for position, unit in enumerate(hmm.units)}
    first_pdfs = np.cumsum([0, *map(len, hmm.self_loops)])[:-1]
    units = np.repeat(
        [positions[segment.unit] for segment in segments],
        [segment.end - segment.start for segment in segments],
    )
    spoken = np.flatnonzero(units != positions[silence])
    found = []
    for part in np.array_split(spoken, max(len(spoken) // _PASSAGE_FRAMES, 1)):
        by_unit = np.maximum.reduceat(hmm.model.log_likelihood(frames[part]), first_pdfs, axis=1)
        own = by_unit[np.arange(len(part)), units[part]]
        nats = float((by_unit.max(axis=1) - own).sum())
        found.append(Passage(int(part[0]), int(part[-1]) + 1, len(part), nats))
    return found


def misfit(parts: Sequence[Passage]) -> float:
    """Nats a frame."""
    return sum(part.nats for part in parts) / (sum(part.spoken for part in parts) + _DOUBT_FRAMES)


def doubtful_stretches(parts: Sequence[Passage]) -> Iterator[tuple[int, int]]:
    """The first and last frame of each run of passages that fit far worse than the best."""
    limit = usual_limit([min(misfit([part]) for part in parts)])
    for is_doubtful, run in groupby(parts, lambda part: misfit([part]) > limit):
        if is_doubtful and len(stretch := list(run)) < len(parts):
            yield stretch[0].start, stretch[-1].end


def usual_limit(misfits: Sequence[float]) -> float:
    """The most misfit that an utterance of this corpus may have."""
    return float(np.clip(_TIMES_THE_MEDIAN * np.median(misfits), _LEAST_LIMIT, _MOST_LIMIT))
