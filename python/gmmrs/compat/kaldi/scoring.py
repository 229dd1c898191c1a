"""The programs that write something for each frame under one mixture."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats, Ragged, as_count
from ...formats.kaldi.values import GSELECT, NUMBER, POSTERIOR, VECTOR, FrameLists, Kind
from ...models.gmm import DiagGmm, FullGmm, Gmm
from .features import Features, Frames, Table, as_ragged, batch_bytes_for
from .files import table
from .job import Job, per_frame
from .mixtures import read_mixture

_NO_SCORES = np.zeros(0, np.float32)


class _Listed(NamedTuple):
    """Lists for some frames, and each frame's log-likelihood within its list."""

    lists: FrameLists
    scores: Floats


@dataclass
class _Tally:
    """The totals that a summary line reports."""

    frames: int = 0
    entries: int = 0
    log_likelihood: float = 0.0

    def add(self, scores: Floats, entries: int = 0) -> None:
        self.frames += len(scores)
        self.entries += entries
        self.log_likelihood += float(scores.sum(dtype=float))

    @property
    def mean(self) -> float:
        return per_frame(self.log_likelihood, self.frames)


def _utterance_score(job: Job, key: str, scores: Floats, *, mean: bool) -> float:
    """The sum or the mean of an utterance's scores. NaN for no frames, as 0 would rank first."""
    if not len(scores):
        job.warn(f"Utterance {key} has no frames, so its score is nan")
        return math.nan
    return float(scores.mean(dtype=float) if mean else scores.sum(dtype=float))


def frame_likes(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    features = Features(job, feats, gmm.n_features, batch_bytes=batch_bytes_for(output))
    tally = _Tally()

    def score(frames: Frames) -> Floats:
        return gmm.log_likelihood(frames.rows, selection=frames.selection)

    kind: Kind[Any] = NUMBER if job.average else VECTOR
    with table(output, kind) as write:
        for frames, scores in features.map(score, _NO_SCORES):
            tally.add(scores)
            for key, own in frames.cut(scores):
                write(key, _utterance_score(job, key, own, mean=True) if job.average else own)
    job.log(f"Done {features.done} files; {features.skipped} with errors.")
    job.log(f"Overall likelihood per frame = {tally.mean:g} over {tally.frames} frames.")
    return features.status


def gselect(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    batch_bytes = batch_bytes_for(output, job.write_likes)
    features = Features(job, feats, gmm.n_features, batch_bytes=batch_bytes)
    ranker = _Ranker(gmm, job.n)
    if job.n > gmm.n_components:
        job.warn(f"You asked for {job.n} Gaussians but GMM only has {gmm.n_components}")

    def select(frames: Frames) -> _Listed:
        lists = ranker.best(frames.rows, among=frames.selection)
        return _Listed(lists, gmm.log_likelihood(frames.rows, selection=as_ragged(lists)))

    tally = _write_lists(job, features, select, table(output, GSELECT), job.write_likes)
    _log_average(job, features, tally)
    return features.status


def get_post(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    batch_bytes = batch_bytes_for(output)
    features = Features(job, feats, gmm.n_features, batch_bytes=batch_bytes, skips_misfits=True)
    ranker = _Ranker(gmm, job.n)

    def posteriors(frames: Frames) -> _Listed:
        if job.min_post <= 0:
            return _posteriors(gmm, frames.rows, ranker.best(frames.rows))
        lists = ranker.best(frames.rows, within=-math.log(min(job.min_post, 1)))
        return _posteriors(gmm, frames.rows, lists, job.min_post)

    _log_average(job, features, _write_lists(job, features, posteriors, table(output, POSTERIOR)))
    return features.status


def gselect_to_post(job: Job, model: str, feats: str, gselect: str, output: str) -> int:
    gmm = read_mixture(job, model)
    sides = {"gselect": Table(gselect, GSELECT)}
    features = Features(job, feats, gmm.n_features, sides, batch_bytes=batch_bytes_for(output))

    def posteriors(frames: Frames) -> _Listed:
        return _posteriors(gmm, frames.rows, frames.sides["gselect"], job.min_post)

    tally = _write_lists(job, features, posteriors, table(output, POSTERIOR))
    job.log(f"Done {features.done} files; {features.skipped} had errors.")
    job.log(
        f"Overall loglike per frame is {tally.mean:g} with "
        f"{per_frame(tally.entries, tally.frames):g} entries per frame,  over {tally.frames} frames"
    )
    return features.status


def _write_lists(
    job: Job,
    features: Features,
    work: Callable[[Frames], _Listed],
    output: AbstractContextManager[Callable[[str, FrameLists], None]],
    likes: str = "",
) -> _Tally:
    """Writes each utterance's lists and, if there is a table of `likes`, its total score."""
    tally = _Tally()
    with output as write, table(likes, NUMBER) if likes else nullcontext() as write_like:
        for frames, (lists, scores) in features.map(work, _Listed(FrameLists.empty(), _NO_SCORES)):
            tally.add(scores, len(lists.indices))
            for key, own in frames.cut(lists):
                write(key, own)
            if write_like:
                for key, own in frames.cut(scores):
                    write_like(key, _utterance_score(job, key, own, mean=False))
    return tally


def _log_average(job: Job, features: Features, tally: _Tally) -> None:
    job.log(
        f"Done {features.done} files, {features.skipped} with errors, "
        f"average UBM log-likelihood is {tally.mean:g} over {tally.frames} frames."
    )


class _Ranker:
    """Lists the best components. Kaldi breaks ties the other way, so it ranks a reversed model."""

    def __init__(self, gmm: DiagGmm | FullGmm, n: int) -> None:
        self._last = gmm.n_components - 1
        self._n = min(as_count(n, "--n"), gmm.n_components)
        spreads = gmm.covariances if isinstance(gmm, FullGmm) else gmm.variances
        self._reversed = Gmm.from_parameters(
            gmm.weights[::-1], gmm.means[::-1], spreads[::-1], covariance=gmm.covariance
        )

    def best(
        self, rows: Floats, *, among: Ragged | None = None, within: float | None = None
    ) -> FrameLists:
        """Each row's best: of those in its list, or of those `within` some nats of the first."""
        if among is not None:
            if ((among.components < 0) | (among.components > self._last)).any():
                raise ValueError(f"--gselect lists a component outside 0 to {self._last}")
            among = among._replace(components=self._last - among.components)
        found = self._reversed.top_components(rows, self._n, selection=among, within=within)
        if isinstance(found, Ragged):
            best = found.components
            lengths = np.diff(found.offsets).astype(np.int32)
        else:
            best = found.ravel()
            lengths = np.full(len(rows), self._n, np.int32)
        return FrameLists(lengths, np.subtract(self._last, best, dtype=np.int32))


def _posteriors(gmm: Gmm, rows: Floats, lists: FrameLists, least: float | None = None) -> _Listed:
    """The lists, with each entry's posterior within its list as its weight.

    With `least`, zeros and those below it are dropped, but never a frame's best.
    """
    selection = as_ragged(lists)
    starts = selection.offsets[:-1]
    shares = gmm.posteriors(rows, selection=selection).astype(np.float32, copy=False)
    largest = np.repeat(np.maximum.reduceat(shares, starts), lists.lengths)
    tied_for_best = np.flatnonzero(shares == largest)
    best = tied_for_best[np.searchsorted(tied_for_best, starts)]
    # ln Σ exp(score) is any entry's score less its log-posterior, which saves a second pass.
    best_scores = gmm.component_log_likelihood(rows, selection=lists.indices[best]).ravel()
    scores = best_scores - np.log(shares[best])
    if least is None:
        return _Listed(FrameLists(lists.lengths, lists.indices, shares), scores)

    kept = (shares >= np.float32(least)) & (shares > 0)
    kept[best] = True
    lengths = np.add.reduceat(kept, starts, dtype=np.int32)
    totals = np.repeat(np.add.reduceat(shares * kept, starts), lengths)
    return _Listed(FrameLists(lengths, lists.indices[kept], shares[kept] / totals), scores)
