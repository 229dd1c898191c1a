"""Writing alignments as CTM files and as Praat TextGrids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

from .._base.atomic import replacing
from .._base.records import PathLike
from ..formats.labels import Interval, ctm_lines, textgrid_lines
from .alignment import Alignment

_SUFFIX = ".TextGrid"


def ctm(alignments: Iterable[Alignment], *, phones: bool = False) -> Iterator[str]:
    """A line of RECORDING CHANNEL START DURATION LABEL for each word, or for each phone."""
    for recording, own in _by_recording(alignments).items():
        intervals = chain.from_iterable(each.phones if phones else each.words for each in own)
        yield from ctm_lines(recording, sorted(intervals, key=lambda interval: interval.start))


def write_ctm(alignments: Iterable[Alignment], path: PathLike, *, phones: bool = False) -> None:
    """Writes the times of the words, or of the phones, as one CTM file."""
    _write(ctm(alignments, phones=phones), path)


def write_textgrids(alignments: Iterable[Alignment], path: PathLike) -> None:
    """Writes RECORDING.TextGrid into the folder `path` for each recording, with words and phones.

    For a single recording, `path` may instead be the name of the `.TextGrid` file.
    """
    recordings = _by_recording(alignments)
    check_textgrid_path(path, len(recordings))
    for recording, own in recordings.items():
        target = Path(path)
        if not names_a_textgrid(path):
            # A recording's name must not lead out of the folder.
            parts = ["_" if part in ("", "..") else part for part in recording.split("/")]
            target /= "/".join(parts) + _SUFFIX
            target.parent.mkdir(parents=True, exist_ok=True)
        _write(textgrid_lines(own[0].duration, _tiers(own)), target)


def names_a_textgrid(path: PathLike) -> bool:
    return Path(path).suffix.lower() == _SUFFIX.lower() and not Path(path).is_dir()


def check_textgrid_path(path: PathLike, recordings: int) -> None:
    if names_a_textgrid(path) and recordings > 1:
        raise ValueError(f"{path}: a TextGrid holds one recording, not {recordings}; give a folder")


def _by_recording(alignments: Iterable[Alignment]) -> dict[str, list[Alignment]]:
    recordings: dict[str, list[Alignment]] = {}
    for alignment in alignments:
        recordings.setdefault(alignment.recording, []).append(alignment)
    return recordings


def _tiers(alignments: list[Alignment]) -> dict[str, list[Interval]]:
    """Two tiers for each speaker, and two more wherever a speaker's utterances overlap."""
    several = len({alignment.speaker for alignment in alignments}) > 1
    tiers: dict[str, list[Interval]] = {}
    for alignment in sorted(alignments, key=lambda each: each.words[0].start):
        owner = f"{alignment.speaker} - " if several else ""
        for number in count(1):
            suffix = f" {number}" if number > 1 else ""
            words = tiers.setdefault(f"{owner}words{suffix}", [])
            if not words or words[-1].end <= alignment.words[0].start:
                break
        words.extend(alignment.words)
        tiers.setdefault(f"{owner}phones{suffix}", []).extend(alignment.phones)
    return tiers


def _write(lines: Iterable[str], path: PathLike) -> None:
    with replacing(path, sync=False) as file:
        file.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)
