"""Transcripts: units in a row, with a choice at some places."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from .._base.errors import some
from .._base.records import public

Unit: TypeAlias = str | int
Run: TypeAlias = tuple[Unit, ...]
Choices: TypeAlias = list[tuple[Run, ...]]
"""For each place in a transcript, the runs of units that may fill it."""


@public
class OneOf:
    """A place in a transcript that any of some equally likely runs of units may fill.

    `OneOf("Z IH R OW", "Z IY R OW")` is a word with two pronunciations, and `OneOf("sil", [])` an
    optional silence.
    """

    def __init__(self, *runs: Iterable[Unit] | Unit) -> None:
        self.runs: tuple[Run, ...] = tuple(
            dict.fromkeys(tuple(map(as_unit, _items(run))) for run in runs)
        )
        if not any(self.runs):
            raise ValueError("OneOf needs an alternative that has a unit")

    def __repr__(self) -> str:
        return f"OneOf({', '.join(repr(list(run)) for run in self.runs)})"


Transcript: TypeAlias = Sequence[Unit | OneOf] | Unit | OneOf
Transcripts: TypeAlias = Iterable[Transcript] | Mapping[Any, Transcript]


def as_unit(unit: object) -> Unit:
    if isinstance(unit, OneOf):
        raise ValueError("a OneOf holds runs of units, and not another OneOf")
    return int(unit) if isinstance(unit, Integral) else str(unit)


def as_choices(transcript: Transcript) -> Choices:
    return [
        place.runs if isinstance(place, OneOf) else ((as_unit(place),),)
        for place in _items(transcript)
    ]


def occurrences(choices: Choices) -> Iterator[tuple[int, Unit]]:
    """Each unit of every alternative in turn, with its place."""
    for place, runs in enumerate(choices):
        for run in runs:
            for unit in run:
                yield place, unit


def in_order(transcripts: Transcripts, names: Sequence[str]) -> list[Choices]:
    """The transcripts of the named utterances, from a list in their order or a dict."""
    if isinstance(transcripts, Mapping):
        by_name = {str(name): transcript for name, transcript in transcripts.items()}
        if missing := [name for name in names if name not in by_name]:
            raise ValueError(f"there is no transcript for the utterances {some(missing)}")
        return [as_choices(by_name[name]) for name in names]
    listed = [as_choices(transcript) for transcript in transcripts]
    if len(listed) != len(names):
        raise ValueError(f"there are {len(listed)} transcripts for {len(names)} utterances")
    return listed


def _items(value: object) -> Iterable[Any]:
    """A string is names between spaces, and anything else that is not a list stands alone."""
    if isinstance(value, str):
        return value.split()
    return value if isinstance(value, Iterable) else [value]
