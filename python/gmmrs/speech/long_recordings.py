"""Cutting long recordings into short utterances before there is a model to do it with.

A flat start shares the frames evenly among the words. In a long recording whose pace changes, that
is minutes off nearly everywhere, and training would learn nothing. So the first model comes from
the recordings' ends, where the words are known. It cuts them up, and the pieces train the next.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from .._base.arrays import Indices
from .._base.errors import FitWarning, some
from ..models.gmm import DiagGmm
from .acoustic import AmDiagGmm
from .alignment_tasks import Task
from .hmm import GmmHmm, Segment
from .pauses import quiet_frames
from .transcripts import occurrences

Train: TypeAlias = Callable[[Sequence[Task]], GmmHmm]
"""Gives a rough model from a flat start."""

# Frames are 10 ms apart. With few utterances, there are few ends to hold a flat start in place.
_LONG_FRAMES = 12_000
_LONG_FRAMES_PER_UTTERANCE = 3_000
_PIECE_FRAMES = 500
# What is taken from one end of the long recordings together: a share of them, within limits.
_END_SHARE = 0.025
_END_FRAMES = (3_000, 9_000)
_LEAST_END_FRAMES_EACH = 1_000
# Other lengths are tried if the words are not found.
_END_SCALES = (1, 0.5, 2)
# Paces at an end, as multiples of a recording's own, 4% apart. In speech with few pauses, training
# did not always make up for steps of 14%.
_PACES = np.geomspace(0.6, 1 / 0.6, 25)
_MOST_ROUNDS = 6
# Nats a frame. On spoken digits and synthetic sentences, words that were found gained 1.8 to 10 on
# the same words backwards, and those that were not gained under 0.4.
_CONVINCING_GAIN = 1.0
_NEGLIGIBLE_GAIN = 0.1


class _Fit(NamedTuple):
    tasks: list[Task]
    hmm: GmmHmm

    @property
    def log_likelihood(self) -> float:
        return self.hmm.history[-1]


def cut_up(tasks: list[Task], states: dict[str, int], train: Train) -> list[Task]:
    """The same speech, in utterances that suit a flat start. `states` has those of every phone."""
    most_frames = min(_LONG_FRAMES, _LONG_FRAMES_PER_UTTERANCE * len(tasks))
    long = [task for task in tasks if task.n_frames > most_frames]
    short = [task for task in tasks if task.n_frames <= most_frames]
    if not long:
        return tasks

    def fit(parts: Iterable[Task]) -> _Fit:
        all_tasks = [*short, *parts]
        return _Fit(all_tasks, train(all_tasks))

    def cut_by(hmm: GmmHmm) -> _Fit:
        features = (task.utterance.features() for task in long)
        transcripts = [task.transcript for task in long]
        found = _with_every_phone(hmm, long, states).segments(features, transcripts)
        return fit(chain.from_iterable(map(_pieces, long, found)))

    long_frames = sum(task.n_frames for task in long)
    long_share = long_frames / sum(task.n_frames for task in tasks)
    backwards = fit(task._replace(transcript=task.transcript[::-1]) for task in long)
    # Where the pace is steady but the voices vary, the ends teach less than the whole does.
    best = fit(long)
    for scale in _END_SCALES:
        n_frames = int(scale * np.clip(_END_SHARE * long_frames, *_END_FRAMES))
        starts = _best_ends(long, n_frames, train, at_start=True)
        ends = _best_ends(long, n_frames, train, at_start=False)
        best = _improved(best, cut_by(fit(starts + ends).hmm), cut_by)
        if best.log_likelihood - backwards.log_likelihood > _CONVINCING_GAIN * long_share:
            return best.tasks
    warnings.warn(
        f"the words of {some(task.utterance.name for task in long)} fit the sound no better "
        "forwards than backwards, so the times may be far off; check the transcript, cut the "
        "recording up, or use a saved model",
        FitWarning,
        stacklevel=3,
    )
    return best.tasks


def _improved(best: _Fit, latest: _Fit, cut_by: Callable[[GmmHmm], _Fit]) -> _Fit:
    """The better fit, cut again by its own model while that gains."""
    for _ in range(_MOST_ROUNDS):
        if latest.log_likelihood < best.log_likelihood + _NEGLIGIBLE_GAIN:
            break
        best = latest
        latest = cut_by(best.hmm)
    return max(best, latest, key=lambda fit: fit.log_likelihood)


def _best_ends(tasks: Sequence[Task], in_all: int, train: Train, at_start: bool) -> list[Task]:
    """One end of some recordings, with as many words as give the most likely model."""
    tasks = tasks[:: math.ceil(len(tasks) * _LEAST_END_FRAMES_EACH / in_all)]
    n_frames = in_all // len(tasks)
    trials = []
    for pace in _PACES:
        ends = [_end(task, min(n_frames, task.n_frames // 2), pace, at_start) for task in tasks]
        # The frames may be too few for the words at this pace.
        with suppress(ValueError):
            trials.append((train(ends).history[-1], ends))
    return max(trials, key=lambda trial: trial[0])[1] if trials else list(tasks)


def _end(task: Task, n_frames: int, pace: float, at_start: bool) -> Task:
    is_loud = ~quiet_frames(task.utterance.cepstra)
    frames = slice(0, n_frames) if at_start else slice(task.n_frames - n_frames, task.n_frames)
    share = pace * is_loud[frames].sum() / max(is_loud.sum(), 1)
    total = len(task.utterance.words)
    count = min(max(round(share * total), 1), total)
    return task.part(slice(0, count) if at_start else slice(total - count, total), frames)


def _with_every_phone(hmm: GmmHmm, tasks: Sequence[Task], states: dict[str, int]) -> GmmHmm:
    """Phones that the model has not heard get the distribution of a whole recording."""
    places = {place for task in tasks for place in task.transcript}
    used = {str(phone) for _, phone in occurrences([place.runs for place in places])}
    unheard = sorted(used.difference(hmm.units))
    if not unheard:
        return hmm
    frames = tasks[0].utterance.features()
    anything = DiagGmm([1], [frames.mean(axis=0)], [frames.var(axis=0) + np.finfo(np.float32).eps])
    pdfs = [*hmm.model, *[anything] * sum(states[phone] for phone in unheard)]
    self_loops = [*hmm.self_loops, *([0.5] * states[phone] for phone in unheard)]
    return GmmHmm([*hmm.units, *unheard], AmDiagGmm(pdfs), self_loops)


def _word_edges(task: Task, segments: Sequence[Segment]) -> Indices:
    """The frame before each word, in the middle of any pause, and then the end of the last."""
    places = [segment.place for segment in segments]
    starts = np.array([*(segment.start for segment in segments), task.n_frames])
    pauses = np.arange(0, len(task.transcript), 2)
    first = starts[np.searchsorted(places, pauses, side="left")]
    last = starts[np.searchsorted(places, pauses, side="right")]
    edges: Indices = (first + last) // 2
    edges[[0, -1]] = 0, task.n_frames
    return edges


def _pieces(task: Task, segments: Sequence[Segment]) -> Iterator[Task]:
    edges = _word_edges(task, segments)
    first = 0
    for word in range(1, len(edges)):
        if edges[word] - edges[first] >= _PIECE_FRAMES or word == len(edges) - 1:
            yield task.part(slice(first, word), slice(edges[first], edges[word]))
            first = word
