"""Pictures of a fit: its likelihood by iteration, and its criterion by size."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..models.gmm import Gmm
from ..models.history import History
from .common import LEGEND_BESIDE, as_mixture, axes_or_new, colours

# A training curve's axis spans at least this many nats, lest rounding look like progress.
_LEAST_SPAN = 0.01
# Among the 14 structures, a colour stands for the shape and orientation, and a line for the volume.
_CODES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}
_SHAPES = ("II", "EI", "VI", "EE", "VE", "EV", "VV")


def training(gmm: Gmm, *, ax: Axes | None = None) -> Axes:
    """The mean log-likelihood after each iteration, of the training and any validation rows."""
    history = _history(gmm)
    if not history.log_likelihood:
        raise ValueError("the model has no training curve; only a model from a fit has one")
    ax = axes_or_new(ax)
    curves = {"training": history.log_likelihood, "validation": history.valid_log_likelihood}
    for name, curve in curves.items():
        if curve:
            style = "o-" if len(curve) < 40 else "-"
            label = f"{name}, ending at {curve[-1]:.6g}"
            ax.plot(range(1, len(curve) + 1), curve, style, markersize=4, label=label)
    if history.start_log_likelihood is not None:
        ax.scatter(
            0, history.start_log_likelihood, facecolors="none", edgecolors="C0", label="start"
        )
    low, high = ax.get_ylim()
    margin = max(0.0, _LEAST_SPAN - (high - low)) / 2
    ax.set(xlim=(-0.5, 1.02 * history.n_iter + 0.5), ylim=(low - margin, high + margin))
    _label_curves(ax, "iteration", "log-likelihood per row")
    ax.legend(frameon=False, title="converged" if history.converged else "not converged")
    return ax


def bic(gmm: Gmm, *, ax: Axes | None = None) -> Axes:
    """The criterion of each size that the fit tried: a curve a structure, and the choice marked.

    It is the ICL if the fit chose by that. Curves far above the lowest may leave the picture.
    """
    gmm = as_mixture(gmm)
    history = _history(gmm)
    curves: dict[str, dict[int, float]] = {}
    for candidate in history.candidates:
        curve = curves.setdefault(candidate.covariance, {})
        curve[candidate.n_components] = getattr(candidate, history.criterion)
    if not curves and history.bic:
        curves = {gmm.covariance: history.bic}
    if not curves:
        raise ValueError("the model has no BIC curve; fit it with a range of n_components")
    ax = axes_or_new(ax)
    for name, curve in curves.items():
        sizes = sorted(curve)
        ax.plot(
            sizes, [curve[size] for size in sizes], markersize=4, **_curve_style(name, len(curves))
        )
    value = min(min(curve.values()) for curve in curves.values())
    size = gmm.n_components
    if (chosen := curves.get(gmm.covariance, {}).get(size)) is not None:
        ring: dict[str, Any] = {"markersize": 12, "fillstyle": "none", "color": "black"}
        ax.plot(size, chosen, "o", label=f"chosen: {gmm.covariance}, {size}", **ring)
    if len(curves) > 2:
        # Spheres on columns of unlike units are often so poor that they would flatten the rest.
        typical = np.median([max(curve.values()) for curve in curves.values()])
        top = min(ax.get_ylim()[1], value + 1.5 * (typical - value))
        if top > value:
            ax.set_ylim(value - 0.05 * (top - value), top)
            for line in ax.lines:
                if np.min(line.get_ydata()) > top:
                    line.set_label(f"{line.get_label()}, far above")
    _label_curves(ax, "components", f"{history.criterion.upper()} (lower is better)")
    ax.legend(**LEGEND_BESIDE)
    return ax


def _history(model: Any) -> History:
    return as_mixture(model).history or History()


def _curve_style(name: str, n_curves: int) -> dict[str, Any]:
    code = _CODES.get(name, name)
    is_equal = code.startswith("E")
    return {
        "label": name if code == name else f"{code} ({name})",
        "color": colours(_SHAPES.index(code[1:]) if n_curves > 1 else 0),
        "linestyle": "--" if is_equal else "-",
        "marker": "s" if is_equal else "o",
    }


def _label_curves(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
