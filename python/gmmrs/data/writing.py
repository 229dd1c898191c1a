"""Writing a table of numbers a batch at a time, as text, CSV, TSV or `.npy`."""

import re
from collections.abc import Iterable, Sequence
from typing import IO, Any, NamedTuple

from .. import _core

SEPARATORS = {"text": " ", "csv": ",", "tsv": "\t"}
# What a spreadsheet would run as a formula. A plain number is safe.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]')


class Results(NamedTuple):
    """Some rows of a table."""

    values: Any
    """A vector or a matrix."""
    labels: Sequence[Sequence[str]] = ()
    """Columns of text, which stand before the numbers."""


def write_text(
    file: IO[bytes], batches: Iterable[Results], header: Sequence[str], format: str
) -> None:
    """Only CSV and TSV show the `header`."""
    separator = SEPARATORS[format]
    as_cell = str if format == "text" else _for_spreadsheet
    # The header waits for the first batch, so that bad input prints nothing.
    top = "" if format == "text" else separator.join(map(as_cell, header)) + "\n"
    for values, labels in batches:
        if values.dtype.kind == "c":
            raise ValueError("complex rows can be written only as .npy")
        text = _core.format_rows(values[:, None] if values.ndim == 1 else values, separator)
        if labels:
            columns = [map(as_cell, column) for column in labels]
            rows = zip(*columns, text.decode().splitlines(keepends=True), strict=True)
            text = _encoded("".join(map(separator.join, rows)))
        file.write(_encoded(top))
        file.write(text)
        top = ""


def write_npy(file: IO[bytes], batches: Iterable[Results]) -> None:
    if file.mode == "xb":
        _fill_npy(file, batches)
        return
    # The header holds the number of rows, and only a new file lets us go back to it.
    import shutil
    import tempfile

    with tempfile.TemporaryFile(prefix="gmmrs-") as copy:
        _fill_npy(copy, batches)
        copy.seek(0)
        shutil.copyfileobj(copy, file)


def _fill_npy(file: IO[bytes], batches: Iterable[Results]) -> None:
    from numpy.lib import format as npy

    count = 0
    header = None
    for values, _ in batches:
        if header is None:
            header = {**npy.header_data_from_array_1_0(values), "fortran_order": False}
            # NumPy pads a header so that its length does not depend on the number of rows.
            npy.write_array_header_1_0(file, header)
        file.write(values.astype(header["descr"], order="C", copy=False).data)
        count += len(values)
    assert header is not None
    file.seek(0)
    npy.write_array_header_1_0(file, {**header, "shape": (count, *header["shape"][1:])})


def _encoded(text: str) -> bytes:
    """Bytes that could not be decoded are written as they were read."""
    return text.encode(errors="surrogateescape")


def _for_spreadsheet(text: str) -> str:
    """Text that a spreadsheet shows as it is."""
    text = "'" + text if _FORMULA.match(text) else text
    return _quoted(text) if _NEEDS_QUOTES.search(text) else text


def between_spaces(text: str) -> str:
    """A cell that may be empty or hold blanks, for a table whose separator is a space."""
    return text if text.split() == [text] else _quoted(text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
