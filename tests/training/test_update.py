"""One step of EM or MAP against its formulas, and the properties that any step must have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from gmmrs import DiagGmm, Prior, Trainer

structures = pytest.mark.parametrize("covariance", oracle.COVARIANCES)


def step(gmm, x, weights=None, **settings):
    return Trainer(init=gmm, **settings).update(gmm, gmm.accumulate(x, weights))


@structures
@pytest.mark.parametrize("seed", range(3))
def test_one_step(covariance, seed):
    gmm = oracle.random_gmm(seed, 3 + seed, 2 + 4 * seed, covariance)
    x, eye = gmm.sample(900, seed), np.eye(gmm.n_features)
    weights, means, full = oracle.em_step(gmm, x)
    expected = {
        "full": full,
        "diag": full * eye,
        "tied": np.broadcast_to(np.tensordot(weights, full, 1), full.shape),
        "spherical": np.trace(full, 0, 1, 2)[:, None, None] / len(eye) * eye,
    }
    for found in (step(gmm, x), Trainer(init=gmm, max_iter=1, tol=0).fit(x)):
        assert_allclose(found.weights, weights, 1e-9)
        assert_allclose(found.means, means, 0, 1e-9)
        assert_allclose(oracle.matrices(found), expected[covariance], 0, 1e-9)


@pytest.mark.parametrize(
    ("covariance", "mask", "free"),
    [("full", np.kron(np.eye(2), np.ones((3, 3))), 12), ("diag", np.tile(np.eye(3), (2, 2)), 9)],
)
def test_block_structures(covariance, mask, free):
    x = oracle.random_gmm(0, 2, 6, "full").sample(900, 0)
    gmm = Trainer(2, covariance, blocks=[3, 3]).fit(x)
    assert_allclose(step(gmm, x).covariances, oracle.em_step(gmm, x)[2] * mask, 0, 1e-9)
    assert gmm.n_parameters == 1 + 2 * (6 + free)


@structures
def test_parts_add_up_and_integer_weights_are_repetitions(covariance):
    gmm = oracle.random_gmm(5, 6, 7, covariance)
    x, counts = gmm.sample(1001, 0), np.random.default_rng(0).integers(0, 4, 1001)
    repeated = np.repeat(x, counts, axis=0)
    whole = gmm.accumulate(repeated)
    parts = sum(gmm.accumulate(part) for part in np.split(repeated, [1, 70, 71, 900]))
    for stats in (parts, gmm.accumulate(x, counts)):
        for name in ("occupancy", "first", "second", "log_likelihood", "weight"):
            assert_allclose(getattr(stats, name), getattr(whole, name), 1e-10, 1e-10)


@pytest.mark.parametrize("update", ["w", "m", "v", "mv"])
def test_only_the_named_parameters_change(update):
    gmm = oracle.random_gmm(0, 3, 2)
    found = step(gmm, gmm.sample(200, 0), update=update)
    for letter, name in zip("wmv", ("weights", "means", "variances"), strict=True):
        assert np.array_equal(getattr(found, name), getattr(gmm, name)) == (letter not in update)


def test_floors_are_absolute_and_a_starved_component_stays():
    gmm = DiagGmm([0.5, 0.5], [[0, 0], [1e3, 1e3]], [[1, 1], [9, 9]])
    x = np.random.default_rng(0).normal(size=(500, 2)) * [0.01, 2]
    found = step(gmm, x, weight_floor=0.1, variance_floor=0.5)
    assert_allclose(found.weights, [0.9, 0.1])
    assert_allclose(found.variances, [[0.5, x[:, 1].var()], [9, 9]])
    assert_array_equal(found.means[1], gmm.means[1])


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_map_with_a_relevance_factor(covariance):
    """Equations 11 to 13 of Reynolds, Quatieri and Dunn, 2000."""
    gmm = oracle.random_gmm(0, 4, 3, covariance)
    x = gmm.sample(120, 0) + 0.5
    weights, means, spreads = oracle.em_step(gmm, x)
    alpha = 120 * weights / (120 * weights + 16)

    def blend(new, old):
        return (alpha * new.T + (1 - alpha) * old.T).T

    def outer(points):
        return points[:, :, None] * points[:, None]

    mean = blend(means, gmm.means)
    raw = blend(spreads + outer(means), oracle.matrices(gmm) + outer(gmm.means))
    found = gmm.adapt(x, 16, "wmv")
    assert_allclose(found.weights, blend(weights, gmm.weights) / blend(weights, gmm.weights).sum())
    assert_allclose(found.means, mean)
    assert_allclose(found.variances, np.diagonal(raw - outer(mean), 0, 1, 2))
    assert_allclose(gmm.adapt(x).means, mean)
    assert_array_equal(gmm.adapt(x).variances, gmm.variances)


def test_a_prior_of_no_strength_is_maximum_likelihood():
    gmm = oracle.random_gmm(0, 4, 3, "full")
    x = gmm.sample(300, 0)
    for prior in (Prior(alpha=0), Prior(relevance=0)):
        assert_allclose(gmm.adapt(x, prior, "wmv").covariances, oracle.em_step(gmm, x)[2])
