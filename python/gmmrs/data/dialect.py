"""Finding the separator, the decimal mark and the header of a table of numbers.

General sniffers judge by how regular the rows are, and skip those that do not fit. This judges by
where the numbers are, and skips only words above the first of them.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from .. import _core
from .columns import Names

_SEPARATORS = ",;\t| "
_RECORDS = 100

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][+-]?\d+)?")
_INTEGER = re.compile(r"[+-]?\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MISSING = re.compile(r"|[-?.]+|#?n/?a|null|none|#\S+[!?]|[+-]?(nan|inf|infinity)", re.IGNORECASE)

Cells = list[str]


class Dialect(NamedTuple):
    separator: str
    """A space stands for any run of spaces and tabs."""
    decimal_comma: bool
    width: int
    names: Names
    start: int
    """The byte at which the rows begin."""


def find_dialect(head: bytes, header: bool | None = None) -> Dialect:
    """The dialect of a table that starts with these whole lines.

    `header` says whether a first line of numbers names the columns.
    """
    splits = {
        separator: _core.split_records(blanks_alike(head, separator), separator, _RECORDS)
        for separator in _SEPARATORS
    }
    separator = max(splits, key=lambda each: _merit([cells for _, cells in splits[each]]))
    ends, records = [end for end, _ in splits[separator]], [c for _, c in splits[separator]]
    if separator == " ":
        records = [[f"# {c[1]}", *c[2:]] if c[1:] and c[0] == "#" else c for c in records]
    filled = [cells for cells in records if any(cells) and not _is_comment(cells)]
    if not filled:
        raise ValueError("the data has no rows")
    body = filled[len(filled) // 2 :]
    top = _Body(body).top(records)
    if separator == "," and len(top.names or ()) < 2:
        _refuse_decimal_commas(body, one_name=top.names is not None)
    rows = [cells for cells in records[top.length :] if any(cells)]
    if top.names is None and header is None and _stands_apart(rows):
        raise ValueError(
            f"the first line ({', '.join(rows[0][:3])}) may name the columns; "
            "say --header or --no-header (header= in Python)"
        )
    if top.names is None and header:
        top = top._replace(length=records.index(rows[0]) + 1, names=tuple(_stripped(rows.pop(0))))
    # R gives its row names no heading.
    names = top.names and ("",) * (top.width - len(top.names)) + top.names
    start = ends[top.length - 1] if top.length else 0
    return Dialect(separator, _has_decimal_commas(rows, separator), top.width, names, start)


def blanks_alike(text: bytes, separator: str) -> bytes:
    return text.replace(b"\t", b" ") if separator == " " else text


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def _merit(records: list[Cells]) -> tuple[bool, int]:
    """Whether a separator cuts most records alike, and how many digits it leaves in numbers."""
    body = [cells for cells in records if any(cells)]
    body = body[len(body) // 2 :]
    # A wide table shows its separator in far fewer cells than it has.
    numbers = [cell for cells in body for cell in cells[:64] if is_number(cell)]
    digits = sum(len(cell) - cell.count(",") for cell in numbers)
    widths = Counter(map(len, body)).most_common(1)
    return any(
        width > 1 and 2 * count > len(body) for width, count in widths
    ) and digits > 0, digits


class _Top(NamedTuple):
    length: int
    """The records above the first row."""
    names: Names
    width: int


class _Body:
    """The look of the rows, taken from records well below any title."""

    def __init__(self, records: list[Cells]) -> None:
        self.width = Counter(map(len, records)).most_common(1)[0][0]
        rows = [cells for cells in records if len(cells) == self.width]
        # Lines may end with a separator.
        self.used = max(len(_stripped(cells)) for cells in rows)
        columns = list(zip(*rows[-16:], strict=True))
        self.numeric = [i for i, column in enumerate(columns) if any(map(is_number, column))]
        self.has_fractions = any(_is_fraction(cell) for column in columns for cell in column)

    def top(self, records: list[Cells]) -> _Top:
        """The titles, comments and header that come before the first row."""
        names: Names = None
        commented: Names = None
        under_header = False
        for index, cells in enumerate(map(_stripped, records)):
            if not cells:
                under_header = False
            elif _is_comment(cells):
                # np.savetxt puts a header in a comment.
                words = (cells[0].lstrip("# "), *cells[1:])
                commented = words if len(words) == self.used and self._is_header(words) else None
            elif self._is_header(cells) and not (under_header and self.numeric != [0]):
                names, under_header = tuple(cells), len(cells) >= self.used
                if not self.numeric:
                    return _Top(index + 1, names, max(self.used, len(names)))
            elif under_header or not self._is_title(cells, records[index + 1 :]):
                names = names or commented
                return _Top(index, names, max(self.used, len(names or ())))
        raise ValueError("no rows of numbers were found at the start of the file")

    def _is_header(self, cells: "Cells | tuple[str, ...]") -> bool:
        if self.has_fractions and len(cells) > 1:
            # pandas writes the positions of a frame that has no names.
            positions = [str(i) for i in range(len(cells))]
            if list(cells) in (positions, ["", *positions[:-1]]):
                return True
        if not self.used - 1 <= len(cells) <= self.width or any(map(_is_fraction, cells)):
            return False
        if len(cells) < self.used:
            return not any(map(is_number, cells)) and (self.used > 2 or not self.has_fractions)
        judged = [cells[i] for i in self.numeric] or cells
        return any(map(_is_word, judged)) and (
            self.has_fractions or not any(map(is_number, judged))
        )

    def _is_title(self, cells: Cells, below: list[Cells]) -> bool:
        """Whether a record is words, and not a row that lacks a cell or has a bad one."""
        if not _is_word(cells[0]):
            return False
        if not any(map(is_number, cells)):
            return len(cells) != self.used or len(cells) == 1
        header_follows = any(self._is_header(_stripped(other)) for other in below[:8] if any(other))
        return header_follows or (
            0 in self.numeric and len(cells) != self.used and not any(map(_is_fraction, cells))
        )


def _stands_apart(rows: list[Cells]) -> bool:
    """Whether the first row runs in order, as years or wavelengths do, and far from the others."""
    columns = [cells for cells in zip(*rows, strict=False) if all(map(is_number, cells))][:64]
    if len(rows) < 6 or len(columns) < 2:
        return False
    table = np.array([[float(cell.replace(",", ".")) for cell in cells] for cells in columns])
    first, low, high = table[:, 0], table[:, 1:].min(axis=1), table[:, 1:].max(axis=1)
    with np.errstate(all="ignore"):
        outside = np.maximum(low - first, first - high) > high - low
        ordered = abs(np.sign(np.diff(first)).sum()) == len(first) - 1
    return bool(ordered and outside.mean() > 0.75)


def _has_decimal_commas(rows: list[Cells], separator: str) -> bool:
    numbers = [cell for cells in rows for cell in cells[:256] if is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    points = sum("." in cell for cell in numbers)
    if len(commas) <= points:
        return separator == ";" and not points
    if separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands; "
            "save the table with decimal points and no thousands separator"
        )
    return True


def _refuse_decimal_commas(body: list[Cells], *, one_name: bool) -> None:
    """Two columns of whole numbers look just like one column with decimal commas."""
    pairs = [cells for cells in body if len(cells) == 2]
    if not all(
        len(c) <= 2 and _INTEGER.fullmatch(c[0]) and c[-1].lstrip("-").isdigit() for c in body
    ):
        return
    if pairs and (one_name or any(re.fullmatch(r"0\d+", cells[1]) for cells in pairs)):
        raise ValueError(
            f"{','.join(pairs[0])!r} may be two columns or one number with a decimal comma; "
            "give two columns two names in a header, or save the table with decimal points"
        )


def _is_word(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell))


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and not _INTEGER.fullmatch(cell)


def _is_comment(cells: Cells) -> bool:
    """`#N/A`, `#12` and a header's lone `#` are cells."""
    return bool(cells) and (cells[0].startswith("# ") or cells == ["#"])


def _stripped(cells: Cells) -> Cells:
    """Without the empty cells at the end."""
    length = len(cells)
    while length and not cells[length - 1]:
        length -= 1
    return cells[:length]
