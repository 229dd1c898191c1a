"""Inputs on which other tools fail. Each runs at the defaults, natively and as an estimator."""

import warnings

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs import Trainer

R = np.random.default_rng


def blobs(seed, n=2000, d=3):
    """Two unit clusters, 60:40, 10 apart on every axis."""
    rng = R(seed)
    z = rng.random(n) < 0.4
    return rng.standard_normal((n, d)) + 10 * z[:, None], z


@pytest.fixture(params=oracle.COVARIANCES)
def covariance(request):
    return request.param


@pytest.fixture(params=["native", "estimator"])
def fit(request, covariance):
    def run(x, k=2, seed=0, weights=None, **settings):
        if request.param == "native":
            return Trainer(k, covariance, seed=seed, **settings).fit(x, weights)
        pytest.importorskip("sklearn")
        estimator = gmmrs.sklearn.GaussianMixture(k, covariance_type=covariance, random_state=seed)
        return estimator.set_params(**settings).fit(x, sample_weight=weights).model_

    return run


def assert_scores_are_exact(gmm, x):
    relative = 1e-5 if np.asarray(x).dtype == np.float32 else 1e-9
    np.testing.assert_allclose(gmm.log_likelihood(x), oracle.log_likelihood(gmm, x), relative, 1e-3)


def assert_recovered(gmm, x, z, columns=slice(None)):
    labels = gmm.predict(x)
    order = [labels[~z][0], labels[z][0]]
    assert np.array_equal(labels == order[1], z) and order[0] != order[1]
    clusters = [np.asarray(x, "float64")[z == side][:, columns] for side in (False, True)]
    weights, spreads = np.array([1 - z.mean(), z.mean()]), np.array([c.var(0) for c in clusters])
    if gmm.covariance == "tied":
        spreads[:] = weights @ spreads
    elif gmm.covariance == "spherical":
        spreads[:] = spreads.sum(1, keepdims=True) / gmm.n_features
    np.testing.assert_allclose(gmm.weights[order], weights, atol=1e-3)
    errors = gmm.means[order][:, columns] - [c.mean(0) for c in clusters]
    assert np.abs(errors / np.sqrt(spreads)).max() < 0.02
    for k, cluster, spread in zip(order, clusters, spreads, strict=True):
        # Shrinkage may move the variances of a cluster with few rows, by less than 10 rows could.
        tolerance = max(0.02, 10 / len(cluster))
        np.testing.assert_allclose(gmm.variances[k, columns], spread, tolerance)


TRANSFORMS = {
    "offset": lambda x, z: x + 1e6,
    "timestamps": lambda x, z: x + np.array([1.7e9, 0, 0]),
    "tiny-units": lambda x, z: x * 1e-5,
    "mixed-units": lambda x, z: x * [1e-8, 1, 1e8],
    "tight-f32": lambda x, z: ((x - 10 * z[:, None]) * 1e-2 + 1e4 * z[:, None]).astype("float32"),
    "offset-f32": lambda x, z: (x + 3e3).astype("float32"),
    "tiny-f32": lambda x, z: (x * 1e-25).astype("float32"),
    "huge-f32": lambda x, z: (x * 1e25).astype("float32"),
    "huge": lambda x, z: x * 1e100,
    "integers": lambda x, z: np.rint(x * 1000).astype("int16"),
    "duplicate-column": lambda x, z: np.c_[x, x[:, 0]] * 1e6,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_clusters_are_recovered(name, fit):
    for seed in range(3):
        x, z = blobs(seed)
        x = TRANSFORMS[name](x, z)
        gmm = fit(x, seed=seed)
        assert_recovered(gmm, x, z)
        assert_scores_are_exact(gmm, x)


@pytest.mark.parametrize("value", [7, 0, 1e9])
def test_a_constant_column(fit, value):
    x, z = blobs(8)
    x[:, 2] = value
    gmm = fit(x)
    assert_recovered(gmm, x, z, slice(2))
    assert_scores_are_exact(gmm, x)
    assert gmm.means[:, 2].tolist() == [value] * 2


@pytest.mark.parametrize("seed", range(11, 16))
def test_fewer_rows_than_columns(fit, seed):
    x, z = blobs(seed, n=20, d=50)
    x = (x * 100).astype("float32")
    gmm = fit(x)
    assert_recovered(gmm, x, z)
    assert np.isfinite(gmm.log_likelihood(x)).all()


def test_fewer_distinct_rows_than_components(fit):
    points = R(12).normal(50, 5, (3, 2))
    with pytest.warns(UserWarning, match="distinct"):
        gmm = fit(np.repeat(points, 200, 0), 4)
    for point in points:
        assert gmm.weights[np.isclose(gmm.means, point).all(1)].sum() == pytest.approx(1 / 3)
    assert ((points.min(0) <= gmm.means) & (gmm.means <= points.max(0))).all()
    assert_scores_are_exact(gmm, points)


@pytest.mark.parametrize("n", [2000, 300_000])
def test_an_outlier_gets_a_component(fit, n):
    x, _ = blobs(15, n)
    x[0] = 1e8
    gmm = fit(x, 4)
    own = gmm.predict(x[:1])[0]
    assert gmm.weights[own] == pytest.approx(1 / n)
    assert np.delete(gmm.variances, own, 0).max() < 2
    assert_scores_are_exact(gmm, x[:100])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(fit, value):
    x, _ = blobs(13)
    gmm = fit(x)
    x[17, 1] = value
    methods = ["log_likelihood", "posteriors", "predict", "mahalanobis", "accumulate", "bic"]
    for call in fit, *(getattr(gmm, name) for name in methods):
        with pytest.raises(ValueError, match="row 17, column 1"):
            call(x)
    with pytest.raises(ValueError, match="row 1, column 1"):
        gmm.log_likelihood(x[16:19])


def test_refusals(fit):
    with pytest.raises(ValueError, match=r"3.* 4|4.* 3"):
        fit(blobs(10, n=3)[0], 4)
    with pytest.raises(ValueError, match=r"no rows|0 sample"):
        fit(np.zeros((0, 3)))
    with pytest.raises(ValueError, match="too large to represent"):
        fit(blobs(1)[0] * 1e200)
    gmm = fit(blobs(1)[0], 3)
    with pytest.raises(ValueError, match="4 columns, but the model has 3"):
        gmm.log_likelihood(blobs(1, n=6, d=4)[0])
    with pytest.raises(ValueError, match="too large to represent"):
        gmm.log_likelihood([[1e200] * 3])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_far_query(fit, dtype):
    gmm, far = fit(blobs(1)[0]), np.full((1, 3), 1e6, dtype)
    assert_scores_are_exact(gmm, far)
    assert gmm.posteriors(far).sum() == pytest.approx(1)


def test_layouts_give_the_same_model(fit):
    x, _ = blobs(18)
    frozen = x.copy()
    frozen.flags.writeable = False
    for other in (
        np.asfortranarray(x),
        np.repeat(x, 2, 1)[:, ::2],
        frozen,
        x.astype(">f8"),
        x.tolist(),
    ):
        assert np.array_equal(fit(other).means, fit(x).means)
        assert np.array_equal(other, x)


def test_weights_are_repetitions_and_only_ratios_matter(fit):
    x, weights = blobs(19)[0], R(19).integers(0, 4, 2000)
    expected = fit(np.repeat(x, weights, 0))
    for scale in 1, 1e-12, 1e12:
        gmm = fit(x, weights=weights * scale)
        for name in "weights", "means", "variances":
            np.testing.assert_allclose(getattr(gmm, name), getattr(expected, name), 1e-8)


@pytest.mark.parametrize("init", ["kmeans++", "lbg", "split", "random"])
def test_shifting_and_rescaling_commute_with_fitting(covariance, init):
    x = oracle.random_gmm(0, 5, 3, "full", spread=4).sample(3000, 0)
    scale = np.array([1e-6] * 3 if covariance == "spherical" else [1e-6, 1, 1e5])
    plain, moved = (Trainer(5, covariance, init=init).fit(v) for v in (x, (x + 100) * scale))
    np.testing.assert_allclose(moved.means / scale - 100, plain.means, atol=1e-5)
    np.testing.assert_allclose(moved.variances / scale**2, plain.variances, 1e-5)


@pytest.mark.parametrize("settings", [{"tol": 0}, {}])
def test_the_likelihood_never_falls(fit, settings):
    with warnings.catch_warnings(action="ignore"):
        curve = fit(blobs(24)[0] * 1e-3, 8, max_iter=50, **settings).history.log_likelihood
    assert np.diff(curve).min() > -1e-6


def test_a_stream(covariance):
    (x, z), trainer = blobs(19), Trainer(2, covariance)
    for batch in np.split(x, 4):
        gmm = trainer.partial_fit(batch)
    order = np.argsort(gmm.means[:, 0])
    np.testing.assert_allclose(gmm.means[order], [[0] * 3, [10] * 3], atol=0.2)
    np.testing.assert_allclose(gmm.variances, 1, 0.25)
    assert gmm.weights[order[1]] == pytest.approx(z.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("settings", "limit"), [({}, 0.02), ({"tol": 1e-10, "max_iter": 5000}, 0.005)]
)
@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_overlapping_clusters(fit, settings, limit):
    rng = R(30)
    z = rng.random(20_000) < 0.2
    x = (rng.standard_normal(20_000) + 2.5 * z)[:, None]
    for seed in range(5):
        assert fit(x, seed=seed, **settings).weights.min() == pytest.approx(0.204, abs=limit)


@pytest.mark.parametrize("value", [7.1, 0.3, 0])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["diag", "tied", "full"])
def test_a_column_gets_stuck_after_a_first_fit(kind, dtype, value):
    for seed in range(5):
        x, z = blobs(seed)
        start, x = Trainer(2, kind).fit(x), x.astype(dtype)
        x[:, 2] = value
        gmm = Trainer(init=start).fit(x)
        assert np.diff(gmm.history.log_likelihood).min() > -1e-5
        assert_recovered(gmm, x, z, slice(2))


@pytest.mark.parametrize("scale", [1e305, 1e-315])
def test_weights_at_the_ends_of_the_range(fit, scale):
    x, z = blobs(0)
    assert_recovered(fit(x, weights=np.full(len(x), scale)), x, z)
