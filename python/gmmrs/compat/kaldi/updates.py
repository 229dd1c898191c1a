"""Kaldi's update options as an `UpdateRule`, and the log lines that go with an update."""

import numpy as np

from ...io.kaldi.models import natural
from ...models.gmm import DiagGmm, FullGmm
from ...models.history import Repairs
from ...models.stats import Stats
from ...models.update import Prior, UpdateRule
from .job import Job


def flags(letters: str) -> str:
    if unknown := set(letters) - set("mvwta"):
        raise ValueError(f"--update-flags takes the letters m, v, w, t and a, not {unknown.pop()}")
    return "".join(letter for letter in "wmvt" if letter in letters or "a" in letters)


def accumulated(letters: str) -> str:
    """The parts that an accumulator with these flags holds."""
    return flags(letters + ("wm" if "v" in letters else "w"))


def ml_rule(job: Job, parts: str = "wmv") -> UpdateRule:
    return UpdateRule(
        update=parts.removesuffix("t"),
        weight_floor=0.0,
        variance_floor=None if job.full else job.min_variance,
        eigenvalue_floor=job.variance_floor if job.full else None,
        max_condition=job.max_condition if job.full else None,
        min_occupancy=job.min_gaussian_occupancy,
        min_weight=job.min_gaussian_weight,
        remove_starved=job.remove_low_count_gaussians,
        lift_weights=True,
    )


def map_rule(job: Job, parts: str) -> UpdateRule:
    prior = Prior(weight_tau=job.weight_tau, mean_tau=job.mean_tau, variance_tau=job.variance_tau)
    return UpdateRule(
        update=parts.removesuffix("t"), prior=prior, variance_floor=0.0, lift_weights=True
    )


def report(
    job: Job, before: DiagGmm | FullGmm, after: DiagGmm | FullGmm, stats: Stats, repairs: Repairs
) -> None:
    count, total = before.n_components, stats.occupancy.sum()
    for k in repairs.starved:
        action = "removing" if k in repairs.removed else "not updating"
        job.log(
            f"Too little data - {action} Gaussian {k} (occupancy {stats.occupancy[k]:g})", "WARNING"
        )
    floored = f"{sum(repairs.floored.values())} variance elements floored"
    job.log(f"{floored} in {len(repairs.floored)} Gaussians, out of {count}")
    job.log(f"Removed {len(repairs.removed)} Gaussians due to low counts")
    kept = np.delete(np.arange(count), repairs.removed)
    moments = [stats.occupancy[kept], stats.first[kept], -0.5 * stats.second[kept]]
    with np.errstate(invalid="ignore"):
        pairs = zip(moments, natural(after), natural(before), strict=True)
        # A zero weight's gconst is -inf, but has no occupancy.
        gain = sum(np.nansum(moment * (new - old[kept])) for moment, new, old in pairs)
    job.log(
        f"GMM update: Overall {gain / (total or 1):g} objective function improvement per frame "
        f"over {total:g} frames"
    )
