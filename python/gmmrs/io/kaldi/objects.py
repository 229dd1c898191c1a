"""Any of Kaldi's model and accumulator files, told apart by how it starts."""

import codecs
import io
import re
from typing import BinaryIO

import numpy as np

from ..._base.records import Saveable
from ...formats.kaldi.mixtures import Sums, read_am_sums, read_sums, write_sums
from ...formats.kaldi.reader import Reader
from ...formats.kaldi.writer import Writer
from ...models.gmm import DiagGmm, FullGmm
from ...models.stats import Stats
from ...speech.acoustic import AmDiagGmm
from ...speech.acoustic_stats import AmStats, Occupancies
from ...speech.transitions import TransitionModel
from .accumulators import MIN_VARIANCE, to_am_stats, to_stats, to_sums
from .models import read_gmm, read_pdfs, write_gmm, write_pdfs
from .topology import read_transitions, write_transitions

_START = re.compile(
    rb"(\0B|\s*)<(DiagGMM|FullGMM|TransitionModel|DIMENSION|GMMACCS)|\0B[FD]V |\s*\[\s"
)


def recognises(head: bytes) -> bool:
    return _START.match(head.removeprefix(codecs.BOM_UTF8)) is not None


def decode(data: bytes, min_variance: float = MIN_VARIANCE) -> Saveable:
    """An accumulator is refused if rounding has spoilt a variance above `min_variance`."""
    reader = Reader(io.BytesIO(data), "")
    reader.skip(codecs.BOM_UTF8)
    reader.header()
    # A damaged number may be a signalling NaN, of which NumPy would warn before it is refused.
    with np.errstate(invalid="ignore"):
        value = _read(reader, min_variance)
    if not reader.at_end():
        raise reader.error(f"more data follows the {type(value).__name__}")
    return value


def _read(reader: Reader, min_variance: float) -> Saveable:
    token = reader.peek_word()
    if token.startswith((b"<DiagGMM", b"<FullGMM")):
        return read_gmm(reader, full=token.startswith(b"<Full"))
    if token == b"<GMMACCS>":
        return to_stats(read_sums(reader), min_variance)
    if token == b"<DIMENSION>":
        return read_pdfs(reader)
    if token == b"<TransitionModel>":
        transitions = read_transitions(reader)
        return transitions if reader.at_end() else read_pdfs(reader).with_transitions(transitions)
    vector = reader.vector()
    # Only an accumulator's transition counts are binary doubles, so then the rest is missing.
    if token != b"DV" and reader.at_end():
        return Occupancies(vector)
    return to_am_stats(read_am_sums(reader, vector), min_variance)


def encode(value: Saveable, binary: bool = True) -> bytes:
    stream = io.BytesIO()
    write(stream, value, binary)
    return stream.getvalue()


def write(stream: BinaryIO, value: Saveable | Sums, binary: bool) -> None:
    writer = Writer(stream, binary)
    writer.header()
    match value:
        case DiagGmm() | FullGmm():
            write_gmm(writer, value)
        case AmDiagGmm():
            if value.transitions is not None:
                write_transitions(writer, value.transitions)
            write_pdfs(writer, value)
        case TransitionModel():
            write_transitions(writer, value)
        case Stats() | AmStats():
            write_sums(writer, to_sums(value))
        case Sums():
            write_sums(writer, value)
        case Occupancies():
            writer.vector(value.values)
        case _:
            raise ValueError(f"Kaldi has no format for a {type(value).__name__}")
