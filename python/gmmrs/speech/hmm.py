"""Left-to-right GMM-HMMs, for recognising and aligning small vocabularies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, Indices, as_count, as_doubles, as_rows, as_seed, frozen
from .._base.errors import some
from .._base.records import Record, Saveable
from ..data.dataset import DataLike
from ..data.utterances import Named, batches, distinct, joined, named, names, packed
from .acoustic import AmDiagGmm

Unit: TypeAlias = str | int
Transcript: TypeAlias = Sequence[Unit] | Unit


class GmmHmm(Saveable):
    """An HMM for each unit, such as a word or a phone. `train` is the usual way to make one.

    A path visits each state of each unit of a transcript in turn, for one frame or more. State s
    of unit u is pdf u × states + s of `model`, and `self_loops` (units, states) holds each state's
    probability of staying.
    """

    def __init__(self, units: Iterable[Unit], model: AmDiagGmm, self_loops: ArrayLike) -> None:
        self._units, self._model = tuple(map(_unit, units)), model
        self._positions = {str(unit): position for position, unit in enumerate(self._units)}
        self._self_loops = frozen(as_doubles(self_loops, "self_loops", 2).copy())
        if not len(self._positions) == len(self._units) == len(self._self_loops):
            raise ValueError("self_loops needs one row for each unit, and the units distinct names")
        self._native = _core.GmmHmm(model._native, self.states, self._self_loops.ravel().tolist())
        self.history: list[float] = []
        """The mean log-likelihood per frame of each alignment in training."""

    @classmethod
    def train(
        cls,
        utterances: DataLike,
        transcripts: Iterable[Transcript] | Mapping[Any, Transcript],
        states: int = 5,
        components: int = 4,
        *,
        iterations: int = 4,
        seed: int | None = 0,
    ) -> Self:
        """Viterbi training from a flat start.

        Args:
            utterances: A list or dict of (frames, D) matrices, or files that hold them.
            transcripts: Each utterance's units, in the same order or as a dict by its name.
            states: The states of each unit.
            components: The most Gaussians in a state. Each needs 40 frames.
            iterations: Alignments at each number of Gaussians, which doubles from 1.
        """
        listed = list(distinct(named(utterances, None)))
        words = [_units(each) for each in _in_order(transcripts, [name for name, _ in listed])]
        states = as_count(states, "states")
        lengths = (len(transcript) * states for transcript in words)
        _check_lengths(zip(listed, lengths, strict=True))
        spelled = {str(unit): unit for transcript in words for unit in transcript}
        units = sorted(spelled.values(), key=lambda unit: (isinstance(unit, str), unit))
        positions = {str(unit): position for position, unit in enumerate(units)}
        indices = [[positions[str(unit)] for unit in transcript] for transcript in words]
        counts = as_count(components, "components"), as_count(iterations, "iterations", 0)
        batch = joined(listed)
        with batch.locating():
            settings = (len(units), states, *counts, as_seed(seed))
            native, self_loops, curve = _core.train_hmm(packed(batch), indices, settings)
        hmm = cls(units, AmDiagGmm._wrap(native), np.reshape(self_loops, (-1, states)))
        hmm.history = curve
        return hmm

    @property
    def units(self) -> tuple[Unit, ...]:
        return self._units

    @property
    def states(self) -> int:
        """The number of states of each unit."""
        return int(self._self_loops.shape[1])

    @property
    def model(self) -> AmDiagGmm:
        return self._model

    @property
    def self_loops(self) -> Doubles:
        return self._self_loops

    def score(self, utterances: DataLike) -> Doubles:
        """The log-likelihood of each utterance as each single unit: (utterances, units)."""
        return np.concatenate([scores for _, scores in self._score_batches(utterances)])

    def classify(self, utterances: DataLike) -> list[Unit]:
        """The most likely unit for each utterance."""
        return [self._units[best] for best in self.score(utterances).argmax(axis=1)]

    def align(self, frames: ArrayLike, transcript: Transcript) -> Indices:
        """Each frame's state on the best path, counted along the transcript from 0.

        So `path // states` is the position in the transcript, and `path % states` the unit's state.
        """
        rows = as_rows(frames, self._model.n_features)
        return self._native.align(rows, self._indices(transcript))

    def log_likelihood(self, frames: ArrayLike, transcript: Transcript) -> float:
        """ln p(frames | transcript), summed over all paths."""
        rows = as_rows(frames, self._model.n_features)
        return self._native.log_likelihood(rows, self._indices(transcript))

    def _score_batches(self, utterances: DataLike) -> Iterator[tuple[list[str], Doubles]]:
        def checked(utterance: Named) -> Named:
            _check_lengths([(utterance, self.states)])
            return utterance

        for batch in batches(map(checked, named(utterances, self._model))):
            with batch.locating():
                scores = self._native.score_units(packed(batch))
            yield names(batch), scores

    def _indices(self, transcript: Transcript) -> list[int]:
        try:
            return [self._positions[str(unit)] for unit in _units(transcript)]
        except KeyError as unknown:
            raise ValueError(f"there is no unit named {unknown}") from None

    def __repr__(self) -> str:
        sizes = f"n_units={len(self._units)}, states={self.states}"
        return f"<GmmHmm {sizes}, n_gaussians={self._model.n_gaussians}>"

    def _to_record(self) -> Record:
        fields, arrays = self._model._to_record()
        own = {"units": self._units, "history": self.history}
        return Record(fields | own, arrays | {"self_loops": self._self_loops})

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        hmm = cls(
            record.fields["units"], AmDiagGmm._from_record(record), record.arrays["self_loops"]
        )
        hmm.history = [float(value) for value in record.fields["history"]]
        return hmm


def _unit(unit: object) -> Unit:
    return int(unit) if isinstance(unit, Integral) else str(unit)


def _units(transcript: Transcript) -> list[Unit]:
    """A string is names between spaces, and a lone number is one unit."""
    if isinstance(transcript, str):
        return list(transcript.split())
    return [
        _unit(unit) for unit in (transcript if isinstance(transcript, Iterable) else [transcript])
    ]


def _in_order(
    transcripts: Iterable[Transcript] | Mapping[Any, Transcript], keys: list[str]
) -> list[Transcript]:
    if isinstance(transcripts, Mapping):
        by_name = {str(key): transcript for key, transcript in transcripts.items()}
        if missing := [key for key in keys if key not in by_name]:
            raise ValueError(f"there is no transcript for the utterances {some(missing)}")
        return [by_name[key] for key in keys]
    if len(listed := list(transcripts)) != len(keys):
        raise ValueError(f"there are {len(listed)} transcripts for {len(keys)} utterances")
    return listed


def _check_lengths(utterances: Iterable[tuple[Named, int]]) -> None:
    """Each utterance comes with the number of states that it must pass through."""
    faults = [
        f"utterance {name} has {len(frames)} frames for {states} states"
        for (name, frames), states in utterances
        if not 0 < states <= len(frames)
    ]
    if faults:
        raise ValueError(f"too short for its transcript, or with an empty one: {some(faults)}")
