"""`AmDiagGmm` and Gaussian selection, against each pdf's own formulas."""

import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import oracle
from gmmrs import AmDiagGmm, DiagGmm, Prior, Ragged, UpdateRule


def random_model(n_pdfs, d=5):
    return AmDiagGmm(oracle.random_gmm(i, 1 + i * 7 % 9, d) for i in range(n_pdfs))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "n_pdfs"), [(1, 3), (13, 1), (65, 230), (700, 17)])
def test_scores(rows, n_pdfs, dtype, every_level):
    model = random_model(n_pdfs)
    x = model[0].sample(rows, 0).astype(dtype)
    expected = np.column_stack([oracle.log_likelihood(pdf, x) for pdf in model])
    np.testing.assert_allclose(
        model.log_likelihood(x), expected, 1e-5 if dtype == "float32" else 1e-12
    )


def test_statistics_and_updates_are_those_of_each_pdf():
    model, rng = random_model(6), np.random.default_rng(0)
    x = model[1].sample(9000, 0)
    pdfs, shares = rng.integers(5, size=(len(x), 2)), rng.random((len(x), 2))
    stats = model.accumulate(x[:100], pdfs[:100], shares[:100])
    stats = pickle.loads(pickle.dumps(stats)) + model.accumulate(x[100:], pdfs[100:], shares[100:])
    for rule in UpdateRule(), UpdateRule(prior=Prior(mean_tau=10, variance_tau=50, weight_tau=10)):
        updated, _ = model.update(stats, rule)
        for index in range(5):
            weights = (shares * (pdfs == index)).sum(1)
            expected, _ = rule.apply(model[index], model[index].accumulate(x, weights))
            assert stats.occupancy[index] == pytest.approx(weights.sum())
            np.testing.assert_allclose(updated[index].means, expected.means)
            np.testing.assert_allclose(updated[index].variances, expected.variances)
        assert np.array_equal(updated[5].weights, model[5].weights)


@pytest.mark.parametrize("rows", [1, 50, 128, 129, 2100])
@pytest.mark.parametrize("width", [1, 8, 21])
def test_a_pdf_with_any_number_of_frames(rows, width, every_level):
    """Few frames and many take different paths."""
    model = random_model(3, width)
    x = model[2].sample(rows, 0)
    weights = np.random.default_rng(0).integers(1, 4, rows) / 2
    stats = model.accumulate(x, np.full(rows, 2), weights=weights)
    gamma = oracle.posteriors(model[2], x) * weights[:, None]
    own = slice(-model.sizes[2], None)
    np.testing.assert_allclose(stats.gaussians.occupancy[own], gamma.sum(0), atol=1e-9)
    np.testing.assert_allclose(stats.gaussians.second[own], gamma.T @ x**2, atol=1e-9)
    assert stats.log_likelihood == pytest.approx(weights @ oracle.log_likelihood(model[2], x))


def test_the_thread_count_changes_no_bit(threads):
    model = random_model(300)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 5)).astype("f4")
    pdfs = rng.geometric(0.02, len(x)) % 300
    results = []
    for count in (1, 3):
        threads(count)
        stats = model.accumulate(x, pdfs)
        results.append(pickle.dumps(model.update(stats)[0].mix_up(2000, stats.occupancy)))
    assert results[0] == results[1]


def test_the_objective_gain():
    model = AmDiagGmm([DiagGmm([0.5, 0.5], [[1], [90]], [[4], [1]])])
    x = np.random.default_rng(0).normal(size=(100, 1))
    stats = model.accumulate(x, np.zeros(100, int))
    updated, repairs = model.update(stats, UpdateRule(min_occupancy=1, remove_starved=True))
    rise = oracle.log_likelihood(updated[0], x) - oracle.log_likelihood(model[0], x)
    assert model.objective_gain(updated, stats, repairs) == pytest.approx(rise.sum())


def test_the_power_rule():
    one = DiagGmm([1], [[0]], [[1]])
    grown = AmDiagGmm([one] * 4).mix_up(14, [100, 400, 1600, 50], power=0.5, min_count=25)
    assert grown.sizes.tolist() == [2, 4, 7, 1]
    assert grown.mix_down(7, [100] * 4).sizes.tolist() == [2, 2, 2, 1]


def test_faults_are_located():
    model, x = random_model(3), np.zeros((99, 5))
    with pytest.raises(ValueError, match="row 2 lists pdf 3, but the model has 3"):
        model.accumulate(x[:3], [0, 1, 3])
    x[70, 4] = np.inf
    for call in model.log_likelihood, lambda x: model.accumulate(x, np.arange(99) % 3):
        with pytest.raises(ValueError, match="row 70, column 4"):
            call(x)
    with pytest.raises(ValueError, match="pdf 1 has 2 columns"):
        AmDiagGmm([model[0], oracle.random_gmm(0, 1, 2)])


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_selection(covariance, every_level):
    gmm, rng = oracle.random_gmm(0, 20, 11, covariance), np.random.default_rng(0)
    x = gmm.sample(150, 0)
    lists = [rng.permutation(20)[: rng.integers(1, 7)] for _ in x]
    scores = [row[own] for row, own in zip(oracle.joint(gmm, x), lists, strict=True)]
    shares = np.concatenate([*map(softmax, scores)])
    np.testing.assert_allclose(gmm.log_likelihood(x, selection=lists), [*map(logsumexp, scores)])
    np.testing.assert_allclose(gmm.posteriors(x, selection=lists), shares)
    occupancy = np.bincount(np.concatenate(lists), shares)
    np.testing.assert_allclose(gmm.accumulate(x, selection=lists).occupancy, occupancy)
    best = gmm.top_components(x, 3, selection=lists)
    expected = [own[np.argsort(-s)[:3]] for own, s in zip(lists, scores, strict=True)]
    assert isinstance(best, Ragged) and np.array_equal(best.components, np.concatenate(expected))


def test_only_the_components_near_the_best():
    gmm = oracle.random_gmm(0, 20, 3, spread=2)
    x = gmm.sample(150, 0)
    found = gmm.top_components(x, 4, within=2)
    for scores, own in zip(oracle.joint(gmm, x), np.split(found[0], found[1][1:-1]), strict=True):
        assert own.tolist() == [k for k in np.argsort(-scores)[:4] if scores[k] > scores.max() - 2]


def test_kaldis_view_scores_alike():
    diag, full = oracle.random_gmm(0, 3, 4), oracle.random_gmm(0, 3, 4, "full")
    x = diag.sample(5, 0)
    expanded = diag.gconsts + x @ diag.means_invvars.T - x**2 @ diag.inv_vars.T / 2
    np.testing.assert_allclose(expanded, oracle.joint(diag, x))
    squares = np.einsum("ni,kij,nj->nk", x, full.inv_covars, x)
    np.testing.assert_allclose(
        full.gconsts + x @ full.means_invcovars.T - squares / 2, oracle.joint(full, x)
    )
