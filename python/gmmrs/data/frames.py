"""Picking the wanted columns from an array or a data frame."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, as_floats, as_rows
from .columns import Choice, Heading, Kept, Names, check_cells
from .frame_kinds import as_numbers, as_text, columns_of, heading_of, is_frame, with_column

# The columns made from a column of lists, such as embeddings, are named e[0], e[1] and so on.
_SUBSCRIPT = re.compile(r"\[\d+\]$")


class Picked(NamedTuple):
    rows: Floats
    names: Names = None
    kept: Kept = None


def pick(values: Any, choice: Choice) -> Picked:
    """The wanted columns of an array, a data frame or a Series."""
    values = _series_as_frame(values, choice.names)
    if not is_frame(values):
        return _pick_from_array(values, choice)
    picker = Picker(heading_of(values), choice)
    if hasattr(values, "iloc") and not choice.keep:
        # pandas holds columns of one type as one array, which then needs no copy.
        whole = picker.used == list(range(values.shape[1]))
        used = values if whole else values.iloc[:, picker.used]
        if all(map(_is_plain, set(used.dtypes))):
            return Picked(picker.checked(as_floats(used.to_numpy(), "the data")), picker.names)
    return picker.take(columns_of(values))


def model_rows(x: Any, names: Sequence[str] | None, *, missing: bool = False) -> Any:
    """A model's columns of a frame or of a labelled row. An array keeps its shape."""
    x = _series_as_frame(x, names)
    if is_frame(x):
        return pick(x, Choice(missing=missing, names=tuple(names or ()) or None)).rows
    return _unmasked(x) if missing else x


def with_holes_filled(frame: Any, names: Sequence[str] | None, filled: Floats) -> Any:
    """A frame like this one, whose holes have the values in `filled`. Anything else is `filled`."""
    table = _series_as_frame(frame, names)
    if not is_frame(table):
        return filled
    picker = Picker(heading_of(table), Choice(missing=True, names=tuple(names or ()) or None))
    for position, values in picker.refilled(columns_of(table), filled).items():
        table = with_column(table, position, values)
    if is_frame(frame):
        return table
    return table.iloc[0] if _is_labelled_row(frame, names) else table[table.columns[0]]


class Picker:
    """Takes the wanted columns from tables that have this heading."""

    def __init__(self, heading: Heading, choice: Choice) -> None:
        self._heading = heading
        self._choice = choice
        if choice.names and heading.names:
            stored = (
                name if name in heading else _SUBSCRIPT.sub("", name) for name in choice.names
            )
            choice = choice._replace(names=tuple(dict.fromkeys(stored)))
        self.used = choice.positions(heading)
        self.kept = heading.resolve(choice.keep)
        self.names = tuple(heading.names[each] for each in self.used) if heading.names else None
        self._labels = [heading.label(position) for position in self.used]

    def take(self, column_at: Callable[[int], Any]) -> Picked:
        columns = self._numbers(column_at)
        rows = _side_by_side(columns)
        names = self.names
        if any(column.ndim == 2 for column in columns):
            names = self._subscripted(columns)
            wanted = self._wanted_among(names)
            if wanted != list(range(len(names))):
                rows = rows[:, wanted]
                names = tuple(names[position] for position in wanted)
        kept = {str(self._heading.label(each)): as_text(column_at(each)) for each in self.kept}
        return Picked(self.checked(rows, names), self.names and names, kept or None)

    def checked(self, rows: Floats, names: Names = None) -> Floats:
        check_cells(rows, names or self._labels, self._choice.missing)
        return as_rows(rows, is_complex=bool(self._choice.is_complex))

    def refilled(self, column_at: Callable[[int], Any], filled: Floats) -> dict[int, Floats]:
        """The new values of each column that has holes, given what `take` gave with none."""
        columns = self._numbers(column_at)
        table = _side_by_side(columns)
        wanted = self._wanted_among(self._subscripted(columns))
        table[:, wanted] = np.where(np.isnan(table[:, wanted]), filled, table[:, wanted])
        parts = np.split(table, np.cumsum([_width(column) for column in columns])[:-1], axis=1)
        return {
            position: part.reshape(column.shape).astype(np.result_type(column, np.float32))
            for position, column, part in zip(self.used, columns, parts, strict=True)
            if np.isnan(column).any()
        }

    def _numbers(self, column_at: Callable[[int], Any]) -> list[NDArray[Any]]:
        columns = map(column_at, self.used)
        return [as_numbers(*pair) for pair in zip(columns, self._labels, strict=True)]

    def _subscripted(self, columns: Sequence[NDArray[Any]]) -> tuple[str, ...]:
        names: list[str] = []
        for label, column in zip(self._labels, columns, strict=True):
            if column.ndim == 1:
                names.append(str(label))
            else:
                names += [f"{label}[{entry}]" for entry in range(column.shape[1])]
        return tuple(names)

    def _wanted_among(self, names: Sequence[str]) -> list[int]:
        """A model may have only some of a list's entries."""
        by_name = self._choice.columns is None and self.names is not None
        choice = Choice(names=self._choice.names if by_name else None, exact=self._choice.exact)
        return choice.positions(Heading(names, len(names)))


def _pick_from_array(values: Any, choice: Choice) -> Picked:
    if choice.missing:
        values = _unmasked(values)
    is_complex = _is_complex(values) if choice.is_complex is None else choice.is_complex
    if choice.takes_all:
        return Picked(as_rows(values, choice.width or 1, is_complex=is_complex))
    rows = as_rows(values, is_complex=is_complex)
    if not rows.size:
        return Picked(rows)
    heading = Heading(None, rows.shape[1])
    kept = {str(each): as_text(rows[:, each]) for each in heading.resolve(choice.keep)}
    return Picked(rows.take(choice.positions(heading), axis=1), None, kept or None)


def _unmasked(values: Any) -> Any:
    is_masked = isinstance(values, np.ndarray) and hasattr(values, "mask")
    return np.where(values.mask, np.nan, values.data) if is_masked else values


def _series_as_frame(values: Any, names: Sequence[str] | None) -> Any:
    """A Series as one row if it is labelled, or as one column if it is no plain vector."""
    if not hasattr(values, "to_frame") or is_frame(values):
        return values
    if _is_labelled_row(values, names):
        return values.to_frame().T
    plain = np.asarray(values[:1]).dtype.kind != "O" and np.ndim(values[:1]) == 1
    return values if plain else values.to_frame()


def _is_labelled_row(series: Any, names: Sequence[str] | None) -> bool:
    if not names or not hasattr(series, "iloc") or not len(series):
        return False
    if len(names) == 1:
        return names[0] in Heading([str(label) for label in series.index], len(series))
    return isinstance(series.index[0], str) and np.ndim(series.iloc[0]) == 0


def _side_by_side(columns: Sequence[NDArray[Any]]) -> Floats:
    single = all(column.dtype == np.float32 for column in columns)
    kind = np.float32 if single else np.float64
    # Each column is copied in one run. The core takes rows of any strides.
    order = "F" if columns[0].ndim == 1 else "C"
    table: Floats = np.empty((len(columns[0]), sum(map(_width, columns))), kind, order)  # type: ignore[call-overload]
    start = 0
    for column in columns:
        stop = start + _width(column)
        table[:, start:stop] = column.reshape(len(column), stop - start)
        start = stop
    return table


def _width(column: NDArray[Any]) -> int:
    return int(column.shape[1]) if column.ndim == 2 else 1


def _is_complex(values: Any) -> bool:
    try:
        return np.iscomplexobj(values)
    except ValueError:
        # Rows of unequal length, which `as_rows` explains.
        return False


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
