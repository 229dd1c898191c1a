"""Features far from the origin, whose digits Kaldi's float32 files cannot hold."""

import io

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.mixtures import SINGLE_ROUNDING
from gmmrs.formats.kaldi.values import MATRIX
from gmmrs.io.kaldi import objects
from gmmrs.io.kaldi.accumulators import to_sums

OFFSETS = [1e3, 3e3, 1e4]


@pytest.fixture
def frames(tmp_path):
    x = (np.random.default_rng(0).normal(size=(20_000, 3)) + OFFSETS).astype("f4")
    gmmrs.DiagGmm([1], [OFFSETS], [[2, 2, 2]]).save(tmp_path / "0.dubm", "kaldi")
    with open_writer(f"ark:{tmp_path}/f.ark", MATRIX) as write:
        write("u", x)
    return x


def as_kaldi_writes(stats, binary=True):
    stream = io.BytesIO()
    objects.write(stream, to_sums(stats)._replace(rounding=SINGLE_ROUNDING), binary)
    return stream.getvalue()


@pytest.mark.parametrize("binary", ["true", "false"])
def test_the_programs_keep_the_variances(cli, tmp_path, frames, binary):
    for step in [
        "gmm-global-acc-stats {} 0.dubm ark:f.ark 0.acc",
        "gmm-global-sum-accs {} sum.acc 0.acc 0.acc",
        "gmm-global-est {} 0.dubm sum.acc 1.dubm",
    ]:
        cli("kaldi", *step.format(f"--binary={binary}").split())
    variances = gmmrs.load(tmp_path / "1.dubm").variances[0]
    np.testing.assert_allclose(variances, frames.var(0, dtype=float), 1e-4)


def test_they_keep_them_with_kaldi_in_between(shell, tmp_path, frames):
    script = """gmm-global-acc-stats 0.dubm ark:f.ark 0.acc
        gmm-global-est 0.dubm "gmm-global-sum-accs - 0.acc 0.acc|" 1.dubm"""
    assert "gmm-global-est[gmmrs]" not in shell(script, "default").stderr
    variances = gmmrs.load(tmp_path / "1.dubm").variances[0]
    np.testing.assert_allclose(variances, frames.var(0, dtype=float), 1e-4)


@pytest.mark.parametrize("binary", [True, False])
def test_sums_that_have_lost_them_are_refused(cli, tmp_path, frames, binary):
    stats = gmmrs.load(tmp_path / "0.dubm").accumulate(frames)
    (tmp_path / "lost.acc").write_bytes(as_kaldi_writes(stats, binary))
    stats.save(tmp_path / "kept.acc", "kaldi")
    with pytest.raises(ValueError, match="subtract the features' mean"):
        gmmrs.load(tmp_path / "lost.acc")
    for step in ["gmm-global-est 0.dubm lost.acc out", "gmm-global-sum-accs out kept.acc lost.acc"]:
        program, *operands = step.split()
        log = cli("kaldi", program, "--print-args=false", *operands, fails=True).stderr
        assert "lost the variance of Gaussian 0" in log
    cli("kaldi", "gmm-global-est", "--update-flags=mw", "0.dubm", "lost.acc", "out")


def test_one_distant_component_is_noticed():
    gmm = gmmrs.DiagGmm([0.99, 0.01], [[0], [1e4]], [[1], [1]])
    stats = gmm.accumulate(gmm.sample(10_000, 0))
    with pytest.raises(ValueError, match="Gaussian 1 in column 0"):
        objects.decode(as_kaldi_writes(stats))


def test_digital_silence_and_a_constant_column_are_no_fault():
    gmm = gmmrs.DiagGmm([0.5, 0.5], [[-80, 5], [60, 5]], [[1e-3, 1e-3], [50, 1e-3]])
    x = np.full((2000, 2), [-80.1, 5])
    x[1000:, 0] = np.random.default_rng(0).normal(60, 7, 1000)
    assert objects.decode(as_kaldi_writes(gmm.accumulate(x))).weight == pytest.approx(2000)


@pytest.mark.parametrize("offset", [0, 1e2, 1e4, 1e5])
@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("binary", [True, False])
def test_files_give_back_scores_and_updates(offset, covariance, binary):
    near = oracle.random_gmm(0, 3, 4, covariance)
    spreads = near.covariances if covariance == "full" else near.variances
    gmm = type(near)(near.weights, near.means + offset, spreads)
    x = gmm.sample(3000, 0)
    data = objects.encode(gmm, binary)
    assert offset > 0 or b"DM " not in data
    read = objects.decode(data)
    np.testing.assert_allclose(read.log_likelihood(x), gmm.log_likelihood(x), atol=0.01)

    stats = gmm.accumulate(x)
    rule = gmmrs.UpdateRule(variance_floor=1e-3)
    right, _ = rule.apply(gmm, stats)
    found, _ = rule.apply(gmm, objects.decode(objects.encode(stats, binary)))
    np.testing.assert_allclose(found.variances, right.variances, 2e-3)
    np.testing.assert_allclose(found.means - offset, right.means - offset, atol=2e-3)


def test_an_offset_too_large_for_doubles_is_refused():
    gmm = gmmrs.DiagGmm([1], [[1e9]], [[1]])
    with pytest.raises(ValueError, match="subtract the features' mean"):
        objects.decode(objects.encode(gmm.accumulate(gmm.sample(100, 0))))
