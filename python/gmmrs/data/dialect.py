"""The dialect of a table, by the rules in docs/data.md. What they leave open is an error."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from .. import _core
from .._base.arrays import as_count
from .._base.errors import AmbiguousHeader
from .binary import MAX_WIDTH
from .columns import Heading

# How pandas, R, spreadsheets and databases write a cell that has no value.
HOLES = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None", "?")
_NUMBER = re.compile(r"[+-]?([.,]?\d[\d.,]*([eE][+-]?\d+)?|(?i:inf|infinity))", re.ASCII)
_WHOLE = re.compile(r"[+-]?\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_YEAR = re.compile(r"(18|19|20)\d\d")
# So many columns of numbers are enough to know a header by.
_MOST_JUDGED = 256

Cells = list[str]


class TextOptions(NamedTuple):
    """What the user has given. `Dataset` describes the fields."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"

    def checked(self) -> "TextOptions":
        if self.separator is not None and not re.fullmatch(r"[\t -!#-~]", self.separator):
            raise ValueError(f"the separator must be one ASCII character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        as_count(self.skip_rows or 0, "skip_rows", 0)
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding named {self.encoding!r}") from None
        return self


class Dialect(NamedTuple):
    separator: str
    """A space stands for any run of spaces and tabs."""
    width: int
    names: Cells | None
    start: int
    """The byte at which the rows begin."""


def find_dialect(head: bytes, options: TextOptions, known_names: Sequence[str]) -> Dialect:
    """The dialect of a table that starts with these whole lines, and may have these names."""
    separators = options.separator or "\t;|, ".replace(options.decimal or ".", "")
    cuts = [_Cut(head, separator, options, known_names) for separator in separators]
    # With none that gives several cells or the known name, there is one column, and any will do.
    likely = [cut for cut in cuts if cut.n_cells > 1 or cut.is_named]
    cut, *others = sorted(likely or cuts[:1], key=_Cut.faults)
    if not cut.lines:
        raise ValueError("the data has no rows")
    if rival := next(filter(cut.may_lose_to, others), None):
        advice = "give --separator (separator= in Python)"
        raise ValueError(f"both {cut.separator!r} and {rival.separator!r} may part cells; {advice}")
    return cut.dialect()


class _Cut:
    """The lines that are not empty, as one separator cuts them. `first` is the table's first."""

    def __init__(
        self, head: bytes, separator: str, options: TextOptions, known_names: Sequence[str]
    ) -> None:
        self.separator = separator
        self.options = options
        self.known_names = known_names
        self.records = _core.split_head(head, separator)
        self.lines = [record.cells for record in self.records]
        body = list(dropwhile(_is_comment, self.lines)) or self.lines or [[]]
        last = body[len(body) // 2 :][-9:]
        self.n_cells = Counter(map(len, reversed(last))).most_common(1)[0][0]
        if self.n_cells > MAX_WIDTH:
            raise ValueError(f"a table may have at most {MAX_WIDTH} columns")
        # Lines may end with a separator, so the header or a row must show that a column is there.
        whole = (cells for cells in self.lines if len(cells) == self.n_cells)
        self.width = max(map(_filled, whole), default=0)
        rows = [cells for cells in last if len(cells) == self.n_cells]
        numeric = (at for at in range(self.width) if _is_numeric([row[at] for row in rows]))
        self.numeric = list(islice(numeric, _MOST_JUDGED))
        self.first = self._count_titles() if self.lines and options.skip_rows is None else 0
        self.is_named = bool(self.lines) and self._has_known_names(self.lines[self.first])

    def faults(self) -> tuple[int, ...]:
        """What speaks against this separator, the gravest first."""
        is_ragged = not all(map(self._fits, self.lines[self.first :]))
        is_blank = self.separator == " "
        return not self.numeric, is_ragged, not self.is_named, is_blank, self.first

    def may_lose_to(self, other: "_Cut") -> bool:
        """Whether the other fits as well. Text seldom holds tabs, and commas may be decimal."""
        if self.faults() != other.faults() or any(self.faults()[:2]) or self.separator == "\t":
            return False
        cells = chain.from_iterable(map(self._judged, self.lines[self.first :]))
        return other.separator != "," or not any(map(_DECIMAL_COMMA.fullmatch, cells))

    def dialect(self) -> Dialect:
        top = self.lines[self.first][: self.width]
        judged = self._judged(top)
        has_words = any(map(is_word, judged))
        is_header = self.options.header
        names = None if has_words or self.is_named or is_header is False else self._names_above()
        # Below a comment, --header may mean a line of numbers such as 0,1,2.
        is_all_numbers = not any(map(is_word, top))
        if names and not (is_header and is_all_numbers and self._numbers_may_be_names()):
            is_header = False
        elif is_header is None:
            is_header = self.is_named or (has_words and not any(map(is_number, judged)))
            if not is_header and (has_words or self._numbers_may_be_names()):
                shown = ", ".join(top[:3])[:60]
                advice = "say --header or --no-header (header= in Python)"
                raise AmbiguousHeader(f"the first line ({shown}) may name the columns; {advice}")
        record = self.records[self.first]
        if not is_header:
            # With no line above it, what looks empty may be a row of holes.
            return Dialect(self.separator, self.width, names, record.start if self.first else 0)
        names = [""] * (self.width - len(top)) + [top[0].removeprefix("# "), *top[1:]]
        return Dialect(self.separator, self.width, names, record.end)

    def _has_known_names(self, cells: Cells) -> bool:
        heading = Heading(cells, len(cells))
        return bool(self.known_names) and all(name in heading for name in self.known_names)

    def _fits(self, cells: Cells) -> bool:
        return _filled(cells) <= self.width <= len(cells)

    def _judged(self, cells: Cells) -> Cells:
        """The cells that stand above numbers."""
        return [cells[at] for at in self.numeric if at < len(cells)] or cells

    def _count_titles(self) -> int:
        """Titles and comments may hold numbers only if a header shows that they are no rows."""
        first = next((at for at in range(len(self.lines)) if self._may_be_first(at)), 0)
        has_header = any(map(is_word, self._judged(self.lines[first])))
        for at, cells in enumerate(self.lines[:first]):
            if has_header or (self.separator == " " and _is_comment(cells)):
                may_be_row = is_number(cells[0])
            else:
                fits = self._fits(cells) and not _is_comment(cells)
                may_be_row = fits or any(map(is_number, cells))
            if may_be_row:
                return at
        return first

    def _may_be_first(self, at: int) -> bool:
        cells = self.lines[at]
        if self._fits(cells) and self._has_known_names(cells) and cells[0] != "#":
            return True
        if not self._fits(cells) or _is_comment(cells) or _filled(cells) == 1 < self.width:
            return False
        if at + 1 == len(self.lines) or not self.records[at + 1].follows_gap:
            return True
        # A title that happens to fit is known by the empty line and the header below it.
        return not all(map(is_word, self._judged(self.lines[at + 1])))

    def _names_above(self) -> Cells | None:
        """A header in a comment, as NumPy writes it, or with none over the row names, as R does."""
        if not self.first or self.records[self.first].follows_gap:
            return None
        cells = self.lines[self.first - 1]
        if _is_comment(cells):
            name = cells[0].removeprefix("# ")
            names = cells[1:] if name == "#" and self.separator == " " else [name, *cells[1:]]
            return names[: self.width] if self._fits(names) and is_word(names[-1] or "-") else None
        firsts = (row[0] for row in self.lines[self.first :])
        has_row_names = all(_WHOLE.fullmatch(cell) or is_word(cell) for cell in firsts)
        lacks_first = has_row_names and len(cells) == self.width - 1
        if (
            lacks_first
            and len(cells) == 1
            and self.separator in ", "
            and not self.options.separator
        ):
            shown = self.separator.join(self.lines[self.first])[:60]
            advice = "give --separator or --decimal (separator= or decimal= in Python)"
            raise ValueError(f"{shown!r} may be one cell or two; {advice}")
        if lacks_first:
            return ["", *cells]
        if len(cells) > 1 and self.separator != " " and self.options.header is None:
            advice = "if it is a title, give --skip-rows (skip_rows= in Python)"
            raise ValueError(
                f"the header has {len(cells)} cells, and the rows {self.width}; {advice}"
            )
        return None

    def _numbers_may_be_names(self) -> bool:
        """Whether the first line's count from 0, are years, or run in order far from the rest."""
        lines = [cells for cells in self.lines[self.first :][:100] if len(cells) >= self.width]
        # pandas leaves the cell above its index empty.
        places = [at for at in self.numeric or range(self.width) if lines and lines[0][at]]
        if not places:
            return False
        rows = [[cells[at] for at in places] for cells in lines]
        top = rows[0]
        if top == [str(at) for at in range(len(top))]:
            return True
        table = list(map(_floats, rows))
        if not table[0] or table[0] not in (sorted(set(table[0])), sorted(set(table[0]))[::-1]):
            return False
        columns = list(zip(*filter(None, table), strict=True))
        is_apart = len(columns[0]) > 5 and all(map(_stands_apart, columns))
        are_years = all(map(_YEAR.fullmatch, top)) and not all(map(_YEAR.fullmatch, rows[-1]))
        # One number is in order whatever it is, so it needs both signs.
        return (is_apart or are_years) if len(top) > 1 else (is_apart and are_years)


def find_decimal(rows: list[Cells], separator: str, after_whole_numbers: bool) -> str:
    """The mark in these rows of cells. In 1.200 or 1,200 it may stand between thousands."""
    marked = []
    for cell in filter(is_number, chain.from_iterable(rows)):
        if _THOUSANDS.fullmatch(cell):
            marked.append(cell)
        elif "." in cell or "," in cell:
            return "," if cell.rfind(",") > cell.rfind(".") else "."
    columns = [list(filter(is_number, cells)) for cells in zip(*rows, strict=True)]
    is_mixed = any(len({bool(_WHOLE.fullmatch(x)) for x in cells}) > 1 for cells in columns)
    if marked and ("," in marked[0] or separator == ";" or is_mixed or after_whole_numbers):
        advice = "name the decimal mark with --decimal (decimal= in Python)"
        raise ValueError(f"the mark in {marked[0]!r} may be for decimals or thousands; {advice}")
    return "."


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not (cell in HOLES or is_number(cell))


def _is_numeric(cells: Cells) -> bool:
    return sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))


def _is_comment(cells: Cells) -> bool:
    return cells[0].startswith("#") and cells[0] not in HOLES


def _filled(cells: Cells) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell), 0)


def _floats(cells: Cells) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _stands_apart(column: Sequence[float]) -> bool:
    """Whether the first value is further from the others than they are from each other."""
    low = min(column[1:])
    high = max(column[1:])
    return max(low - column[0], column[0] - high) > high - low
