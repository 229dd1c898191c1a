import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import gmmrs
import oracle
from gmmrs import ComplexGmm, Trainer, cgmm_masks

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "beamform.py"))


def normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def random_model(d=3):
    rng = np.random.default_rng(0)
    roots = normal(rng, 2, d, d) / d
    return ComplexGmm(
        [0.3, 0.7], 4 * normal(rng, 2, d), roots @ roots.conj().swapaxes(1, 2) + np.eye(d)
    )


def forms(gmm, z):
    gaps = z[:, None] - gmm.means
    return np.einsum("nki,kij,nkj->nk", gaps.conj(), np.linalg.inv(gmm.covariances), gaps).real


def closed_form(gmm, z):
    constants = np.log(gmm.weights) - np.linalg.slogdet(np.pi * gmm.covariances)[1]
    return logsumexp(constants - forms(gmm, z), axis=1)


@pytest.mark.parametrize(("dtype", "limit"), [("complex64", 1e-5), (">c16", 1e-12)])
def test_densities(dtype, limit):
    for gmm in random_model(), random_model().to_diag():
        z = np.asfortranarray(gmm.sample(100, 0), dtype)
        np.testing.assert_allclose(gmm.log_likelihood(z), closed_form(gmm, z), limit)
        np.testing.assert_allclose(gmm.mahalanobis(z) ** 2, forms(gmm, z), 10 * limit)
        np.testing.assert_allclose(gmm.log_likelihood(z.real), closed_form(gmm, z.real), limit)


@pytest.mark.parametrize(
    ("covariance", "count"), [*zip(oracle.COVARIANCES, [6, 2, 9, 18], strict=True)]
)
def test_a_fit_is_the_estimate_of_each_cluster(covariance, count):
    z, labels = random_model().sample(4000, 0, return_labels=True)
    gmm = Trainer(2, covariance).fit([z[:1000], z[1000:]])
    assert (type(gmm), gmm.covariance, gmm.n_parameters) == (ComplexGmm, covariance, 13 + count)
    order = np.argsort(gmm.weights)
    expected = np.array([np.cov(z[labels == k].T, bias=True) for k in (0, 1)])
    if covariance == "tied":
        expected[:] = np.tensordot(gmm.weights[order], expected, 1)
    elif covariance == "diag":
        expected *= np.eye(3)
    elif covariance == "spherical":
        expected = np.einsum("kii,jl->kjl", expected, np.eye(3) / 3)
    np.testing.assert_allclose(gmm.covariances[order], expected, atol=1e-3)
    np.testing.assert_allclose(
        gmm.means[order], [z[labels == k].mean(0) for k in (0, 1)], atol=1e-3
    )


def test_conditioning():
    gmm = random_model()
    z = gmm.sample(1, 0)[0]
    rest = gmm.conditional([2], z[2:])
    total = gmm.marginal([2]).log_likelihood(z[2:]) + rest.log_likelihood(z[:2])
    np.testing.assert_allclose(total, closed_form(gmm, z[None]))
    np.testing.assert_allclose(gmm.regress([2], z[2:]), [rest.weights @ rest.means])


def test_files_and_commands(cli, tmp_path):
    np.save(tmp_path / "z.npy", z := random_model().sample(500, 0))
    cli("train", "z.npy", "-k", 2, "--covariance", "full", "-o", "m.gmm")
    gmm = pickle.loads(pickle.dumps(gmmrs.load(tmp_path / "m.gmm")))
    np.testing.assert_allclose(
        np.loadtxt(cli("score", "m.gmm", "z.npy").stdout.split()), closed_form(gmm, z)
    )
    for format in ("kaldi", "sptk"):
        with pytest.raises(ValueError, match="ComplexGmm"):
            gmm.save(tmp_path / "other", format)


def test_complex_rows_are_never_cast_to_real():
    real, z = oracle.random_gmm(0, 2, 3), random_model().sample(50, 0)
    for call in real.log_likelihood, real.adapt, lambda z: gmmrs.GmmHmm.train([z], ["a"]):
        with pytest.raises(ValueError, match="complex"):
            call(z)
    z[17, 1] = complex(0, np.nan)
    for call in Trainer(2).fit, random_model().log_likelihood:
        with pytest.raises(ValueError, match="row 17, column 1 "):
            call(z)


def plain_cgmm(y, iterations):
    """The first source's posteriors at one frequency, for `y` of shape (channels, frames)."""
    y = y / (abs(y.real) + abs(y.imag)).sum(1, keepdims=True)
    powers = (abs(y) ** 2).sum(0)
    capped = np.minimum(1, 4 * np.percentile(powers, 97, method="lower") / powers)
    covariances, weights = np.array([y * capped @ y.conj().T, np.eye(len(y))]), np.ones((2, 1))
    for _ in range(iterations + 1):
        scales = np.einsum("it,kit->kt", y.conj(), np.linalg.inv(covariances) @ y).real
        scores = (
            np.log(weights) - len(y) * np.log(scales) - np.linalg.slogdet(covariances)[1][:, None]
        )
        shares = np.exp(scores - logsumexp(scores, axis=0))
        covariances, weights = (
            (y * (shares / scales)[:, None]) @ y.conj().T,
            shares.mean(1)[:, None],
        )
    return shares[0]


def test_masks_follow_the_formulas_and_put_speech_first(every_level):
    speech, noise = EXAMPLE["simulate"](frequencies=12, frames=333)
    masks = cgmm_masks(speech + noise, iterations=5)
    np.testing.assert_allclose(masks.sum(0), 1)
    for f, mask in enumerate(masks[0]):
        expected = plain_cgmm((speech + noise)[:, f], 5)
        assert min(abs(mask - expected).max(), abs(1 - mask - expected).max()) < 1e-4
        louder = abs(speech[0, f]) > abs(noise[0, f])
        assert mask[louder].mean() > mask[~louder].mean()


def test_silence_a_dead_channel_and_tiny_units():
    stft = sum(EXAMPLE["simulate"](frequencies=4, frames=200))
    stft[2], stft[:, 1], stft[:, :, :30] = 0, 0, 0
    masks = cgmm_masks(stft)
    assert np.isfinite(masks).all() and not masks[0, 1].any() and not masks[0, :, :30].any()
    np.testing.assert_allclose(cgmm_masks(stft * 1e-200), masks, atol=1e-4)
    stft[1, 2, 3] = np.inf
    with pytest.raises(ValueError, match="channel 1, frequency 2, frame 3"):
        cgmm_masks(stft)


def test_neither_a_click_nor_a_channels_gain_upsets_the_masks():
    rng = np.random.default_rng(0)
    active, steering = rng.random(400) < 0.4, np.exp(2j * np.pi * rng.random((6, 64, 1)))
    speech, noise = (rng.normal(size=(m, 64, 400, 2)) @ [1, 1j] for m in (1, 6))
    stft = 2 * steering * speech * active + 0.5 * noise
    masks = cgmm_masks(stft)
    np.testing.assert_allclose(cgmm_masks((stft.T * [30, 1, 1, 0.01, 1, 1]).T), masks, atol=1e-6)
    stft[:, :, active.argmin()] *= 1000
    assert ((cgmm_masks(stft)[0] > 0.5) == active).mean() > 0.95
