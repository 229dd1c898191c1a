import os
import shutil
import subprocess
from pathlib import Path

import pytest

REFERENCE = Path(__file__).parents[1] / "reference" / "kaldi"


@pytest.fixture
def inputs(tmp_path):
    """`tmp_path`, holding the reference cases' files."""
    shutil.copytree(REFERENCE, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def shell(cli, tmp_path):
    """Runs a script with real Kaldi on PATH, and with `ours` our programs in front of it."""
    if not shutil.which("gmm-init-mono"):
        pytest.skip("Kaldi is not on PATH")
    cli("shims", "shims", "--only", "kaldi")

    def run(script, ours=False):
        path = f"{tmp_path / 'shims'}{os.pathsep}" * ours + os.environ["PATH"]
        options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "text": True}
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        result = subprocess.run(command, capture_output=True, timeout=300, **options)
        assert result.returncode == 0, result.stderr
        assert ("[gmmrs]" in result.stderr) == ours
        return result

    return run
