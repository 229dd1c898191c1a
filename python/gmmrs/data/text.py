"""Tables of text: CSV, TSV, and columns between spaces."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from .. import _core
from .._base.errors import about
from .blocks import BLOCK_BYTES, Block, Origin
from .columns import LEAVE_OUT, Choice, fault_in_cell
from .dialect import Dialect, blanks_alike, find_dialect, is_missing, is_number

MAX_LINE_BYTES = 32 << 20
_TEXT_BYTES = BLOCK_BYTES // 2
_BINARY = re.compile(rb"[\x00-\x08]")


@dataclass(frozen=True)
class TextFile:
    path: str
    origin: Origin
    header: bool | None = None
    rereadable = False

    def blocks(self, choice: Choice) -> Iterator[Block]:
        with open(self.path, "rb") as file, about(self.origin.place):
            text = _read_head(file)
            dialect = find_dialect(text, self.header)
            _check_encoding(dialect, choice)
            columns = choice.positions(dialect.names, dialect.width)
            names = _names(dialect, columns, choice)
            line, row, text = text.count(b"\n", 0, dialect.start), 0, text[dialect.start :]
            while text:
                more = file.read(_TEXT_BYTES)
                text = blanks_alike(text, dialect.separator)
                values, used, fault = _core.parse_records(text, dialect, columns, not more)
                rows = values.reshape(-1, len(columns))
                if fault:
                    end, column, cell = fault
                    line += len(text[:end].splitlines())
                    where = f"row {row + len(rows)} (line {line})"
                    raise ValueError(where + _explain(dialect, column, cell))
                if len(rows):
                    yield Block(rows, self.origin._replace(start=row), names)
                line, row = line + text.count(b"\n", 0, used), row + len(rows)
                if len(text) - used > MAX_LINE_BYTES:
                    raise ValueError(f"row {row} is too long, or opens a quotation that never ends")
                text = more and text[used:] + more
            if not row:
                raise ValueError("the data has no rows")


def _read_head(file: IO[bytes]) -> bytes:
    """Whole lines from the start of the file, enough to show its layout."""
    head = file.read(_TEXT_BYTES // 4).removeprefix(codecs.BOM_UTF8)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("the text is UTF-16; save it as UTF-8")
    if head.startswith(b"\x1f\x8b\x08"):
        raise ValueError("the file is compressed; unpack it, or pipe it to standard input (-)")
    if _BINARY.search(head, 0, 4096):
        raise ValueError(
            "not a table, a .npy, .npz or Parquet file; raw floats need --dim (dim= in Python), "
            "and a Kaldi archive needs ark: before its name"
        )
    return head + file.readline(MAX_LINE_BYTES)


def _check_encoding(dialect: Dialect, choice: Choice) -> None:
    """Refuses a header with bytes that are not UTF-8, unless only other columns are wanted."""
    garbled = [name for name in dialect.names or () if "\ufffd" in name]
    wanted = choice.columns or choice.names
    if garbled and not (wanted and all(name in (dialect.names or ()) for name in wanted)):
        raise ValueError(f"the column name {garbled[0]!r} is not UTF-8; save the table as UTF-8")


def _names(dialect: Dialect, columns: list[int], choice: Choice) -> tuple[str, ...] | None:
    if dialect.names is None:
        return None
    names = tuple(dialect.names[column] for column in columns)
    if all(names):
        return names
    if choice.columns is None:
        column = columns[names.index("")]
        raise ValueError(f"column {column} has no name, and may just number the rows; {LEAVE_OUT}")
    return None


def _explain(dialect: Dialect, column: int | None, cell: str) -> str:
    if column is None:
        return f" {cell}"
    label = dialect.names[column] if dialect.names else column
    if is_number(cell) and ("." if dialect.decimal_comma else ",") in cell:
        mark = "commas" if dialect.decimal_comma else "points"
        return f", column {label!r} holds {cell!r} in a table with decimal {mark}; use one mark"
    return fault_in_cell(label, cell, missing=is_missing(cell) or is_number(cell))
