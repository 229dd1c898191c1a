"""Files round-trip, old ones open, and nothing that goes wrong costs an existing one."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from gmmrs import DiagGmm, Trainer, load
from gmmrs.formats import native
from gmmrs.io.native import encode

FIXTURES = Path(__file__).parents[1] / "fixtures"
GMM = oracle.random_gmm(0, 2, 3)


@pytest.mark.parametrize("covariance", oracle.COVARIANCES)
@pytest.mark.parametrize(
    ("format", "writing", "tolerance"),
    [("gmmrs", {}, 0), ("sptk", {}, 0), ("kaldi", {}, 1e-5), ("kaldi", {"binary": False}, 1e-5)],
)
def test_every_format_round_trips(tmp_path, covariance, format, writing, tolerance):
    gmm = oracle.random_gmm(1, 5, 3, covariance)
    gmm.save(tmp_path / "m", format, **writing)
    copy = load(tmp_path / "m", **({"format": format, "n_features": 3} if format == "sptk" else {}))
    assert type(copy) is type(gmm)
    assert_allclose(copy.weights, gmm.weights, 0, tolerance)
    assert_allclose(copy.means, gmm.means, 0, tolerance)
    assert_allclose(oracle.matrices(copy), oracle.matrices(gmm), 0, tolerance)


def test_the_native_format_keeps_structure_and_history(tmp_path):
    gmm = Trainer(range(1, 3), "full", blocks=[2, 1]).fit(GMM.sample(500, 0))
    gmm.save(tmp_path / "m")
    copy = load(tmp_path / "m")
    assert (copy.blocks, copy.history) == (gmm.blocks, gmm.history)


def but_history(fields):
    """A history has had names since version 2; test_old_releases.py follows its migration."""
    return {
        name: but_history(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if name != "history"
    }


@pytest.mark.parametrize("kind", native.KINDS)
def test_the_oldest_files_open_whole(kind):
    path = min(FIXTURES.glob(f"version-*/{kind}.gmm"))
    value, (_, stored) = load(path), native.decode_record(path.read_bytes())
    _, again = native.decode_record(encode(value))
    assert type(value).__name__ == kind and stored.arrays
    assert but_history(stored.fields).items() <= but_history(again.fields).items()
    for name, array in stored.arrays.items():
        assert_array_equal(again.arrays[name], array)


def test_every_cut_and_every_changed_byte_is_noticed(tmp_path):
    data, path = encode(GMM), tmp_path / "m"
    for i in range(len(data)):
        for damaged in (data[:i], data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"m: .*(empty|damaged|altered|upgrade)"):
                load(path)


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits and signals")
@pytest.mark.parametrize(
    ("accident", "message"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", "File too large: 'm'"),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", ""),
        ("os.chmod('.', 0o555); os.getuid() or os.setuid(65534)", "Permission denied: 'm'"),
    ],
    ids=["no room", "killed", "read-only folder"],
)
def test_a_failed_save_leaves_the_old_file(tmp_path, accident, message):
    GMM.save(tmp_path / "m")
    script = (
        f"import os, resource, gmmrs; new = gmmrs.load('m').split(500); {accident}; new.save('m')"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    tmp_path.chmod(0o755)
    assert result.returncode and message.encode() in result.stderr
    assert_array_equal(load(tmp_path / "m").means, GMM.means)
    assert os.listdir(tmp_path) == ["m"] or not message


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda: Trainer(2**20 + 1).fit([[0.0]]), ValueError, "1048576 components"),
        (lambda: Trainer(1).fit(np.zeros((2, 2**16 + 1))), ValueError, "65536 columns"),
        (lambda: Trainer(1, "full").fit(np.zeros((2, 20_000))), ValueError, "limit"),
        (lambda: Trainer(range(1, 10**12)), ValueError, "10000 values"),
        (lambda: GMM.split(10**12), ValueError, "1048576 components"),
        (lambda: GMM.split(2**14 + 1).merge(2), ValueError, "at most 16384"),
        (lambda: DiagGmm([1], *np.ones((2, 1, 20_000))).to_full(), ValueError, "limit"),
        (lambda: GMM.sample(10**15), MemoryError, "allocate"),
        (lambda: GMM.posteriors(np.broadcast_to(0.0, (10**15, 3))), MemoryError, "allocate"),
    ],
)
def test_limits(attempt, error, cause):
    with pytest.raises(error, match=cause):
        attempt()
