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
    return free._derive(free._native.with_structure((code, None)))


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
