"""Choosing sizes and structures, and using what the user knows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import gmmrs
import oracle
from gmmrs import FullGmm, Trainer

R = np.random.default_rng
TRUTH = oracle.random_gmm(0, 3, 2, "full", spread=5)
ROWS = TRUTH.sample(600, 0)
LABELS = TRUTH.predict(ROWS)


@pytest.mark.parametrize("covariance", ["diag", "tied", "full"])
def test_a_range_has_the_fits_that_each_size_gets_alone(covariance):
    x = ROWS[:150].round(1)
    chosen = Trainer(range(1, 6), covariance).fit(x)
    alone = {k: Trainer(k, covariance).fit(x).bic(x) for k in range(1, 6)}
    assert chosen.history.bic == pytest.approx(alone)
    assert chosen.n_components == min(alone, key=alone.get)


def test_a_range_skips_sizes_that_the_rows_cannot_support():
    assert list(Trainer(range(1, 10)).fit(ROWS[:13]).history.bic) == [1, 2, 3, 4]
    assert Trainer(range(1, 10), "auto").fit(ROWS[:5]).n_components == 1
    repeated = Trainer(range(1, 10)).fit(np.repeat(ROWS[:3], 50, axis=0))
    assert list(repeated.history.bic) == [1, 2, 3] and repeated.n_components == 3


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


COVARIANCES = {
    "EII": [np.eye(2)] * 3,
    "VEI": [scale * np.diag([1, 6]) for scale in (0.2, 1, 3)],
    "tied": [[[3, 2], [2, 2]]] * 3,
    "EEV": [rotation(angle) @ np.diag([5, 0.3]) @ rotation(angle).T for angle in (0, 1, 2)],
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_auto_finds_the_structure_and_the_size(name):
    truth = FullGmm([0.3, 0.3, 0.4], [[0, 0], [15, 0], [5, 20]], COVARIANCES[name])
    x = truth.sample(1500, 0)
    gmm = Trainer(range(1, 6), "auto").fit(x)
    assert (gmm.covariance, gmm.n_components) == (name, 3)
    best = min(gmm.history.candidates, key=lambda candidate: candidate.bic)
    assert len(gmm.history.candidates) == 14 * 5
    assert (best.covariance, best.n_components) == (name, 3)
    assert best.bic == pytest.approx(gmm.bic(x))


def test_a_choice_is_the_same_on_any_threads_and_under_a_callback(threads, tmp_path):
    settings = {"n_components": range(1, 5), "covariance": ["diag", "VEV", "full"]}
    threads(1)
    expected = Trainer(**settings).fit(ROWS)
    threads(3)
    for extra in ({}, {"callback": lambda _: None}):
        gmm = Trainer(**settings, **extra).fit(ROWS)
        assert_array_equal(gmm.means, expected.means)
        assert gmm.history == expected.history
    expected.save(tmp_path / "model")
    assert gmmrs.load(tmp_path / "model").history == expected.history


def test_icl_prefers_clusters_that_are_apart():
    rng = R(0)
    x = np.r_[rng.normal(0, 1, 3000), rng.normal(2.5, 1, 3000), rng.normal(15, 1, 3000)][:, None]
    by_bic, by_icl = (Trainer(range(1, 5), criterion=name).fit(x) for name in ("bic", "icl"))
    assert (by_bic.n_components, by_icl.n_components) == (3, 2)
    assert by_icl.history.candidates[1].icl == pytest.approx(by_icl.icl(x))


def test_a_start_from_labels_is_their_gaussians():
    gmm = Trainer(covariance="full", init=LABELS, reg_covar=0, max_iter=0).fit(ROWS)
    assert_allclose(gmm.weights, np.bincount(LABELS) / len(ROWS))
    for k in range(3):
        assert_allclose(gmm.means[k], ROWS[k == LABELS].mean(0))
        assert_allclose(gmm.covariances[k], np.cov(ROWS[k == LABELS].T, bias=True))


@pytest.mark.parametrize("n_known", [6, 60, 600])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_component_k_is_class_k(n_known, order):
    classes = np.array(order)[LABELS]
    known = np.where(np.arange(len(ROWS)) < n_known, classes, -1)
    gmm = Trainer(3, "full").fit(ROWS, labels=known)
    assert (gmm.predict(ROWS) == classes).mean() > 0.97
    scores = gmm.component_log_likelihood(ROWS)
    pinned = np.where(known < 0, logsumexp(scores, axis=1), scores[np.arange(len(ROWS)), known])
    assert gmm.history.log_likelihood[-1] == pytest.approx(pinned.mean())


def test_labels_leave_room_for_a_class_that_has_none():
    known = np.where((LABELS < 2) & (np.arange(len(ROWS)) < 60), LABELS, -1)
    gmm = Trainer(range(1, 6), "full").fit(ROWS, labels=known)
    assert list(gmm.history.bic) == [2, 3, 4, 5]
    assert (gmm.predict(ROWS) == LABELS).mean() > 0.97


@pytest.mark.parametrize("covariance", ["diag", "tied", "VEV", "full"])
@pytest.mark.parametrize("search", [False, True])
def test_frozen_components_keep_their_parameters(covariance, search):
    start = Trainer(4, covariance).fit(ROWS[:200] + 1)
    gmm = Trainer(init=start, frozen=[1, 3], search=search, warn=False).fit(ROWS)
    assert_array_equal(gmm.means[[1, 3]], start.means[[1, 3]])
    assert_array_equal(oracle.matrices(gmm)[[1, 3]], oracle.matrices(start)[[1, 3]])
    assert gmm.mean_log_likelihood(ROWS) > start.mean_log_likelihood(ROWS)
    own = {"diag": 4, "tied": 2, "VEV": 4, "full": 5}[covariance]
    assert gmm.n_parameters == 3 + 2 * own


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"n_components": 2}, LABELS, "has label 2, but the model has only 2"),
        ({"n_components": 3}, LABELS[1:], "599 labels for 600 rows"),
        ({"n_components": 3}, LABELS - 2, "has -2 in row"),
        ({"n_components": 4, "init": LABELS}, None, "init has 3 labels"),
        ({"init": 2 * LABELS}, None, "no row of init has label 1"),
        ({"n_components": 3, "frozen": [0]}, None, "frozen needs a model"),
        ({"init": TRUTH, "frozen": [3]}, None, "component 3, but the model has 3"),
        ({"n_components": 3, "criterion": "aic"}, None, "'bic' or 'icl'"),
        ({"n_components": 3, "covariance": []}, None, "empty"),
    ],
)
def test_refusals(settings, labels, message):
    with pytest.raises(ValueError, match=message):
        Trainer(**settings).fit(ROWS, labels=labels)


def test_auto_skips_correlations_that_wide_rows_cannot_support():
    x = np.random.default_rng(0).normal(size=(30, 200))
    tried = {each.covariance for each in Trainer(range(1, 4), "auto").fit(x).history.candidates}
    assert tried == {"EII", "spherical", "EEI", "VEI", "EVI", "diag"}
    assert Trainer(2, ["tied", "full"]).fit(x).n_components == 2
