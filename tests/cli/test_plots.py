import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import oracle
from gmmrs import Trainer, plot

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


def test_the_command(cli, tmp_path):
    GMM.save(tmp_path / "m.gmm")
    np.save(tmp_path / "x.npy", ROWS)
    cli("plot", "m.gmm", "x.npy", "-o", "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
