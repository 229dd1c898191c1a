"""The prior that makes a fit variational Bayes. The step itself is in Rust."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import as_doubles
from .._base.records import public
from .._base.settings import Checked


@public
@dataclass(frozen=True, kw_only=True)
class VariationalPrior(Checked):
    """A prior on the weights, and a normal-Wishart prior that every component shares.

    `gmmrs.sklearn.BayesianGaussianMixture` has a default for each field, and names the posterior.
    """

    weight_concentration: float
    dirichlet_process: bool
    """Whether the weights break a stick, and do not follow a symmetric Dirichlet distribution."""
    mean: ArrayLike
    mean_precision: float
    degrees_of_freedom: float
    covariance: ArrayLike
    """The inverse of the Wishart's scale: (D, D), or (D,) for diagonal and spherical models."""
    reg_covar: float = 0.0
    """Added to each variance of a component's rows."""

    def __post_init__(self) -> None:
        self._convert_numbers()
        for name in ("weight_concentration", "mean_precision", "degrees_of_freedom"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and above 0, not {getattr(self, name)}")
        if not 0 <= self.reg_covar < math.inf:
            raise ValueError(f"reg_covar must be finite and not negative, not {self.reg_covar}")
        for name, ranks in (("mean", (1,)), ("covariance", (1, 2))):
            values = as_doubles(getattr(self, name), name, *ranks).copy()
            if not np.isfinite(values).all():
                raise ValueError(f"the prior's {name} has a value that is not finite")
            self._set(name, values)
