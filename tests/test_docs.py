"""Runs the `python` and `sh` samples of each page, in order, in an empty folder."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gmmrs
from gmmrs.cli.group import COMMANDS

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


def test_the_reference_lists_every_name_setting_and_command():
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    parameters = inspect.signature(gmmrs.Trainer).parameters
    names = [*gmmrs.__all__, *parameters, *COMMANDS]
    code = re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL)
    listed = re.findall(r"\w+", " ".join(code))
    assert set(names) - set(listed) == {"__version__"}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_sections_find_their_headings(page):
    text = SAMPLE.sub("", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)\s]+)", text):
        target = (page.parent / file if file else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.+)", target, re.MULTILINE)
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
