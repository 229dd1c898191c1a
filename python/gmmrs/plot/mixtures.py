"""Pictures of a mixture over its data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Patch

from .._base.arrays import Doubles, Indices, as_count
from ..data.dataset import DataLike
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..training.opening import open_source
from .common import LEGEND_BESIDE, as_mixture, axes_or_new, colours
from .planes import Plane, column_name, distinct_columns, plane_of, principal_plane, telling_columns

# A sample of this size sets the height of each of 100 bins to about 2%.
_HISTOGRAM_ROWS = 200_000
# The share at each end of an axis that may fall outside it, so that an outlier cannot flatten it.
_TAIL = 0.001
# The colours repeat after so many.
_MOST_LABELS = 10
# More panels a side than this are too small to read, and slow to draw.
_MOST_PAIRS = 12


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
    gmm = as_mixture(gmm)
    position = gmm.column_positions([column])[0]
    line = gmm.marginal(position)
    values = None if data is None else _some_rows(gmm, data, _HISTOGRAM_ROWS)[:, position]
    ax = axes_or_new(ax)
    _draw_density(ax, line, values, bins)
    ax.set_xlabel(column_name(gmm, position), parse_math=False)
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
    gmm = as_mixture(gmm)
    _check_reach(n_std)
    if gmm.n_features == 1:
        raise ValueError("ellipses need two columns, and the model has one; draw a histogram")
    points = _some_points(gmm, data, max_points)
    if columns is None and gmm.n_features > 2:
        plane = principal_plane(gmm)
        points = points and points._replace(rows=gmm.impute(points.rows))
    else:
        pair = distinct_columns(gmm, (0, 1) if columns is None else columns)
        if len(pair) != 2:
            raise ValueError(f"ellipses need two different columns, not {columns}")
        plane = plane_of(gmm, pair)
    ax = axes_or_new(ax)
    _draw_ellipses(ax, gmm, plane, points, n_std, ink=8000)
    ax.set_xlabel(plane.labels[0], parse_math=False)
    ax.set_ylabel(plane.labels[1], parse_math=False)
    if 1 < gmm.n_components <= _MOST_LABELS:
        ax.legend(handles=_swatches(gmm), **LEGEND_BESIDE)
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
    gmm = as_mixture(gmm)
    _check_reach(n_std)
    chosen = telling_columns(gmm) if columns is None else distinct_columns(gmm, columns)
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
        grid[i, 0].set_ylabel(column_name(gmm, column), parse_math=False)
        grid[-1, i].set_xlabel(column_name(gmm, column), parse_math=False)
    for i, j in itertools.permutations(range(count), 2):
        plane = plane_of(gmm, [chosen[j], chosen[i]])
        _draw_ellipses(grid[i, j], gmm, plane, points, n_std, ink=4000 / count)
        grid[i, j].set_ylim(grid[i, i].get_xlim())
        # The first panel shows a density, so the first row has its scale at the other end.
        grid[i, j].tick_params(labelleft=j == 0, labelright=i == 0 and j == count - 1)
    if 1 < gmm.n_components <= _MOST_LABELS:
        above: Any = "outside upper center" if figure.get_constrained_layout() else "upper center"
        figure.legend(handles=_swatches(gmm), loc=above, ncols=5, frameon=False, fontsize="small")
    return figure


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
        ax.plot(grid, part, color=colours(k), linewidth=1.2, label=label)
    ax.plot(grid, density, color="black", linewidth=1.2, linestyle="--", label="mixture")
    ax.set(xlim=(low, high), ylim=(0, 1.05 * top))


def _draw_ellipses(
    ax: Axes,
    gmm: DiagGmm | FullGmm,
    plane: Plane,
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
        ax.scatter(x, y, s=size, c=colours(points.components), alpha=0.45, linewidths=0)
    for k, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
        # Crowded ellipses fade, and the light ones more, so that the heavy ones stand out.
        strength = math.sqrt(gmm.weights[k] / gmm.weights.max())
        fill = 0.2 * strength * min(1, 8 / gmm.n_components)
        style = {"edgecolor": colours(k), "facecolor": (*colours(k)[:3], fill)}
        ax.add_patch(_ellipse(centre, spread, n_std, linewidth=0.5 + strength, zorder=2, **style))
    ax.plot(*centres.T, "+", color="black", markersize=5, markeredgewidth=0.8, zorder=3)


def _check_reach(n_std: float) -> None:
    if not 0 < n_std < math.inf:
        raise ValueError(f"n_std must be positive, not {n_std}")


def _swatches(gmm: Gmm) -> list[Patch]:
    return [Patch(color=colours(k), label=f"component {k}") for k in range(gmm.n_components)]


def _some_rows(gmm: Gmm, data: DataLike, size: int) -> Doubles:
    return np.asarray(open_source(data, like=gmm, missing=True).sample(size, 0).rows, np.float64)


def _some_points(gmm: Gmm, data: DataLike | None, max_points: int) -> _Points | None:
    if data is None:
        return None
    rows = _some_rows(gmm, data, as_count(max_points, "max_points"))
    return _Points(rows, gmm.predict(rows, missing=True))


def _limits(*samples: Doubles | None) -> tuple[float, float]:
    ends = [np.quantile(sample, [_TAIL, 1 - _TAIL]) for sample in samples if sample is not None]
    low = float(np.min(ends))
    high = float(np.max(ends))
    margin = max(0.06 * (high - low), 1e-12 * abs(high))
    return low - margin, high + margin


def _ellipse(centre: Doubles, covariance: Doubles, n_std: float, **style: Any) -> Ellipse:
    (a, b), (_, c) = covariance.tolist()
    # Jacobi's rotation is within ±45°, so it stays accurate when the axes' units differ hugely.
    angle = 0.5 * math.atan2(2 * b if a >= c else -2 * b, abs(a - c))
    variances = (a + b * math.tan(angle), c - b * math.tan(angle))
    width, height = (2 * n_std * math.sqrt(max(variance, 0)) for variance in variances)
    return Ellipse((centre[0], centre[1]), width, height, angle=math.degrees(angle), **style)
