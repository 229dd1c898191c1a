"""Choosing columns, by position or by name, and turning them into rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.arrays import Floats, as_count, as_floats, as_rows
from .._base.errors import RowError

Names: TypeAlias = tuple[str, ...] | None

LEAVE_OUT = "name the columns to use with --columns (columns= in Python)"


class Choice(NamedTuple):
    """Which columns of an input are wanted."""

    columns: Sequence[int | str] | None = None
    """Those that the user asked for."""
    names: Names = None
    """Those of the model, which are looked up in any input that has names."""
    width: int | None = None
    exact: bool = False
    """Whether `names` are all the columns of an earlier input, so that there may be no others."""
    is_complex: bool | None = None
    """Whether the rows are complex, once a model or the first rows have settled that."""

    def after(self, rows: Floats, names: Names) -> "Choice":
        """The choice for the inputs that follow these rows, and must match them."""
        if not len(rows) or (self.width is not None and (self.names or not names)):
            return self
        return Choice(
            self.columns, names, self.width or rows.shape[1], True, rows.dtype.kind == "c"
        )

    def positions(self, names: Sequence[str] | None, width: int) -> list[int]:
        """Where the wanted columns are, in an input of these names and this width."""
        if self.columns is not None:
            chosen = [i for column in self.columns for i in _positions(column, names, width)]
            wanted = sorted(map(str.casefold, self.names or ()))
            if names and self.names and sorted(names[i].casefold() for i in chosen) == wanted:
                chosen = [_named(name, names) for name in self.names]
        elif names and self.names:
            chosen = [_named(name, names) for name in self.names]
            if self.exact and len(chosen) < width:
                extra = [name for i, name in enumerate(names) if i not in chosen]
                raise ValueError(f"the first table lacks {listed(extra)}; {LEAVE_OUT}")
        else:
            chosen = list(range(width))
        if names:
            counts = Counter(names)
            if repeated := [names[i] for i in chosen if counts[names[i]] > 1]:
                raise ValueError(f"several columns are named {repeated[0]!r}; rename them")
        if len(set(chosen)) < len(chosen):
            raise ValueError("a column was asked for twice")
        return chosen

    def rows(self, values: Any) -> tuple[Floats, Names]:
        """The wanted columns of an array or a data frame, and their names if it has any."""
        if (labels := _labels(values)) is not None:
            return self._of_frame(values, labels)
        is_complex = _is_complex(values) if self.is_complex is None else self.is_complex
        if self.columns is None:
            return as_rows(values, self.width or 1, is_complex=is_complex), None
        rows = as_rows(values, is_complex=is_complex)
        return rows.take(self.positions(None, rows.shape[1]), axis=1) if rows.size else rows, None

    def _of_frame(self, frame: Any, labels: list[Any]) -> tuple[Floats, Names]:
        # A frame made from a bare array has its positions as labels.
        names = None if labels == list(range(len(labels))) else [str(label) for label in labels]
        chosen = self.positions(names, len(labels))
        wanted = [labels[i] for i in chosen]
        if hasattr(frame, "iloc") and wanted != labels:
            frame = frame.iloc[:, chosen]
        if hasattr(frame, "iloc") and all(_is_plain(dtype) for dtype in frame.dtypes):
            rows = as_floats(frame.to_numpy(), "the data")
        else:
            rows = from_columns([_numbers(frame[label], label) for label in wanted])
        check_filled(rows, wanted)
        rows = as_rows(rows, is_complex=bool(self.is_complex))
        return rows, None if names is None else tuple(names[i] for i in chosen)


def is_frame(values: Any) -> bool:
    return _labels(values) is not None


def from_columns(columns: Sequence[Any]) -> Floats:
    """Rows from numeric columns, in which masked values become NaN."""
    if not columns:
        raise ValueError("the table has no columns")
    single = all(column.dtype == np.float32 for column in columns)
    table = np.empty((len(columns), len(columns[0])), np.float32 if single else np.float64)
    for target, column in zip(table, columns, strict=True):
        target[:] = column
        if hasattr(column, "mask"):
            target[column.mask] = np.nan
    return table.T


def check_filled(rows: Floats, labels: Sequence[Any], start: int = 0) -> None:
    """Names the first empty cell. The core would find it too, but knows no column's name."""
    if not (finite := np.isfinite(rows)).all():
        row, column = map(int, np.unravel_index(finite.argmin(), rows.shape))
        cell = "" if np.isnan(rows[row, column]) else str(rows[row, column])
        raise RowError(start + row, fault_in_cell(labels[column], cell, missing=True))


def fault_in_cell(label: Any, cell: Any, *, missing: bool = False) -> str:
    """The rest of a sentence that begins with a row's number."""
    shown = repr(str(cell)[:40])
    if missing:
        state = f"holds {shown}" if cell else "is empty or NaN"
        return f", column {label!r} {state}; fill it in, remove the row, or {LEAVE_OUT}"
    return f", column {label!r} holds the text {shown}; make it a number, or {LEAVE_OUT}"


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + ", ..." * (len(names) > 12)


def _labels(values: Any) -> list[Any] | None:
    """The column labels of an Arrow table, a data frame or a record array."""
    if isinstance(values, np.ndarray):
        return None if values.dtype.names is None else list(values.dtype.names)
    labels = getattr(values, "column_names" if hasattr(values, "num_rows") else "columns", None)
    return None if labels is None or getattr(values, "ndim", 2) != 2 else list(labels)


def _is_complex(values: Any) -> bool:
    try:
        return np.iscomplexobj(values)
    except ValueError:
        # Rows of unequal length, which `as_rows` explains.
        return False


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _numbers(column: Any, label: Any) -> Any:
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return values
    missing = np.asarray(column.isna()) if hasattr(column, "isna") else np.zeros(len(values), bool)
    numbers = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        if value is None or missing[row]:
            continue
        # Text that looks like a number is an identifier as often as not, and a date is no number.
        if isinstance(value, str | bytes) or values.dtype.kind != "O":
            raise RowError(row, fault_in_cell(label, value))
        try:
            numbers[row] = float(value)
        except (TypeError, ValueError):
            raise RowError(row, fault_in_cell(label, value)) from None
    return numbers


def _positions(column: int | str, names: Sequence[str] | None, width: int) -> range:
    """The columns meant by a name, a position, or a range such as "2-5". A name comes first."""
    if not isinstance(column, str):
        first = last = as_count(column, "a column's position", -width)
    elif column not in (names or ()) and (span := re.fullmatch(r"(\d+)(?:-(\d+))?", column)):
        first, last = int(span[1]), int(span[2] or span[1])
    else:
        first = last = _named(column, names)
    if last >= width or first > last:
        raise ValueError(f"there is no column {column}: there are {width}, counted from 0")
    return range(first % width, last % width + 1)


def _named(name: str, names: Sequence[str] | None) -> int:
    if names and name in names:
        return names.index(name)
    alike = [i for i, other in enumerate(names or ()) if other.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    known = f"the columns are {listed(names)}" if names else "the columns have no names"
    raise ValueError(f"there is no column named {name!r}; {known}")
