"""The records of mixtures and of their accumulators. An acoustic model's lie end to end."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Doubles, Floats
from .reader import Reader
from .writer import Writer, stored

#: The largest relative error of a number in a file: in doubles, floats, and Kaldi's seven digits.
DOUBLE_ROUNDING = 2.0**-53
SINGLE_ROUNDING = 2.0**-24
TEXT_ROUNDING = 5e-7
# Nine digits, a sign, a point and an exponent.
_LONGEST_SINGLE = 15

_FLAG_BITS = {"w": 4, "m": 1, "v": 2, "t": 8}
NO_MOMENTS = np.empty((0, 0), np.float32)
_NO_COUNTS = np.empty(0)


class Parameters(NamedTuple):
    """`<DiagGMM>`s or a `<FullGMM>`. Arrays are stored in the precision that they have."""

    sizes: Sequence[int]
    """The number of Gaussians of each mixture."""
    weights: Floats
    linear: Floats
    """Σ⁻¹ μ, of shape (K, D)."""
    precisions: Floats
    """Σ⁻¹, of shape (K, D) or (K, D, D)."""


class Sums(NamedTuple):
    """`<GMMACCS>`s, and what an acoustic model's accumulator has around them."""

    sizes: Sequence[int]
    width: int
    parts: str
    """The flags, as letters out of "wmvt"."""
    full: bool
    occupancy: Doubles
    first: Floats
    """Σ γ x, or `NO_MOMENTS` without "m"."""
    second: Floats
    """Σ γ x², or if `full` the scatter about the mean; `NO_MOMENTS` without "v"."""
    rounding: float
    """How far off a stored number may be, as a share of itself. It says which width is written."""
    has_pdfs: bool = False
    """Whether they are an acoustic model's, whose file alone holds the fields below."""
    transition_counts: Floats = _NO_COUNTS
    log_likelihood: float = 0.0
    weight: float = 0.0


def read_parameters(reader: Reader, full: bool, count: int = 1) -> Parameters:
    found = reader.mixtures(count, full)
    width = found["width"]
    precisions = found["precisions"]
    return Parameters(
        found["sizes"],
        found["weights"],
        found["linear"].reshape(-1, width),
        _unpacked(precisions, width) if full else precisions.reshape(-1, width),
    )


def write_parameters(writer: Writer, parameters: Parameters, gconsts: Floats) -> None:
    sizes, weights, linear, precisions = parameters
    full = precisions.ndim == 3
    if not writer.binary:
        # Kaldi recomputes the gconsts, but cannot read the -inf of a zero weight from text.
        gconsts = np.maximum(gconsts, np.finfo(np.float32).min)
    name = "FullGMM" if full else "DiagGMM"
    writer.interleave(
        repeat(writer.encode_line(f"<{name}>")),
        writer.encode_parts("<GCONSTS>", gconsts, sizes),
        writer.encode_parts("<WEIGHTS>", weights, sizes),
        writer.encode_parts("<MEANS_INVCOVARS>" if full else "<MEANS_INVVARS>", linear, sizes),
        writer.encode_parts("<INV_COVARS>" if full else "<INV_VARS>", precisions, sizes),
        repeat(writer.encode_line(f"</{name}>")),
    )


def read_sums(reader: Reader, count: int = 1) -> Sums:
    found = reader.accumulators(count)
    width = found["width"]
    parts = "".join(letter for letter, bit in _FLAG_BITS.items() if found["flags"] & bit)
    first = found["first"].reshape(-1, width) if "m" in parts else NO_MOMENTS
    second = found["second"]
    if "v" not in parts:
        second = NO_MOMENTS
    elif "m" not in parts:
        raise reader.error("the statistics before here have variances but no means")
    elif found["full"]:
        second = _unpacked(second, width)
    else:
        second = second.reshape(-1, width)

    if not reader.binary:
        rounding = TEXT_ROUNDING if found["longest_number"] <= _LONGEST_SINGLE else DOUBLE_ROUNDING
    else:
        rounding = SINGLE_ROUNDING if found["second"].dtype == np.float32 else DOUBLE_ROUNDING
    occupancy = found["occupancy"].astype(np.float64)
    if (occupancy < 0).any():
        raise reader.error(f"component {occupancy.argmin()} has a negative occupancy")
    sizes = found["sizes"]
    total = float(occupancy.sum())
    return Sums(
        sizes, width, parts, found["full"], occupancy, first, second, rounding, weight=total
    )


def read_am_sums(reader: Reader, transition_counts: Floats | None = None) -> Sums:
    """`transition_counts` is the vector that the file starts with, if it has been read."""
    counts = reader.vector() if transition_counts is None else transition_counts
    sums = read_sums(reader, read_pdf_count(reader))
    sums = sums._replace(has_pdfs=True, transition_counts=counts.astype(np.float64))
    if sums.full:
        raise reader.error("the pdfs of an acoustic model must be diagonal")
    # Older files end here.
    if not reader.accept("<total_like>"):
        return sums
    log_likelihood = reader.number()
    reader.expect("<total_frames>")
    return sums._replace(log_likelihood=log_likelihood, weight=reader.number())


def read_pdf_count(reader: Reader) -> int:
    reader.expect("<NUMPDFS>")
    if not (count := reader.count()):
        raise reader.error("an acoustic model needs one or more pdfs")
    return count


def write_sums(writer: Writer, sums: Sums) -> None:
    if not sums.has_pdfs:
        _write_accumulators(writer, sums)
        return
    writer.vector(sums.transition_counts, double=True)
    writer.token("<NUMPDFS>")
    writer.integer(len(sums.sizes))
    _write_accumulators(writer, sums)
    writer.token("<total_like>")
    writer.number(sums.log_likelihood, double=True)
    writer.token("<total_frames>")
    writer.number(sums.weight, double=True)


def _write_accumulators(writer: Writer, sums: Sums) -> None:
    flags = writer.encode_flags(sum(_FLAG_BITS[letter] for letter in sums.parts))
    width = writer.encode_integer(sums.width)

    @cache
    def head(size: int) -> bytes:
        count = writer.encode_integer(size)
        return b"<GMMACCS> <VECSIZE> %b<NUMCOMPONENTS> %b<FLAGS> %b" % (width, count, flags)

    def field(token: str, values: Floats) -> Iterable[bytes]:
        double = sums.rounding == DOUBLE_ROUNDING
        return writer.encode_parts(token, stored(values, double), sums.sizes)

    fields = [field("<OCCUPANCY>", sums.occupancy), field("<MEANACCS>", sums.first)]
    if not sums.full:
        fields.append(field("<DIAGVARACCS>", sums.second))
    elif "v" in sums.parts:
        fields.append(field("<FULLVARACCS>", sums.second))
    writer.interleave(map(head, sums.sizes), *fields, repeat(b"</GMMACCS> "))


def _unpacked(triangles: Floats, size: int) -> Floats:
    """Symmetric matrices, from their lower triangles end to end."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return triangles.reshape(-1, len(rows)).take(places, axis=1)
