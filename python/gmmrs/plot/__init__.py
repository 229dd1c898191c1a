"""Pictures of models and of their fits. Each returns the Matplotlib `ax` or figure it drew on."""

from .._base.extras import require

require("matplotlib", "plot")

from .curves import bic, training  # noqa: E402
from .mixtures import ellipses, histogram, pairs  # noqa: E402

__all__ = ["bic", "ellipses", "histogram", "pairs", "training"]
