"""Scoring methods take whatever a fit takes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmmrs import ComplexGmm, Dataset, DiagGmm

GMM = DiagGmm([0.5, 0.5], [[0, 0], [3, 1]], [[1, 2], [2, 1]], feature_names=["a", "b"])
X = GMM.sample(50, 0)
METHODS = ["log_likelihood", "component_log_likelihood", "posteriors", "mahalanobis", "predict"]


@pytest.mark.parametrize("method", [*METHODS, "mean_log_likelihood", "bic"])
def test_a_path_scores_as_its_rows_do(tmp_path, method):
    np.save(tmp_path / "x.npy", X)
    np.savetxt(tmp_path / "x.csv", X[:, ::-1], delimiter=",", header="b,a", comments="")
    score = getattr(GMM, method)
    for data in (tmp_path / "x.npy", str(tmp_path / "x.csv"), Dataset(X), [X[:20], X[20:]]):
        assert_allclose(score(data), score(X), 1e-12)


def test_a_selection_spans_the_rows_of_a_file(tmp_path):
    np.save(tmp_path / "x.npy", X)
    best = GMM.top_components(tmp_path / "x.npy", 1)
    scores = GMM.log_likelihood(tmp_path / "x.npy", selection=best)
    assert_allclose(scores, GMM.component_log_likelihood(X).max(axis=1))


def test_a_bad_row_is_found_in_its_file(tmp_path):
    np.save(tmp_path / "good.npy", X)
    np.save(tmp_path / "bad.npy", [[0, 0], [0, np.nan]])
    with pytest.raises(ValueError, match=r"bad\.npy: row 1, column 1"):
        GMM.predict([tmp_path / "good.npy", tmp_path / "bad.npy"])


def test_complex_rows_from_a_file(tmp_path):
    gmm = ComplexGmm([1], [[1j]], [[4]])
    np.save(tmp_path / "z.npy", [[2 + 1j], [1j]])
    assert_allclose(gmm.mahalanobis(tmp_path / "z.npy"), [[1], [0]])
