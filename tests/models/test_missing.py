"""Rows with holes, against SciPy's marginals and a plain NumPy E-step."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import gmmrs
from gmmrs import DiagGmm, FullGmm, Gmm, UpdateRule


def random_model(kind, k, d, seed=0, spread=1.5):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(k, d, d + 3)) * rng.uniform(0.5, 2, (k, d, 1))
    covariances = roots @ roots.transpose(0, 2, 1) / d
    full = FullGmm(rng.dirichlet(np.full(k, 5)), spread * rng.normal(size=(k, d)), covariances)
    return full.with_structure(kind)


def with_holes(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def matrices(gmm):
    return gmm.covariances if isinstance(gmm, FullGmm) else gmm.to_full().covariances


def patterns(x):
    """The rows of each pattern, and its observed columns."""
    masks, which = np.unique(~np.isnan(x), axis=0, return_inverse=True)
    return [(which.ravel() == index, mask) for index, mask in enumerate(masks)]


def marginal_scores(gmm, x):
    scores = np.tile(np.log(gmm.weights), (len(x), 1))
    for rows, seen in patterns(x):
        for k, covariance in enumerate(matrices(gmm)):
            if seen.any():
                normal = multivariate_normal(gmm.means[k, seen], covariance[np.ix_(seen, seen)])
                scores[rows, k] += normal.logpdf(x[np.ix_(rows, seen)])
    return scores


def conditionals(gmm, x):
    """Each row completed under each component, (N, K, D), and its covariance, (N, K, D, D)."""
    completed = np.repeat(x[:, None].astype(float), gmm.n_components, axis=1)
    spreads = np.zeros((*completed.shape, gmm.n_features))
    for rows, seen in patterns(x):
        for k, (mean, covariance) in enumerate(zip(gmm.means, matrices(gmm), strict=True)):
            cross = covariance[seen]
            slope = np.linalg.solve(cross[:, seen], cross)
            completed[rows, k] = mean + (x[np.ix_(rows, seen)] - mean[seen]) @ slope
            spreads[rows, k] = covariance - cross.T @ slope
    return completed, spreads


def check_statistics(gmm, x, weights, tolerance):
    scores = marginal_scores(gmm, x)
    counted = weights * ~np.isnan(x).all(axis=1)
    gamma = softmax(scores, axis=1) * counted[:, None]
    completed, spreads = conditionals(gmm, x)
    deviations = completed - gmm.means
    second = np.einsum("nk,nki,nkj->kij", gamma, deviations, deviations)
    second += np.einsum("nk,nkij->kij", gamma, spreads)
    if isinstance(gmm, DiagGmm):
        second = np.diagonal(second, axis1=1, axis2=2)

    stats = gmm.accumulate(x, weights, missing=True)
    close = {"rtol": tolerance, "atol": tolerance * len(x)}
    np.testing.assert_allclose(stats.occupancy, gamma.sum(axis=0), **close)
    moments = stats.about(gmm.means)
    np.testing.assert_allclose(moments[0], np.einsum("nk,nki->ki", gamma, deviations), **close)
    np.testing.assert_allclose(moments[1], second, **close)
    total = counted @ logsumexp(scores, axis=1)
    np.testing.assert_allclose(
        [stats.log_likelihood, stats.weight], [total, counted.sum()], **close
    )
    assert stats.n_rows == np.count_nonzero(counted)
    mean = gmm.mean_log_likelihood(x, weights, missing=True)
    assert mean == pytest.approx(total / counted.sum(), rel=tolerance)


SHAPES = [(1, 1, 5), (3, 2, 70), (9, 5, 131), (17, 7, 66), (2, 41, 9)]


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize(("k", "d", "n"), SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])
def test_scores_and_sums_on_every_instruction_set(every_level, kind, k, d, n, dtype, tolerance):
    gmm = random_model(kind, k, d)
    x = with_holes(gmm.sample(n, seed=1), 0.3).astype(dtype)
    x[n // 2] = np.nan
    expected = marginal_scores(gmm, x)
    scores = gmm.component_log_likelihood(x, missing=True)
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, expected, rtol=tolerance, atol=tolerance)
    assert gmm.log_likelihood(x, missing=True)[n // 2] == 0
    weights = np.random.default_rng(2).integers(0, 4, n).astype(float)
    check_statistics(gmm, x, weights + (np.arange(n) == 0), tolerance)


@pytest.fixture(scope="module", params=["diag", "full", "VEE", "EVI"])
def mixed(request):
    """A model, and rows that are complete, in two common patterns, in rare ones, and empty."""
    gmm = random_model(request.param, 4, 6)
    x = gmm.sample(9000, seed=1)
    x[0::4, [1, 4]] = np.nan
    x[1::4, 0] = np.nan
    x[2:600:4] = with_holes(x[2:600:4], 0.3)
    x[7] = np.nan
    return gmm, x


def test_every_scoring_method_marginalises(mixed):
    gmm, x = mixed
    scores = marginal_scores(gmm, x)
    close = {"rtol": 1e-9, "atol": 1e-9}
    np.testing.assert_allclose(gmm.log_likelihood(x, missing=True), logsumexp(scores, 1), **close)
    np.testing.assert_allclose(gmm.posteriors(x, missing=True), softmax(scores, 1), **close)
    np.testing.assert_array_equal(gmm.predict(x, missing=True), scores.argmax(1))
    best = np.argsort(-scores, axis=1)[:, :2]
    np.testing.assert_array_equal(gmm.top_components(x, 2, missing=True), best)
    listed = gmm.component_log_likelihood(x, selection=best, missing=True)
    np.testing.assert_allclose(listed, np.take_along_axis(scores, best, 1), **close)
    peaks = marginal_scores(gmm, np.where(np.isnan(x), np.nan, gmm.means[2]))[:, 2]
    squares = gmm.mahalanobis(x, missing=True)[:, 2] ** 2
    np.testing.assert_allclose(squares, 2 * (peaks - scores[:, 2]), **close)

    penalty = gmm.n_parameters * np.log(len(x) - 1)
    assert gmm.bic(x, missing=True) == pytest.approx(penalty - 2 * logsumexp(scores, 1).sum())
    classified = np.delete(scores, 7, axis=0).max(1).sum()
    assert gmm.icl(x, missing=True) == pytest.approx(penalty - 2 * classified)


def test_statistics_of_common_and_rare_patterns_add_up(mixed):
    gmm, x = mixed
    check_statistics(gmm, x, np.random.default_rng(0).random(len(x)), 1e-10)


def test_impute_gives_the_conditional_mean_and_deviation(mixed):
    gmm, x = mixed
    gamma = softmax(marginal_scores(gmm, x), axis=1)[:, :, None]
    completed, spreads = conditionals(gmm, x)
    mean = (gamma * completed).sum(axis=1)
    within = np.diagonal(spreads, axis1=2, axis2=3)
    variance = (gamma * (within + (completed - mean[:, None]) ** 2)).sum(axis=1)
    filled, deviations = gmm.impute(x, return_std=True)
    np.testing.assert_allclose(filled, mean, atol=1e-9)
    np.testing.assert_allclose(deviations**2, variance, atol=1e-9)
    np.testing.assert_array_equal(filled[~np.isnan(x)], x[~np.isnan(x)])
    np.testing.assert_allclose(filled[::4, [1, 4]], gmm.regress([0, 2, 3, 5], x[::4, [0, 2, 3, 5]]))


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_draws_follow_the_conditional_mixture(kind):
    gmm = random_model(kind, 3, 5, spread=0.7)
    x = np.tile([0.3, np.nan, np.nan, -0.5, np.nan], (100_000, 1))
    drawn = gmm.impute(x, draw=True, seed=1)
    assert (drawn[:, [0, 3]] == x[:, [0, 3]]).all()
    exact = gmm.conditional([0, 3], [0.3, -0.5]).to_full().merge(1)
    scale = exact.variances.max()
    np.testing.assert_allclose(drawn[:, [1, 2, 4]].mean(0), exact.means[0], atol=0.02 * scale**0.5)
    np.testing.assert_allclose(
        np.cov(drawn[:, [1, 2, 4]].T), exact.covariances[0], atol=0.03 * scale
    )
    np.testing.assert_array_equal(drawn[:99], gmm.impute(x[:99], draw=True, seed=1))
    assert (drawn[:99, 1] != gmm.impute(x[:99], draw=True, seed=2)[:, 1]).all()


def test_nearly_duplicate_columns_and_large_offsets_keep_their_digits():
    base = random_model("full", 3, 4)
    mixing = np.vstack([np.eye(4), [1, 1, 0, 0]])
    covariances = mixing @ base.covariances @ mixing.T + np.diag([0, 0, 0, 0, 1e-9])
    gmm = FullGmm(base.weights, base.means @ mixing.T + 1e5, covariances)
    x = with_holes(gmm.sample(200, seed=0), 0.3)
    x[:, 4] = np.nan
    expected = marginal_scores(gmm, x)
    np.testing.assert_allclose(gmm.component_log_likelihood(x, missing=True), expected, 1e-9, 1e-9)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_float32_rows_far_from_the_origin(kind):
    near = random_model(kind, 3, 4)
    spreads = near.variances if kind == "diag" else near.covariances
    gmm = Gmm.from_parameters(near.weights, near.means + 1e4, spreads, covariance=kind)
    x = with_holes(gmm.sample(400, seed=0), 0.3).astype(np.float32)
    check_statistics(gmm, x, np.ones(len(x)), 1e-5)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full", "EVI", "VVE", "VEV"])
def test_em_never_lowers_the_observed_likelihood(kind):
    x = with_holes(random_model("full", 3, 4, seed=1).sample(400, seed=0), 0.3)
    gmm, curve = random_model(kind, 3, 4, seed=2), []
    for _ in range(25):
        stats = gmm.accumulate(x, missing=True)
        curve.append(stats.log_likelihood)
        gmm, _ = UpdateRule(reg_covar=0).apply(gmm, stats)
    assert np.diff(curve).min() > -1e-9
    assert curve[-1] > curve[0] + 50


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_complete_rows_and_any_number_of_threads_give_the_same_bits(kind, threads):
    gmm = random_model(kind, 4, 40)
    complete = gmm.sample(60_000, seed=0)
    assert (gmm.accumulate(complete, missing=True).second == gmm.accumulate(complete).second).all()
    x = np.vstack([complete, with_holes(complete, 0.02)])
    results = []
    for count in (1, 2, 5):
        threads(count)
        results.append((gmm.accumulate(x, missing=True).second, gmm.impute(x)))
    for second, filled in results[1:]:
        assert (second == results[0][0]).all()
        assert (filled == results[0][1]).all()


@pytest.mark.parametrize("row", [6, 8000, 8003])
def test_infinity_is_an_error_that_names_its_cell(mixed, row):
    gmm, x = mixed
    x = x.copy()
    x[row, 5] = np.inf
    for method in (gmm.log_likelihood, gmm.accumulate, gmm.predict):
        with pytest.raises(gmmrs.RowError, match=f"row {row}, column 5 is inf"):
            method(x, missing=True)
    with pytest.raises(gmmrs.RowError, match=f"row {row}, column 5 is inf"):
        gmm.impute(x)


def test_without_the_option_a_hole_is_an_error_that_names_it(mixed):
    gmm, x = mixed
    with pytest.raises(gmmrs.RowError, match=r"row 0, column 1 is NaN.*missing=True"):
        gmm.log_likelihood(x)


def test_a_frame_comes_back_as_a_frame_with_its_other_columns():
    gmm = random_model("full", 2, 2).with_feature_names(["a", "b"])
    columns = {"id": ["p", "q", "r"], "b": pd.array([1, None, 3], "Int64"), "a": [0.5, 2, np.nan]}
    frame = pd.DataFrame(columns, index=[7, 8, 9])
    rows = np.array([[0.5, 1], [2, np.nan], [np.nan, 3]])
    filled, deviations = gmm.impute(frame, return_std=True)
    assert list(filled.columns) == ["id", "b", "a"]
    assert list(filled.index) == list(deviations.index) == [7, 8, 9]
    expected = gmm.impute(rows, return_std=True)
    np.testing.assert_array_equal(filled[["a", "b"]].to_numpy(float), expected[0])
    np.testing.assert_array_equal(deviations[["a", "b"]].to_numpy(float), expected[1])
    assert frame["a"].isna().any()
    scores = gmm.log_likelihood(frame, missing=True)
    np.testing.assert_array_equal(scores, gmm.log_likelihood(rows, missing=True))


def test_files_and_dask_give_what_an_array_does(tmp_path):
    da = pytest.importorskip("dask.array")
    gmm = random_model("full", 3, 3)
    x = with_holes(gmm.sample(300, seed=0), 0.2)
    np.save(tmp_path / "x.npy", x)
    expected = gmm.accumulate(x, missing=True).second
    for data in (tmp_path / "x.npy", da.from_array(x, chunks=(70, 3))):
        scores = gmm.log_likelihood(data, missing=True)
        np.testing.assert_allclose(scores, gmm.log_likelihood(x, missing=True))
        np.testing.assert_allclose(gmm.impute(data), gmm.impute(x))
        np.testing.assert_allclose(gmm.accumulate(data, missing=True).second, expected)
        assert gmm.icl(data, missing=True) == pytest.approx(gmm.icl(x, missing=True))


def test_complex_rows_cannot_have_holes():
    gmm = gmmrs.ComplexGmm([1.0], [[1 + 1j, -2j]], [np.eye(2)])
    with pytest.raises(ValueError, match="complex rows cannot have missing cells"):
        gmm.impute(np.array([[0.5 + 2j, np.nan]]))
