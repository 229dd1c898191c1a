"""Inputs that the caller already holds: arrays, frames, and collections of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import about
from .batches import Batch, Origin
from .columns import Choice
from .frame_kinds import is_frame
from .frames import pick


class Matrix:
    """An array or a data frame."""

    rereadable = True

    def __init__(self, values: Any) -> None:
        self._values = values

    def batches(self, choice: Choice) -> Iterator[Batch]:
        rows, names, kept = pick(self._values, choice)
        yield Origin("0", "").batch(rows, 0, names, kept)


class Utterances:
    """A dict of matrices, or any iterable of matrices, of (name, matrix) pairs or of rows."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items = items
        self._used = False
        # Any other iterable may be a thin wrapper of an iterator, or may shuffle.
        self.rereadable = isinstance(items, Mapping | Sequence)

    def batches(self, choice: Choice) -> Iterator[Batch]:
        if self._used and isinstance(self._items, Iterator):
            raise ValueError("the iterator has been read already; make a new one, or pass a list")
        self._used = True
        items = self._items
        named = ((str(k), v) for k, v in items.items()) if isinstance(items, Mapping) else items
        for index, item in enumerate(named):
            key, values = item if _is_named(item) else (str(index), item)
            if not self.rereadable:
                # A generator may fill the same buffer again.
                values = values.copy() if isinstance(values, np.ndarray) else values
                values = values if _is_named(item) or np.ndim(values) > 1 else [values]
            batch = _utterance(values, Origin(key, f"utterance {key}"), choice)
            choice = choice.after(batch.rows, batch.names)
            yield batch


def in_memory(data: Any) -> Matrix | Utterances:
    if isinstance(data, list | tuple) and data:
        several = _is_utterance(data[0]) or _is_utterance(data[-1])
    elif hasattr(data, "__array__") or hasattr(data, "shape") or is_frame(data):
        several = False
    else:
        several = isinstance(data, Iterable) and not isinstance(data, Sequence)
    return Utterances(data) if several else Matrix(data)


def _is_utterance(item: Any) -> bool:
    """Whether an item of a list is a matrix, and not a row."""
    if isinstance(item, list | tuple):
        return _is_named(item) or (len(item) > 0 and np.ndim(item[0]) > 0)
    return getattr(item, "ndim", 0) > 1 or is_frame(item)


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def _utterance(values: Any, origin: Origin, choice: Choice) -> Batch:
    """One of several matrices. A vector among them could be a row, a column or the labels."""
    with about(origin.place):
        rows, names, kept = pick(values, choice)
        if rows.size and np.ndim(values) < 2 and names is None and choice.width != 1:
            raise ValueError(f"it must have shape (rows, columns), not {np.shape(values)}")
    return origin.batch(rows, 0, names, kept)
