"""Inputs that the caller already holds: arrays, frames, and collections of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import about
from .blocks import Block, Origin
from .columns import Choice


class Matrix:
    """An array or a data frame."""

    rereadable = True

    def __init__(self, values: Any) -> None:
        self._values = values

    def blocks(self, choice: Choice) -> Iterator[Block]:
        rows, names = choice.rows(self._values)
        yield Block(rows, Origin("0", ""), names)


class Utterances:
    """A dict of matrices, or any iterable of matrices, of (name, matrix) pairs or of rows."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items, self._used = items, False
        # Any other iterable may be a thin wrapper of an iterator, or may shuffle.
        self.rereadable = isinstance(items, Mapping | Sequence)

    def blocks(self, choice: Choice) -> Iterator[Block]:
        if self._used and isinstance(self._items, Iterator):
            raise ValueError("the iterator has been read already; make a new one, or pass a list")
        self._used = True
        items = self._items
        named = ((str(k), v) for k, v in items.items()) if isinstance(items, Mapping) else items
        for index, item in enumerate(named):
            key, values = item if is_named(item) else (str(index), item)
            if not self.rereadable:
                # A generator may fill the same buffer again.
                values = values.copy() if isinstance(values, np.ndarray) else values
                values = values if is_named(item) or np.ndim(values) > 1 else [values]
            block = utterance(values, Origin(key, f"utterance {key}"), choice)
            choice = choice.after(block.rows, block.names)
            yield block


def is_named(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def utterance(values: Any, origin: Origin, choice: Choice) -> Block:
    """One of several matrices. A vector among them could be a row, a column or the labels."""
    with about(origin.place):
        rows, names = choice.rows(values)
        if rows.size and np.ndim(values) < 2 and names is None and choice.width != 1:
            raise ValueError(f"it must have shape (rows, columns), not {np.shape(values)}")
    return Block(rows, origin, names)
