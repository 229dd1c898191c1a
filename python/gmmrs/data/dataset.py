"""`Dataset`: any data argument, with the options for reading it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base.arrays import Floats, as_count, is_lazy
from .binary import MAX_WIDTH, Layout
from .blocks import Batch, Block, Input, batches, read_ahead
from .columns import Choice, Names, is_frame
from .files import FileOptions, open_files
from .memory import Matrix, Utterances, is_named

DataLike: TypeAlias = Union[ArrayLike, os.PathLike[str], Iterable[Any], "Dataset"]


class HasColumns(Protocol):
    """A model or a source, whose columns other data must match."""

    @property
    def n_features(self) -> int: ...

    @property
    def feature_names(self) -> Names: ...

    @property
    def is_complex(self) -> bool: ...


class Dataset:
    """Rows from memory or from files, which are read only when they are needed.

    Each method takes a model as `like`. Its columns are then picked by name from any table, and
    data of another width is refused.

    Args:
        data: An array or a data frame; a list, dict or iterator of utterances; a file's name,
            "-" for standard input, or a Kaldi "ark:" or "scp:" specifier; or a list of names.
        columns: The columns to use, as names or as positions from 0. By default, all.
        header: Whether a table's first line of numbers, such as years, names its columns.
        dim: The number of columns of files of raw floats.
        dtype: The type of their numbers.
        allow_commands: Whether to run the shell commands that a Kaldi specifier or scp file names.
        on_cluster: Whether Dask's workers read the files during a fit, and not this process.
    """

    def __init__(
        self,
        data: DataLike,
        *,
        columns: Sequence[int | str] | None = None,
        header: bool | None = None,
        dim: int | None = None,
        dtype: DTypeLike = "float32",
        allow_commands: bool = False,
        on_cluster: bool = False,
    ) -> None:
        if columns is not None:
            columns = [columns] if isinstance(columns, int | str) else list(columns)
            if not columns:
                raise ValueError("columns must name at least one column")
        if isinstance(data, Dataset):
            self._inputs: list[Input] = data._inputs
            self._columns: Sequence[int | str] | None = columns or data._columns
            self._lazy: Any = data._lazy
            on_cluster = on_cluster or data._on_cluster
        else:
            self._lazy = data if is_lazy(data) else None
            options = FileOptions(None if dim is None else _raw(dim, dtype), allow_commands, header)
            self._inputs, self._columns = _inputs(data, options), columns
        self._on_cluster: bool = on_cluster or self._lazy is not None

    @classmethod
    def _of(cls, inputs: list[Input]) -> "Dataset":
        dataset = cls([])
        dataset._inputs = inputs
        return dataset

    def read(self, like: HasColumns | None = None) -> Floats:
        """All the rows as one array."""
        return Batch.of(list(self._blocks(like))).rows

    def utterances(self, like: HasColumns | None = None) -> Iterator[tuple[str, Floats]]:
        """Each utterance's name and rows, one at a time. A lone matrix is one utterance."""
        parts: list[Block] = []
        for block in self._blocks(like):
            if parts and block.origin.start == 0:
                yield parts[0].origin.key, Batch.of(parts).rows
                parts = []
            parts.append(block)
        yield parts[0].origin.key, Batch.of(parts).rows

    def blocks(self, like: HasColumns | None = None) -> Iterator[Floats]:
        """The rows in order, some megabytes at a time."""
        return (batch.rows for batch in self._batches(like) if len(batch.rows))

    @property
    def _rereadable(self) -> bool:
        return all(each.rereadable for each in self._inputs)

    def _batches(self, like: HasColumns | None) -> Iterator[Batch]:
        joined = batches(self._blocks(like))
        # A thread that waits on a pipe could not be stopped, and a generator may be tied to ours.
        in_files = self._rereadable and not isinstance(self._inputs[0], Matrix)
        return read_ahead(joined) if in_files else joined

    def _choice(self, like: HasColumns | None) -> Choice:
        if like is None:
            return Choice(self._columns)
        return Choice(
            self._columns, like.feature_names, like.n_features, is_complex=like.is_complex
        )

    def _blocks(self, like: HasColumns | None) -> Iterator[Block]:
        """The blocks of every input, which have one width and at least one row between them."""
        choice, count, place = self._choice(like), 0, ""
        for each in self._inputs:
            for block in each.blocks(choice):
                choice = choice.after(block.rows, block.names)
                (length, width), place = block.rows.shape, block.origin.place
                if length and width != choice.width:
                    other = "the model has" if like else "the rows before it have"
                    fault = f"the data has {width} columns, but {other} {choice.width}"
                    raise ValueError(f"{place}: {fault}" if place else fault)
                count += length
                yield block
        if not count:
            raise ValueError(f"{place}: the data has no rows" if place else "the data has no rows")


def _raw(dim: int, dtype: DTypeLike) -> Layout:
    try:
        kind = np.dtype(dtype)
    except (TypeError, SyntaxError):
        kind = np.dtype(object)
    if kind.kind not in "iufc":
        raise ValueError(f"dtype must be a type of number, such as float32 or >f8, not {dtype!r}")
    if as_count(dim, "dim") > MAX_WIDTH:
        raise ValueError(f"dim must be at most {MAX_WIDTH}, not {dim}")
    return Layout(kind, (int(dim),))


def _inputs(data: Any, options: FileOptions) -> list[Input]:
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data:
        if all(isinstance(name, str | os.PathLike) for name in data):
            return open_files([os.fspath(name) for name in data], options)
        several = any(map(_is_utterance, (data[0], data[-1])))
    else:
        array_like = hasattr(data, "__array__") or hasattr(data, "shape") or is_frame(data)
        several = isinstance(data, Mapping) or (
            isinstance(data, Iterable) and not (array_like or isinstance(data, Sequence))
        )
    return [Utterances(data) if several else Matrix(data)]


def _is_utterance(item: Any) -> bool:
    """Whether an item of a list is a matrix, and not a row."""
    if isinstance(item, list | tuple):
        return is_named(item) or (len(item) > 0 and np.ndim(item[0]) > 0)
    return getattr(item, "ndim", 0) > 1 or is_frame(item)
