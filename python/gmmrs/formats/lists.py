"""Kaldi's text lists: `utt2spk`, `segments`, trials and so on. A line is fields between spaces."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from .._base.errors import about
from .._base.records import PathLike

_LABELS = {"target": True, "nontarget": False}
_QUOTED = re.compile(r'^"(.+)"$')

Value = TypeVar("Value")


class Trials(NamedTuple):
    pairs: list[tuple[str, str]]
    """(speaker, utterance)"""
    is_target: list[bool] | None


class Segment(NamedTuple):
    recording: str
    start: float
    end: float | None
    """In seconds. None is the end of the recording."""


def read_texts(path: PathLike, form: str) -> dict[str, str]:
    """The rest of each line, which may be empty, by its first field."""
    with about(path):
        entries = ((number, line.split(None, 1)) for number, line in _lines(path, form))
        return _table((number, key, "".join(rest)) for number, (key, *rest) in entries)


def read_segments(path: PathLike) -> dict[str, Segment]:
    """Where each utterance is."""
    lines = _by_first_field(path, "UTTERANCE RECORDING START END", range(4, 5))
    segments = {}
    for utterance, (recording, first, last) in lines.items():
        with about(f"{path}: utterance {utterance}"):
            start, end = float(first), float(last)
            # Kaldi's mark for the end of the recording is -1.
            if not 0 <= start < (math.inf if end == -1 else end):
                raise ValueError(f"{first} to {last} is not a span of seconds")
        segments[utterance] = Segment(recording, start, None if end == -1 else end)
    return segments


def read_utt2spk(path: PathLike) -> dict[str, str]:
    """The speaker of each utterance."""
    lines = _by_first_field(path, "UTTERANCE SPEAKER", range(2, 3))
    return {utterance: speaker for utterance, (speaker,) in lines.items()}


def read_transcripts(path: PathLike) -> dict[str, list[str]]:
    """The units of each utterance."""
    return _by_first_field(path, "UTTERANCE UNIT...", range(2, 1 << 62))


def read_trials(path: PathLike) -> Trials:
    """Pairs, which are either all labelled or all unlabelled."""
    pairs: list[tuple[str, str]] = []
    labels: list[bool] = []
    with about(path):
        for number, fields in _fields(path, "SPEAKER UTTERANCE [target|nontarget]", range(2, 4)):
            pairs.append((fields[0], fields[1]))
            if len(fields) == 3:
                if fields[2].lower() not in _LABELS:
                    raise ValueError(f"line {number} has {fields[2]!r}, not target or nontarget")
                labels.append(_LABELS[fields[2].lower()])
            if labels and len(labels) != len(pairs):
                raise ValueError(f"line {number}: label all the trials or none")
    return Trials(pairs, labels or None)


def _by_first_field(path: PathLike, form: str, counts: range) -> dict[str, list[str]]:
    with about(path):
        return _table((number, key, rest) for number, (key, *rest) in _fields(path, form, counts))


def _table(entries: Iterable[tuple[int, str, Value]]) -> dict[str, Value]:
    """From the line number, the key and the value of each entry."""
    table: dict[str, Value] = {}
    for number, key, value in entries:
        if table.setdefault(key, value) != value:
            raise ValueError(f"line {number} contradicts an earlier line about {key}")
    return table


def _fields(path: PathLike, form: str, counts: range) -> Iterator[tuple[int, list[str]]]:
    for number, line in _lines(path, form):
        fields = line.split()
        if '"' in line:
            # R and spreadsheets put text between quotes.
            fields = [_QUOTED.sub(r"\1", field) for field in fields]
        if len(fields) not in counts:
            raise ValueError(f"line {number} is {line[:80]!r}, not {form} between spaces")
        yield number, fields


def _lines(path: PathLike, form: str) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that is not blank."""
    empty = True
    with open(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if text := line.strip():
                empty = False
                yield number, text
    if empty:
        raise ValueError(f"the file has no lines of the form {form}")
