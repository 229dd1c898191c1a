"""What all the pictures share."""

from __future__ import annotations

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from ..models.gmm import DiagGmm, FullGmm

LEGEND_BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}


def as_mixture(model: Any) -> DiagGmm | FullGmm:
    """The model itself, or an estimator's."""
    gmm = model.model_ if hasattr(type(model), "model_") else model
    if not isinstance(gmm, DiagGmm | FullGmm):
        raise ValueError(f"only a DiagGmm or a FullGmm can be drawn, not a {type(model).__name__}")
    return gmm


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def colours(components: Any) -> Any:
    return colormaps["tab10"](components % 10)
