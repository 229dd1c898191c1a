"""Forced alignment: the times of the words and phones of transcribed recordings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Self

from .._base.arrays import as_count
from .._base.records import Record, Saveable, public
from ..data.batches import grouped
from ..data.mfcc import Mfcc
from ..formats.labels import Interval
from .corpus import Corpus, Utterance
from .hmm import GmmHmm, Segment
from .misfit import misfit, usual_limit
from .pauses import quiet_frames
from .progress import progress_bar
from .transcripts import OneOf

SILENCE = "<sil>"
_PAUSE = OneOf([SILENCE], [])
_SILENCE_STATES = 3
# Five and a half hours. Monophones gain nothing from more, and these features take 300 MB.
_TRAINING_FRAMES = 2_000_000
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


class _Task(NamedTuple):
    utterance: Utterance
    transcript: list[OneOf]
    """The words at the odd places, and an optional pause at each of the others."""

    @property
    def n_frames(self) -> int:
        return len(self.utterance.cepstra.frames)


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
        tasks = _training_share(_tasks(corpus, features, counts, progress))
        with progress_bar("training", "passes", None, progress) as advance:
            hmm = GmmHmm.train(
                (task.utterance.features() for task in tasks),
                [task.transcript for task in tasks],
                counts,
                components,
                iterations=iterations,
                seed=seed,
                silence=(SILENCE, (quiet_frames(task.utterance.cepstra) for task in tasks)),
                callback=lambda _: advance(1),
            )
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
        tasks = _tasks(corpus, self._features, counts, progress)
        alignments: list[Alignment] = []
        with progress_bar("aligning", "utterances", len(tasks), progress) as advance:
            for batch in grouped(tasks, lambda task: task.n_frames, _BATCH_FRAMES):
                alignments += self._align_batch(batch)
                advance(len(batch))
        return alignments if keep_misfits else _without_misfits(alignments, corpus)

    def _align_batch(self, tasks: Sequence[_Task]) -> Iterator[Alignment]:
        features = [task.utterance.features() for task in tasks]
        found = self._hmm.segments(features, [task.transcript for task in tasks])
        for task, frames, segments in zip(tasks, features, found, strict=True):
            yield _alignment(task.utterance, segments, misfit(self._hmm, frames, segments, SILENCE))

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


def _tasks(
    corpus: Corpus, features: Mfcc, states: dict[str, int], progress: bool | None
) -> list[_Task]:
    """The utterances that phones of these `states` can align. The others are skipped."""
    utterances = corpus.utterances(features, progress)
    choices: dict[str, OneOf] = {}
    least_frames: dict[str, int] = {}
    for word in {word for utterance in utterances for word in utterance.words}:
        if runs := [run for run in corpus.lexicon[word] if all(phone in states for phone in run)]:
            choices[word] = OneOf(*runs)
            least_frames[word] = min(sum(states[phone] for phone in run) for run in runs)

    tasks = []
    for utterance in utterances:
        name, _, _, words, cepstra = utterance
        if unheard := [word for word in words if word not in choices]:
            phone = next(phone for phone in corpus.lexicon[unheard[0]][0] if phone not in states)
            corpus.skip(name, f"the model was not trained on the phone {phone} of {unheard[0]!r}")
            continue
        needed = sum(least_frames[word] for word in words) * cepstra.step
        sounding = int((~cepstra.is_blank).sum()) * cepstra.step
        if needed > sounding:
            corpus.skip(
                name, f"it has {sounding:.2f} s of sound, but its words need {needed:.2f} s"
            )
            continue
        spoken = [place for word in words for place in (choices[word], _PAUSE)]
        tasks.append(_Task(utterance, [_PAUSE, *spoken]))
    if not tasks:
        raise ValueError("every utterance was skipped")
    return tasks


def _training_share(tasks: list[_Task]) -> list[_Task]:
    """Utterances from all over the corpus, of about `_TRAINING_FRAMES` at most."""
    share = _TRAINING_FRAMES / sum(task.n_frames for task in tasks)
    count = min(max(round(share * len(tasks)), 1), len(tasks))
    return [tasks[index * len(tasks) // count] for index in range(count)]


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
    cepstra = utterance.cepstra
    duration = round(cepstra.recording_seconds, 6)

    def seconds(frame: int) -> float:
        return min(round(cepstra.start + frame * cepstra.step, 6), duration)

    words = []
    phones = []
    for place, own in groupby(segments, lambda segment: segment.place):
        if place % 2 == 0:
            continue
        spoken = [Interval(str(each.unit), seconds(each.start), seconds(each.end)) for each in own]
        words.append(Interval(utterance.words[place // 2], spoken[0].start, spoken[-1].end))
        phones += spoken
    name, speaker, recording, *_ = utterance
    return Alignment(name, speaker, recording, duration, words, phones, misfit)
