"""Kaldi's text lists: `utt2spk`, trials and transcripts. Each line is fields between spaces."""

from collections.abc import Iterator
from typing import NamedTuple

from .._base.errors import about

_LABELS = {"target": True, "nontarget": False}


class Trials(NamedTuple):
    pairs: list[tuple[str, str]]
    """(speaker, utterance)"""
    is_target: list[bool] | None


def read_utt2spk(path: str) -> dict[str, str]:
    """The speaker of each utterance."""
    lines = _by_first_field(path, "UTTERANCE SPEAKER", range(2, 3))
    return {utterance: speaker for utterance, (speaker,) in lines.items()}


def read_transcripts(path: str) -> dict[str, list[str]]:
    """The units of each utterance."""
    return _by_first_field(path, "UTTERANCE UNIT...", range(2, 1 << 62))


def read_trials(path: str) -> Trials:
    """Pairs, which are either all labelled or all unlabelled."""
    pairs: list[tuple[str, str]] = []
    labels: list[bool] = []
    with about(path):
        for number, fields in _lines(path, "SPEAKER UTTERANCE [target|nontarget]", range(2, 4)):
            pairs.append((fields[0], fields[1]))
            if len(fields) == 3:
                if fields[2].lower() not in _LABELS:
                    raise ValueError(f"line {number} has {fields[2]!r}, not target or nontarget")
                labels.append(_LABELS[fields[2].lower()])
            if labels and len(labels) != len(pairs):
                raise ValueError(f"line {number}: label all the trials or none")
    return Trials(pairs, labels or None)


def _by_first_field(path: str, form: str, counts: range) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    with about(path):
        for number, (key, *rest) in _lines(path, form, counts):
            if table.setdefault(key, rest) != rest:
                raise ValueError(f"line {number} contradicts an earlier line about {key}")
    return table


def _lines(path: str, form: str, counts: range) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    empty = True
    with open(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if fields := line.split():
                if len(fields) not in counts:
                    found = line.strip()[:80]
                    raise ValueError(f"line {number} is {found!r}, not {form} between spaces")
                empty = False
                yield number, fields
    if empty:
        raise ValueError(f"the file has no lines of the form {form}")
