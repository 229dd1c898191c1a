import itertools
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import oracle
from gmmrs import DiagGmm, FullGmm

structures = pytest.mark.parametrize("covariance", oracle.COVARIANCES)


def moments(gmm):
    mean = gmm.weights @ gmm.means
    gaps = gmm.means - mean
    spread = oracle.matrices(gmm) + gaps[:, :, None] * gaps[:, None]
    return mean, np.tensordot(gmm.weights, spread, 1)


@structures
def test_densities_are_scipys(covariance):
    gmm = oracle.random_gmm(0, 4, 5, covariance)
    x = gmm.sample(100, 0)
    parts = zip(gmm.weights, gmm.means, oracle.matrices(gmm), strict=True)
    density = sum(w * multivariate_normal(mean, matrix).pdf(x) for w, mean, matrix in parts)
    assert_allclose(gmm.log_likelihood(x), np.log(density), 0, 1e-9)
    assert_allclose(gmm.to_full().log_likelihood(x), np.log(density), 0, 1e-9)
    assert_array_equal(gmm.to_diag().variances, gmm.variances)


@pytest.mark.parametrize(
    ("covariance", "count"), [("spherical", 3), ("diag", 12), ("tied", 10), ("full", 30)]
)
def test_information_criteria(covariance, count):
    gmm = oracle.random_gmm(0, 3, 4, covariance)
    x, parameters = gmm.sample(50, 0), 2 + 12 + count
    deviance = -2 * oracle.log_likelihood(gmm, x).sum()
    assert gmm.bic(x) == pytest.approx(deviance + parameters * np.log(50))
    assert gmm.aic(x) == pytest.approx(deviance + parameters * 2)


def test_any_layout_and_type_gives_the_same_scores():
    gmm = oracle.random_gmm(0, 5, 6)
    x = np.random.default_rng(0).integers(-3, 4, (200, 6)).astype(float)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    others = [x.tolist(), x.astype("int8"), x.astype(">f8"), x.astype("float16"), strided]
    for rows in (*others, np.asfortranarray(x), x[::-1].copy()[::-1]):
        assert_array_equal(gmm.log_likelihood(rows), gmm.log_likelihood(x))


def peak_growth(call):
    """By how many bytes a call raises the memory that the process holds, Rust's included."""

    def status(field):
        return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS:")
    call()
    return status("VmHWM:") - before


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's record of peak memory")
@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_are_not_copied(order):
    gmm, x = oracle.random_gmm(0, 5, 40), np.ones((500_000, 40), "float32", order)
    assert peak_growth(x.copy) > x.nbytes / 2
    for method in (gmm.log_likelihood, gmm.accumulate):
        assert peak_growth(lambda method=method: method(x)) < x.nbytes / 4


@structures
def test_samples_have_the_models_moments(covariance):
    gmm = oracle.random_gmm(1, 3, 4, covariance)
    x, labels = gmm.sample(200_000, 0, return_labels=True)
    mean, spread = moments(gmm)
    assert_allclose(x.mean(0), mean, atol=0.02)
    assert_allclose(np.cov(x.T), spread, atol=0.04)
    assert_allclose(np.bincount(labels) / len(x), gmm.weights, atol=0.005)
    assert_array_equal(gmm.sample(10, 3), gmm.sample(10, 3))
    assert not np.array_equal(gmm.sample(10), gmm.sample(10))


@structures
def test_a_model_pickles_and_cannot_be_changed(covariance):
    gmm = oracle.random_gmm(0, 3, 4, covariance)
    copy, x = pickle.loads(pickle.dumps(gmm)), gmm.sample(20, 0)
    assert_array_equal(copy.log_likelihood(x), gmm.log_likelihood(x))
    assert f"n_components=3, n_features=4, covariance={covariance!r}" in repr(copy)
    with pytest.raises(ValueError, match="read-only"):
        gmm.means[0] = 0


@pytest.mark.parametrize(
    ("kind", "parameters", "cause"),
    [
        (DiagGmm, ([0.5, 0.4], [[0], [1]], [[1], [1]]), "sum to 1"),
        (DiagGmm, ([1.5, -0.5], [[0], [1]], [[1], [1]]), "component 1 has weight"),
        (DiagGmm, ([1], [[0, np.nan]], [[1, 1]]), "mean NaN in column 1"),
        (DiagGmm, ([1], [[0, 0]], [[1, 0]]), "variance 0 in column 1"),
        (DiagGmm, ([1], [[0, 0]], [[1]]), "shape"),
        (DiagGmm, ([1], [[0], [1]], [[1], [1]]), "1 weights for 2 means"),
        (DiagGmm, ([1], [[1j]], [[1]]), "real numbers"),
        (FullGmm, ([1], [[0, 0]], [[[1, 2], [2, 1]]]), "not positive definite"),
        (FullGmm, ([1], [[0, 0]], [[[1, 0.5], [0, 1]]]), "symmetric"),
    ],
)
def test_invalid_parameters(kind, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        kind(*parameters)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros((5, 4)), "4 columns, but the model has 3"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros((2, 2, 3)), "shape"),
        ([["a", "b", "c"]], "real numbers"),
        (np.zeros((2, 3), complex), "real numbers"),
        (np.full((1, 3), 1e200), "too large"),
    ],
)
def test_invalid_rows(x, cause):
    with pytest.raises(ValueError, match=cause):
        oracle.random_gmm(0, 2, 3).log_likelihood(x)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_split_then_merge_keeps_the_moments(covariance):
    gmm = oracle.random_gmm(2, 4, 3, covariance)
    grown = gmm.split(11, perturb=0)
    for other in (grown, grown.merge(4), grown.merge(2), grown.merge(1)):
        mean, spread = moments(other)
        assert_allclose(mean, moments(gmm)[0])
        keep = np.diag if covariance == "diag" else np.asarray
        assert_allclose(keep(spread), keep(moments(gmm)[1]))
    assert_allclose(np.sort(grown.merge(4).weights), np.sort(gmm.weights))
    assert len(np.unique(gmm.split(11).means, axis=0)) == 11


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_merging_takes_the_cheapest_pair_each_time(covariance):
    gmm = oracle.random_gmm(3, 14, 3, covariance)
    parts = list(zip(gmm.weights, gmm.means, oracle.matrices(gmm), strict=True))

    def merged(i, j):
        (a, m, s), (b, n, t) = parts[i], parts[j]
        matrix = (a * s + b * t + a * b / (a + b) * np.outer(m - n, m - n)) / (a + b)
        matrix = np.diag(np.diag(matrix)) if covariance == "diag" else matrix
        return a + b, (a * m + b * n) / (a + b), matrix

    def cost(pair):
        spreads = [
            w * np.linalg.slogdet(s)[1] for w, _, s in (*(parts[i] for i in pair), merged(*pair))
        ]
        return spreads[2] - spreads[0] - spreads[1]

    while len(parts) > 4:
        i, j = min(itertools.combinations(range(len(parts)), 2), key=cost)
        parts[j] = merged(i, j)
        del parts[i]
    assert_allclose(gmm.merge(4).means, [mean for _, mean, _ in parts])


@structures
def test_a_joint_density_is_marginal_times_conditional(covariance):
    gmm = oracle.random_gmm(4, 3, 5, covariance)
    x, given, rest = gmm.sample(6, 0), [3, 0], [1, 2, 4]
    conditionals = [gmm.conditional(given, row[given]) for row in x]
    inner = [own.log_likelihood(row[rest])[0] for own, row in zip(conditionals, x, strict=True)]
    outer = gmm.marginal(given).log_likelihood(x[:, given])
    assert_allclose(outer + inner, oracle.log_likelihood(gmm, x))
    assert_allclose(gmm.regress(given, x[:, given]), [moments(own)[0] for own in conditionals])
