"""What a command reads beside its rows: a weight or a label for each."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import click

import gmmrs

from .._base.errors import AmbiguousHeader, about
from ..formats.kaldi.specifiers import is_specifier

_UNKNOWN = ("", "na", "n/a", "nan", "null", "-1")

weights_option = click.option(
    "--weights", metavar="COLUMN", help="A weight or count for each row: a column, or a file."
)


class Labels(NamedTuple):
    values: Any
    """A component for each row, or -1."""
    classes: Sequence[str] = ()
    """The name of each component, if the labels were not its number."""
    column: str | None = None
    """The column of the data that held them."""


class Weights(NamedTuple):
    values: Any = None
    column: str | None = None
    """The column of the data that held them."""


def read_numbers(path: str, name: str) -> Any:
    try:
        numbers = gmmrs.Dataset(path).read()
    except AmbiguousHeader:
        # If that line is a header after all, there is one number too many, which is an error.
        numbers = gmmrs.Dataset(path, header=False).read()
    if numbers.shape[1] != 1:
        raise ValueError(f"{path}: {name} need one column, not {numbers.shape[1]}")
    return numbers[:, 0]


def read_weights(place: str | None, data: Sequence[str], reading: dict[str, Any]) -> Weights:
    """From the file called `place`, or else from that column of the data."""
    if place is None:
        return Weights()
    if place == "-" or os.path.exists(place) or not _are_files(data) or _names_a_table(place):
        return Weights(read_numbers(place, "weights"))
    only_it = {**reading, "columns": [place], "exclude": []}
    with about(f"--weights {place} names no file"):
        return Weights(gmmrs.Dataset(data, **only_it).read()[:, 0], place)


def read_labels(place: str, data: Sequence[str], reading: dict[str, Any]) -> Labels:
    """From the file called `place`, or else from that column of the data."""
    import numpy as np

    if os.path.isfile(place):
        numbers = read_numbers(place, "labels")
        if (fractions := np.flatnonzero(numbers % 1)).size:
            row = fractions[0]
            raise ValueError(f"{place}: row {row} has label {numbers[row]}, which is not whole")
        return Labels(numbers.astype(np.int64))
    if not _are_files(data):
        raise click.UsageError(f"there is no file {place!r}, and a column of labels needs files")

    cells: list[str] = []
    for batch in gmmrs.Dataset(data, keep=[place], **without(place, reading)).batches():
        (column,) = (batch.kept or {}).values()
        cells += (cell.strip() for cell in column)
    classes = sorted({cell for cell in set(cells) if cell.lower() not in _UNKNOWN}, key=_order)
    numbers_of = {name: number for number, name in enumerate(classes)}
    return Labels(np.array([numbers_of.get(cell, -1) for cell in cells]), classes, place)


def without(column: str | None, reading: dict[str, Any]) -> dict[str, Any]:
    """The options for reading the data, less a column of labels or weights."""
    if column is None or "columns" in reading:
        return reading
    return {**reading, "exclude": [*reading.get("exclude", ()), column]}


def _are_files(data: Sequence[str]) -> bool:
    """Whether the data can be read twice."""
    return all(os.path.isfile(name) or os.path.isdir(name) for name in data)


def _names_a_table(place: str) -> bool:
    return is_specifier(place) or ".npz:" in place


def _order(name: str) -> tuple[int, str]:
    """Sorts whole numbers by value, and words by their letters."""
    return (len(name) if name.isdecimal() else 0, name)
