import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmmrs import DiagGmm, Prior, Trainer
from oracle import COVARIANCES, em_step, matrices, random_gmm


def feed(trainer, x, size, weights=None, **options):
    for start in range(0, len(x), size):
        part = slice(start, start + size)
        gmm = trainer.partial_fit(x[part], None if weights is None else weights[part], **options)
    return gmm


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("size", [4, 50, 3000])
def test_one_pass_comes_close_to_the_true_model(covariance, size):
    truth = random_gmm(1, 3, 4, covariance, spread=8.0)
    x, test = truth.sample(12_000, 1), truth.sample(5000, 2)
    gmm = feed(Trainer(3, covariance), x, size)
    assert gmm.covariance == covariance
    assert gmm.log_likelihood(test).mean() > truth.log_likelihood(test).mean() - 0.02


@pytest.mark.parametrize("decay", [0.0, 0.6, 1.0])
def test_a_step_blends_moments_by_the_stepwise_rule(decay):
    first, second = np.split(random_gmm(2, 3, 2, "full").sample(4000, 3), 2)
    trainer = Trainer(3, "full")
    before = trainer.partial_fit(first)
    after = trainer.partial_fit(second, decay=decay)

    def moments(weights, means, covariances):
        squares = covariances + means[:, :, None] * means[:, None, :]
        return weights, weights[:, None] * means, weights[:, None, None] * squares

    step = 2.0**-decay
    old, new = (moments(*em_step(before, x)) for x in (first, second))
    found = moments(after.weights, after.means, matrices(after))
    for value, a, b in zip(found, old, new, strict=True):
        assert_allclose(value, (1 - step) * a + step * b, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("reg_covar", [None, 0.3])
def test_a_first_model_survives_a_single_row(reg_covar):
    start = random_gmm(3, 4, 3, "full")
    gmm = Trainer(init=start, reg_covar=reg_covar).partial_fit(start.sample(1, 0))
    assert_allclose(gmm.means, start.means, atol=0.03)
    assert_allclose(gmm.covariances, start.covariances, atol=0.05)


def test_with_a_prior_one_batch_is_a_map_update():
    start = random_gmm(4, 4, 3)
    x = start.sample(200, 0) + 0.5
    trainer = Trainer(init=start, prior=Prior(relevance=16), update="m")
    assert_allclose(trainer.partial_fit(x).means, start.adapt(x).means, rtol=1e-12)


def test_only_ratios_of_weights_matter():
    x = random_gmm(5, 2, 2, spread=9.0).sample(3000, 0)
    weights = np.random.default_rng(0).uniform(0, 2, 3000)
    small, large = (feed(Trainer(2), x, 300, weights * factor) for factor in (1, 2.0**30))
    assert_allclose(small.means, large.means, rtol=1e-9)
    assert_allclose(small.variances, large.variances, rtol=1e-9)


def test_offsets_and_constant_columns_do_no_harm():
    truth = DiagGmm([0.6, 0.4], [[1.7e9, 0], [1.7e9 + 10, 1e-7]], [[1, 1e-16], [1, 1e-16]])
    gmm = feed(Trainer(2), np.c_[truth.sample(20_000, 0), np.full(20_000, 7.0)], 100)
    assert_allclose(gmm.variances[:, :2], truth.variances, rtol=0.1)
    assert_allclose(gmm.means[:, 2], 7)
    assert np.all(gmm.variances[:, 2] > 1e-9)


def test_a_bad_batch_or_a_reused_buffer_or_a_pickle_changes_nothing():
    x = random_gmm(6, 2, 3, spread=9.0).sample(2000, 0)
    trainer, buffer = Trainer(2), np.empty((100, 3))
    for batch in np.split(x, 20):
        buffer[:] = batch
        gmm = trainer.partial_fit(buffer)
        buffer[17, 1] = np.nan
        with pytest.raises(ValueError, match="row 17, column 1"):
            trainer.partial_fit(buffer)
        trainer = pickle.loads(pickle.dumps(trainer))
    assert_array_equal(gmm.means, feed(Trainer(2), x, 100).means)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": np.ones((5, 4))}, "4 columns.* 3"),
        ({"data": np.ones((0, 3))}, "no rows"),
        ({"data": np.ones((5, 3)), "weights": np.zeros(5)}, "no rows with a weight"),
        ({"data": np.ones((5, 3)), "decay": 1.5}, "decay"),
    ],
)
def test_unusable_batches_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Trainer(init=random_gmm(7, 2, 3)).partial_fit(**arguments)


@pytest.mark.parametrize("size", [10, 250])
@pytest.mark.parametrize("order", ["by cluster", "by a column"])
def test_sorted_batches(order, size):
    truth = DiagGmm([1 / 3] * 3, [[0, 0], [12, 0], [0, 12]], np.ones((3, 2)))
    x = truth.sample(4500, 0)
    x = x[np.argsort(truth.predict(x) if order == "by cluster" else x[:, 0], kind="stable")]
    gmm = feed(Trainer(3), np.tile(x, (2, 1)), size)
    assert gmm.mean_log_likelihood(x) > truth.mean_log_likelihood(x) - 0.06


def test_the_reservoir_is_bounded_and_even():
    trainer = Trainer(2)
    x = np.tile([[0.0], [9.0]], (60_000, 1)) + np.random.default_rng(0).normal(size=(120_000, 1))
    feed(trainer, x, 3000)
    kept = trainer.online.reservoir.data().rows
    assert 5000 < len(kept) <= 17_000
    assert (kept > 4.5).mean() == pytest.approx(0.5, abs=0.01)


def test_a_stream_of_rounded_rows_keeps_their_resolution():
    x = np.random.default_rng(0).normal(0, 1, (6000, 2)).round()
    assert feed(Trainer(6), x, 200).variances.min() >= 1 / 12


def test_labels_to_start_from_are_those_of_the_first_batch():
    truth = random_gmm(1, 3, 4, spread=8.0)
    x, labels = truth.sample(3000, 1, return_labels=True)
    gmm = feed(Trainer(init=labels[:100]), x, 100)
    assert (gmm.predict(x) == labels).mean() > (truth.predict(x) == labels).mean() - 0.02


def test_a_checkpoint_is_refused_before_any_batch(tmp_path):
    with pytest.raises(ValueError, match="no checkpoint"):
        Trainer(1, checkpoint=tmp_path / "c").partial_fit(np.eye(3))
