"""Pictures of models and of their fits. Each function draws on a Matplotlib `ax` and returns it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._base.arrays import Doubles, as_count
from ._base.extras import require
from .data.dataset import DataLike
from .models.gmm import DiagGmm, FullGmm, Gmm
from .models.history import History
from .training.sources import open_source

require("matplotlib", "plot")

from matplotlib import colormaps  # noqa: E402
from matplotlib.patches import Ellipse  # noqa: E402
from matplotlib.ticker import MaxNLocator  # noqa: E402

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["bic", "ellipses", "histogram", "training"]

_HISTOGRAM_ROWS = 200_000
# The share at each end of an axis that may fall outside it, so that an outlier cannot flatten it.
_TAIL = 0.001
_MOST_LABELS = 10


def histogram(
    gmm: Gmm,
    data: DataLike | None = None,
    column: int | str = 0,
    *,
    bins: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The density of one column and each component's part in it, over a histogram of `data`."""
    gmm = _mixture(gmm)
    position = gmm._positions([column])[0]
    line = gmm.marginal(position)
    values = None if data is None else _some_rows(gmm, data, _HISTOGRAM_ROWS)[:, position]
    low, high = _limits(line.sample(20_000, seed=0)[:, 0], values)
    # Each component brings points of its own, or a narrow one could fall between the others.
    near = line.means + np.sqrt(line.variances) * np.linspace(-4, 4, 33)
    even, near = np.linspace(low, high, 400), np.clip(near, low, high)
    grid = np.union1d(even, near[np.argsort(line.variances[:, 0])[:32]])
    density = np.exp(line.log_likelihood(grid))

    ax, top = _axes(ax), density.max()
    if values is not None:
        usual = int(np.clip(1.5 * math.sqrt(len(values)), 10, 100))
        count = usual if bins is None else as_count(bins, "bins")
        edges = np.linspace(low, high, count + 1)
        shares = np.full(len(values), count / (len(values) * (high - low)))
        heights = np.max(
            ax.hist(values, list(edges), weights=shares, color="0.85", label="data")[0]
        )
        # A collapsed component's spike would leave nothing else to see.
        top = max(heights, min(top, 3 * heights))
    for k, part in enumerate(np.exp(line.component_log_likelihood(grid)).T):
        label = f"component {k}" if gmm.n_components <= _MOST_LABELS else None
        ax.plot(grid, part, color=_colours(k), linewidth=1.2, label=label)
    ax.plot(grid, density, color="black", linewidth=1.2, linestyle="--", label="mixture")
    ax.set(xlim=(low, high), ylim=(0, 1.05 * top), ylabel="density")
    ax.set_xlabel(_name(gmm, position), parse_math=False)
    ax.legend(frameon=False, fontsize="small")
    return ax


def ellipses(
    gmm: Gmm,
    data: DataLike | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    n_std: float = 2.0,
    max_points: int = 5000,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each component's ellipse at `n_std` standard deviations, over a sample of `data`.

    The axes are two `columns`. By default they are the model's two, or its principal axes if it has
    more. A point has the colour of its most probable component, judged on all the columns.
    """
    gmm = _mixture(gmm)
    if not 0 < n_std < math.inf:
        raise ValueError(f"n_std must be positive, not {n_std}")
    origin, basis, labels = _plane(gmm, columns)
    centres = (gmm.means - origin) @ basis
    spreads = (
        basis.T @ gmm.covariances @ basis
        if isinstance(gmm, FullGmm)
        else basis.T * gmm.variances[:, None, :] @ basis
    )
    rows = None if data is None else _some_rows(gmm, data, as_count(max_points, "max_points"))

    ax = _axes(ax)
    if rows is not None:
        size, colours = np.clip(8000 / len(rows), 3, 20), _colours(gmm.predict(rows))
        x, y = ((rows - origin) @ basis).T
        ax.scatter(x, y, s=size, c=colours, alpha=0.45, linewidths=0)
    for k, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
        # Crowded ellipses fade, and the light ones more, so that the heavy ones stand out.
        strength = math.sqrt(gmm.weights[k] / gmm.weights.max())
        fill = 0.2 * strength * min(1, 8 / gmm.n_components)
        style = {"edgecolor": _colours(k), "facecolor": (*_colours(k)[:3], fill)}
        ax.add_patch(_ellipse(centre, spread, n_std, linewidth=0.5 + strength, zorder=2, **style))
    ax.plot(*centres.T, "+", color="black", markersize=5, markeredgewidth=0.8, zorder=3)
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    return ax


def training(gmm: Gmm, *, ax: "Axes | None" = None) -> "Axes":
    """The mean log-likelihood at each iteration, of the training rows and any validation rows."""
    history = _history(gmm)
    if not history.log_likelihood:
        raise ValueError("the model has no training curve; only a model from a fit has one")
    ax = _axes(ax)
    curves = {"training": history.log_likelihood, "validation": history.valid_log_likelihood}
    for label, curve in curves.items():
        if curve:
            ax.plot(range(1, len(curve) + 1), curve, ".-" if len(curve) < 60 else "-", label=label)
    return _finish_curves(ax, "iteration", "log-likelihood per row")


def bic(gmm: Gmm, *, ax: "Axes | None" = None) -> "Axes":
    """The BIC of each number of components that the fit tried, with the lowest marked."""
    values = dict(sorted(_history(gmm).bic.items()))
    if not values:
        raise ValueError("the model has no BIC curve; fit it with a range of n_components")
    ax, best = _axes(ax), min(values, key=values.__getitem__)
    ax.plot(list(values), list(values.values()), ".-")
    ax.plot(best, values[best], "o", markersize=11, fillstyle="none", label=f"lowest, at {best}")
    return _finish_curves(ax, "components", "BIC")


def _mixture(model: Any) -> DiagGmm | FullGmm:
    """The model itself, or an estimator's."""
    gmm = model.model_ if hasattr(type(model), "model_") else model
    if not isinstance(gmm, DiagGmm | FullGmm):
        raise ValueError(f"only a DiagGmm or a FullGmm can be drawn, not a {type(model).__name__}")
    return gmm


def _history(model: Any) -> History:
    return _mixture(model).history or History()


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _colours(components: Any) -> Any:
    return colormaps["tab10"](components % 10)


def _name(gmm: Gmm, position: int) -> str:
    return gmm.feature_names[position] if gmm.feature_names else f"column {position}"


def _some_rows(gmm: Gmm, data: DataLike, size: int) -> Doubles:
    return np.asarray(open_source(data, like=gmm).sample(size, 0)[0], np.float64)


def _limits(*samples: Doubles | None) -> tuple[float, float]:
    ends = [np.quantile(sample, [_TAIL, 1 - _TAIL]) for sample in samples if sample is not None]
    low, high = float(np.min(ends)), float(np.max(ends))
    margin = max(0.06 * (high - low), 1e-12 * abs(high))
    return low - margin, high + margin


def _plane(
    gmm: DiagGmm | FullGmm, columns: Sequence[int | str] | None
) -> tuple[Doubles, Doubles, list[str]]:
    """The origin, the (D, 2) basis and the labels of the plane to draw in."""
    d = gmm.n_features
    if d == 1:
        raise ValueError("ellipses need two columns, and the model has one; draw a histogram")
    if columns is not None or d == 2:
        pair = gmm._positions((0, 1) if columns is None else columns)
        if len(set(pair)) != 2 or len(pair) != 2 or max(pair) >= d:
            raise ValueError(f"ellipses need two different columns of the {d}, not {columns}")
        basis = np.equal.outer(np.arange(d), pair).astype(np.float64)
        return np.zeros(d), basis, [_name(gmm, position) for position in pair]
    weights = gmm.weights / gmm.weights.sum()
    origin = weights @ gmm.means
    total = (gmm.means - origin).T * weights @ (gmm.means - origin)
    if isinstance(gmm, FullGmm):
        total += np.tensordot(weights, gmm.covariances, 1)
    else:
        total += np.diag(weights @ gmm.variances)
    variances, vectors = np.linalg.eigh(total)
    basis, shares = vectors[:, :-3:-1], variances[:-3:-1] / variances.sum()
    # An eigenvector's sign is arbitrary, and the picture should not be.
    basis = basis * np.sign(basis[np.abs(basis).argmax(axis=0), [0, 1]])
    return origin, basis, [f"principal axis {i + 1} ({shares[i]:.0%} of variance)" for i in (0, 1)]


def _ellipse(centre: Doubles, covariance: Doubles, n_std: float, **style: Any) -> Ellipse:
    (a, b), (_, c) = covariance.tolist()
    # Jacobi's rotation is within ±45°, so it stays accurate when the axes' units differ hugely.
    angle = 0.5 * math.atan2(2 * b if a >= c else -2 * b, abs(a - c))
    variances = (a + b * math.tan(angle), c - b * math.tan(angle))
    width, height = (2 * n_std * math.sqrt(max(variance, 0)) for variance in variances)
    return Ellipse((centre[0], centre[1]), width, height, angle=math.degrees(angle), **style)


def _finish_curves(ax: "Axes", xlabel: str, ylabel: str) -> "Axes":
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False)
    return ax
