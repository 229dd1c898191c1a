"""Runs the `python` and `sh` samples of each page, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Programs that follow the first release's pages must keep working.
OLD_SAMPLES = sorted(ROOT.glob("tests/fixtures/samples-0.1.0/*.md"))
SAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES + OLD_SAMPLES if SAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_samples_run(page, tmp_path):
    steps = [
        code
        if language == "python"
        else f"_shell(['bash', '-e', '-o', 'pipefail', '-c', {code!r}])"
        for language, code in SAMPLE.findall(page.read_text("utf-8"))
    ]
    script = tmp_path / "samples.py"
    script.write_text("\n".join(["from subprocess import check_call as _shell", *steps]), "utf-8")
    path = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
    environment = {**os.environ, "MPLBACKEND": "Agg", "PATH": path}
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", SAMPLE.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
