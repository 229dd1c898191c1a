import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
from gmmrs import DiagGmm, FitWarning, Trainer

TRUTH = oracle.random_gmm(0, 4, 3, spread=15)
ROWS = TRUTH.sample(3000, 0)


@pytest.mark.parametrize("init", ["kmeans++", "lbg", "split", "random"])
@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_every_start_reaches_the_truths_likelihood(init, covariance):
    gmm = Trainer(4, covariance, init=init).fit(ROWS)
    assert gmm.history.converged
    assert gmm.log_likelihood(ROWS).mean() > TRUTH.log_likelihood(ROWS).mean()


def test_a_given_model_keeps_its_order():
    assert_allclose(Trainer(init=TRUTH).fit(ROWS).means, TRUTH.means, atol=0.3)


def test_bic_chooses_the_size():
    gmm = Trainer(range(1, 9)).fit(ROWS)
    assert gmm.n_components == 4 and list(gmm.history.bic) == list(range(1, 9))
    assert gmm.history.bic[4] == pytest.approx(gmm.bic(ROWS))


def test_plain_em_with_a_callback_and_validation_rows():
    start, seen = DiagGmm([0.25] * 4, ROWS[:4], np.full((4, 3), 30)), []

    def callback(gmm):
        seen.append(gmm)
        return len(seen) == 3

    history = Trainer(init=start, tol=0, callback=callback).fit(ROWS, valid=ROWS[:99]).history
    assert history.n_iter == 3 and not history.converged
    assert history.start_log_likelihood == pytest.approx(oracle.log_likelihood(start, ROWS).mean())
    for i, (before, gmm) in enumerate(zip([start, *seen], seen, strict=False)):
        scores = oracle.log_likelihood(gmm, ROWS)
        assert history.log_likelihood[i] == pytest.approx(scores.mean())
        assert history.valid_log_likelihood[i] == pytest.approx(scores[:99].mean())
        assert_allclose(gmm.means, oracle.em_step(before, ROWS)[1], 0, 1e-8)


def test_restarts_keep_the_best():
    one, many = (Trainer(9, init="random", tol=1e-2, restarts=n).fit(ROWS) for n in (1, 12))
    assert many.bic(ROWS) < one.bic(ROWS)


def test_running_out_of_iterations_gives_a_model_and_a_warning():
    with pytest.warns(FitWarning, match="raise max_iter"):
        assert Trainer(init=oracle.random_gmm(1, 4, 3), max_iter=2).fit(ROWS).history.n_iter == 2


def test_a_progress_bar(capsys):
    Trainer(4, progress=True).fit(ROWS)
    assert "log-likelihood=" in capsys.readouterr().err


def separated_clusters(seed, k, d):
    """Unit clusters at least 10 apart, whose sizes differ tenfold."""
    rng, means = np.random.default_rng(seed), np.empty((0, d))
    while len(means) < k:
        point = rng.uniform(0, 20 * k ** (1 / d), d)
        if (np.linalg.norm(means - point, axis=1) > 10).all():
            means = np.vstack([means, point])
    sizes = rng.uniform(1, 10, k)
    return DiagGmm(sizes / sizes.sum(), means, np.ones((k, d)))


@pytest.mark.parametrize(("k", "d", "covariance"), [(50, 2, "full"), (100, 5, "diag")])
def test_every_separated_cluster_is_found(k, d, covariance):
    found = 0
    for seed in range(20):
        truth = separated_clusters(seed, k, d)
        gmm = Trainer(k, covariance, seed=seed).fit(truth.sample(200 * k, seed))
        found += (np.linalg.norm(truth.means[:, None] - gmm.means, axis=2).min(1) < 1).all()
    assert found >= 19


@pytest.mark.parametrize(
    ("k", "covariance", "scikit_learn"),
    [(64, "diag", -113.22), (256, "diag", -111.27), (16, "full", -110.35)],
)
def test_held_out_speech(speech, k, covariance, scikit_learn):
    train, test = (
        np.vstack([x for x, keep in zip(speech["recordings"], chosen, strict=True) if keep])
        for chosen in (speech["index"] >= 5, speech["index"] < 5)
    )
    assert Trainer(k, covariance).fit(train).log_likelihood(test).mean() > scikit_learn - 0.05
