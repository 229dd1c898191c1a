"""Data for the benchmarks, and the form of a case."""

import os
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

import gmmrs

Contenders = dict[str, Callable[[], Any]]


class Case(NamedTuple):
    interface: str
    job: str
    shape: str
    contenders: Callable[[], Contenders]
    """Prepares a call for "gmmrs", and one for each peer."""

    def __str__(self) -> str:
        return f"{self.interface} {self.job} {self.shape}"


Cases = Iterator[Case]


class Shape(NamedTuple):
    rows: int
    d: int
    k: int
    covariance: str = "diag"
    dtype: str = "float32"
    kind: str = "mixed"
    """"overlapping", "mixed", "separated", "strided" or "speech"."""

    def __str__(self) -> str:
        kind = "" if self.kind == "mixed" else f" {self.kind}"
        return f"{self.rows:,}×{self.d} K={self.k} {self.covariance} f{self.dtype[-2:]}{kind}"


def case(interface: str, job: str, make: Any, shape: Shape, *arguments: Any) -> Case:
    """The case whose contenders are `make(shape, *arguments)`."""
    return Case(interface, job, str(shape), partial(make, shape, *arguments))


# The spread of the means, in standard deviations of a component.
_SPREADS = {"overlapping": 1.0, "mixed": 4.0, "strided": 4.0, "separated": 30.0}


@lru_cache(1)
def generate(shape: Shape) -> tuple[Any, Any]:
    """A model, and rows that it fits."""
    n, d, k, covariance, dtype, kind = shape
    if kind == "speech":
        x = np.vstack(speech()["recordings"]).astype(dtype)
        gmm = gmmrs.Trainer(k, covariance, max_iter=4, tol=0).fit(x)
        return gmm, np.resize(x, (n, d))
    rng = np.random.default_rng([n, d, k])
    weights, means = rng.dirichlet(np.full(k, 8)), rng.normal(0, _SPREADS[kind] / d**0.5, (k, d))
    if covariance in ("diag", "spherical"):
        variances = rng.lognormal(0, 0.2, (k, d) if covariance == "diag" else k)
        gmm = gmmrs.DiagGmm(weights, means, variances, covariance=covariance)
    else:
        roots = np.eye(d) + rng.normal(0, 0.2 / d**0.5, (1 if covariance == "tied" else k, d, d))
        matrices = np.broadcast_to(roots @ roots.swapaxes(1, 2), (k, d, d))
        gmm = gmmrs.FullGmm(weights, means, matrices, covariance=covariance)
    x = gmm.sample(n, 0).astype(dtype)
    return gmm, np.asfortranarray(x) if kind == "strided" else x


def has_speech() -> bool:
    return "GMMRS_SPEECH" in os.environ


@cache
def speech() -> dict[str, Any]:
    """The MFCCs in $GMMRS_SPEECH, as `recordings` with Δ and ΔΔ. See docs/performance.md."""
    data = dict(np.load(os.environ["GMMRS_SPEECH"]))
    data["recordings"] = []
    for x in np.split(data["feats"], np.cumsum(data["lengths"])[:-1]):
        delta = np.gradient(x, axis=0)
        data["recordings"].append(np.hstack([x, delta, np.gradient(delta, axis=0)]))
    return data


def speech_shape(rows: int, k: int, covariance: str = "diag", dtype: str = "float32") -> Shape:
    """Real speech if it is there, and otherwise generated rows of its width."""
    return Shape(rows, 39, k, covariance, dtype, "speech" if has_speech() else "mixed")


def shown(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"


def heading() -> str:
    """What a table of times depends on, besides the CPU."""
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    threads = gmmrs.get_num_threads()
    return f"{threads} threads; gmmrs on {gmmrs.simd_level()}, OpenBLAS on {', '.join(kernels)}\n"
