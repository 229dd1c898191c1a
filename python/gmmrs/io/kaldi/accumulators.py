"""Kaldi's `<GMMACCS>`. Diagonal ones hold raw moments, and full ones the centred scatter."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...formats.kaldi.reader import Floats, Reader
from ...formats.kaldi.writer import Writer, stored
from ...models.stats import Stats
from ...speech.acoustic_stats import AmStats

_BITS = {"w": 4, "m": 1, "v": 2, "t": 8}
# An accumulator without moments takes no room for them, so its file cannot bound their size.
_MOST_ABSENT_VALUES = 1 << 24


class _Sums(NamedTuple):
    shape: tuple[int, int]
    parts: str
    full: bool
    occupancy: Floats
    first: Floats
    second: Floats


def read_stats(reader: Reader) -> Stats:
    return _joined([_read_sums(reader)])


def read_am_stats(reader: Reader, transition_counts: Floats | None = None) -> AmStats:
    counts = reader.vector() if transition_counts is None else transition_counts
    reader.expect("<NUMPDFS>")
    pdfs = [_read_sums(reader) for _ in range(reader.count())]
    if len({(pdf.shape[1], pdf.parts, pdf.full) for pdf in pdfs}) != 1 or pdfs[0].full:
        raise reader.error("the pdfs must be one or more, diagonal, and alike in width and flags")
    totals = {}
    if reader.accept("<total_like>"):
        totals["log_likelihood"] = reader.number()
        reader.expect("<total_frames>")
        totals["weight"] = reader.number()
    return AmStats(_joined(pdfs, **totals), [pdf.shape[0] for pdf in pdfs], counts)


def _read_sums(reader: Reader) -> _Sums:
    reader.expect("<GMMACCS>")
    reader.expect("<VECSIZE>")
    d = reader.count()
    reader.expect("<NUMCOMPONENTS>")
    k = reader.count()
    reader.expect("<FLAGS>")
    flags = reader.flags()
    parts = "".join(letter for letter, bit in _BITS.items() if flags & bit)
    reader.expect("<OCCUPANCY>")
    occupancy = reader.vector()
    reader.expect("<MEANACCS>")
    first = reader.matrix()
    second = first[:0, :0]
    token = reader.expect("<DIAGVARACCS>", "<FULLVARACCS>", "</GMMACCS>")
    if token != "</GMMACCS>":
        second = reader.matrix() if token == "<DIAGVARACCS>" else reader.symmetric(*first.shape)
        reader.expect("</GMMACCS>")
    shapes = [(k, d) if letter in parts else (0, 0) for letter in "mv"]
    if not k * d or len(occupancy) != k or [first.shape, second.shape[:2]] != shapes:
        raise reader.error(f"the statistics before here are not of {k} components of dimension {d}")
    return _Sums((k, d), parts, token != "<DIAGVARACCS>", occupancy, first, second)


def _joined(pdfs: Sequence[_Sums], **totals: Any) -> Stats:
    occupancy = np.concatenate([pdf.occupancy for pdf in pdfs], dtype=np.float64)
    (_, d), parts, full, *_ = pdfs[0]
    shape = (len(occupancy), d, d)[: 2 + full]
    if "v" not in parts and np.prod(shape, dtype=float) > _MOST_ABSENT_VALUES:
        raise ValueError(f"statistics of shape {shape} are too large to be read without variances")
    first = np.concatenate([pdf.first for pdf in pdfs]) if "m" in parts else np.zeros(shape[:2])
    second = np.concatenate([pdf.second for pdf in pdfs]) if "v" in parts else np.zeros(shape)
    centres = None
    if full and "v" in parts:
        centres = _means(occupancy, first)
        first = np.where(occupancy[:, None] > 0, 0.0, first)
    return Stats(occupancy, first, second, centres=centres, parts=parts, **totals)


def _means(occupancy: Floats, first: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(occupancy[:, None] > 0, first / occupancy[:, None], 0.0)


def write_stats(writer: Writer, stats: Stats, sizes: Sequence[int] | None = None) -> None:
    """Writes one accumulator or, with `sizes`, consecutive parts of it as one accumulator each."""
    full, end = stats._native.is_full, 0
    scatter = stats.about(_means(stats.occupancy, stats.first))[1] if full else stats.second
    occupancy, first, second = map(stored, (stats.occupancy, stats.first, scatter))
    flags, nothing = sum(_BITS[letter] for letter in stats.parts), first[:0]
    for size in sizes or [len(occupancy)]:
        own = slice(end, end := end + size)
        writer.token("<GMMACCS> <VECSIZE>")
        writer.integer(first.shape[1])
        writer.token("<NUMCOMPONENTS>")
        writer.integer(size)
        writer.token("<FLAGS>")
        writer.flags(flags)
        writer.token("<OCCUPANCY>")
        writer.vector(occupancy[own])
        writer.token("<MEANACCS>")
        writer.matrix(first[own] if "m" in stats.parts else nothing)
        if not full:
            writer.token("<DIAGVARACCS>")
            writer.matrix(second[own] if "v" in stats.parts else nothing)
        elif "v" in stats.parts:
            writer.token("<FULLVARACCS>")
            writer.symmetric(second[own])
        writer.token("</GMMACCS>")


def write_am_stats(writer: Writer, stats: AmStats) -> None:
    writer.vector(stats.transition_counts, double=True)
    writer.token("<NUMPDFS>")
    writer.integer(len(stats.sizes))
    write_stats(writer, stats.gaussians, stats.sizes.tolist())
    writer.token("<total_like>")
    writer.number(stats.log_likelihood, double=True)
    writer.token("<total_frames>")
    writer.number(stats.weight, double=True)
