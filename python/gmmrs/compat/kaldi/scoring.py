"""The programs that write something for each frame under one mixture."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..._base.arrays import Floats, Ragged, as_count, as_rows
from ...formats.kaldi.values import GSELECT, NUMBER, POSTERIOR, VECTOR, FrameLists, Kind
from ...models.gmm import Gmm, build
from .files import Features, Frames, as_ragged, table
from .job import Job
from .mixtures import read_mixture


def write_each(
    features: Features,
    output: str,
    kind: Kind[Any],
    work: Callable[[Frames], Any],
    summary: Callable[[], str] = str,
) -> int:
    with table(output, kind) as write:
        for frames, values in features.map(work):
            for key, value in frames.cut(values):
                write(key, value)
    return features.finish(summary())


def frame_likes(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    features = Features(job, feats, gmm.n_features, gselect=(job.gselect, GSELECT))
    mean: Kind[Any] = NUMBER._replace(
        write=lambda writer, scores: NUMBER.write(
            writer, np.sum(scores, dtype=float) / max(np.size(scores), 1)
        )
    )

    def score(frames: Frames) -> Floats:
        return gmm.log_likelihood(frames.rows, selection=frames.selection)

    return write_each(features, output, mean if job.average else VECTOR, score)


def gselect(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    features = Features(job, feats, gmm.n_features, gselect=(job.gselect, GSELECT))
    best = _Ranker(gmm, job.n)
    likes = table(job.write_likes, NUMBER) if job.write_likes else nullcontext()
    with likes as write_like:

        def select(frames: Frames) -> FrameLists:
            lists = best(frames.rows, frames.selection)
            if write_like:
                scores = gmm.log_likelihood(frames.rows, selection=as_ragged(lists))
                for key, own in frames.cut(scores):
                    write_like(key, own.sum(dtype=float))
            return lists

        return write_each(features, output, GSELECT, select)


class _Ranker:
    """Lists the best components. Kaldi breaks ties the other way, so it ranks a reversed model."""

    def __init__(self, gmm: Gmm, n: int) -> None:
        self._last, self._n = gmm.n_components - 1, min(as_count(n, "--n"), gmm.n_components)
        self._reversed = Gmm._wrap(build(gmm.covariance, None, *(p[::-1] for p in gmm._parameters)))

    def __call__(self, rows: Floats, among: Ragged | None = None) -> FrameLists:
        if among is None:
            best = self._reversed.top_components(rows, self._n)
            lengths = np.full(len(rows), self._n, np.int32)
        else:
            if (
                among.components.size
                and not 0 <= among.components.min() <= among.components.max() <= self._last
            ):
                raise ValueError(f"--gselect lists a component outside 0 to {self._last}")
            flipped = among._replace(components=self._last - among.components)
            best, offsets = self._reversed.top_components(rows, self._n, selection=flipped)
            lengths = np.diff(offsets).astype(np.int32)
        return FrameLists(lengths, np.subtract(self._last, best.ravel(), dtype=np.int32))

    def above(self, rows: Floats, ratio: float) -> FrameLists:
        """Only those with more than `ratio` times the posterior of the frame's best."""
        depth = -math.log(min(ratio, 1))
        best = self._reversed._native.top_components(as_rows(rows), self._n, depth).ravel()
        listed = np.flatnonzero(best >= 0)
        lengths = np.bincount(listed // self._n).astype(np.int32)
        return FrameLists(lengths, np.subtract(self._last, best[listed], dtype=np.int32))


def get_post(job: Job, model: str, feats: str, output: str) -> int:
    gmm = read_mixture(job, model)
    features, best = Features(job, feats, gmm.n_features), _Ranker(gmm, job.n)
    features.skips_wrong_width = True

    totals = np.zeros(2)

    def posteriors(frames: Frames) -> FrameLists:
        rows, pruning = frames.rows, job.min_post > 0
        lists = best.above(rows, job.min_post) if pruning else best(rows)
        selection = as_ragged(lists)
        totals[:] += gmm.log_likelihood(rows, selection=selection).sum(dtype=float), len(rows)
        if pruning:
            return _pruned(gmm, rows, lists, job.min_post)
        return FrameLists(lists.lengths, lists.indices, gmm.posteriors(rows, selection=selection))

    def summary() -> str:
        mean = totals[0] / max(totals[1], 1)
        return f", average UBM log-likelihood is {mean:g} over {totals[1]:.0f} frames"

    return write_each(features, output, POSTERIOR, posteriors, summary)


def gselect_to_post(job: Job, model: str, feats: str, gselect: str, output: str) -> int:
    gmm = read_mixture(job, model)
    features = Features(job, feats, gmm.n_features, gselect=(gselect, GSELECT))

    def posteriors(frames: Frames) -> FrameLists:
        return _pruned(gmm, frames.rows, frames.sides["gselect"], job.min_post)

    return write_each(features, output, POSTERIOR, posteriors)


def _pruned(gmm: Gmm, rows: Floats, lists: FrameLists, least: float) -> FrameLists:
    """The posteriors within each list that reach `least`, rescaled to sum to 1."""
    selection = as_ragged(lists)
    shares = gmm.posteriors(rows, selection=selection).astype(np.float32, copy=False)
    starts = selection.offsets[:-1]
    # A frame keeps its best entry, however small.
    limits = np.minimum(np.maximum.reduceat(shares, starts), np.float32(least))
    shares *= shares >= np.repeat(limits, lists.lengths)
    kept = shares > 0
    lengths = np.add.reduceat(kept, starts, dtype=np.int32)
    totals = np.repeat(np.add.reduceat(shares, starts), lengths)
    return FrameLists(lengths, lists.indices[kept], shares[kept] / totals)
