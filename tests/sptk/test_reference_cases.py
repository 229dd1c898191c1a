"""SPTK 4.4's own outputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "reference" / "sptk"


@pytest.mark.parametrize(
    "case", json.loads((FOLDER / "cases.json").read_text()), ids=lambda case: case["name"]
)
def test_case(case, cli, tmp_path):
    shutil.copytree(FOLDER / "in", tmp_path / "in")
    stdin = (FOLDER / case["stdin"]).read_bytes() if case["stdin"] else b""
    result = cli("sptk", case["command"], *case["args"], input=stdin, text=False)
    outputs = {expected: (tmp_path / name).read_bytes() for name, expected in case["files"].items()}
    for name, got in {case["stdout"]: result.stdout, **outputs}.items():
        dtype = "<i4" if name.endswith(".i32") else "<f8"
        expected, limit = np.fromfile(FOLDER / name, dtype), case["rtol"]
        np.testing.assert_allclose(np.frombuffer(got, dtype), expected, limit, limit, strict=True)
    if "stderr" in case:
        assert result.stderr.decode() == (FOLDER / case["stderr"]).read_text()
