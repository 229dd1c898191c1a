"""Every kernel, on every instruction set, against plain float64 formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from gmmrs import DiagGmm, FullGmm, RowError, Trainer

pytestmark = pytest.mark.usefixtures("every_level")
dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])

# Rows, components and columns on both sides of each vector, strip and panel size.
SIZES = [
    (1, 1, 1),
    (1, 70, 39),
    (2, 3, 2),
    (5, 129, 7),
    (13, 2, 17),
    (17, 17, 4),
    (63, 5, 3),
    (64, 16, 16),
    (65, 33, 9),
    (129, 7, 33),
    (700, 4, 5),
    (1100, 9, 101),
]


def check_scores(gmm, x):
    tolerance = 2e-4 if x.dtype == "float32" else 1e-10
    close = {"rtol": tolerance / 20, "atol": tolerance}
    joint = oracle.joint(gmm, x)
    assert gmm.log_likelihood(x).dtype == x.dtype
    assert_allclose(gmm.log_likelihood(x), oracle.log_likelihood(gmm, x), **close)
    assert_allclose(gmm.component_log_likelihood(x), joint, **close)
    assert_allclose(gmm.posteriors(x), oracle.posteriors(gmm, x), 0, tolerance)
    assert_allclose(gmm.mahalanobis(x), oracle.distances(gmm, x), **close)
    assert_allclose(joint[np.arange(len(x)), gmm.predict(x)], joint.max(1), **close)
    for n in {1, min(5, gmm.n_components), (gmm.n_components + 1) // 2, gmm.n_components}:
        top = gmm.top_components(x, n)
        assert_allclose(np.take_along_axis(joint, top, 1), -np.sort(-joint)[:, :n], **close)
        assert np.diff(np.sort(top)).all()


def check_statistics(gmm, x, weights=None):
    tolerance = 1e-4 if x.dtype == "float32" else 1e-10
    scale = np.ones(len(x)) if weights is None else weights
    gamma, stats = oracle.posteriors(gmm, x) * scale[:, None], gmm.accumulate(x, weights)
    first, second = stats.about(gmm.means)
    assert_allclose(stats.occupancy, gamma.sum(0), tolerance, tolerance)
    assert_allclose(stats.log_likelihood, scale @ oracle.log_likelihood(gmm, x), tolerance)
    for k, (mean, variances) in enumerate(zip(gmm.means, gmm.variances, strict=True)):
        units, slack = np.sqrt(variances), 10 * tolerance * (1 + gamma[:, k].sum())
        y = (x - mean) / units
        expected, found = y.T * gamma[:, k] @ y, second[k]
        assert_allclose(first[k] / units, gamma[:, k] @ y, tolerance, slack)
        if found.ndim == 1:
            assert_allclose(found / variances, np.diag(expected), tolerance, slack)
        else:
            assert_allclose(found / np.outer(units, units), expected, tolerance, slack)


@dtypes
@pytest.mark.parametrize("covariance", oracle.COVARIANCES)
def test_awkward_sizes(covariance, dtype):
    for seed, (n, k, d) in enumerate(SIZES):
        gmm = oracle.random_gmm(seed, k, d, covariance, spread=[1, 8][seed % 2])
        x = gmm.sample(n, seed).astype(dtype)
        check_scores(gmm, x)
        check_statistics(gmm, x)
        check_statistics(gmm, x, np.arange(n) % 3 + 0.5)


@dtypes
@pytest.mark.parametrize("spread", [2, 12, 60])
@pytest.mark.parametrize(("k", "d"), [(131, 24), (301, 39)])
def test_large_models_whose_components_are_mostly_irrelevant(k, d, spread, dtype):
    gmm = oracle.random_gmm(k, k, d, spread=spread)
    x = gmm.sample(700, 0)
    x[::50] *= 4
    x[7], x[300] = gmm.means[3], np.median(gmm.means, axis=0)
    check_scores(gmm, x.astype(dtype))
    check_statistics(gmm, x.astype(dtype))


@dtypes
@pytest.mark.parametrize("spread", [2, 40])
def test_wide_full_models_whose_components_mostly_fall_behind(spread, dtype):
    gmm = oracle.random_gmm(0, 14, 37, "full", spread=spread)
    x = gmm.sample(2100, 0)
    x[::50] *= 4
    check_scores(gmm, x.astype(dtype))
    check_statistics(gmm, x.astype(dtype))


@pytest.mark.parametrize(("d", "deviation", "reach"), [(768, 0.036, 2.2), (4096, 0.242, 1)])
def test_float32_keeps_its_bound_where_wide_scores_cancel(d, deviation, reach):
    rng = np.random.default_rng(0)
    gmm = DiagGmm([1], deviation * rng.normal(size=(1, d)), np.full((1, d), deviation**2))
    x = (gmm.means + deviation * reach * rng.normal(size=(300, d))).astype("float32")
    squares = (((x - gmm.means) / deviation) ** 2).sum(1)
    exact = -squares / 2 - d * np.log(deviation * np.sqrt(2 * np.pi))
    assert_allclose(gmm.log_likelihood(x), exact, 1e-5, 1e-3)


@dtypes
@pytest.mark.parametrize(("k", "full"), [(20, False), (200, False), (20, True)])
def test_a_few_collapsed_components_among_wide_ones(k, full, dtype):
    wide = oracle.random_gmm(0, k, 24, spread=12)
    variances = wide.variances.copy()
    variances[[3, k - 1]] *= [[1e-9], [1e-6]]
    gmm = DiagGmm(wide.weights, wide.means, variances)
    gmm = gmm.to_full() if full else gmm
    x = gmm.sample(1000, 0).astype(dtype)
    for rows in (x, x[gmm.predict(x) == 3][:2]):
        assert_allclose(gmm.log_likelihood(rows), oracle.log_likelihood(gmm, rows), 1e-5, 1e-3)
    best = gmm.top_components(x, 3)
    assert_array_equal(best[:, 0], oracle.joint(gmm, x).argmax(1))
    listed = np.take_along_axis(oracle.joint(gmm, x), best, 1)
    assert_allclose(gmm.component_log_likelihood(x, selection=best), listed, 1e-5, 1e-3)
    check_statistics(gmm, x)


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("start_variance", [1, 1e8])
def test_one_step_from_far_away_loses_no_digits_in_float32(covariance, start_variance):
    x = np.random.default_rng(0).normal(1e4, 1, (5000, 20)).astype("float32")
    start = DiagGmm([1], np.zeros((1, 20)), np.full((1, 20), start_variance))
    start = start.to_full() if covariance == "full" else start
    gmm = Trainer(init=start).update(start, start.accumulate(x))
    assert_allclose(gmm.variances[0], x.var(0, dtype="float64"), 1e-5)


def test_one_step_keeps_a_thin_direction_in_float32():
    x = (np.random.default_rng(0).normal(size=(5000, 8)) * [1e-3, *[1] * 7]).astype("float32")
    x[:, 0] += x[:, 1]
    start = FullGmm([1], np.zeros((1, 8)), [np.eye(8)])
    gmm = Trainer(init=start, reg_covar=0).update(start, start.accumulate(x))
    expected = np.linalg.eigvalsh(np.cov(x.T, bias=True))
    assert_allclose(np.linalg.eigvalsh(gmm.covariances[0]), expected, 1e-4)


@dtypes
@pytest.mark.parametrize(("n", "k"), [(3, 5), (3, 300), (500, 5), (500, 300)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_located(value, n, k, dtype):
    gmm = oracle.random_gmm(0, k, 30, spread=30)
    x = gmm.sample(n, 0).astype(dtype)
    x[n - 2, 17] = value
    methods = gmm.log_likelihood, gmm.predict, gmm.posteriors, gmm.accumulate, gmm.bic
    for method in (*methods, lambda rows: gmm.top_components(rows, 2)):
        with pytest.raises(RowError, match=f"row {n - 2}, column 17"):
            method(x)


@dtypes
def test_ties_go_to_the_lowest_index_and_zero_weights_never_win(dtype):
    base = oracle.random_gmm(0, 100, 30, spread=30)
    weights = np.r_[np.zeros(100), base.weights, base.weights] / 2
    gmm = DiagGmm(weights, np.tile(base.means, (3, 1)), np.tile(base.variances, (3, 1)))
    x = base.sample(500, 0).astype(dtype)
    best = oracle.joint(base, x).argmax(1)
    assert_array_equal(gmm.predict(x), best + 100)
    assert_array_equal(gmm.top_components(x, 2), best[:, None] + [100, 200])
    assert_allclose(gmm.log_likelihood(x), oracle.log_likelihood(base, x), 1e-5)
