"""Pictures of models and of their fits. Each returns the Matplotlib `ax` or figure it drew on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._base.arrays import Doubles, Indices, as_count
from ._base.extras import require
from .data.dataset import DataLike
from .models.gmm import DiagGmm, FullGmm, Gmm
from .models.history import History
from .training.sources import open_source

require("matplotlib", "plot")

from matplotlib import colormaps  # noqa: E402
from matplotlib.patches import Ellipse, Patch  # noqa: E402
from matplotlib.ticker import MaxNLocator  # noqa: E402

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["bic", "ellipses", "histogram", "pairs", "training"]

_HISTOGRAM_ROWS = 200_000
# The share at each end of an axis that may fall outside it, so that an outlier cannot flatten it.
_TAIL = 0.001
_MOST_LABELS = 10
_LEGEND_BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}
# More panels a side than this are too small to read, and slow to draw.
_USUAL_PAIRS = 5
_MOST_PAIRS = 12
# A training curve's axis spans at least this many nats, lest rounding look like progress.
_LEAST_SPAN = 0.01
# Among the 14 structures, a colour stands for the shape and orientation, and a line for the volume.
_CODES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}
_SHAPES = ("II", "EI", "VI", "EE", "VE", "EV", "VV")


class _Plane(NamedTuple):
    """Where a row is drawn: at (row − origin) @ basis."""

    origin: Doubles
    basis: Doubles
    labels: list[str]


class _Points(NamedTuple):
    """Some rows, in which NaN is a missing cell, and the most probable component of each."""

    rows: Doubles
    components: Indices


def histogram(
    gmm: Gmm,
    data: DataLike | None = None,
    column: int | str = 0,
    *,
    bins: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The density of one column and each component's part in it, over a histogram of `data`."""
    gmm = _mixture(gmm)
    position = gmm.column_positions([column])[0]
    line = gmm.marginal(position)
    values = None if data is None else _some_rows(gmm, data, _HISTOGRAM_ROWS)[:, position]
    ax = _axes(ax)
    _draw_density(ax, line, values, bins)
    ax.set_xlabel(_name(gmm, position), parse_math=False)
    ax.set_ylabel("density")
    ax.legend(frameon=False, fontsize="small")
    return ax


def ellipses(
    gmm: Gmm,
    data: DataLike | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    n_std: float = 2.0,
    max_points: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """Each component's ellipse at `n_std` standard deviations, over a sample of `data`.

    The axes are two `columns`. By default they are the model's two, or if it has more, the
    principal axes of its standardised columns. A point has the colour of its most probable
    component, judged on all the columns.
    """
    gmm = _mixture(gmm)
    _check_reach(n_std)
    if gmm.n_features == 1:
        raise ValueError("ellipses need two columns, and the model has one; draw a histogram")
    points = _some_points(gmm, data, max_points)
    if columns is None and gmm.n_features > 2:
        plane = _principal_plane(gmm)
        points = points and points._replace(rows=gmm.impute(points.rows))
    else:
        pair = _distinct_columns(gmm, (0, 1) if columns is None else columns)
        if len(pair) != 2:
            raise ValueError(f"ellipses need two different columns, not {columns}")
        plane = _plane_of(gmm, pair)
    ax = _axes(ax)
    _draw_ellipses(ax, gmm, plane, points, n_std, ink=8000)
    ax.set_xlabel(plane.labels[0], parse_math=False)
    ax.set_ylabel(plane.labels[1], parse_math=False)
    if 1 < gmm.n_components <= _MOST_LABELS:
        ax.legend(handles=_swatches(gmm), **_LEGEND_BESIDE)
    return ax


def pairs(
    gmm: Gmm,
    data: DataLike | None = None,
    columns: Sequence[int | str] | None = None,
    *,
    n_std: float = 2.0,
    max_points: int = 2000,
    figure: Figure | None = None,
) -> Figure:
    """The `columns` two by two, with ellipses, and each one's density on the diagonal.

    By default they are the five columns that set the components furthest apart.
    """
    gmm = _mixture(gmm)
    _check_reach(n_std)
    chosen = _telling_columns(gmm) if columns is None else _distinct_columns(gmm, columns)
    count = len(chosen)
    if not 1 <= count <= _MOST_PAIRS:
        raise ValueError(f"pairs draws 1 to {_MOST_PAIRS} columns, not {count}")
    points = _some_points(gmm, data, max_points)
    if figure is None:
        from matplotlib import pyplot

        side = max(5, 1.9 * count)
        figure = pyplot.figure(figsize=(side, side), layout="constrained")
    grid = figure.subplots(count, count, sharex="col", squeeze=False)
    for i, column in enumerate(chosen):
        values = None if points is None else points.rows[:, column]
        _draw_density(grid[i, i], gmm.marginal(column), values, bins=None)
        grid[i, i].set_yticks([])
        grid[i, 0].set_ylabel(_name(gmm, column), parse_math=False)
        grid[-1, i].set_xlabel(_name(gmm, column), parse_math=False)
    for i, j in itertools.permutations(range(count), 2):
        plane = _plane_of(gmm, [chosen[j], chosen[i]])
        _draw_ellipses(grid[i, j], gmm, plane, points, n_std, ink=4000 / count)
        grid[i, j].set_ylim(grid[i, i].get_xlim())
        # The first panel shows a density, so the first row has its scale at the other end.
        grid[i, j].tick_params(labelleft=j == 0, labelright=i == 0 and j == count - 1)
    if 1 < gmm.n_components <= _MOST_LABELS:
        above = "outside upper center" if figure.get_constrained_layout() else "upper center"
        figure.legend(handles=_swatches(gmm), loc=above, ncols=5, frameon=False, fontsize="small")
    return figure


def training(gmm: Gmm, *, ax: Axes | None = None) -> Axes:
    """The mean log-likelihood after each iteration, of the training and any validation rows."""
    history = _history(gmm)
    if not history.log_likelihood:
        raise ValueError("the model has no training curve; only a model from a fit has one")
    ax = _axes(ax)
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
    gmm = _mixture(gmm)
    history = _history(gmm)
    curves: dict[str, dict[int, float]] = {}
    for candidate in history.candidates:
        curve = curves.setdefault(candidate.covariance, {})
        curve[candidate.n_components] = getattr(candidate, history.criterion)
    if not curves and history.bic:
        curves = {gmm.covariance: history.bic}
    if not curves:
        raise ValueError("the model has no BIC curve; fit it with a range of n_components")
    ax = _axes(ax)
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
    ax.legend(**_LEGEND_BESIDE)
    return ax


def _draw_density(
    ax: Axes, line: DiagGmm | FullGmm, values: Doubles | None, bins: int | None
) -> None:
    """Draws a model of one column."""
    if values is not None:
        values = None if np.isnan(values).all() else values[~np.isnan(values)]
    low, high = _limits(line.sample(20_000, seed=0)[:, 0], values)
    # Each component brings points of its own, or a narrow one could fall between the others.
    near = line.means + np.sqrt(line.variances) * np.linspace(-4, 4, 33)
    narrowest = np.argsort(line.variances[:, 0])[:32]
    grid = np.union1d(np.linspace(low, high, 400), np.clip(near[narrowest], low, high))
    density = np.exp(line.log_likelihood(grid))

    top = density.max()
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
        label = f"component {k}" if line.n_components <= _MOST_LABELS else None
        ax.plot(grid, part, color=_colours(k), linewidth=1.2, label=label)
    ax.plot(grid, density, color="black", linewidth=1.2, linestyle="--", label="mixture")
    ax.set(xlim=(low, high), ylim=(0, 1.05 * top))


def _draw_ellipses(
    ax: Axes,
    gmm: DiagGmm | FullGmm,
    plane: _Plane,
    points: _Points | None,
    n_std: float,
    ink: float,
) -> None:
    """`ink` is the area that the points share."""
    basis = plane.basis
    centres = (gmm.means - plane.origin) @ basis
    if isinstance(gmm, FullGmm):
        spreads = basis.T @ gmm.covariances @ basis
    else:
        spreads = basis.T * gmm.variances[:, None, :] @ basis
    if points is not None:
        # A hole in a column that is not drawn must not hide its row.
        used = basis.any(axis=1)
        x, y = ((points.rows - plane.origin)[:, used] @ basis[used]).T
        size = np.clip(ink / len(x), 3, 20)
        ax.scatter(x, y, s=size, c=_colours(points.components), alpha=0.45, linewidths=0)
    for k, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
        # Crowded ellipses fade, and the light ones more, so that the heavy ones stand out.
        strength = math.sqrt(gmm.weights[k] / gmm.weights.max())
        fill = 0.2 * strength * min(1, 8 / gmm.n_components)
        style = {"edgecolor": _colours(k), "facecolor": (*_colours(k)[:3], fill)}
        ax.add_patch(_ellipse(centre, spread, n_std, linewidth=0.5 + strength, zorder=2, **style))
    ax.plot(*centres.T, "+", color="black", markersize=5, markeredgewidth=0.8, zorder=3)


def _check_reach(n_std: float) -> None:
    if not 0 < n_std < math.inf:
        raise ValueError(f"n_std must be positive, not {n_std}")


def _mixture(model: Any) -> DiagGmm | FullGmm:
    """The model itself, or an estimator's."""
    gmm = model.model_ if hasattr(type(model), "model_") else model
    if not isinstance(gmm, DiagGmm | FullGmm):
        raise ValueError(f"only a DiagGmm or a FullGmm can be drawn, not a {type(model).__name__}")
    return gmm


def _history(model: Any) -> History:
    return _mixture(model).history or History()


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _colours(components: Any) -> Any:
    return colormaps["tab10"](components % 10)


def _swatches(gmm: Gmm) -> list[Patch]:
    return [Patch(color=_colours(k), label=f"component {k}") for k in range(gmm.n_components)]


def _name(gmm: Gmm, position: int) -> str:
    return gmm.feature_names[position] if gmm.feature_names else f"column {position}"


def _some_rows(gmm: Gmm, data: DataLike, size: int) -> Doubles:
    return np.asarray(open_source(data, like=gmm, missing=True).sample(size, 0).rows, np.float64)


def _some_points(gmm: Gmm, data: DataLike | None, max_points: int) -> _Points | None:
    if data is None:
        return None
    rows = _some_rows(gmm, data, as_count(max_points, "max_points"))
    return _Points(rows, gmm.predict(rows, missing=True))


def _limits(*samples: Doubles | None) -> tuple[float, float]:
    ends = [np.quantile(sample, [_TAIL, 1 - _TAIL]) for sample in samples if sample is not None]
    low, high = float(np.min(ends)), float(np.max(ends))
    margin = max(0.06 * (high - low), 1e-12 * abs(high))
    return low - margin, high + margin


def _distinct_columns(gmm: Gmm, columns: Sequence[int | str]) -> list[int]:
    positions = gmm.column_positions(columns)
    if len(set(positions)) != len(positions) or max(positions, default=0) >= gmm.n_features:
        raise ValueError(f"give different columns of the model's {gmm.n_features}, not {columns}")
    return positions


def _telling_columns(gmm: DiagGmm | FullGmm) -> list[int]:
    """Those in which the least of the variance lies within the components, in their own order."""
    within = gmm.weights @ gmm.variances / gmm.to_diag().merge(1).variances[0]
    return sorted(np.argsort(within.round(12), kind="stable")[:_USUAL_PAIRS].tolist())


def _plane_of(gmm: Gmm, pair: Sequence[int]) -> _Plane:
    basis = np.equal.outer(np.arange(gmm.n_features), pair).astype(np.float64)
    return _Plane(np.zeros(gmm.n_features), basis, [_name(gmm, position) for position in pair])


def _principal_plane(gmm: DiagGmm | FullGmm) -> _Plane:
    """The two leading axes of the mixture's correlation matrix, which no column's units sway."""
    weights = gmm.weights / gmm.weights.sum()
    origin = weights @ gmm.means
    total = (gmm.means - origin).T * weights @ (gmm.means - origin)
    if isinstance(gmm, FullGmm):
        total += np.tensordot(weights, gmm.covariances, 1)
    else:
        total += np.diag(weights @ gmm.variances)
    deviations = np.sqrt(np.diag(total))
    variances, vectors = np.linalg.eigh(total / np.outer(deviations, deviations))
    axes = vectors[:, [-1, -2]]
    # An eigenvector's sign is arbitrary, and the picture should not be.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    shares = variances[[-1, -2]] / gmm.n_features
    labels = [f"principal axis {i + 1} ({shares[i]:.0%} of standardised variance)" for i in (0, 1)]
    return _Plane(origin, axes / deviations[:, None], labels)


def _ellipse(centre: Doubles, covariance: Doubles, n_std: float, **style: Any) -> Ellipse:
    (a, b), (_, c) = covariance.tolist()
    # Jacobi's rotation is within ±45°, so it stays accurate when the axes' units differ hugely.
    angle = 0.5 * math.atan2(2 * b if a >= c else -2 * b, abs(a - c))
    variances = (a + b * math.tan(angle), c - b * math.tan(angle))
    width, height = (2 * n_std * math.sqrt(max(variance, 0)) for variance in variances)
    return Ellipse((centre[0], centre[1]), width, height, angle=math.degrees(angle), **style)


def _curve_style(name: str, n_curves: int) -> dict[str, Any]:
    code = _CODES.get(name, name)
    is_equal = code.startswith("E")
    return {
        "label": name if code == name else f"{code} ({name})",
        "color": _colours(_SHAPES.index(code[1:]) if n_curves > 1 else 0),
        "linestyle": "--" if is_equal else "-",
        "marker": "s" if is_equal else "o",
    }


def _label_curves(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
