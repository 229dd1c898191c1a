"""Any of Kaldi's model and accumulator files, told apart by how it starts."""

import codecs
import io
import re

import numpy as np

from ..._base.records import Saveable
from ...formats.kaldi.reader import Reader
from ...formats.kaldi.writer import Writer
from ...models.gmm import DiagGmm, FullGmm
from ...models.stats import Stats
from ...speech.acoustic import AmDiagGmm
from ...speech.acoustic_stats import AmStats, Occupancies
from ...speech.transitions import TransitionModel
from .accumulators import read_am_stats, read_stats, write_am_stats, write_stats
from .models import read_gmm, read_pdfs, write_gmm, write_pdfs
from .topology import read_transitions, write_transitions

_START = re.compile(
    rb"(\0B|\s*)<(DiagGMM|FullGMM|TransitionModel|DIMENSION|GMMACCS)|\0B[FD]V |\s*\[\s"
)


def recognises(head: bytes) -> bool:
    return _START.match(head.removeprefix(codecs.BOM_UTF8)) is not None


def decode(data: bytes) -> Saveable:
    reader = Reader(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)), "")
    reader.header()
    # A damaged number may be a signalling NaN, of which NumPy would warn before it is refused.
    with np.errstate(invalid="ignore"):
        value = _read(reader)
    if not reader.at_end():
        raise reader.error(f"more data follows the {type(value).__name__}")
    return value


def _read(reader: Reader) -> Saveable:
    token = reader.peek_token()
    if token.startswith(("<DiagGMM", "<FullGMM")):
        return read_gmm(reader, token.startswith("<Full"))
    if token == "<GMMACCS>":
        return read_stats(reader)
    if token == "<DIMENSION>":
        return read_pdfs(reader)
    if token == "<TransitionModel>":
        transitions = read_transitions(reader)
        return transitions if reader.at_end() else read_pdfs(reader).with_transitions(transitions)
    vector = reader.vector()
    # Only an accumulator's transition counts are binary doubles, so then the rest is missing.
    return (
        Occupancies(vector) if token != "DV" and reader.at_end() else read_am_stats(reader, vector)
    )


def encode(value: Saveable, binary: bool = True) -> bytes:
    writer = Writer(stream := io.BytesIO(), binary)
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
        case Stats():
            write_stats(writer, value)
        case AmStats():
            write_am_stats(writer, value)
        case Occupancies():
            writer.vector(value.values)
        case _:
            raise ValueError(f"Kaldi has no format for a {type(value).__name__}")
    return stream.getvalue()
