"""One way into the frames of NumPy, pandas, Polars and Arrow, without importing their libraries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.errors import RowError
from .columns import Heading, text_in

# What pandas and Dask call an index that has no name, when they store it.
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def is_frame(values: Any) -> bool:
    """Whether `values` is a data frame, an Arrow table or a record array."""
    if isinstance(values, np.ndarray):
        return values.dtype.names is not None
    if type(values).__name__ == "LazyFrame":
        raise ValueError("a LazyFrame has no rows yet; collect() it, or give the file's name")
    return hasattr(values, "columns") and getattr(values, "ndim", 2) == 2


def heading_of(frame: Any) -> Heading:
    if isinstance(frame, np.ndarray):
        labels = list(frame.dtype.names or ())
    elif _is_arrow(frame):
        return arrow_heading(frame.schema)
    else:
        labels = list(frame.columns)
    # A frame made from a bare array has its positions as labels.
    if labels == list(range(len(labels))):
        return Heading(None, len(labels))
    return _named_heading([str(label) for label in labels])


def arrow_heading(schema: Any) -> Heading:
    return _named_heading(schema.names, (schema.pandas_metadata or {}).get("index_columns", ()))


def _named_heading(names: list[str], index: Sequence[Any] = ()) -> Heading:
    is_index = [name in index or name.startswith(_UNNAMED_INDEX) for name in names]
    return Heading(names, len(names), np.flatnonzero(is_index).tolist())


def _is_arrow(frame: Any) -> bool:
    return hasattr(frame, "num_rows")


def columns_of(frame: Any) -> Callable[[int], Any]:
    """A function from a position to its column."""
    if isinstance(frame, np.ndarray):
        return lambda position: frame[frame.dtype.names[position]]
    if hasattr(frame, "iloc"):
        return lambda position: frame.iloc[:, position]
    if _is_arrow(frame):
        return lambda position: frame.column(position)
    labels = list(frame.columns)
    return lambda position: frame[labels[position]]


def with_column(frame: Any, position: int, values: Floats) -> Any:
    """A copy of the frame, with new values in one column."""
    if isinstance(frame, np.ndarray):
        frame = frame.copy()
        frame[frame.dtype.names[position]] = values
        return frame
    cells = values if values.ndim == 1 else list(values)
    if hasattr(frame, "iloc"):
        frame = frame.copy(deep=False)
        frame.isetitem(position, cells)
        return frame
    if _is_arrow(frame):
        import pyarrow

        return frame.set_column(position, frame.column_names[position], pyarrow.array(cells))
    series = type(frame.to_series(position))
    return frame.with_columns(series(frame.columns[position], values))


def as_numbers(column: Any, label: Any) -> NDArray[Any]:
    """A vector, or a matrix for a column of lists. Nulls become NaN."""
    if (matrix := _arrow_lists(column)) is not None:
        return matrix
    values = np.asarray(column)
    if values.dtype.kind in "biuf" and values.ndim <= 2:
        return values
    is_null = np.asarray(column.isna()) if hasattr(column, "isna") else np.zeros(len(values), bool)
    cells = {row: cell for row, cell in enumerate(values) if not (is_null[row] or cell is None)}
    first = np.asarray(next(iter(cells.values()), 0.0))
    kind = np.float32 if first.dtype == np.float32 else np.float64
    numbers = np.full((len(values), *first.shape[:1]), np.nan, kind)
    for row, cell in cells.items():
        entries = np.asarray(cell)
        if entries.shape != numbers.shape[1:]:
            fault = f", column {label!r} has the shape {entries.shape}, not {numbers.shape[1:]}"
            raise RowError(row, fault)
        try:
            # Text that looks like a number is an identifier as often as not. A date is no number.
            if entries.dtype.kind not in "biufO":
                raise TypeError
            numbers[row] = entries
        except (TypeError, ValueError, OverflowError):
            raise RowError(row, text_in(label, cell)) from None
    return numbers


def _arrow_lists(column: Any) -> NDArray[Any] | None:
    """An Arrow column of lists of numbers that have one length, with no step for each row."""
    if not hasattr(getattr(column, "type", None), "value_field") or column.null_count:
        return None
    lists = column.combine_chunks() if hasattr(column, "chunks") else column
    lengths = np.asarray(lists.value_lengths())
    entries = np.asarray(lists.flatten())
    if not len(lists) or entries.dtype.kind not in "biuf" or (lengths != lengths[0]).any():
        return None
    return entries.reshape(len(lists), lengths[0])


def as_text(column: Any) -> list[str]:
    cells = column.to_pylist() if hasattr(column, "to_pylist") else column
    return ["" if cell is None else str(cell) for cell in cells]
