"""The kinds of value that archives hold, each read and written as NumPy arrays."""

import re
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .reader import CELL, Floats, Reader
from .writer import DIGITS, Writer

Value = TypeVar("Value")
Integers = NDArray[np.int32]

_POSTERIOR_LINE = re.compile(rb"(?:\s*\[[^\[\]]*\])*\s*")


class Kind(NamedTuple, Generic[Value]):
    read: Callable[[Reader], Value]
    write: Callable[[Writer, Value], None]


class FrameLists:
    """A list of indices for each frame, laid end to end. A posterior gives each index a weight."""

    __slots__ = ("indices", "lengths", "weights")

    def __init__(self, lengths: Integers, indices: Integers, weights: Floats | None = None) -> None:
        self.lengths, self.indices, self.weights = lengths, indices, weights

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def join(cls, parts: Sequence["FrameLists"]) -> "FrameLists":
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.indices for part in parts]),
            np.concatenate(weights) if weights else None,
        )

    def split(self, frame_ends: Sequence[int]) -> list["FrameLists"]:
        """The inverse of `join`, given the frame at which each part ends."""
        bounds = [0, *frame_ends]
        entries = np.concatenate([[0], np.cumsum(self.lengths)])[bounds]
        return [
            FrameLists(
                self.lengths[a:b],
                self.indices[c:d],
                None if self.weights is None else self.weights[c:d],
            )
            for a, b, c, d in zip(bounds, bounds[1:], entries, entries[1:], strict=False)
        ]


def _read_matrix(reader: Reader) -> Floats:
    matrix = reader.matrix()
    if reader.binary:
        return matrix
    with np.errstate(over="ignore"):
        return matrix.astype(np.float32)


def _write_number(writer: Writer, value: float) -> None:
    writer.number(value)
    writer.newline()


def _read_alignment(reader: Reader) -> Integers:
    if reader.binary:
        return reader.cells(reader.count())
    return reader.parse(reader.until(b"\n").split(), np.int32)


def _write_alignment(writer: Writer, alignment: Integers) -> None:
    if writer.binary:
        writer.integer(len(alignment))
    writer.integers(alignment)
    writer.newline()


def _read_binary_lists(reader: Reader, width: int) -> tuple[Integers, Integers]:
    """The length of each frame's list, and all the entries, each of `width` four-byte numbers."""
    frames = reader.count()
    reader.require(frames * CELL.itemsize)
    if frames:
        # Lists usually have one length, and then the entry is a plain table.
        length = int.from_bytes(reader.peek(CELL.itemsize)[1:], "little")
        step = 1 + width * length
        size = frames * step * CELL.itemsize
        ahead = reader.peek(size) if size < 1 << 28 else b""
        if len(ahead) == size and (np.frombuffer(ahead, CELL)["value"][::step] == length).all():
            table = reader.cells(frames * step).reshape(frames, step)
            return table[:, 0], table[:, 1:].reshape(-1)
    lengths, lists = [], []
    for _ in range(frames):
        lengths.append(reader.count())
        lists.append(reader.take(lengths[-1] * width * CELL.itemsize))
    cells = np.frombuffer(b"".join(lists), CELL)
    if (cells["size"] != 4).any():
        raise reader.error("expected four-byte numbers before here")
    return np.array(lengths, np.int32), cells["value"].astype(np.int32)


def _write_binary_lists(writer: Writer, lengths: Integers, entries: Integers, width: int) -> None:
    writer.integer(len(lengths))
    if len(lengths) and (lengths == lengths[0]).all():
        table = np.column_stack([lengths, entries.reshape(len(lengths), width * lengths[0])])
        writer.integers(table.reshape(-1))
    else:
        writer.integers(np.insert(entries, width * (np.cumsum(lengths) - lengths), lengths))


def _read_gselect(reader: Reader) -> FrameLists:
    if reader.binary:
        return FrameLists(*_read_binary_lists(reader, 1))
    *frames, rest = (part.split() for part in reader.until(b"\n").split(b";"))
    if rest:
        raise reader.error("each frame's list of Gaussians must end with ';'")
    lengths = np.array([len(frame) for frame in frames], np.int32)
    return FrameLists(lengths, reader.parse([word for frame in frames for word in frame], np.int32))


def _write_gselect(writer: Writer, lists: FrameLists) -> None:
    if writer.binary:
        _write_binary_lists(writer, lists.lengths, lists.indices, 1)
    else:
        pattern = "".join("%d " * length + "; " for length in lists.lengths.tolist())
        writer.text(pattern % tuple(lists.indices.tolist()) + "\n")


def _read_posterior(reader: Reader) -> FrameLists:
    if reader.binary:
        lengths, entries = _read_binary_lists(reader, 2)
        return FrameLists(lengths, entries[::2], entries[1::2].view(np.float32))
    line = reader.until(b"\n")
    frames = [part.split() for part in line.replace(b"[", b" ").split(b"]")[:-1]]
    if not _POSTERIOR_LINE.fullmatch(line) or any(len(frame) % 2 for frame in frames):
        raise reader.error("each frame of a posterior must be '[ index weight ... ]'")
    words = [word for frame in frames for word in frame]
    lengths = np.array([len(frame) // 2 for frame in frames], np.int32)
    return FrameLists(
        lengths, reader.parse(words[::2], np.int32), reader.parse(words[1::2], np.float32)
    )


def _write_posterior(writer: Writer, lists: FrameLists) -> None:
    weights = np.asarray(lists.weights, np.float32)
    if writer.binary:
        entries = np.stack(
            [lists.indices, weights.view(np.int32)], axis=1, dtype=np.int32, casting="unsafe"
        )
        _write_binary_lists(writer, lists.lengths, entries.reshape(-1), 2)
    else:
        pattern = "".join(
            "[ " + ("%d " + DIGITS[4]) * length + "] " for length in lists.lengths.tolist()
        )
        writer.text(
            pattern % tuple(np.column_stack([lists.indices, weights]).reshape(-1).tolist()) + "\n"
        )


MATRIX: Kind[Floats] = Kind(_read_matrix, Writer.matrix)
VECTOR: Kind[Floats] = Kind(Reader.vector, Writer.vector)
NUMBER: Kind[float] = Kind(Reader.number, _write_number)
ALIGNMENT: Kind[Integers] = Kind(_read_alignment, _write_alignment)
GSELECT: Kind[FrameLists] = Kind(_read_gselect, _write_gselect)
POSTERIOR: Kind[FrameLists] = Kind(_read_posterior, _write_posterior)
