"""Tables of text: CSV, TSV, and columns between blanks."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import Doubles, Floats
from .._base.errors import rows_from
from .batches import BATCH_BYTES, Batch, Origin
from .columns import LEAVE_OUT, Choice, Heading, Names, hole_in, infinity_in, is_garbled, text_in
from .dialect import HOLES, TextOptions, find_decimal, find_dialect, is_number, is_word
from .suspects import Totals, warn_of_row_numbers

# A file with no line ends, such as a binary one, must not be read whole.
MAX_LINE_BYTES = 32 << 20
_TEXT_BYTES = BATCH_BYTES // 2
_CONTROL = re.compile(rb"[\x00-\x08]")
_NO_TABLE = (
    "not a table, a .npy, .npz or Parquet file; raw floats need --dim (dim= in Python), "
    "audio needs a file of a kind such as .wav or .flac, a Kaldi archive needs ark: before its "
    "name, and UTF-16 text needs --encoding utf-16"
)


class Grammar(NamedTuple):
    """What the core needs in order to parse rows."""

    separator: str
    line_end: int
    width: int
    columns: list[int]
    kept: list[int]
    decimal: str | None
    """None while there have been only whole numbers."""
    has_thousands: bool
    holes: tuple[str, ...]


class Piece(NamedTuple):
    text: bytes
    rows: Doubles
    start: int
    kept: list[bytes]
    """Row by row."""


class _Borrowed(io.TextIOWrapper):
    def close(self) -> None:
        """Leaves the file to its owner."""


class Table:
    """A table whose dialect is known, and whose rows are yet to be read."""

    def __init__(self, file: IO[bytes], options: TextOptions, choice: Choice) -> None:
        # Bytes that do not decode pass through, since they may be in a column that is not used.
        self._file = _Borrowed(file, options.encoding, "surrogateescape", newline="")
        self._takes_any_column = choice.columns is None and choice.width is None
        self._line = 0
        self._preamble = b""
        while self._line < (options.skip_rows or 0) and (skipped := self._read(0)):
            self._preamble += skipped
            self._line += 1
        head = self._read(_TEXT_BYTES)
        self._looks_binary = _CONTROL.search(head, 0, 4096) is not None
        line_end = ord("\n" if b"\n" in head else "\r")
        try:
            dialect = find_dialect(head, options, choice.known_names)
            self._heading = Heading(dialect.names, dialect.width)
            self._grammar = Grammar(
                separator=dialect.separator,
                line_end=line_end,
                width=dialect.width,
                columns=choice.positions(self._heading),
                kept=self._heading.resolve(choice.keep),
                decimal=options.decimal,
                has_thousands=options.decimal is not None,
                holes=HOLES if choice.missing else (),
            )
            self._names = self._checked_names(choice)
        except ValueError as error:
            raise ValueError(_NO_TABLE) if self._looks_binary else error from None
        self._line += head.count(line_end, 0, dialect.start)
        self._preamble += head[: dialect.start]
        self._first_rows = head[dialect.start :]

    def batches(self, origin: Origin) -> Iterator[Batch]:
        labels = [str(self._heading.label(at)) for at in self._grammar.kept]
        totals = Totals(len(self._grammar.columns), has_holes=bool(self._grammar.holes))
        for piece in self._pieces():
            cells = [cell.decode(errors="surrogateescape") for cell in piece.kept]
            kept = {label: cells[at :: len(labels)] for at, label in enumerate(labels)}
            if self._takes_any_column and not piece.start:
                warn_of_row_numbers(piece.rows, self._names, origin.place)
            if len(piece.rows):
                totals.add(piece.rows)
                yield origin.batch(piece.rows, piece.start, self._names, kept or None)
        totals.check(origin.place)

    def write_filled(self, fill: Callable[[Floats], Floats], output: IO[bytes]) -> None:
        """Writes the table as it was read, but for its holes, which take the values from `fill`."""
        encoder = _Borrowed(output, self._file.encoding, "surrogateescape", newline="")
        # The top waits for the first rows, so that bad input prints nothing.
        text = self._preamble
        for piece in self._pieces():
            if len(piece.rows):
                with rows_from(piece.start):
                    filled = np.asarray(fill(piece.rows), np.float64)
                text += _core.fill_holes(piece.text, self._grammar, filled)
                encoder.write(text.decode(errors="surrogateescape"))
                text = b""
            else:
                text += piece.text
        encoder.write(text.decode(errors="surrogateescape"))
        encoder.flush()

    def _pieces(self) -> Iterator[Piece]:
        text = self._first_rows or self._read(_TEXT_BYTES)
        row = 0
        while text:
            parsed = _core.parse_rows(text, self._grammar)
            rows = parsed.values.reshape(-1, len(self._grammar.columns))
            yield Piece(text[: parsed.used], rows, row, parsed.kept)
            row += len(rows)
            self._line += parsed.n_lines
            text = text[parsed.used :]
            more = self._read(_TEXT_BYTES) if len(text) <= MAX_LINE_BYTES else b""
            if parsed.fault and not (parsed.fault.is_open_quote and more):
                self._overcome(parsed.fault, text + more, row)
            text += more

    def _read(self, size: int) -> bytes:
        """So many characters and the rest of their last line, as UTF-8."""
        try:
            text = self._file.read(size)
            rest = self._file.readline(MAX_LINE_BYTES + 1)
        except UnicodeError as error:
            raise ValueError(f"{error}; check --encoding (encoding= in Python)") from None
        if len(rest) + len(text) - max(text.rfind("\n"), text.rfind("\r")) > MAX_LINE_BYTES + 2:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        return (text + rest).encode(errors="surrogateescape")

    def _checked_names(self, choice: Choice) -> Names:
        names = self._heading.names
        # pandas writes the positions of a frame that has no names.
        positions = [str(at) for at in range(len(names or ()))]
        has_unused_index = names == ["", *positions[:-1]] and 0 not in self._grammar.columns
        if names is None or names == positions or has_unused_index:
            return None
        for at in self._grammar.columns:
            if is_garbled(names[at]):
                advice = "give --encoding (encoding= in Python), such as cp1252"
                raise ValueError(f"the column name {names[at]!r} cannot be decoded; {advice}")
            if not names[at] and choice.columns is None:
                raise ValueError(f"column {at} has no name, and may number the rows; {LEAVE_OUT}")
        used = tuple(names[at] for at in self._grammar.columns)
        return used if all(used) else None

    def _overcome(self, fault: "_core.Fault", text: bytes, row: int) -> None:
        """Fixes the decimal mark if the row that starts `text` has the first. Else raises."""
        grammar = self._grammar
        records = [record.cells for record in _core.split_head(text, grammar.separator)]
        whole = [cells for cells in records if len(cells) >= grammar.width]
        used = [[cells[at] for at in grammar.columns] for cells in whole]
        if grammar.decimal is None and is_number(fault.text):
            self._grammar = grammar._replace(decimal=find_decimal(used, grammar.separator, row > 0))
            return
        if self._looks_binary and not row:
            raise ValueError(_NO_TABLE)
        breaks = len(text) - len(text.lstrip(b"\r\n"))
        line = self._line + 1 + text.count(grammar.line_end, 0, breaks)
        advice = "" if row else ". If the layout is misread, give --skip-rows or --separator"
        raise ValueError(f"row {row} (line {line}){self._explained(fault, used)}{advice}")

    def _explained(self, fault: "_core.Fault", rows_ahead: list[list[str]]) -> str:
        if fault.column is None:
            return f" {fault.text}"
        label = self._heading.label(fault.column)
        if fault.text in HOLES:
            return hole_in(label, fault.text)
        if not is_number(fault.text):
            columns = zip(self._grammar.columns, zip(*rows_ahead, strict=True), strict=False)
            with_text = [self._heading.label(at) for at, cells in columns if _is_text(cells)]
            return text_in(label, fault.text, [other for other in with_text if other != label])
        if re.search("(?i)inf|e", fault.text) and "," not in fault.text:
            return infinity_in(label, fault.text)
        return (
            f", column {label!r} holds {fault.text[:40]!r}, and the decimal mark is "
            f"{self._grammar.decimal!r}; --decimal names it, and allows the other between thousands"
        )


def _is_text(cells: Sequence[str]) -> bool:
    return any(map(is_word, cells)) and not any(map(is_number, cells))
