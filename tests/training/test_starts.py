"""What the default start must find, however the rows are weighted, tilted or many."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmrs
import oracle
from gmmrs import DiagGmm, Prior, Trainer
from gmmrs.training import local

R = np.random.default_rng


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize(("k", "d"), [(4, 2), (3, 5)])
def test_tilted_parallel_clusters(covariance, k, d):
    for seed in range(4):
        rng = R(seed)
        z = rng.integers(k, size=600 * k)
        x = np.c_[60 * rng.normal(size=(len(z), d - 1)), 10 * z + rng.normal(size=len(z))]
        x = x @ np.linalg.qr(rng.normal(size=(d, d)))[0]
        assert oracle.agreement(z, Trainer(k, covariance).fit(x).predict(x)) > 0.99


def test_steep_weights():
    for seed in range(3):
        rng = R(seed)
        x = rng.uniform(-30, 30, (300_000, 3))
        truth = DiagGmm([0.25] * 4, rng.uniform(-20, 20, (4, 3)), np.full((4, 3), 0.8))
        weights = np.exp(truth.log_likelihood(x))
        fitted = Trainer(4).fit(x, weights).mean_log_likelihood(x, weights)
        assert fitted > truth.mean_log_likelihood(x, weights) - 0.05


@pytest.mark.parametrize("most", [3, 200])
def test_counts_are_repeated_rows_in_everything(most):
    rng = R(0)
    x = oracle.random_gmm(0, 3, 2, spread=2).sample(300, 0)
    counts = rng.integers(0, most + 1, 300)
    trainer = Trainer(range(1, 5), "full")
    counted, repeated = trainer.fit(x, counts), trainer.fit(np.repeat(x, counts, axis=0))
    assert_allclose(counted.means, repeated.means, atol=1e-7)
    assert counted.history.bic == pytest.approx(repeated.history.bic)


def test_other_weights_stand_for_kishs_number_of_rows():
    rng = R(0)
    x, weights = rng.normal(size=(500, 2)), rng.exponential(size=500)
    small, large = (Trainer(range(1, 4)).fit(x, scale * weights) for scale in (1e-3, 1e3))
    assert small.history.n_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert small.history.bic == pytest.approx(large.history.bic)


def test_a_stricter_tol_is_never_a_worse_fit():
    for seed in range(3):
        rng = R(seed)
        centres = 8.0 * np.array([divmod(i, 10) for i in rng.permutation(100)[:50]])
        x = np.vstack([c + rng.normal(size=(rng.integers(60, 400), 2)) for c in centres])
        default, strict = (
            Trainer(50, tol=tol).fit(x).mean_log_likelihood(x) for tol in (None, 1e-8)
        )
        assert strict > default - 1e-3


@pytest.mark.parametrize(("n", "d", "k"), [(60_000, 24, 24), (20_000, 10, 16)])
def test_heavy_tails_leave_no_component_idle(n, d, k):
    rng = R(0)
    x = rng.normal(size=(n, d)) * np.exp(1.2 * rng.normal(size=(n, 1)))
    assert Trainer(k, "full").fit(x).weights.min() * n > d


def test_a_cluster_with_fewer_rows_than_columns_is_found():
    found = 0
    for seed in range(5):
        z = np.arange(3010) < 10
        x = R(seed).normal(size=(3010, 30)) + 3 * z[:, None]
        found += oracle.agreement(z, Trainer(2, "full").fit(x).predict(x)) == 1
    assert found >= 4


@pytest.mark.parametrize("settings", [{}, {"tol": 1e-3}, {"max_iter": 1, "warn": False}])
def test_the_history_ends_with_this_models_likelihood(settings):
    x = oracle.random_gmm(0, 3, 2, spread=2).sample(300, 0).round()
    gmm = Trainer(5, "full", **settings).fit(x)
    assert gmm.history.log_likelihood[-1] == pytest.approx(oracle.log_likelihood(gmm, x).mean())
    assert np.diff([gmm.history.start_log_likelihood, *gmm.history.log_likelihood]).min() >= 0


def test_a_prior_starts_from_its_own_model():
    ubm = oracle.random_gmm(0, 4, 3)
    x = ubm.sample(200, 0) + 0.3
    fitted = Trainer(4, prior=Prior(ubm, relevance=16), update="m", max_iter=1, tol=0).fit(x)
    assert_allclose(fitted.means, ubm.adapt(x).means)
    with pytest.raises(ValueError, match="a prior needs a model"):
        Trainer(4, prior=Prior(relevance=16))


@pytest.fixture(scope="module")
def grid():
    """256 unit clusters in 8 columns, at the corners of a cube."""
    corners = 9.0 * (np.arange(256)[:, None] >> np.arange(8) & 1)
    truth = DiagGmm(np.full(256, 1 / 256), corners, np.ones((256, 8)))
    return truth, truth.sample(60_000, 0), truth.sample(10_000, 1)


def test_a_large_model_grows_to_the_truth_on_any_number_of_threads(grid, threads):
    truth, x, unseen = grid
    fits = []
    for count in (1, 3):
        threads(count)
        fits.append(Trainer(256).fit(x))
    assert_array_equal(fits[0].means, fits[1].means)
    assert fits[0].mean_log_likelihood(unseen) > truth.mean_log_likelihood(unseen) - 0.08
    assert fits[0].history.log_likelihood[-1] == pytest.approx(fits[0].mean_log_likelihood(x))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_large_model_of_more_rows_than_a_sample(grid, streamed, tmp_path, monkeypatch):
    truth, _, unseen = grid
    x = truth.sample(300_000, 2).astype("float32")
    np.save(path := tmp_path / "rows.npy", x)
    if streamed:
        monkeypatch.setattr(local, "MEMORY_BYTES", 1)
    gmm = Trainer(256).fit(gmmrs.Dataset([path, path]) if streamed else x)
    assert gmm.mean_log_likelihood(unseen) > truth.mean_log_likelihood(unseen) - 0.03
    assert gmm.history.n_iter <= 4


def test_progress_shows_before_the_first_exact_pass(grid, capsys):
    Trainer(256, progress=True, callback=lambda _: print("exact", file=sys.stderr)).fit(grid[1])
    assert "log-likelihood=" in capsys.readouterr().err.split("exact")[0]


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize(("k", "d"), [(60, 1), (60, 3), (100, 2), (300, 2), (300, 6)])
def test_many_components_in_few_columns(covariance, k, d):
    means = R(k).normal(0, 5, (k, d))
    truth = DiagGmm(np.full(k, 1 / k), means, np.ones((k, d)))
    unseen = truth.sample(20_000, 1)
    gmm = Trainer(k, covariance).fit(truth.sample(100_000, 0))
    # Sampling error alone costs half a nat for each parameter.
    allowed = 0.01 + gmm.n_parameters / 100_000
    assert gmm.mean_log_likelihood(unseen) > truth.mean_log_likelihood(unseen) - allowed


@pytest.mark.parametrize("streamed", [False, True])
def test_heavy_tails_leave_no_component_of_a_large_model_idle(streamed, tmp_path, monkeypatch):
    rng = R(0)
    x = (rng.normal(size=(250_000, 48)) * rng.lognormal(0, 1, (250_000, 1))).astype("float32")
    np.save(path := tmp_path / "rows.npy", x)
    if streamed:
        monkeypatch.setattr(local, "MEMORY_BYTES", 1)
    gmm = Trainer(1024).fit(path if streamed else x)
    assert (gmm.weights * len(x)).min() > 1.99
