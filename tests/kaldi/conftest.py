import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gmmrs.compat.shims import write_shims

REFERENCE = Path(__file__).parents[1] / "reference" / "kaldi"


@pytest.fixture
def inputs(tmp_path):
    """`tmp_path`, holding the reference cases' files."""
    shutil.copytree(REFERENCE, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def shell(tmp_path):
    """Runs a script with real Kaldi on PATH, behind "all" shims or the "default" ones."""
    if not shutil.which("gmm-init-mono"):
        pytest.skip("Kaldi is not on PATH")
    write_shims(tmp_path / "all", force=True)
    write_shims(tmp_path / "default")

    def run(script, shims=None):
        path = os.environ["PATH"]
        if shims:
            path = f"{tmp_path / shims}{os.pathsep}{path}"
        options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "text": True}
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        result = subprocess.run(command, capture_output=True, timeout=300, **options)
        assert result.returncode == 0, result.stderr
        assert shims == "default" or ("[gmmrs]" in result.stderr) == (shims == "all")
        return result

    return run


@pytest.fixture
def kaldi(inputs):
    """Runs one of our programs among the reference inputs, and gives its log."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "gmmrs", "kaldi", *arguments]
        options |= {"cwd": inputs, "capture_output": True, "errors": "surrogateescape"}
        result = subprocess.run(command, timeout=60, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run
