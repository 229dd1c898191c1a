"""Rounding, ties and few rows must earn nothing that unseen rows would not confirm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import oracle
from gmmrs import DiagGmm, FitWarning, Trainer

R = np.random.default_rng


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize(
    ("shape", "deviation"), [((1000, 3), 4), ((5000, 1), 5), ((20_000, 2), 2), ((8000, 1), 1)]
)
def test_one_rounded_gaussian_is_one_component(covariance, shape, deviation):
    for seed in range(2):
        x = R(seed).normal(170, deviation, shape).round()
        assert Trainer(range(1, 8), covariance).fit(x).n_components == 1


@pytest.mark.parametrize("recorded", ["plain", "scaled", "logarithms", "a few off the grid"])
def test_no_direction_is_narrower_than_the_rounding(recorded):
    rng = R(0)
    common = rng.normal(size=(400, 1))
    counts = np.round(20 + 2 * common + 0.05 * rng.normal(size=(400, 3)))
    x, step = counts, 1.0
    if recorded == "scaled":
        x, step = counts / 2.54 + 100, 1 / 2.54
    elif recorded == "logarithms":
        x, step = np.log(counts), 1 / counts.max()
    elif recorded == "a few off the grid":
        x[:4] += rng.uniform(-0.5, 0.5, (4, 3))
    gmm = Trainer(9, "full", warn=False).fit(x)
    assert np.linalg.eigvalsh(gmm.covariances).min() >= 0.99 * step**2 / 12
    assert gmm.history.repairs.floored


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_one_gaussian_has_the_spread_of_the_data(covariance):
    rng = R(0)
    x = np.c_[rng.random(3000) < 0.01, rng.integers(1, 6, 3000), rng.normal(0, 3, 3000).round()]
    expected = np.cov(x.T, bias=True) * (np.eye(3) if covariance == "diag" else 1)
    assert_allclose(oracle.matrices(Trainer(1, covariance).fit(x))[0], expected, atol=1e-12)


def three_clusters(rng, n=3000):
    z = rng.integers(3, size=n)
    return np.array([[0, 0], [7, 0], [0, 7]])[z] + rng.normal(size=(n, 2)), z


TIED_COLUMNS = {
    "half zeros": lambda rng, n: rng.exponential(1, n) * (rng.random(n) < 0.5),
    "a coin": lambda rng, n: rng.random(n) < 0.5,
    "rare flags": lambda rng, n: rng.random((n, 6)) < 0.02,
    "small counts": lambda rng, n: rng.poisson(0.4, n),
}


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("name", TIED_COLUMNS)
def test_an_unrelated_column_of_ties_does_not_take_over(name, covariance):
    for seed in range(3):
        x, z = three_clusters(rng := R(seed))
        x = np.c_[x, TIED_COLUMNS[name](rng, len(x))]
        assert oracle.agreement(z, Trainer(3, covariance).fit(x).predict(x)) > 0.98


def test_flags_do_not_decide_the_number_of_clusters():
    x, _ = three_clusters(rng := R(0))
    x = np.c_[x, rng.random((len(x), 3)) < [0.005, 0.1, 0.5]]
    assert Trainer(range(1, 7)).fit(x).n_components == 3


def test_a_column_that_is_constant_in_one_cluster_still_separates_it():
    rng = R(0)
    z = rng.random(1000) < 0.5
    x = np.c_[rng.normal(size=1000), np.where(z, rng.normal(10, 1, 1000), 0)]
    assert oracle.agreement(z, Trainer(2).fit(x).predict(x)) == 1


def test_units_do_not_matter_on_tied_values():
    for seed in range(5):
        x = R(seed).integers(1, 6, (1000, 4)).astype(float)
        y = 1.8 * x + 32
        assert oracle.agreement(Trainer(4).fit(x).predict(x), Trainer(4).fit(y).predict(y)) > 0.99


def test_a_constant_columns_floor_is_free_of_its_offset():
    varied = R(0).normal(size=1000)
    scores = [
        Trainer(1).fit(np.c_[varied, np.full(1000, value)]).log_likelihood([0, value + 1])
        for value in (0.0, 1e3, -1e8)
    ]
    assert_allclose(scores, [scores[0]] * 3, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::gmmrs.FitWarning")
@pytest.mark.parametrize(("n", "d"), [(200, 10), (60, 1), (45, 3)])
def test_a_users_own_bic_loop_does_not_reward_few_rows(n, d):
    rng = R(11)
    centres = 8.0 * np.arange(3)[:, None] + rng.normal(size=(3, d))
    x = centres[np.arange(n) % 3] + 0.4 * rng.normal(size=(n, d))
    assert min(range(1, 16), key=lambda k: Trainer(k, "full").fit(x).bic(x)) == 3


def test_an_anomaly_threshold_holds_on_unseen_rows():
    truth = oracle.random_gmm(0, 1, 6, "full")
    flagged = []
    for seed in range(5):
        seen, unseen = (truth.sample(n, 2 * seed + i).round(1) for i, n in enumerate([50, 2000]))
        gmm = Trainer(range(1, 10), "full").fit(seen)
        threshold = np.quantile(gmm.log_likelihood(seen), 0.01)
        flagged.append((gmm.log_likelihood(unseen) < threshold).mean())
    assert np.mean(flagged) < 0.1


def test_more_columns_than_rows_predicts_as_a_diagonal_model_would():
    rng = R(0)
    x = 2 * rng.normal(size=(4, 200))[np.arange(200) % 4] + rng.normal(size=(200, 200))
    full, diagonal = (Trainer(4, kind).fit(x[:100]) for kind in ("full", "diag"))
    assert full.log_likelihood(x[100:]).mean() > diagonal.log_likelihood(x[100:]).mean() - 3
    assert min(full.history.repairs.shrunk.values()) > 0.9


def test_shrinkage_beats_maximum_likelihood_and_fades_with_the_rows():
    truth = oracle.random_gmm(1, 1, 12, "full")
    unseen = truth.sample(4000, 99)
    shares = []
    for n in (15, 40, 200):
        x = truth.sample(n, n)
        gmm = Trainer(1, "full").fit(x)
        plain = multivariate_normal(x.mean(0), np.cov(x.T, bias=True))
        assert gmm.log_likelihood(unseen).mean() > plain.logpdf(unseen).mean()
        shares.append(gmm.history.repairs.shrunk[0])
    assert shares == sorted(shares, reverse=True)
    assert not Trainer(1, "full").fit(truth.sample(1000, 0)).history.repairs.shrunk


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_a_cluster_keeps_a_scale_of_its_own(covariance):
    rng = R(0)
    tight = 20 + 1e-3 * rng.normal(size=(30, 3))
    gmm = Trainer(2, covariance).fit(np.vstack([rng.normal(size=(500, 3)), tight]))
    assert_allclose(gmm.variances[1], tight.var(0), rtol=np.sqrt(2 / 30))


def test_a_nearly_exact_relation_between_columns_survives():
    x = R(0).normal(size=(60, 5))
    x[:, 4] = x[:, 0] + x[:, 1] + 1e-3 * x[:, 4]
    assert np.linalg.eigvalsh(Trainer(1, "full").fit(x).covariances).min() < 1e-5


def test_a_ridge_turns_the_defaults_off():
    x = R(0).normal(size=(12, 4)).round()
    gmm = Trainer(1, "full", reg_covar=1e-3).fit(x)
    assert_allclose(gmm.covariances[0], np.cov(x.T, bias=True) + 1e-3 * np.eye(4), atol=1e-12)


def test_a_given_model_with_a_tol_takes_plain_steps_on_rounded_rows():
    start = DiagGmm([0.5, 0.5], [[0, 0], [1, 1]], [[0.1, 0.1]] * 2)
    x = start.sample(40, 0).round()
    expected = np.diagonal(oracle.em_step(start, x)[2], 0, 1, 2)
    assert_allclose(Trainer(init=start, max_iter=1, tol=0).fit(x).variances, expected)


def test_a_spherical_model_keeps_each_floor():
    gmm = Trainer(2, "spherical", variance_floor=[5, 0.01]).fit(R(0).normal(size=(500, 2)))
    assert gmm.variances.min() >= 5


def test_a_warning_names_a_start_that_was_far_away():
    start = DiagGmm([0.5, 0.5], [[0], [1e3]], [[1], [1]])
    with pytest.warns(FitWarning, match="components 1 .* nearer to every row at the start"):
        Trainer(init=start).fit(R(0).normal(size=(500, 1)))


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_a_difference_of_rounded_values_is_rounded(covariance):
    rng = R(0)
    starts = rng.uniform(0, 100, (500, 2)).round(1)
    ends = (starts + rng.normal(5, 0.2, (500, 2))).round(1)
    assert Trainer(range(1, 7), covariance).fit(ends - starts).n_components == 1


def test_tight_clusters_at_even_distances_are_no_grid():
    x = 1e6 * (np.arange(600) % 6)[:, None] + R(0).normal(size=(600, 2))
    assert_allclose(Trainer(6).fit(x).variances, 1, rtol=0.4)


@pytest.mark.parametrize("covariance", oracle.COVARIANCES)
def test_units_do_not_matter_on_few_small_counts(covariance):
    for seed in range(30):
        x = R(seed).poisson(2, (40, 2 + seed % 3)).astype(float)
        first, second = (Trainer(4, covariance, warn=False).fit(y) for y in (x, 1.8 * x + 32))
        assert oracle.agreement(first.predict(x), second.predict(1.8 * x + 32)) == 1


def test_a_start_is_regularised_even_if_its_variances_then_stay():
    x = R(0).normal(size=(500, 2)).round()
    assert Trainer(5, update="wm", warn=False).fit(x).variances.min() >= 1 / 12


def test_a_given_model_that_was_fitted_to_noise_is_shrunk():
    truth = oracle.random_gmm(0, 3, 8, "full", spread=12)
    x, unseen = truth.sample(36, 0), truth.sample(2000, 1)
    spiked = Trainer(3, "full", reg_covar=1e-6).fit(x)
    scores = [gmm.mean_log_likelihood(unseen) for gmm in (spiked, Trainer(init=spiked).fit(x))]
    assert scores[0] + 5 < scores[1] > truth.mean_log_likelihood(unseen) - 8


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("covariance", ["diag", "full", "VEV"])
def test_limits_hold_although_they_cost_likelihood(covariance, is_given):
    x = np.repeat([[0, 0], [9, 0], [0, 9]], [300, 300, 30], axis=0) + R(0).normal(size=(630, 2))
    settings = {"n_components": 3, "covariance": covariance, "warn": False}
    if is_given:
        settings["init"] = Trainer(**settings).fit(x)
    assert Trainer(**settings, variance_floor=4).fit(x).variances.min() > 4 - 1e-9
    assert Trainer(**settings, weight_floor=0.3).fit(x).weights.min() > 0.3 - 1e-9
    assert Trainer(**settings, remove_starved=True, min_occupancy=50).fit(x).n_components == 2
