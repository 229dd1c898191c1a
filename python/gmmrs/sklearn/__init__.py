"""Drop-in replacements for the classes of `sklearn.mixture`. See docs/sklearn.md."""

from .._base.extras import require

require("sklearn", "sklearn")

from .bayesian import BayesianGaussianMixture  # noqa: E402
from .estimator import GaussianMixture, to_native  # noqa: E402

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "to_native"]
