"""Runs the speech examples, and checks what they print."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def printed_by(name):
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True, timeout=120)


def test_verify_speakers():
    text = printed_by("verify_speakers.py")
    assert float(re.search(r"equal error rate (.*)%", text)[1]) < 5
    assert re.search(r"\+\S+ as speaker3 and -\S+ as speaker4", text)


def test_recognise_words():
    assert "100 of 100 words" in printed_by("recognise_words.py")


def test_beamform():
    before, after = map(float, re.findall(r"(\S+) dB", printed_by("beamform.py")))
    assert after > before + 8
