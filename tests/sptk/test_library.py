"""Codebooks, trajectories and SPTK's model files, from Python."""

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs.models.building import Structure


@pytest.mark.parametrize(("d", "size"), [(1, 7), (3, 16), (39, 12)])
def test_a_codebook_is_a_fixed_point_of_k_means(d, size, every_level):
    x = np.random.default_rng(d).normal(size=(3000, d))
    codewords, labels, distortion = gmmrs.lbg(x, size, tol=1e-300)
    distances = ((x[:, None] - codewords) ** 2).sum(2)
    assert np.array_equal(labels, distances.argmin(1))
    np.testing.assert_allclose(codewords, [x[labels == k].mean(0) for k in range(size)], atol=1e-12)
    assert distortion == pytest.approx(distances.min(1).mean())


@pytest.mark.parametrize("structure", [("diag", None), ("full", None), ("diag", [2] * 6)])
def test_a_trajectory_solves_the_dense_system(structure):
    gmm = oracle.random_gmm(0, 3, 12, "full")
    gmm = gmm._wrap(gmm._native.with_structure(Structure(*structure)))
    frames, windows = 20, gmmrs.regression_windows(2, 1)
    source = gmm.sample(frames, 0)[:, :6]
    left, right = np.zeros((2 * frames, 2 * frames)), np.zeros(2 * frames)
    for t, k in enumerate(oracle.joint(gmm.marginal(range(6)), source).argmax(1)):
        joint, mean = oracle.matrices(gmm)[k], gmm.means[k]
        slope = joint[6:, :6] @ np.linalg.inv(joint[:6, :6])
        taps = np.zeros((3, frames))
        for row, window in zip(taps, [[1], *windows], strict=True):
            if (reach := len(window) // 2) <= t < frames - reach:
                row[t - reach : t + reach + 1] = window
        features = np.kron(taps, np.eye(2))
        weighted = features.T @ np.linalg.inv(joint[6:, 6:] - slope @ joint[:6, 6:])
        left += weighted @ features
        right += weighted @ (features.any(1) * (mean[6:] + slope @ (source[t] - mean[:6])))
    converted = gmmrs.convert_trajectory(gmm, source, windows)
    np.testing.assert_allclose(converted.ravel(), np.linalg.solve(left, right), atol=1e-10)


def test_a_trajectory_of_nothing_but_magic():
    converted = gmmrs.convert_trajectory(
        oracle.random_gmm(0, 2, 4), [[-1, 0]] * 3, [[1, -1]], magic=-1
    )
    assert converted.tolist() == [[-1]] * 3


def test_a_source_that_does_not_fit_the_model():
    with pytest.raises(ValueError, match="6 columns are not a source of 3"):
        gmmrs.convert_trajectory(oracle.random_gmm(0, 2, 6), np.zeros((5, 3)), [[1, -1]])


@pytest.mark.parametrize("covariance", oracle.COVARIANCES)
def test_files_round_trip(covariance, tmp_path, cli):
    gmm = oracle.random_gmm(0, 4, 3, covariance)
    gmm.save(tmp_path / "a.gmm")
    cli("convert", "a.gmm", "b", "--to", "sptk")
    cli("convert", "b", "c.gmm", "--from", "sptk", "--dim", 3)
    for copy in gmmrs.load(tmp_path / "b", "sptk", n_features=3), gmmrs.load(tmp_path / "c.gmm"):
        assert np.array_equal(copy.means, gmm.means)
        assert np.array_equal(oracle.matrices(copy), oracle.matrices(gmm))


def test_a_layout_that_the_size_does_not_tell(tmp_path):
    oracle.random_gmm(0, 7, 2).save(path := tmp_path / "m", format="sptk")
    with pytest.raises(ValueError, match=r"ambiguous.*7 diagonal and 5 full"):
        gmmrs.load(path, format="sptk", n_features=2)
    with pytest.raises(ValueError, match="no whole number"):
        gmmrs.load(path, format="sptk", n_features=4)
    assert gmmrs.load(path, format="sptk", n_features=2, covariance="diag").n_components == 7


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e3, 1.7e12)])
def test_a_codebook_follows_the_units(scale, offset):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    found = gmmrs.lbg(x * scale + offset, 16).distortion / scale**2
    assert found == pytest.approx(gmmrs.lbg(x, 16).distortion, 0.02)
