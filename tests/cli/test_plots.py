import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import oracle
from gmmrs import FullGmm, History, Trainer, plot

ROWS = oracle.random_gmm(0, 3, 3, "full", spread=10).sample(900, 0)
GMM = Trainer(range(2, 5), "full").fit(ROWS[:800], valid=ROWS[800:])


@pytest.fixture
def ax():
    return Figure().subplots()


def test_ellipses_lie_at_two_deviations(ax):
    assert plot.ellipses(GMM, ROWS, [2, 0], ax=ax) is ax
    shapes = [patch for patch in ax.patches if isinstance(patch, Ellipse)]
    assert len(shapes) == GMM.n_components
    for k, shape in enumerate(shapes):
        rim = shape.get_patch_transform().transform([[1, 0], [0, 1], [0.6, -0.8]])
        assert_allclose(oracle.distances(GMM.marginal([2, 0]), rim)[:, k], 2)


def test_the_histograms_highest_curve_is_the_density(ax):
    x, y = max(
        plot.histogram(GMM, ROWS, 1, ax=ax).lines, key=lambda c: sum(c.get_ydata())
    ).get_data()
    assert_allclose(y, np.exp(oracle.log_likelihood(GMM.marginal(1), x[:, None])))


def test_curves(ax):
    training, valid = plot.training(GMM, ax=ax).lines
    assert_allclose(training.get_ydata(), GMM.history.log_likelihood)
    assert_allclose(valid.get_ydata(), GMM.history.valid_log_likelihood)
    ax.clear()
    assert_allclose(plot.bic(GMM, ax=ax).lines[0].get_xydata(), list(GMM.history.bic.items()))


def test_the_principal_axes_do_not_depend_on_units(ax):
    units = np.array([1, 1e4, 1e-3])
    scaled = FullGmm(GMM.weights, GMM.means * units, GMM.covariances * np.outer(units, units))
    other = plot.ellipses(scaled, ROWS * units, ax=Figure().subplots())
    plot.ellipses(GMM, ROWS, ax=ax)
    assert_allclose(other.collections[0].get_offsets(), ax.collections[0].get_offsets(), atol=1e-9)
    assert other.get_xlabel() == ax.get_xlabel()


def test_pairs_draws_each_pair_and_leaves_out_only_the_holes_that_it_would_show():
    rows = ROWS.copy()
    rows[:10, 1] = np.nan
    grid = np.reshape(plot.pairs(GMM, rows, figure=Figure()).axes, (3, 3))
    assert_allclose(grid[2, 0].collections[0].get_offsets(), ROWS[:, [0, 2]])
    assert np.ma.count_masked(grid[1, 0].collections[0].get_offsets()[:, 1]) == 10
    assert_allclose([shape.center for shape in grid[0, 1].patches], GMM.means[:, [1, 0]])


def test_a_fit_of_two_steps_has_a_plain_axis(ax):
    plot.training(
        GMM.with_history(History([-14.2000001, -14.2])), ax=ax
    ).figure.draw_without_rendering()
    assert not ax.yaxis.get_offset_text().get_text()
    assert np.ptp(ax.get_ylim()) > 0.009


def test_bic_draws_a_curve_for_each_structure(ax):
    gmm = Trainer(range(1, 5), ["EII", "VEV", "full"]).fit(ROWS)
    *curves, lowest = plot.bic(gmm, ax=ax).lines
    assert [curve.get_label() for curve in curves] == ["EII", "VEV", "VVV (full)"]
    table = [each.bic for each in gmm.history.candidates if each.covariance == "VEV"]
    assert sorted(curves[1].get_ydata()) == sorted(table)
    assert list(lowest.get_xdata()) == [gmm.n_components]


def test_the_command(cli, tmp_path):
    GMM.save(tmp_path / "m.gmm")
    np.save(tmp_path / "x.npy", ROWS)
    cli("plot", "m.gmm", "x.npy", "-o", "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    cli("plot", "m.gmm", "x.npy", "--axes", "0,1,2", "-o", "pairs.svg")
    assert (tmp_path / "pairs.svg").read_text().count('id="axes_') == 9
