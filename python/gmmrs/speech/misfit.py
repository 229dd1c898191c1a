"""Telling when the best path through a transcript is still not what was said."""

from collections.abc import Sequence

import numpy as np

from .._base.arrays import Floats
from .hmm import GmmHmm, Segment

# True transcripts of spoken digits and of synthetic sentences gave under 2 nats, or up to 5 with a
# model of other speakers. Another utterance's transcript gave 4 to 20, and silent audio over 20.
_LEAST_LIMIT, _MOST_LIMIT = 6.0, 15.0
# A model that suits a corpus badly raises every misfit.
_TIMES_THE_MEDIAN = 3
# Imagined frames that fit well, so that a word or two is not judged on a cough.
_DOUBT_FRAMES = 30
_BLOCK_FRAMES = 1 << 14


def misfit(hmm: GmmHmm, frames: Floats, segments: Sequence[Segment], silence: str) -> float:
    """The mean nats by which the frames of the words fit some other unit better than their own."""
    positions = {unit: position for position, unit in enumerate(hmm.units)}
    first_pdfs = np.cumsum([0, *map(len, hmm.self_loops)])[:-1]
    units = np.repeat(
        [positions[segment.unit] for segment in segments],
        [segment.end - segment.start for segment in segments],
    )
    spoken = np.flatnonzero(units != positions[silence])
    total = 0.0
    for start in range(0, len(spoken), _BLOCK_FRAMES):
        block = spoken[start : start + _BLOCK_FRAMES]
        by_unit = np.maximum.reduceat(hmm.model.log_likelihood(frames[block]), first_pdfs, axis=1)
        own = by_unit[np.arange(len(block)), units[block]]
        total += float((by_unit.max(axis=1) - own).sum())
    return total / (len(spoken) + _DOUBT_FRAMES)


def usual_limit(misfits: Sequence[float]) -> float:
    """The most misfit that an utterance of this corpus may have."""
    return float(np.clip(_TIMES_THE_MEDIAN * np.median(misfits), _LEAST_LIMIT, _MOST_LIMIT))
