"""Forced alignment: the times of the words and phones of transcribed recordings."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self

from .._base.arrays import as_count
from .._base.errors import FitWarning, some
from .._base.records import Record, Saveable, public
from ..data.batches import grouped
from ..data.mfcc import Mfcc
from ..formats.labels import Interval
from .alignment_tasks import SILENCE, Task, tasks_of, training_share
from .corpus import Corpus, Utterance
from .hmm import GmmHmm, Segment
from .long_recordings import cut_up
from .misfit import Passage, doubtful_stretches, misfit, passages, usual_limit
from .pauses import quiet_frames
from .progress import progress_bar

_SILENCE_STATES = 3
# On synthetic sentences, 95% of word edges were within 50 ms with this many, and 64% with half.
_LEAST_FRAMES_PER_STATE = 55
# The frames that are aligned at once: enough utterances for many threads.
_BATCH_FRAMES = 200_000


@public
class Alignment(NamedTuple):
    """The words and the phones of one utterance. Pauses are the gaps between them."""

    utterance: str
    speaker: str
    recording: str
    """The same as `utterance`, unless a Kaldi `segments` file cuts the recordings up."""
    duration: float
    """That of the whole recording, in seconds."""
    words: list[Interval]
    phones: list[Interval]
    misfit: float = 0.0
    """The nats a frame by which other phones fit the words better. It is low for a true text."""


class Aligner(Saveable):
    """Phone models, with the settings of the features that they were trained on.

    `train` is the usual way to make one. `hmm` has a unit for each phone and one named "<sil>",
    and `bandwidth` is where its features' filters end, in hertz.
    """

    def __init__(self, hmm: GmmHmm, bandwidth: int) -> None:
        self._hmm = hmm
        self._features = Mfcc(as_count(bandwidth, "bandwidth"))
        width = len(self._features.columns)
        if SILENCE not in hmm.units or hmm.model.n_features != width:
            raise ValueError(f"an aligner's HMM has {width} columns, and a unit named {SILENCE}")

    @classmethod
    def train(
        cls,
        corpus: Corpus,
        *,
        states: int = 3,
        components: int = 8,
        iterations: int = 4,
        seed: int | None = 0,
        progress: bool | None = None,
    ) -> Self:
        """Trains a model of each phone from a flat start.

        Args:
            states: The states of each phone. Each takes 10 ms or more.
            components: The most Gaussians in a state.
            iterations: Alignments at each number of Gaussians, which doubles from 1.
            progress: Whether to show progress. By default, only on a terminal.
        """
        as_count(states, "states")
        phones = {phone for word in corpus.lexicon.values() for run in word for phone in run}
        counts = dict.fromkeys(phones, states) | {SILENCE: _SILENCE_STATES}
        features = Mfcc.suiting(corpus.recordings)
        tasks = training_share(tasks_of(corpus, features, counts, progress))
        with progress_bar("training", "passes", None, progress) as advance:
            train = partial(_train, states=counts, seed=seed, callback=lambda _: advance(1))
            pieces = cut_up(tasks, counts, partial(train, components=1))
            hmm = train(pieces, components=components, iterations=iterations)
        _warn_if_scarce(tasks, hmm)
        return cls(hmm, features.bandwidth)

    @property
    def hmm(self) -> GmmHmm:
        return self._hmm

    @property
    def bandwidth(self) -> int:
        return self._features.bandwidth

    def align(
        self, corpus: Corpus, *, keep_misfits: bool = False, progress: bool | None = None
    ) -> list[Alignment]:
        """The alignment of each utterance, but for those that end up in `corpus.skipped`.

        Those include any that sounds very unlike its transcript, unless `keep_misfits`.
        """
        hmm = self._hmm
        counts = {str(unit): len(row) for unit, row in zip(hmm.units, hmm.self_loops, strict=True)}
        tasks = tasks_of(corpus, self._features, counts, progress)
        alignments: list[Alignment] = []
        with progress_bar("aligning", "utterances", len(tasks), progress) as advance:
            for batch in grouped(tasks, lambda task: task.n_frames, _BATCH_FRAMES):
                alignments += self._align_batch(batch)
                advance(len(batch))
        return alignments if keep_misfits else _without_misfits(alignments, corpus)

    def _align_batch(self, tasks: Sequence[Task]) -> Iterator[Alignment]:
        features = [task.utterance.features() for task in tasks]
        found = self._hmm.segments(features, [task.transcript for task in tasks])
        for task, frames, segments in zip(tasks, features, found, strict=True):
            parts = passages(self._hmm, frames, segments, SILENCE)
            _warn_of_stretches(task.utterance, parts)
            yield _alignment(task.utterance, segments, misfit(parts))

    def __repr__(self) -> str:
        sizes = f"n_phones={len(self._hmm.units) - 1}, n_gaussians={self._hmm.model.n_gaussians}"
        return f"<Aligner {sizes}, bandwidth={self.bandwidth}>"

    def _to_record(self) -> Record:
        fields, arrays = self._hmm._to_record()
        return Record({"hmm": fields, "bandwidth": self.bandwidth}, arrays)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        hmm = GmmHmm._from_record(Record(record.fields["hmm"], record.arrays))
        return cls(hmm, record.fields["bandwidth"])


def _train(tasks: Sequence[Task], **settings: Any) -> GmmHmm:
    return GmmHmm.train(
        (task.utterance.features() for task in tasks),
        [task.transcript for task in tasks],
        silence=(SILENCE, (quiet_frames(task.utterance.cepstra) for task in tasks)),
        **settings,
    )


def _warn_if_scarce(tasks: Sequence[Task], hmm: GmmHmm) -> None:
    frames = sum(task.n_frames for task in tasks)
    if frames < (wanted := _LEAST_FRAMES_PER_STATE * len(hmm.model.sizes)):
        step = tasks[0].utterance.cepstra.step
        warnings.warn(
            f"{frames * step:.0f} s of audio are too few to learn {len(hmm.units) - 1} phones, so "
            f"the times may be far off; give {wanted * step:.0f} s or more, or use a saved model",
            FitWarning,
            stacklevel=3,
        )


def _warn_of_stretches(utterance: Utterance, parts: Sequence[Passage]) -> None:
    time = utterance.cepstra.seconds
    if spans := [
        f"{time(start):.0f} to {time(end):.0f} s" for start, end in doubtful_stretches(parts)
    ]:
        warnings.warn(
            f"{utterance.name} does not sound like its transcript from {some(spans)}, "
            "so the times there are doubtful",
            stacklevel=4,
        )


def _without_misfits(alignments: list[Alignment], corpus: Corpus) -> list[Alignment]:
    limit = usual_limit([alignment.misfit for alignment in alignments])
    kept = []
    for alignment in alignments:
        if alignment.misfit <= limit:
            kept.append(alignment)
            continue
        corpus.skip(
            alignment.utterance,
            f"it does not sound like its transcript (a misfit of {alignment.misfit:.1f}, "
            f"over {limit:.1f}); --keep-misfits (keep_misfits=True in Python) aligns it anyway",
        )
    if not kept:
        raise ValueError("every utterance was skipped")
    return kept


def _alignment(utterance: Utterance, segments: Sequence[Segment], misfit: float) -> Alignment:
    seconds = utterance.cepstra.seconds
    words = []
    phones = []
    for place, own in groupby(segments, lambda segment: segment.place):
        if place % 2 == 0:
            continue
        spoken = [Interval(str(each.unit), seconds(each.start), seconds(each.end)) for each in own]
        words.append(Interval(utterance.words[place // 2], spoken[0].start, spoken[-1].end))
        phones += spoken
    name, speaker, recording, _, cepstra = utterance
    return Alignment(name, speaker, recording, cepstra.recording_seconds, words, phones, misfit)
