"""The 14 covariance structures, against mclust 6.1.3's `me()` started from known classes."""

import csv
from pathlib import Path

import numpy as np
import pytest
from conftest import SPEECH

import gmmrs
from gmmrs import Stats, Trainer, UpdateRule

TABLES = SPEECH.parent / "tables"
with (Path(__file__).parents[1] / "reference" / "mclust" / "em_from_labels.csv").open() as file:
    MCLUST = list(csv.DictReader(file))
CODES = [case["model"] for case in MCLUST[:14]]


def labelled_table(name):
    if not TABLES.exists():
        pytest.skip("the tables are not beside this checkout")
    with (TABLES / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    labels = np.unique([row.pop("class") for row in rows], return_inverse=True)[1]
    return np.array([list(row.values()) for row in rows], float), labels


def from_labels(x, labels, code):
    k, d = labels.max() + 1, x.shape[1]
    blank = gmmrs.FullGmm(np.full(k, 1 / k), np.zeros((k, d)), np.tile(np.eye(d), (k, 1, 1)))
    free, _ = UpdateRule(reg_covar=0).apply(blank, Stats.from_posteriors(blank, x, labels))
    return free.with_structure(code)


@pytest.mark.parametrize("case", MCLUST, ids=lambda case: f"{case['data']}-{case['model']}")
def test_em_from_labels_reaches_mclusts_likelihood(case):
    x, labels = labelled_table(case["data"])
    start = from_labels(x, labels, case["model"])
    fitted = Trainer(init=start, reg_covar=0, tol=1e-10, max_iter=5000).fit(x)
    assert fitted.n_parameters == int(case["df"])
    for gmm, column in [(start, "loglik_after_one_mstep"), (fitted, "loglik_tol_1e12")]:
        lead = gmm.log_likelihood(x).sum() - float(case[column])
        assert lead > -0.01
        assert lead < 0.01 or case["model"] in ("EVE", "VVE")


def test_the_trainer_starts_from_labels_as_mclust_does():
    x, labels = labelled_table("iris")
    for case in MCLUST[:14]:
        gmm = Trainer(3, case["model"], init=labels, reg_covar=0, max_iter=0).fit(x)
        assert gmm.log_likelihood(x).sum() > float(case["loglik_after_one_mstep"]) - 0.01


def eigenvalues(gmm):
    return np.linalg.eigvalsh(gmm.to_full().covariances)


def assert_has_structure(gmm, code):
    """The three letters, from their definitions."""
    matrices = gmm.to_full().covariances
    volumes = np.exp(np.log(eigenvalues(gmm)).mean(axis=1))
    shapes = eigenvalues(gmm) / volumes[:, None]
    products = matrices @ matrices[0]
    assert (code[0] == "E") <= np.allclose(volumes, volumes[0], 1e-7, 0)
    assert (code[1] == "I") <= np.allclose(shapes, 1)
    assert (code[1] == "E") <= np.allclose(shapes, shapes[0], 1e-7, 0)
    assert (code[2] == "E") <= np.allclose(products, products.transpose(0, 2, 1), 1e-7, 1e-9)
    assert (code[2] == "I") == isinstance(gmm, gmmrs.DiagGmm)


@pytest.mark.parametrize("code", CODES)
def test_a_default_fit_keeps_its_structure_through_everything(code, tmp_path):
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(n, 4)) @ rng.normal(size=(4, 4)) + 9 * n % 31 for n in (60, 25, 8)]
    x = np.vstack(parts)
    x[:, 1] = np.round(x[:, 1] / 4)
    x[:, 2] = 7
    gmm = Trainer(3, code).fit(x)
    gmm.save(tmp_path / "m.gmm")
    loaded = gmmrs.load(tmp_path / "m.gmm")
    assert loaded.covariance == gmm.covariance
    np.testing.assert_array_equal(loaded.log_likelihood(x), gmm.log_likelihood(x))
    for model in (gmm, gmm.split(5), gmm.merge(2), gmm.adapt(x[:30] + 1, update="wmv")):
        assert_has_structure(model, code)

    free = gmm.to_full()
    for ours, theirs in [
        (gmm.marginal([0, 3]), free.marginal([0, 3])),
        (gmm.conditional([1, 2], [0, 7]), free.conditional([1, 2], [0, 7])),
    ]:
        ours.save(tmp_path / "part.gmm")
        scores = gmmrs.load(tmp_path / "part.gmm").log_likelihood(x[:, [0, 3]])
        np.testing.assert_allclose(scores, theirs.log_likelihood(x[:, [0, 3]]))
    for format, options in [("kaldi", {}), ("sptk", {"n_features": 4})]:
        gmm.save(tmp_path / format, format=format)
        if format == "sptk":
            options["covariance"] = "diag" if code.endswith("I") else "full"
        exported = gmmrs.load(tmp_path / format, format=format, **options)
        np.testing.assert_allclose(exported.variances, gmm.variances, rtol=1e-3)


def test_constructors_check_the_structure():
    weights, means = [0.5, 0.5], np.zeros((2, 2))
    assert gmmrs.DiagGmm(weights, means, [[1, 4], [2, 2]], covariance="EVI").n_parameters == 8
    assert gmmrs.DiagGmm(weights, means, [1, 2], covariance="VII").covariance == "spherical"
    with pytest.raises(ValueError, match="VEI covariances must have the same shape"):
        gmmrs.DiagGmm(weights, means, [[1, 4], [2, 2]], covariance="VEI")
    with pytest.raises(ValueError, match="EVV covariances must have the same volume"):
        gmmrs.FullGmm(weights, means, [np.eye(2), 2 * np.eye(2)], covariance="EVV")


@pytest.mark.parametrize("code", CODES)
def test_a_fit_to_columns_of_very_different_scales_loads(code, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 3
    x = (rng.normal(size=(200, 8)) + labels[:, None]) * 10.0 ** rng.integers(-8, 9, 8)
    gmm = Trainer(covariance=code, init=labels, warn=False).fit(x)
    gmm.save(tmp_path / "model")
    assert np.array_equal(gmmrs.load(tmp_path / "model").log_likelihood(x), gmm.log_likelihood(x))
