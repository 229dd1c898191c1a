"""Fits to rows with holes."""

import numpy as np
import pandas as pd
import pytest
from conftest import SPEECH
from numpy.testing import assert_allclose, assert_array_equal

import gmmrs
import oracle
from gmmrs import Trainer
from gmmrs.training import local

TABLES = SPEECH.parent / "tables"


def with_holes(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def clusters(k=3, d=4, n=600, seed=0):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(k, d, d))
    covariances = roots @ roots.transpose(0, 2, 1) / d + 0.1 * np.eye(d)
    truth = gmmrs.FullGmm(np.full(k, 1 / k), 5 * rng.normal(size=(k, d)), covariances)
    return truth, *truth.sample(n, seed=seed, return_labels=True)


TRUTH, COMPLETE, LABELS = clusters()
ROWS = with_holes(COMPLETE, 0.2)


def test_one_gaussian_with_a_monotone_pattern_has_the_closed_form():
    x = clusters(1, 3, 200)[1]
    whole = x[:120]
    x[120:, 2] = np.nan
    # The likelihood factors into that of the first two columns, and a regression on them.
    mean, covariance = x[:, :2].mean(axis=0), np.cov(x[:, :2].T, bias=True)
    design = np.column_stack([np.ones(120), whole[:, :2] - mean])
    (intercept, *slope), (residual,), *_ = np.linalg.lstsq(design, whole[:, 2])
    cross = covariance @ slope
    expected = np.block([[covariance, cross[:, None]], [cross, residual / 120 + cross @ slope]])

    gmm = Trainer(1, "full", missing=True, reg_covar=0, tol=1e-15).fit(x)
    assert_allclose(gmm.means[0], [*mean, intercept], atol=1e-6)
    assert_allclose(gmm.covariances[0], expected, atol=1e-6)


@pytest.mark.parametrize("init", ["kmeans++", "lbg", "split", "random"])
def test_every_start_reaches_the_truth(init):
    gmm = Trainer(3, "full", init=init, missing=True).fit(ROWS)
    reached = gmm.mean_log_likelihood(ROWS, missing=True)
    assert reached > TRUTH.mean_log_likelihood(ROWS, missing=True)
    assert gmm.history.log_likelihood[-1] == pytest.approx(reached)


@pytest.mark.parametrize(("kind", "k", "d"), [("full", 12, 6), ("diag", 20, 8)])
def test_many_clusters_are_found_with_a_third_of_the_cells_missing(kind, k, d):
    truth = clusters(k, d)[0].with_structure(kind)
    gmm = Trainer(k, kind, missing=True).fit(with_holes(truth.sample(6000, seed=1), 1 / 3))
    unseen = truth.sample(5000, seed=2)
    assert gmm.mean_log_likelihood(unseen) > truth.mean_log_likelihood(unseen) - 0.15


@pytest.mark.parametrize("criterion", ["bic", "icl"])
def test_the_choice_is_by_the_observed_likelihood(criterion):
    gmm = Trainer(range(1, 6), "auto", criterion=criterion, missing=True).fit(ROWS)
    assert gmm.n_components == 3
    lowest = min(getattr(each, criterion) for each in gmm.history.candidates)
    assert getattr(gmm, criterion)(ROWS, missing=True) == pytest.approx(lowest)


def test_the_option_changes_nothing_without_holes():
    plain = Trainer(3, "full").fit(COMPLETE)
    assert_array_equal(Trainer(3, "full", missing=True).fit(COMPLETE).means, plain.means)


def test_weights_are_counts_and_rows_with_no_cells_move_nothing():
    counts = np.random.default_rng(0).integers(0, 3, len(ROWS))
    trainer = Trainer(3, "full", missing=True)
    repeated = np.repeat(ROWS, counts, axis=0)
    expected = trainer.fit(repeated)
    assert_allclose(trainer.fit(ROWS, counts).means, expected.means, atol=1e-8)
    padded = trainer.fit(np.insert(repeated, [0, 5, 5, 99], np.nan, axis=0))
    assert_allclose(padded.means, expected.means, atol=1e-8)
    assert padded.history.n_rows == expected.history.n_rows


def test_labels_pin_their_rows():
    known = np.where(np.arange(len(ROWS)) % 10 == 0, LABELS, -1)
    pinned = Trainer(3, "full", missing=True).fit(ROWS, labels=known)
    started = Trainer(3, "full", init=LABELS, missing=True).fit(ROWS)
    for gmm in (pinned, started):
        assert_allclose(gmm.means, TRUTH.means, atol=0.4)


def test_map_leaves_a_column_with_no_values_at_its_prior():
    ubm = TRUTH.to_diag()
    x = ROWS + 1
    x[:, 3] = np.nan
    adapted = ubm.adapt(x, 4.0, missing=True)
    assert_allclose(adapted.means[:, 3], ubm.means[:, 3])
    stats = ubm.accumulate(x, missing=True)
    assert_allclose(adapted.means, (stats.first + 4 * ubm.means) / (stats.occupancy[:, None] + 4))


def test_streamed_files_and_dask_give_the_fit_of_an_array(monkeypatch, tmp_path):
    da = pytest.importorskip("dask.array")
    x = np.insert(ROWS, [0, 300, 300], np.nan, axis=0)
    trainer = Trainer(range(2, 5), "full", missing=True)
    expected = trainer.fit(x)
    paths = [tmp_path / f"{part}.npy" for part in range(3)]
    for path, rows in zip(paths, np.array_split(x, 3), strict=True):
        np.save(path, rows)
    monkeypatch.setattr(local, "MEMORY_BYTES", 1)
    for data in (paths, da.from_array(x, chunks=(250, 4))):
        gmm = trainer.fit(data)
        assert_allclose(gmm.means, expected.means, atol=1e-7)
        assert gmm.history.bic == pytest.approx(expected.history.bic)


def test_partial_fit():
    trainer = Trainer(3, "full", missing=True)
    for batch in np.split(with_holes(TRUTH.sample(4000, seed=1), 0.2), 20):
        gmm = trainer.partial_fit(batch)
    assert gmm.mean_log_likelihood(COMPLETE) > TRUTH.mean_log_likelihood(COMPLETE) - 0.1


def test_faults_are_named():
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    with pytest.raises(ValueError, match="missing=True"):
        Trainer(3).fit(frame)
    with pytest.raises(ValueError, match="column 'c' has no values"):
        Trainer(3, missing=True).fit(frame.assign(c=np.nan))
    x = ROWS.copy()
    x[77, 1] = -np.inf
    with pytest.raises(gmmrs.RowError, match="row 77, column 1 is -inf"):
        Trainer(3, missing=True).fit(x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_real_tables_are_imputed_better_than_by_scikit_learn():
    if not TABLES.exists():
        pytest.skip("the tables are not beside this checkout")
    pytest.importorskip("sklearn.experimental.enable_iterative_imputer")
    from sklearn.impute import IterativeImputer

    errors = []
    for name in ("iris", "crabs", "wine", "diabetes", "banknote"):
        x = pd.read_csv(TABLES / f"{name}.csv").drop(columns="class").to_numpy(float)
        holed = with_holes(x, 0.2)
        ours = Trainer(range(1, 7), "full", missing=True).fit(holed).impute(holed)
        centre, scale = np.nanmean(holed, axis=0), np.nanstd(holed, axis=0)
        theirs = centre + scale * IterativeImputer().fit_transform((holed - centre) / scale)
        misses = (np.array([ours, theirs]) - x) / x.std(axis=0)
        errors.append(np.sqrt((misses[:, np.isnan(holed)] ** 2).mean(axis=1)))
    ours, theirs = np.mean(errors, axis=0)
    assert ours < theirs


@pytest.mark.parametrize("seed", range(6))
def test_an_outlier_with_a_hole_does_not_spoil_the_other_clusters(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(900) % 3
    complete = np.array([[0, 0, 0], [0, 5, 4], [14, 15, -12]])[labels] + rng.normal(size=(900, 3))
    x = np.r_[with_holes(complete, 0.1, seed), [[1e8, np.nan, 1e8]]]
    assert oracle.agreement(Trainer(4, missing=True).fit(x).predict(complete), labels) > 0.99


def test_a_batch_with_no_cells_moves_nothing():
    trainer = Trainer(3, missing=True)
    before = trainer.partial_fit(ROWS)
    assert_array_equal(trainer.partial_fit(np.full((1, 4), np.nan)).means, before.means)
