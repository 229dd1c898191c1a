"""The kinds of value that archives hold, each read and written as NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats, Indices
from .reader import Reader
from .writer import DIGITS, Writer

Value = TypeVar("Value")
Integers = NDArray[np.int32]


class Kind(NamedTuple, Generic[Value]):
    read: Callable[[Reader], Value]
    write: Callable[[Writer, Value], None]


class FrameLists:
    """A list of indices for each frame, laid end to end. A posterior gives each index a weight."""

    __slots__ = ("indices", "lengths", "weights")

    def __init__(self, lengths: Integers, indices: Integers, weights: Floats | None = None) -> None:
        self.lengths = lengths
        self.indices = indices
        self.weights = weights

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.indices for part in parts]),
            np.concatenate(weights) if weights else None,
        )

    @property
    def offsets(self) -> Indices:
        """Where each frame's list starts, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def split(self, frames: Sequence[slice]) -> list[Self]:
        """The lists of each of some runs of frames."""
        offsets = self.offsets
        parts = []
        for run in frames:
            entries = slice(offsets[run.start], offsets[run.stop])
            weights = None if self.weights is None else self.weights[entries]
            parts.append(type(self)(self.lengths[run], self.indices[entries], weights))
        return parts


def _read_matrix(reader: Reader) -> Floats:
    found = reader.matrix()
    return found["values"].reshape(found["rows"], found["columns"])


def _write_number(writer: Writer, value: float) -> None:
    writer.number(value)
    writer.newline()


def _write_alignment(writer: Writer, alignment: Integers) -> None:
    if writer.binary:
        writer.integer(len(alignment))
    writer.integers(alignment)
    writer.newline()


def _write_binary_lists(writer: Writer, lengths: Integers, entries: Integers, width: int) -> None:
    """Each entry is `width` four-byte numbers."""
    writer.integer(len(lengths))
    if len(lengths) and (lengths == lengths[0]).all():
        table = np.column_stack([lengths, entries.reshape(len(lengths), width * lengths[0])])
        writer.integers(table.reshape(-1))
    else:
        starts = width * (np.cumsum(lengths) - lengths)
        writer.integers(np.insert(entries, starts, lengths))


def _write_gselect(writer: Writer, lists: FrameLists) -> None:
    if writer.binary:
        _write_binary_lists(writer, lists.lengths, lists.indices, 1)
    else:
        pattern = "".join("%d " * length + "; " for length in lists.lengths.tolist())
        writer.text(pattern % tuple(lists.indices.tolist()) + "\n")


def _write_posterior(writer: Writer, lists: FrameLists) -> None:
    weights = np.asarray(lists.weights, np.float32)
    if writer.binary:
        entries = np.column_stack([lists.indices.astype(np.int32), weights.view(np.int32)])
        _write_binary_lists(writer, lists.lengths, entries.reshape(-1), 2)
    else:
        entry = "%d " + DIGITS[4]
        pattern = "".join(f"[ {entry * length}] " for length in lists.lengths.tolist())
        numbers = np.column_stack([lists.indices, weights]).reshape(-1)
        writer.text(pattern % tuple(numbers.tolist()) + "\n")


MATRIX: Kind[Floats] = Kind(_read_matrix, Writer.matrix)
VECTOR: Kind[Floats] = Kind(Reader.vector, Writer.vector)
NUMBER: Kind[float] = Kind(Reader.number, _write_number)
ALIGNMENT: Kind[Integers] = Kind(Reader.alignment, _write_alignment)
GSELECT: Kind[FrameLists] = Kind(lambda reader: FrameLists(**reader.gselect()), _write_gselect)
POSTERIOR: Kind[FrameLists] = Kind(
    lambda reader: FrameLists(**reader.posterior()), _write_posterior
)
