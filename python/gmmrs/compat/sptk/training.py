"""The starts and the stopping rule of SPTK's `gmm`, around plain EM steps."""

import sys
import warnings
from collections.abc import Iterable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import gmmrs

from ..._base.arrays import Doubles
from ..._base.errors import some
from ...models.gmm import DiagGmm, FullGmm
from ...models.stats import Stats
from ...models.update import Prior, UpdateRule
from .files import read_model

# The default of `lbg -r`, which no flag of `gmm` reaches.
_PERTURB = 1e-5
# Twice the library's floor on the eigenvalues of a correlation matrix.
_SINGULAR = 2e-8

Model = DiagGmm | FullGmm


class Trained(NamedTuple):
    model: Model
    log_likelihood: float
    """The total of the model before the last update, which is what SPTK reports."""


def from_codebook(flags: SimpleNamespace, x: Doubles) -> Model:
    """Each cluster's share of the rows, its codeword, and its spread about that codeword."""
    k = flags.components
    codebook = gmmrs.lbg(x, k, perturb=_PERTURB)
    # An empty cluster keeps this variance.
    variance = max(codebook.distortion / flags.length, flags.variance_floor) or 1.0
    variances = np.full_like(codebook.codewords, variance)
    shell = _patterned(flags, DiagGmm(np.full(k, 1 / k), codebook.codewords, variances))
    stats = Stats.from_posteriors(shell, x, codebook.labels)
    return _rule(flags, "wv").apply(shell, stats)[0]


def from_file(flags: SimpleNamespace) -> Model:
    has_matrices = bool(flags.full or _blocks(flags))
    given = read_model(flags.start, flags.components, flags.length, has_matrices)
    start = _patterned(flags, given)
    if _blocks(flags) and not np.array_equal(
        start.to_full().covariances, given.to_full().covariances
    ):
        warnings.warn("the -U model's entries outside the -B pattern are set to 0", stacklevel=1)
    return start


def iterate(flags: SimpleNamespace, model: Model, x: Doubles) -> Trained:
    prior = Prior(model, alpha=flags.alpha) if flags.alpha else None
    rule = _rule(flags, "wmv", prior)
    before = None
    for iteration in range(1, flags.iterations + 1):
        stats = model.accumulate(x)
        model, repairs = rule.apply(model, stats)
        average = stats.log_likelihood / len(x)
        if flags.verbose:
            change = "" if before is None else f", change = {average - before:g}"
            print(f"iter {iteration:3} : average = {average:g}{change}", file=sys.stderr)
        if before is not None and average - before < flags.threshold:
            break
        before = average
    if repairs.starved and prior is None:
        idle = some(map(str, repairs.starved), 10)
        warnings.warn(f"no vectors were left for components {idle}, which stay", stacklevel=1)
    if isinstance(model, FullGmm):
        _warn_if_singular(model, repairs.floored)
    return Trained(model, stats.log_likelihood)


def _blocks(flags: SimpleNamespace) -> list[int] | None:
    return flags.blocks if flags.blocks and len(flags.blocks) > 1 else None


def _patterned(flags: SimpleNamespace, model: Model) -> Model:
    return model.with_structure("full" if flags.full else "diag", _blocks(flags))


def _rule(flags: SimpleNamespace, parts: str, prior: Prior | None = None) -> UpdateRule:
    return UpdateRule(
        update=parts,
        prior=prior,
        weight_floor=flags.weight_floor,
        variance_floor=flags.variance_floor,
    )


def _warn_if_singular(model: FullGmm, floored: Iterable[int]) -> None:
    for k in floored:
        deviations = np.sqrt(model.variances[k])
        correlations = model.covariances[k] / deviations / deviations[:, None]
        if np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
            text = f"component {k} has collinear columns, so its covariance was regularised"
            warnings.warn(text, stacklevel=1)
