"""The programs that train, copy and describe one mixture, diagonal or full."""

import numpy as np

import gmmrs

from ..._base.arrays import as_count
from ...formats.kaldi.values import GSELECT, VECTOR
from ...io.kaldi.accumulators import read_stats
from ...io.kaldi.models import read_gmm
from ...models.gmm import DiagGmm, FullGmm
from ...training.sources import open_source
from . import updates
from .files import Features, Frames, read, write, write_sum
from .job import Job


def read_mixture(job: Job, name: str) -> DiagGmm | FullGmm:
    return read(name, lambda reader: read_gmm(reader, job.full))


def info(job: Job, model: str) -> None:
    gmm = read_mixture(job, model)
    print(f"number of gaussians {gmm.n_components}\nfeature dimension {gmm.n_features}")


def copy(job: Job, model: str, output: str) -> None:
    write(output, read_mixture(job, model), job.binary)
    job.log(f"Written model to {output}")


def convert(job: Job, model: str, output: str) -> None:
    gmm = read_mixture(job, model)
    write(output, gmm.to_diag() if job.full else gmm.to_full(), job.binary)
    job.log(f"Written model to {output}")


def accumulate(job: Job, model: str, feats: str, output: str) -> int:
    gmm, parts = read_mixture(job, model), updates.accumulated(job.update_flags)
    sides = {"gselect": (job.gselect, GSELECT), "weights": (job.weights, VECTOR)}
    features = Features(job, feats, gmm.n_features, **sides)  # type: ignore[arg-type]

    def of_batch(frames: Frames) -> gmmrs.Stats:
        return gmm.accumulate(frames.rows, frames.sides.get("weights"), selection=frames.selection)

    total = sum((stats for _, stats in features.map(of_batch)), gmmrs.Stats.empty(gmm))
    write(output, total._with_parts(parts), job.binary)
    mean = total.log_likelihood / (total.weight or 1)
    job.log(f"Overall likelihood per frame = {mean:g} over {total.weight:g} (weighted) frames.")
    return features.finish()


def sum_accs(job: Job, output: str, *inputs: str) -> None:
    write_sum(job, output, inputs, read_stats)


def estimate(job: Job, model: str, acc: str, output: str) -> None:
    before, stats, parts = (
        read_mixture(job, model),
        read(acc, read_stats),
        updates.flags(job.update_flags),
    )
    stats._require(parts)
    gmm, repairs = updates.ml_rule(job, parts).apply(before, stats)
    updates.report(job, before, gmm, stats, repairs)
    if job.full and 0 < job.mix_up < gmm.n_components:
        job.log(f"Cannot split from {gmm.n_components} to {job.mix_up} components", "WARNING")
    elif job.mix_up:
        gmm = gmm.split(job.mix_up, job.perturb_factor)
    write(output, gmm, job.binary)
    job.log(f"Written model to {output}")


def initialise(job: Job, feats: str, output: str) -> None:
    gmmrs.set_num_threads(min(as_count(job.num_threads, "--num-threads"), gmmrs.get_num_threads()))
    final, passes = as_count(job.num_gauss, "--num-gauss"), as_count(job.num_iters, "--num-iters")
    first = job.num_gauss_init if 0 < job.num_gauss_init <= final else final
    seed, source = job.srand % 2**32, open_source(gmmrs.Dataset(feats, allow_commands=True))
    x = source.sample(as_count(job.num_frames, "--num-frames"), seed).rows
    if len(x) < 10 * first:
        raise ValueError(f"{len(x)} frames are too few to start {first} Gaussians; each needs 10")
    whole = gmmrs.Trainer(1, max_iter=1, tol=0, variance_floor=job.min_variance or None).fit(x)
    means = np.random.default_rng(seed).choice(x, first, replace=False)
    gmm = DiagGmm(np.full(first, 1 / first), means, np.repeat(whole.variances, first, axis=0))
    for done in range(1, passes + 1):
        stats = gmm.accumulate(x)
        mean = stats.log_likelihood / stats.weight
        job.log(f"Likelihood per frame on iteration {done - 1} was {mean:g} over {len(x)} frames.")
        gmm = updates.ml_rule(job).apply(gmm, stats)[0]
        # The model reaches its size halfway, and components that were removed are replaced.
        size = min(final, first + (final - first) * done // max(passes // 2, 1))
        gmm = gmm.split(size, 0.1, seed << 24 | done)
    write(output, gmm, job.binary)
    job.log(f"Wrote model to {output}")
