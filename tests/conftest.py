import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gmmrs
from gmmrs import _core

# A shell's background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SPEECH = Path(__file__).resolve().parents[2] / "shared" / "data" / "fsdd_mfcc.npz"


@pytest.fixture(scope="session")
def speech():
    """MFCCs of the Free Spoken Digit Dataset: `recordings` of 39 columns, and their labels."""
    if not SPEECH.exists():
        pytest.skip("the speech features are not beside this checkout")
    data = dict(np.load(SPEECH))
    data["recordings"] = []
    for x in np.split(data["feats"], np.cumsum(data["lengths"])[:-1]):
        delta = np.gradient(x, axis=0)
        data["recordings"].append(np.hstack([x, delta, np.gradient(delta, axis=0)]))
    return data


@pytest.fixture(params=["portable", "neon", "avx2", "avx512"])
def every_level(request):
    """Runs a test on each instruction set that the CPU offers."""
    before = gmmrs.simd_level()
    _core.set_simd_cap(request.param)
    try:
        if gmmrs.simd_level() != request.param:
            pytest.skip(f"the CPU does not run {request.param}")
        yield
    finally:
        _core.set_simd_cap(before)


@pytest.fixture
def threads():
    """`gmmrs.set_num_threads`, undone after the test."""
    before = gmmrs.get_num_threads()
    yield gmmrs.set_num_threads
    gmmrs.set_num_threads(before)


@pytest.fixture
def cli(tmp_path):
    """Runs `gmmrs` in `tmp_path`. A run that is expected to fail must do so in one clean line."""

    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "gmmrs", *map(str, arguments)]
        options = {"cwd": tmp_path, "capture_output": True, "text": True, **options}
        result = subprocess.run(command, timeout=120, check=False, **options)
        assert (result.returncode != 0) == fails, result.stderr
        if fails:
            assert len(result.stderr.splitlines()) == 1, result.stderr
        return result

    return run
