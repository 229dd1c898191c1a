"""Timed labels as text: NIST's CTM and Praat's TextGrid."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._base.records import public


@public
class Interval(NamedTuple):
    """A word or a phone, with its times in seconds from the start of the recording."""

    label: str
    start: float
    end: float


def ctm_lines(recording: str, intervals: Iterable[Interval]) -> Iterator[str]:
    """RECORDING CHANNEL START DURATION LABEL. Spaces in the name become underscores."""
    name = "_".join(recording.split())
    for label, start, end in intervals:
        # The duration is between rounded times, so that neighbours still meet.
        yield f"{name} 1 {start:.3f} {round(end, 3) - round(start, 3):.3f} {label}"


def textgrid_lines(duration: float, tiers: Mapping[str, Iterable[Interval]]) -> Iterator[str]:
    """Praat's long text form. Each tier's intervals are in order, and do not overlap."""
    yield from ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    yield from _span(0, duration, "")
    yield from ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        filled = list(_without_gaps(intervals, duration))
        yield f"    item [{number}]:"
        yield '        class = "IntervalTier"'
        yield f"        name = {_quoted(name)}"
        yield from _span(0, duration, " " * 8)
        yield f"        intervals: size = {len(filled)}"
        for position, (label, start, end) in enumerate(filled, 1):
            yield f"        intervals [{position}]:"
            yield from _span(start, end, " " * 12)
            yield f"            text = {_quoted(label)}"


def _without_gaps(intervals: Iterable[Interval], duration: float) -> Iterator[Interval]:
    reached = 0.0
    for interval in intervals:
        if interval.start > reached:
            yield Interval("", reached, interval.start)
        yield interval
        reached = interval.end
    if duration > reached:
        yield Interval("", reached, duration)


def _span(start: float, end: float, indent: str) -> list[str]:
    return [f"{indent}xmin = {start}", f"{indent}xmax = {end}"]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
