"""The programs that train, copy and describe one mixture, diagonal or full."""

from collections.abc import Sequence

import numpy as np

import gmmrs

from ..._base.arrays import Floats, as_count
from ...formats.kaldi.mixtures import read_sums
from ...formats.kaldi.values import POSTERIOR
from ...io.kaldi.accumulators import to_stats, to_sums
from ...io.kaldi.models import natural, read_gmm
from ...models.gmm import DiagGmm, FullGmm, Gmm
from ...models.stats import Stats
from . import updates
from .features import BATCH_BYTES, Features, Frames, Table, as_ragged
from .files import read, read_total, write
from .job import Job, per_frame

# Each batch pays for statistics of its own, which for a full model can be a hundred megabytes.
_FULL_BATCH_BYTES = 32 << 20
# Kaldi's least number of frames for each starting Gaussian, and how far it moves split halves.
_FRAMES_TO_START = 10
_GROWTH_PERTURB = 0.1


def read_mixture(job: Job, name: str) -> DiagGmm | FullGmm:
    return read(name, lambda reader: read_gmm(reader, job.full))


def info(job: Job, model: str) -> None:
    gmm = read_mixture(job, model)
    print(f"number of gaussians {gmm.n_components}")
    print(f"feature dimension {gmm.n_features}")


def copy(job: Job, model: str, output: str) -> None:
    _write_model(job, output, read_mixture(job, model))


def convert(job: Job, model: str, output: str) -> None:
    gmm = read_mixture(job, model)
    _write_model(job, output, gmm.to_diag() if job.full else gmm.to_full())


def _write_model(job: Job, output: str, gmm: DiagGmm | FullGmm) -> None:
    write(output, gmm, job.binary)
    job.log(f"Written model to {output}")


def accumulate(job: Job, model: str, feats: str, output: str) -> int:
    parts = updates.accumulated(job.update_flags)
    gmm = read_mixture(job, model)
    batch_bytes = _FULL_BATCH_BYTES if job.full else BATCH_BYTES
    features = Features(job, feats, gmm.n_features, batch_bytes=batch_bytes)
    total = Stats.empty(gmm)

    def add(frames: Frames) -> None:
        nonlocal total
        weights = frames.sides.get("weights")
        total += gmm.accumulate(frames.rows, weights, selection=frames.selection)

    features.each(add)
    write(output, to_sums(total, parts), job.binary)
    mean = per_frame(total.log_likelihood, total.weight)
    job.log(f"Done {features.done} files; {features.skipped} with errors.")
    job.log(f"Overall likelihood per frame = {mean:g} over {total.weight:g} (weighted) frames.")
    job.log(f"Written accs to {output}")
    return features.status


def accumulate_posteriors(job: Job, posteriors: str, size: str, feats: str, output: str) -> int:
    parts = updates.accumulated(job.update_flags)
    if not size.isdecimal() or not int(size):
        raise ValueError(f"the number of Gaussians must be a positive integer, not {size!r}")
    sides = {"posterior": Table(posteriors, POSTERIOR)}
    features = Features(job, feats, None, sides, batch_bytes=_FULL_BATCH_BYTES, leader="posterior")
    anchor: Gmm | None = None
    total: Stats | None = None

    def add(frames: Frames) -> None:
        nonlocal anchor, total
        anchor = anchor or _anchor(frames.rows, int(size))
        lists = frames.sides["posterior"]
        weights = frames.sides.get("weights")
        stats = Stats.from_posteriors(anchor, frames.rows, as_ragged(lists), lists.weights, weights)
        total = stats if total is None else total + stats

    features.each(add)
    job.log(f"Done {features.done} files; {features.skipped} with errors.")
    if total is None:
        job.warn("No frames give the statistics a dimension, so none are written")
        return 1
    write(output, to_sums(total, parts), job.binary)
    job.log(f"Written accs to {output}")
    return 0


def _anchor(rows: Floats, size: int) -> Gmm:
    """A model that only gives statistics their shape, and a centre that spares them an offset."""
    centre = np.nan_to_num(rows[:1], posinf=0, neginf=0)
    one = DiagGmm([1], centre, np.ones_like(centre))
    return one.split(size, perturb=0).with_structure("tied")


def sum_accs(job: Job, output: str, *inputs: str) -> None:
    write(output, read_total(inputs, read_sums), job.binary)
    job.log(f"Written stats to {output}")


def estimate(job: Job, model: str, acc: str, output: str) -> None:
    parts = updates.flags(job.update_flags)
    before = read_mixture(job, model)
    floor = updates.variance_floor(job, parts)
    stats = read(acc, lambda reader: to_stats(read_sums(reader), floor))
    updates.require(stats, parts)
    gmm, repairs = updates.ml_rule(job, parts).apply(before, stats)
    updates.report(job, stats, repairs)
    frames = stats.occupancy.sum()
    gain = per_frame(_objective_gain(before, gmm, stats, repairs.removed), frames)
    job.log(f"Overall objective function improvement is {gain:g} per frame over {frames:g} frames.")
    if job.full and 0 < job.mix_up < gmm.n_components:
        job.warn(f"Cannot split from {gmm.n_components} to {job.mix_up} components")
    elif job.mix_up:
        gmm = gmm.split(job.mix_up, job.perturb_factor)
    _write_model(job, output, gmm)


def _objective_gain(
    before: DiagGmm | FullGmm, after: DiagGmm | FullGmm, stats: Stats, removed: Sequence[int]
) -> float:
    """The rise of Σ n g + F·b − ½ S·P, over the components that remain."""
    kept = np.delete(np.arange(before.n_components), list(removed))
    moments = [stats.occupancy, stats.first, -0.5 * stats.second]
    gain = 0.0
    for moment, new, old in zip(moments, natural(after), natural(before), strict=True):
        # A zero weight's gconst is -inf, but has no occupancy.
        with np.errstate(invalid="ignore"):
            gain += np.nansum(moment[kept] * (new - old[kept]))
    return gain


def initialise(job: Job, feats: str, output: str) -> None:
    from ...training.opening import open_source

    gmmrs.set_num_threads(min(as_count(job.num_threads, "--num-threads"), gmmrs.get_num_threads()))
    final = as_count(job.num_gauss, "--num-gauss")
    passes = as_count(job.num_iters, "--num-iters")
    first = job.num_gauss_init if 0 < job.num_gauss_init <= final else final
    seed = job.srand % 2**32
    source = open_source(gmmrs.Dataset(feats, allow_commands=True))
    x = source.sample(as_count(job.num_frames, "--num-frames"), seed).rows
    if len(x) < _FRAMES_TO_START * first:
        raise ValueError(
            f"{len(x)} frames are too few to start {first} Gaussians; each needs {_FRAMES_TO_START}"
        )

    rule = updates.ml_rule(job)
    means = np.random.default_rng(seed).choice(x, first, replace=False)
    variances = np.maximum(x.var(axis=0, dtype=float), job.min_variance)
    gmm = DiagGmm(np.full(first, 1 / first), means, np.tile(variances, (first, 1)))
    for done in range(1, passes + 1):
        stats = gmm.accumulate(x)
        mean = stats.log_likelihood / stats.weight
        job.log(f"Likelihood per frame on iteration {done - 1} was {mean:g} over {len(x)} frames.")
        gmm, _ = rule.apply(gmm, stats)
        # The model reaches its size halfway, and components that were removed are replaced.
        size = min(final, first + (final - first) * done // max(passes // 2, 1))
        gmm = gmm.split(size, _GROWTH_PERTURB, seed << 24 | done)
    write(output, gmm, job.binary)
    job.log(f"Wrote model to {output}")
