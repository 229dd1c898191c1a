"""Left-to-right GMM-HMMs, for aligning transcripts and recognising small vocabularies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._base.arrays import Doubles, Indices, as_count, as_doubles, as_rows, as_seed, frozen
from .._base.errors import some
from .._base.records import Record, Saveable, public
from ..data.columns import Names
from ..data.dataset import DataLike, Dataset
from ..data.utterances import Named, Packed, audio_columns, batches, distinct, joined, named, packed
from .acoustic import AmDiagGmm
from .transcripts import (
    Choices,
    Transcript,
    Transcripts,
    Unit,
    as_choices,
    as_unit,
    in_order,
    occurrences,
)


@public
class Segment(NamedTuple):
    """The frames that a path spends in one unit."""

    unit: Unit
    place: int
    """The position in the transcript of the unit, or of the `OneOf` that holds it."""
    start: int
    end: int
    """One past the last frame."""


class _Units:
    """The units of a model in order, each with its number of states."""

    def __init__(self, units: Iterable[Unit], states: Iterable[int]) -> None:
        self.names = tuple(map(as_unit, units))
        self.states = list(states)
        self._positions = {str(unit): position for position, unit in enumerate(self.names)}
        if not len(self._positions) == len(self.names) == len(self.states):
            raise ValueError("self_loops needs one row for each unit, and the units distinct names")

    @classmethod
    def of(cls, transcripts: Iterable[Choices], states: int | Mapping[Any, int]) -> Self:
        """Those that the transcripts use."""
        used = {str(unit): unit for choices in transcripts for _, unit in occurrences(choices)}
        units = sorted(used.values(), key=lambda unit: (isinstance(unit, str), unit))
        if not isinstance(states, Mapping):
            return cls(units, [as_count(states, "states")] * len(units))
        counts = {str(unit): as_count(count, "states") for unit, count in states.items()}
        if missing := [name for name in used if name not in counts]:
            raise ValueError(f"states gives no number for the units {some(missing)}")
        return cls(units, [counts[str(unit)] for unit in units])

    def position(self, unit: Unit) -> int:
        try:
            return self._positions[str(unit)]
        except KeyError:
            raise ValueError(f"there is no unit named {str(unit)!r}") from None

    def numbered(self, choices: Choices) -> list[list[list[int]]]:
        """A transcript as the core takes it."""
        return [[list(map(self.position, run)) for run in runs] for runs in choices]

    def check_lengths(self, utterances: Iterable[Named], transcripts: Iterable[Choices]) -> None:
        faults = []
        for (name, frames), choices in zip(utterances, transcripts, strict=True):
            least = sum(min(map(self._states_in, runs)) for runs in choices)
            if not 0 < least <= len(frames):
                faults.append(f"utterance {name} has {len(frames)} frames for {least} states")
        if faults:
            raise ValueError(f"too short for its transcript, or with an empty one: {some(faults)}")

    def _states_in(self, run: Iterable[Unit]) -> int:
        return sum(self.states[self.position(unit)] for unit in run)

    def segments(self, choices: Choices, path: Indices) -> list[Segment]:
        """The units that a path of `GmmHmm.align` passes through."""
        listed = list(occurrences(choices))
        last_states = np.cumsum([self.states[self.position(unit)] for _, unit in listed]) - 1
        ends = np.searchsorted(path, last_states, side="right").tolist()
        return [
            Segment(unit, place, start, end)
            for (place, unit), start, end in zip(listed, [0, *ends[:-1]], ends, strict=True)
            if start < end
        ]


class GmmHmm(Saveable):
    """An HMM for each unit, such as a word or a phone. `train` is the usual way to make one.

    A transcript is a list of units, in which a `OneOf` offers a choice. A path visits each state of
    each unit in turn, for one frame or more. `model` has a pdf for each state, unit after unit.
    `self_loops` has a row for each unit, with each of its states' probability of staying.
    """

    is_complex = False

    def __init__(
        self, units: Iterable[Unit], model: AmDiagGmm, self_loops: Iterable[ArrayLike]
    ) -> None:
        rows = [as_doubles(row, "a row of self_loops", 1) for row in self_loops]
        self._units = _Units(units, map(len, rows))
        self._model = model
        self._self_loops = frozen(np.concatenate([[], *rows]))
        self._native = _core.GmmHmm(model._native, self._units.states, self._self_loops.tolist())
        self._feature_names: Names = None
        self.history: list[float] = []
        """The mean log-likelihood per frame of each alignment in training."""

    @classmethod
    def train(
        cls,
        utterances: DataLike,
        transcripts: Transcripts,
        states: int | Mapping[Any, int] = 5,
        components: int = 4,
        *,
        iterations: int = 4,
        seed: int | None = 0,
        silence: tuple[Unit, Iterable[ArrayLike]] | None = None,
        callback: Callable[[float], object] | None = None,
    ) -> Self:
        """Viterbi training from a flat start.

        Args:
            utterances: A list or dict of (frames, D) matrices, files that hold them, or audio.
            transcripts: Each utterance's units, in the same order or as a dict by its name.
            states: The states of every unit, or a dict of each one's.
            components: The most Gaussians in a state. Each needs 40 frames.
            iterations: Alignments at each number of Gaussians, which doubles from 1.
            silence: A unit, and for each utterance a guess at which of its frames are that unit's.
            callback: Is given the mean log-likelihood per frame of each alignment.
        """
        data = Dataset(utterances)
        listed = list(distinct(named(data, None)))
        choices = in_order(transcripts, [name for name, _ in listed])
        units = _Units.of(choices, states)
        units.check_lengths(listed, choices)
        settings: _core._HmmSettings = {
            "states": units.states,
            "components": as_count(components, "components"),
            "iterations": as_count(iterations, "iterations", 0),
            "seed": as_seed(seed),
        }
        pauses: _core._Pauses | None = None
        if silence is not None:
            unit, guesses = silence
            pauses = {"unit": units.position(unit), "is_quiet": _joined_masks(guesses, listed)}
        batch = joined(listed)
        del listed
        numbered = [units.numbered(each) for each in choices]
        with batch.locating():
            trained = _core.train_hmm(packed(batch), numbered, settings, pauses, callback)
        self_loops = _rows(np.array(trained["self_loops"]), units.states)
        hmm = cls(units.names, AmDiagGmm._wrap(trained["model"]), self_loops)
        hmm.history = trained["curve"]
        hmm._feature_names = audio_columns(data)
        return hmm

    @property
    def units(self) -> tuple[Unit, ...]:
        return self._units.names

    @property
    def states(self) -> int | dict[Unit, int]:
        """The number of states of every unit or, if they differ, of each."""
        counts = self._units.states
        return counts[0] if len(set(counts)) == 1 else dict(zip(self.units, counts, strict=True))

    @property
    def model(self) -> AmDiagGmm:
        return self._model

    @property
    def n_features(self) -> int:
        return self._model.n_features

    @property
    def feature_names(self) -> Names:
        """Those of the MFCCs, if the model was trained on audio."""
        return self._feature_names

    @property
    def self_loops(self) -> Doubles | list[Doubles]:
        """Shape (units, states) or, if the units differ in their states, a list of rows."""
        if isinstance(self.states, int):
            return self._self_loops.reshape(-1, self.states)
        return _rows(self._self_loops, self._units.states)

    def score(self, utterances: DataLike) -> Doubles:
        """The log-likelihood of each utterance as each single unit: (utterances, units).

        It is −∞ for a unit that has more states than the utterance has frames.
        """
        return np.concatenate([scores for _, scores in self.score_batches(utterances)])

    def score_batches(self, utterances: DataLike) -> Iterator[tuple[list[str], Doubles]]:
        """Like `score`, some megabytes of utterances at a time: their names and their scores."""
        shortest = as_choices([self.units[np.argmin(self._units.states)]])

        def checked(utterance: Named) -> Named:
            self._units.check_lengths([utterance], [shortest])
            return utterance

        for batch in batches(map(checked, named(utterances, self))):
            with batch.locating():
                scores = self._native.score_units(packed(batch))
            yield batch.keys, scores

    def classify(self, utterances: DataLike) -> list[Unit]:
        """The most likely unit for each utterance."""
        return [self.units[best] for best in self.score(utterances).argmax(axis=1)]

    def align(self, frames: ArrayLike, transcript: Transcript) -> Indices:
        """Each frame's state on the best path, counted along the transcript from 0.

        The count runs through every alternative of a `OneOf`. Without any, and with equal units,
        `path // states` is the position in the transcript, and `path % states` the unit's state.
        """
        rows = as_rows(frames, self.n_features)
        numbered = self._units.numbered(as_choices(transcript))
        if not len(rows):
            raise ValueError("there are no frames to align")
        return self._native.align(Packed(rows, [0, len(rows)]), [numbered])

    def segments(self, utterances: DataLike, transcripts: Transcripts) -> list[list[Segment]]:
        """For each utterance, the units on its best path with their frames."""
        listed = list(named(utterances, self))
        choices = in_order(transcripts, [name for name, _ in listed])
        self._units.check_lengths(listed, choices)
        batch = joined(listed)
        frames = packed(batch)
        with batch.locating():
            paths = self._native.align(frames, list(map(self._units.numbered, choices)))
        return list(map(self._units.segments, choices, np.split(paths, frames.offsets[1:-1])))

    def log_likelihood(self, frames: ArrayLike, transcript: Transcript) -> float:
        """ln p(frames | transcript), summed over the paths."""
        rows = as_rows(frames, self.n_features)
        return self._native.log_likelihood(rows, self._units.numbered(as_choices(transcript)))

    def __repr__(self) -> str:
        states = "/".join(map(str, sorted(set(self._units.states))))
        sizes = f"n_units={len(self.units)}, states={states}"
        return f"<GmmHmm {sizes}, n_gaussians={self._model.n_gaussians}>"

    def _to_record(self) -> Record:
        fields, arrays = self._model._to_record()
        fields |= {"units": self.units, "history": self.history}
        fields["feature_names"] = self._feature_names
        if isinstance(self.states, int):
            return Record(fields, arrays | {"self_loops": self.self_loops})
        # Rows of unequal lengths are stored end to end.
        fields["states"] = self._units.states
        return Record(fields, arrays | {"self_loops": self._self_loops})

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        self_loops = record.arrays["self_loops"]
        if "states" in record.fields:
            self_loops = _rows(self_loops, record.fields["states"])
        hmm = cls(record.fields["units"], AmDiagGmm._from_record(record), self_loops)
        hmm.history = [float(value) for value in record.fields["history"]]
        if feature_names := record.fields.get("feature_names"):
            hmm._feature_names = tuple(map(str, feature_names))
        return hmm


def _joined_masks(masks: Iterable[ArrayLike], utterances: Sequence[Named]) -> NDArray[np.bool_]:
    listed = [np.asarray(mask, bool) for mask in masks]
    if [mask.shape for mask in listed] != [frames.shape[:1] for _, frames in utterances]:
        raise ValueError("silence needs True or False for each frame of each utterance")
    return np.concatenate(listed)


def _rows(self_loops: Doubles, states: Sequence[int]) -> list[Doubles]:
    return np.split(self_loops, np.cumsum(states)[:-1])
