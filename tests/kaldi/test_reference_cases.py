"""Kaldi 5.5's own outputs."""

import json
from pathlib import Path

import numpy as np
import pytest

import gmmrs
from gmmrs.io.kaldi import objects

CASES = json.loads((Path(__file__).parents[1] / "reference" / "kaldi" / "cases.json").read_text())


def words_and_numbers(text):
    words, numbers = [], []
    for token in text.split():
        try:
            numbers.append(float(token))
            words.append("#")
        except ValueError:
            words.append(token)
    return words, numbers


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, cli, inputs):
    result, limit = cli("kaldi", case["program"], *case["args"], text=False), case["rtol"]
    for name, expected_name in case["outputs"].items():
        got = result.stdout if name == "-" else (inputs / name).read_bytes()
        expected = (inputs / expected_name).read_bytes()
        if expected_name.endswith(".bin"):
            assert got == expected if limit == 0 else len(got) == len(expected)
            if limit == 0:
                continue
            got, expected = (objects.encode(objects.decode(b), False) for b in (got, expected))
        (words, numbers), (right_words, right_numbers) = map(words_and_numbers, (got, expected))
        assert words == right_words
        np.testing.assert_allclose(numbers, right_numbers, limit, limit)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("diag.ubm", gmmrs.DiagGmm),
        ("full.ubm", gmmrs.FullGmm),
        ("mono.mdl", gmmrs.AmDiagGmm),
        ("tuples.mdl", gmmrs.AmDiagGmm),
        ("diag.acc", gmmrs.Stats),
        ("diag.mw.acc", gmmrs.Stats),
        ("full.acc", gmmrs.Stats),
        ("mono.acc", gmmrs.AmStats),
        ("mono.occs", gmmrs.Occupancies),
        ("expected/am-copy-tuples-transitions-binary.bin", gmmrs.TransitionModel),
    ],
)
def test_every_file_survives_every_form(name, kind, inputs, cli):
    value = gmmrs.load(inputs / name)
    assert type(value) is kind
    cli("convert", name, "native")
    cli("convert", "native", "text", "--to", "kaldi", "--text")
    binary = objects.encode(value)
    assert kind is gmmrs.Occupancies or len(binary) == (inputs / name).stat().st_size
    assert objects.encode(gmmrs.load(inputs / "native")) == binary
    expected = words_and_numbers((inputs / "text").read_bytes())
    again = words_and_numbers(objects.encode(gmmrs.load(inputs / "text"), binary=False))
    assert again[0] == expected[0]
    np.testing.assert_allclose(again[1], expected[1], 1e-6)
