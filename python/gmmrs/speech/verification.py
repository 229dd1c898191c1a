"""GMM-UBM speaker verification, and the statistics that i-vector systems start from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, as_count, as_doubles, frozen
from .._base.errors import about, some
from .._base.records import Record, Saveable, public
from ..data.dataset import DataLike, Dataset
from ..data.utterances import Named, batches, distinct, joined, named, packed, speakers_of
from ..models.gmm import Gmm
from ..models.stats import Stats
from ..models.update import Prior, UpdateRule

# Values of first-order statistics that enrolment holds at once, beside the speakers' own.
_BATCH_VALUES = 1 << 19
# Without relevance, a component that a speaker never used must still leave its frames a score.
_LEAST_WEIGHT_RATIO = 1e-12


@public
class UtteranceStats(NamedTuple):
    occupancy: Doubles
    """Σ γ, of shape (utterances, K)."""
    first: Doubles
    """Σ γ x or Σ γ (x − μ), of shape (utterances, K, D)."""


def utterance_stats(
    ubm: Gmm, utterances: DataLike, *, top: int | None = None, centred: bool = False
) -> UtteranceStats:
    """The zeroth- and first-order statistics of each utterance.

    With `top`, each frame is shared among that many of its best components. With `centred`, the
    first-order statistics are about the UBM's means.
    """
    batch = joined(named(utterances, _checked(ubm)))
    with batch.locating():
        sums = _core.utterance_stats(ubm._native, packed(batch), _as_top(top), centred)
    return UtteranceStats(**sums)


class Verifier(Saveable):
    """Speakers who each differ from a universal background model (UBM) in means and weights.

    `enroll` is the usual way to make one. `means` has shape (speakers, K, D), and `weights`
    (speakers, K); without them, each speaker has the UBM's. A verifier never changes, so any
    number of threads can share one.
    """

    def __init__(
        self,
        ubm: Gmm,
        speakers: Iterable[str],
        means: ArrayLike,
        weights: ArrayLike | None = None,
    ) -> None:
        self._ubm = _checked(ubm)
        self._speakers = tuple(map(str, speakers))
        self._positions = {name: position for position, name in enumerate(self._speakers)}
        if not 0 < len(self._positions) == len(self._speakers):
            raise ValueError("a verifier needs one or more speakers, with distinct names")
        if weights is None:
            weights = np.tile(ubm.weights, (len(self._speakers), 1))
        self._weights = frozen(_shaped(weights, "weights", self._shape[:2]).copy())
        all_means = _shaped(means, "means", self._shape)
        self._native = _core.Verifier(ubm._native, self._weights.ravel(), all_means.ravel())

    @classmethod
    def enroll(
        cls,
        ubm: Gmm,
        data: Mapping[Any, DataLike] | DataLike,
        relevance: float = 16.0,
        update: str = "mw",
        *,
        utt2spk: Mapping[Any, Any] | None = None,
    ) -> Self:
        """Gives each speaker the model `ubm.adapt(frames, relevance, update)`.

        `data` maps each speaker's name to frames, or to a list of recordings. With `utt2spk`, it
        holds utterances instead, and those that `utt2spk` leaves out are skipped. It may also
        be a folder of audio with a subfolder for each speaker, or a Kaldi data directory. `update`
        says which of the means and the weights are adapted.
        """
        if not 0 <= relevance < np.inf:
            raise ValueError(f"relevance must be finite and not negative, not {relevance}")
        if update not in ("m", "w", "mw", "wm"):
            raise ValueError(
                f'update must be "m" (means), "w" (weights) or "mw", not {update!r}: '
                "a verifier's speakers share the UBM's variances"
            )
        rule = UpdateRule(update=update, prior=Prior(relevance=relevance))
        totals = _speakers_stats(_checked(ubm), data, utt2spk)
        speakers = list(totals)
        weights = np.empty((len(speakers), ubm.n_components))
        means = np.empty((len(speakers), *ubm.means.shape))
        # Covariances play no part in the update, and diagonal ones are the cheapest to carry.
        diagonal = ubm.with_structure("diag")
        no_squares = np.zeros_like(ubm.means)
        for position, speaker in enumerate(speakers):
            stats = Stats(*totals.pop(speaker), no_squares, centres=ubm.means, parts="wm")
            adapted, _ = rule.apply(diagonal, stats)
            weights[position] = np.maximum(adapted.weights, _LEAST_WEIGHT_RATIO * ubm.weights)
            means[position] = adapted.means
        return cls(ubm, speakers, means, weights)

    @property
    def ubm(self) -> Gmm:
        return self._ubm

    @property
    def speakers(self) -> tuple[str, ...]:
        """The names, in enrolment order."""
        return self._speakers

    @property
    def weights(self) -> Doubles:
        """Shape (speakers, K)."""
        return self._weights

    @cached_property
    def means(self) -> Doubles:
        """Shape (speakers, K, D)."""
        return frozen(self._native.means().reshape(self._shape))

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self._speakers), self._ubm.n_components, self._ubm.n_features

    def model(self, speaker: str) -> Gmm:
        """The mixture of one speaker."""
        return self._ubm._derive(self._native.model(self._position(speaker)))

    def score(self, utterances: DataLike, top: int | None = 5) -> Doubles:
        """The mean log-likelihood ratio per frame: (utterances, speakers).

        Each frame is scored on the UBM's `top` best components for it. `None` uses them all.
        """
        return np.concatenate([scores for _, scores in self.score_batches(utterances, top)])

    def score_batches(
        self, utterances: DataLike, top: int | None = 5
    ) -> Iterator[tuple[list[str], Doubles]]:
        """Like `score`, some megabytes of utterances at a time: their names and their scores."""
        for batch in batches(named(utterances, self._ubm)):
            with batch.locating():
                scores = self._native.score(packed(batch), _as_top(top))
            yield batch.keys, scores

    def score_trials(
        self, utterances: DataLike, trials: Iterable[tuple[Any, Any]], top: int | None = 5
    ) -> Doubles:
        """The score of each (speaker, utterance) pair, without the matrix of all pairs.

        An utterance is given by its name, or by its position in a list.
        """
        waiting: dict[str, list[int]] = defaultdict(list)
        speakers: list[int] = []
        for speaker, utterance in trials:
            waiting[str(utterance)].append(len(speakers))
            speakers.append(self._position(speaker))
        scores = np.empty(len(speakers))
        for batch in batches(_listed(named(utterances, self._ubm), waiting, "the trials")):
            lists = [waiting[name] for name in batch.keys]
            places = [trial for own in lists for trial in own]
            pairs: _core._Trials = {
                "utterances": [position for position, own in enumerate(lists) for _ in own],
                "speakers": [speakers[trial] for trial in places],
            }
            with batch.locating():
                scores[places] = self._native.score_trials(packed(batch), pairs, _as_top(top))
        return scores

    def _position(self, speaker: object) -> int:
        try:
            return self._positions[str(speaker)]
        except KeyError:
            raise ValueError(f"no speaker named {str(speaker)!r} is enrolled") from None

    def __repr__(self) -> str:
        return "<Verifier n_speakers={}, n_components={}, n_features={}>".format(*self._shape)

    def _to_record(self) -> Record:
        ubm = self._ubm._to_record()
        means = self._native.means().reshape(self._shape)
        arrays = {**ubm.arrays, "speaker_means": means, "speaker_weights": self._weights}
        return Record({"ubm": ubm.fields, "speakers": self._speakers}, arrays)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        ubm = Gmm._from_record(Record(record.fields["ubm"], record.arrays))
        # In version 1, every speaker had the UBM's weights.
        weights = record.arrays.get("speaker_weights")
        return cls(ubm, record.fields["speakers"], record.arrays["speaker_means"], weights)


def _checked(ubm: Gmm) -> Gmm:
    if not isinstance(ubm, Gmm) or ubm.is_complex:
        raise ValueError(f"the UBM must be a DiagGmm or a FullGmm, not a {type(ubm).__name__}")
    return ubm


def _shaped(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Doubles:
    array = as_doubles(values, name, len(shape))
    if array.shape != shape:
        raise ValueError(f"the {name} must have shape {shape}, not {array.shape}")
    return array


def _as_top(top: int | None) -> int | None:
    return None if top is None else as_count(top, "top")


def _listed(utterances: Iterable[Named], wanted: Iterable[str], where: str) -> Iterator[Named]:
    """The wanted utterances, every one of which must turn up."""
    missing = dict.fromkeys(wanted)
    for name, frames in distinct(utterances):
        if name in missing:
            del missing[name]
            yield name, frames
    if missing:
        raise ValueError(f"the data lacks utterances that are in {where}: {some(missing)}")


def _speakers_stats(
    ubm: Gmm, data: Any, utt2spk: Mapping[Any, Any] | None
) -> dict[str, UtteranceStats]:
    """The centred statistics of all of each speaker's frames, in enrolment order."""
    if utt2spk is None and not isinstance(data, Mapping):
        data = Dataset(data)
        utt2spk = speakers_of(data)
    if utt2spk is None:
        return dict(_enrolment_stats(ubm, data, None))
    owners = {str(utterance): str(speaker) for utterance, speaker in utt2spk.items()}
    totals: dict[str, UtteranceStats] = {}
    for utterance, stats in _enrolment_stats(ubm, data, owners):
        speaker = owners[utterance]
        occupancy, first = totals.get(speaker, (0.0, 0.0))
        totals[speaker] = UtteranceStats(occupancy + stats.occupancy, first + stats.first)
    return {speaker: totals[speaker] for speaker in owners.values()}


def _enrolment_stats(
    ubm: Gmm, data: Any, owners: Mapping[str, str] | None
) -> Iterator[tuple[str, UtteranceStats]]:
    """The name and the centred statistics of each speaker, or with `owners` of each utterance."""
    if owners is not None:
        parts = _listed(named(data, ubm), owners, "utt2spk")
    elif isinstance(data, Mapping):
        parts = distinct(_speakers_frames(ubm, data))
    else:
        parts = distinct(named(data, ubm))
    kind = "speaker" if owners is None else "utterance"
    most = max(_BATCH_VALUES // ubm.means.size, 2 * _core.get_num_threads())
    for batch in batches(parts, max_count=most, kind=kind):
        with batch.locating():
            sums = _core.utterance_stats(ubm._native, packed(batch), None, True)
        for name, occupancy, first in zip(
            batch.keys, sums["occupancy"], sums["first"], strict=True
        ):
            yield name, UtteranceStats(occupancy, first.copy())


def _speakers_frames(ubm: Gmm, speakers: Mapping[Any, DataLike]) -> Iterator[Named]:
    for speaker, recordings in speakers.items():
        with about(f"speaker {speaker}"):
            frames = Dataset(recordings).read(ubm)
        yield str(speaker), frames
