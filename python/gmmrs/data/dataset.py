"""`Dataset`: any data argument, with the options for reading it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any, Protocol, TypeAlias, Union

from numpy.typing import ArrayLike, DTypeLike

from .._base.arrays import Floats, is_lazy
from .._base.records import public
from .batches import Batch, Input, enlarged, read_ahead
from .binary import Storage
from .columns import Choice, Column, Names
from .dialect import TextOptions
from .files import FileOptions, Sequential, open_files
from .memory import in_memory

DataLike: TypeAlias = Union[ArrayLike, os.PathLike[str], Iterable[Any], "Dataset"]


class HasColumns(Protocol):
    """A model or a source, whose columns other data must match."""

    @property
    def n_features(self) -> int: ...

    @property
    def feature_names(self) -> Names: ...

    @property
    def is_complex(self) -> bool: ...


@public
class Dataset:
    """Rows from memory or from files, which are read only when they are needed.

    Each method takes a model as `like`. Its columns are then picked by name from any table, and
    data of another width is refused. docs/data.md has the rules for what is not given.

    Args:
        data: An array or a data frame; a list, dict or iterator of utterances; the name of a file
            or a folder, "-" for standard input, or a Kaldi "ark:" or "scp:" specifier; or a list
            of names.
        columns: The columns to use, as names or as positions from 0. By default, all.
        exclude: Columns to leave out.
        keep: Columns, such as an id, whose text comes with each of `batches`.
        missing: Whether an empty cell, NA or a null is read as NaN, and is no error.
        header: Whether the first line of a table names its columns.
        separator: The character between a table's cells. A space stands for any run of blanks.
        decimal: "." or ",". The other may then stand between thousands.
        skip_rows: The number of lines above a table and its header.
        encoding: That of a table. By default, UTF-8.
        dim: The number of columns of files of raw floats.
        dtype: The type of their numbers.
        allow_commands: Whether to run the shell commands that a Kaldi specifier or scp file names.
        on_cluster: Whether Dask's workers read the files during a fit, and not this process.
    """

    def __init__(
        self,
        data: DataLike,
        *,
        columns: Sequence[Column] | None = None,
        exclude: Sequence[Column] | None = None,
        keep: Sequence[Column] | None = None,
        missing: bool = False,
        header: bool | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        skip_rows: int | None = None,
        encoding: str | None = None,
        dim: int | None = None,
        dtype: DTypeLike = "float32",
        allow_commands: bool = False,
        on_cluster: bool = False,
    ) -> None:
        options = {
            "columns": _listed(columns),
            "exclude": _listed(exclude),
            "keep": _listed(keep),
            "missing": bool(missing) or None,
            "header": header,
            "separator": separator,
            "decimal": decimal,
            "skip_rows": skip_rows,
            "encoding": encoding,
            "dim": dim,
            "dtype": None if dim is None else dtype,
            "allow_commands": allow_commands or None,
            "on_cluster": on_cluster or None,
        }
        if options["columns"] == []:
            raise ValueError("columns must name at least one column")
        given: dict[str, Any] = {
            name: value for name, value in options.items() if value is not None
        }
        self._data: Any = data._data if isinstance(data, Dataset) else data
        self._options: dict[str, Any] = (
            data._options | given if isinstance(data, Dataset) else given
        )
        self._for_files: FileOptions = _file_options(self._options)
        # Shared inputs know whether their pipe or iterator has been used up.
        if isinstance(data, Dataset) and (data._for_files == self._for_files or not data.in_files):
            self._inputs: list[Input] = data._inputs
        elif self.in_files:
            self._inputs = open_files(_names(self._data), self._for_files)
        else:
            self._inputs = [in_memory(self._data)]

    def read(self, like: HasColumns | None = None) -> Floats:
        """All the rows as one array."""
        return Batch.joined(list(self._as_read(like))).rows

    def utterances(self, like: HasColumns | None = None) -> Iterator[tuple[str, Floats]]:
        """Each utterance's name and rows, one at a time. A lone matrix is one utterance."""
        name = ""
        parts: list[Batch] = []
        for batch in self._as_read(like):
            (span,) = batch.spans
            start = 0
            for key, length in zip(span.keys, span.lengths, strict=True):
                if parts and span.start == 0:
                    yield name, Batch.joined(parts).rows
                    parts = []
                name = key
                parts.append(Batch(batch.rows[start : start + length], ()))
                start += length
        yield name, Batch.joined(parts).rows

    def blocks(self, like: HasColumns | None = None) -> Iterator[Floats]:
        """The rows in order, some megabytes at a time."""
        return (batch.rows for batch in self.batches(like) if len(batch.rows))

    def batches(self, like: HasColumns | None = None) -> Iterator[Batch]:
        """The same, as `rows`, with their utterances' `keys` and `lengths` and the `kept` cells."""
        batches = enlarged(self._as_read(like))
        # A thread that waits on a pipe could not be stopped, and a generator may be tied to ours.
        return read_ahead(batches) if self.in_files and self._rereadable else batches

    def table_format(self) -> str | None:
        """Whether the data is one file of "text" or "parquet", which `write_filled` can copy."""
        if len(self._inputs) != 1 or not hasattr(self._inputs[0], "write_filled"):
            return None
        if isinstance(self._inputs[0], Sequential):
            return "text" if self._inputs[0].is_table() else None
        return "parquet"

    def write_filled(
        self, output: IO[bytes], fill: Callable[[Floats], Floats], like: HasColumns | None = None
    ) -> None:
        """Copies a table, and fills each hole in its rows from what `fill` gives for them."""
        if self.table_format() is None:
            raise ValueError("only one table of text or one Parquet file can be copied")
        table: Any = self._inputs[0]
        table.write_filled(self._choice(like)._replace(missing=True), fill, output)

    @property
    def in_files(self) -> bool:
        """Whether the data is named, and not held by the caller."""
        return bool(_names(self._data))

    @property
    def missing(self) -> bool:
        return bool(self._options.get("missing"))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._options), (self._data,)

    @property
    def _on_cluster(self) -> bool:
        return "on_cluster" in self._options or is_lazy(self._data)

    @property
    def _rereadable(self) -> bool:
        return all(each.rereadable for each in self._inputs)

    def _choice(self, like: HasColumns | None) -> Choice:
        choice = Choice(**_subset(self._options, Choice._fields))
        if like is None:
            return choice
        return choice._replace(
            names=like.feature_names, width=like.n_features, is_complex=like.is_complex
        )

    def _as_read(self, like: HasColumns | None) -> Iterator[Batch]:
        """The batches as the inputs give them, with at least one row between them."""
        count = 0
        for batch in of_one_width(self._inputs, self._choice(like)):
            count += len(batch.rows)
            yield batch
        if not count:
            place = f"{_names(self._data)[-1]}: " if self.in_files else ""
            raise ValueError(f"{place}the data has no rows")


def of_one_width(inputs: Iterable[Input], choice: Choice) -> Iterator[Batch]:
    """The batches of every input, whose columns must match the model's or the first rows'."""
    other = "the model has" if choice.width else "the rows before it have"
    for each in inputs:
        for batch in each.batches(choice):
            choice = choice.after(batch.rows, batch.names)
            length, width = batch.rows.shape
            if length and width != choice.width:
                span = batch.spans[0]
                place = span.place_of(next(i for i, count in enumerate(span.lengths) if count))
                fault = f"the data has {width} columns, but {other} {choice.width}"
                raise ValueError(f"{place}: {fault}" if place else fault)
            yield batch


def _listed(columns: Sequence[Column] | None) -> list[Column] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, int | str) else list(columns)


def _subset(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _file_options(options: dict[str, Any]) -> FileOptions:
    raw = Storage.of_raw(options["dim"], options["dtype"]) if "dim" in options else None
    text = TextOptions(**_subset(options, TextOptions._fields)).checked()
    return FileOptions(raw, text, "allow_commands" in options)


def _names(data: Any) -> list[str]:
    """The names that `data` consists of. There are none if it is anything else."""
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return []
