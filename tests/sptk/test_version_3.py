"""SPTK 3's model files."""

import numpy as np
import pytest

import gmmrs
import oracle


@pytest.fixture(params=[(4, 6, "full"), (4, 6, "diag"), (3, 5, "diag"), (43, 6, "diag")], ids=str)
def gmm(request, tmp_path):
    """A model, saved as "old" in float32: all the weights, then each mean and its covariance."""
    k, d, covariance = request.param
    gmm = oracle.random_gmm(0, k, d, covariance)
    spreads = gmm.covariances if covariance == "full" else gmm.variances
    gaussians = np.column_stack([gmm.means, spreads.reshape(k, -1)])
    np.r_[gmm.weights, gaussians.ravel()].astype("<f4").tofile(tmp_path / "old")
    return gmm


def test_load_and_save(gmm, tmp_path):
    found = gmmrs.load(tmp_path / "old", format="sptk3", n_features=gmm.n_features)
    x = gmm.sample(20, 0)
    assert type(found) is type(gmm)
    np.testing.assert_allclose(found.log_likelihood(x), oracle.log_likelihood(gmm, x), 1e-5)
    gmm.save(tmp_path / "again", format="sptk3")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "old").read_bytes()


def test_each_version_given_as_the_other_says_so(gmm, tmp_path):
    gmm.save(tmp_path / "new", format="sptk")
    with pytest.raises(ValueError, match=r"a model of SPTK 3.*format='sptk3'"):
        gmmrs.load(tmp_path / "old", format="sptk", n_features=gmm.n_features)
    with pytest.raises(ValueError, match=r"a model of SPTK 4.*format='sptk'"):
        gmmrs.load(tmp_path / "new", format="sptk3", n_features=gmm.n_features)


@pytest.mark.parametrize("gmm", [(4, 6, "diag")], indirect=True)
def test_the_commands(gmm, cli, tmp_path):
    assert "--from sptk3" in cli("sptk", "gmmp", "-l", 6, "-k", 4, "old", fails=True).stderr
    cli("convert", "old", "new", "--from", "sptk3", "--to", "sptk", "--dim", 6)
    np.testing.assert_allclose(np.fromfile(tmp_path / "new")[1:7], gmm.means[0], 1e-6)


def test_what_float32_cannot_hold_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="float32"):
        gmmrs.DiagGmm([1], [[0]], [[1e-60]]).save(tmp_path / "old", format="sptk3")
    assert not (tmp_path / "old").exists()
