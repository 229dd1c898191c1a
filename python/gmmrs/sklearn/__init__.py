"""A drop-in replacement for `sklearn.mixture.GaussianMixture`. See docs/sklearn.md."""

from .._base.extras import require

require("sklearn", "sklearn")

from .estimator import GaussianMixture, to_native  # noqa: E402

__all__ = ["GaussianMixture", "to_native"]
