"""Kaldi's update options as an `UpdateRule`, and the log lines that go with an update."""

import math

from ...io.kaldi.accumulators import MIN_VARIANCE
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


def require(stats: Stats, parts: str) -> None:
    if missing := "".join(letter for letter in parts if letter not in stats.parts):
        raise ValueError(
            f"cannot update {missing!r}: the accumulator's flags are {stats.parts!r}; "
            "see --update-flags"
        )


def variance_floor(job: Job, parts: str) -> float:
    """The variance below which an accumulator's rounding cannot change the update."""
    return getattr(job, "min_variance", MIN_VARIANCE) if "v" in parts else math.inf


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


def report(job: Job, stats: Stats, repairs: Repairs) -> None:
    removed = set(repairs.removed)
    for k in repairs.starved:
        action = "removing" if k in removed else "not updating"
        job.warn(f"Too little data - {action} Gaussian {k} (occupancy {stats.occupancy[k]:g})")
    floored = f"{sum(repairs.floored.values())} variance elements floored"
    job.log(f"{floored} in {len(repairs.floored)} Gaussians, out of {len(stats.occupancy)}")
    job.log(f"Removed {len(removed)} Gaussians due to low counts")
