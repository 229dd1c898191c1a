"""Parquet files, which Arrow decodes a few pages at a time however large their row groups are."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from .._base.arrays import Floats
from .._base.errors import about, rows_from
from .batches import BATCH_BYTES, Batch, Origin
from .columns import Choice
from .frame_kinds import arrow_heading, with_column
from .frames import Picker

# What is read of a column at a time. With no such buffer, Arrow reads a whole row group.
_BUFFER_BYTES = 64 << 10
# Each column of a batch costs about 12 µs whatever its length. From so many columns on that is a
# third of the time, so their batches are several times the usual size.
_WIDE_COLUMNS = 48
_WIDE_BATCHES = 4


@dataclass(frozen=True)
class ParquetFile:
    path: str
    origin: Origin
    rereadable = False

    def batches(self, choice: Choice) -> Iterator[Batch]:
        with self._opened() as file:
            stored = file.schema_arrow.names
            picker = Picker(arrow_heading(file.schema_arrow), choice)
            wanted = list(dict.fromkeys(stored[each] for each in picker.used + picker.kept))
            start = 0
            for table in file.iter_batches(_rows_at_a_time(file, len(wanted)), columns=wanted):
                with rows_from(start):
                    rows, names, kept = picker.take(lambda at, table=table: table[stored[at]])  # type: ignore[misc]
                yield self.origin.batch(rows, start, names, kept)
                start += len(rows)

    def write_filled(
        self, choice: Choice, fill: Callable[[Floats], Floats], output: IO[bytes]
    ) -> None:
        """Writes every column, with the values from `fill` in the holes of the chosen ones."""
        with self._opened() as file:
            picker = Picker(arrow_heading(file.schema_arrow), choice)
            schema = _widened(file, picker.used)
            start = 0
            with pyarrow.parquet.ParquetWriter(output, schema) as writer:
                for batch in file.iter_batches(_rows_at_a_time(file, len(schema))):
                    table = pyarrow.table(batch)
                    with rows_from(start):
                        filled = fill(picker.take(table.column).rows)
                    for position, values in picker.refilled(table.column, filled).items():
                        table = with_column(table, position, values)
                    writer.write_table(table.cast(schema, safe=False))
                    start += len(table)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with pyarrow.OSFile(self.path) as stream, about(self.origin.place):
            try:
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=_BUFFER_BYTES, pre_buffer=False
                )
            except (pyarrow.ArrowException, OSError) as error:
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                cause = str(error).partition("\n")[0]
                raise ValueError(f"not a Parquet file, or it is damaged ({cause})") from None


def _widened(file: Any, used: list[int]) -> Any:
    """The file's schema, with float64 for each used column that has nulls and holds no floats."""
    schema = file.schema_arrow
    notes = schema.pandas_metadata
    for position in used:
        field = schema.field(position)
        if pyarrow.types.is_floating(field.type) or pyarrow.types.is_nested(field.type):
            continue
        if any(batch[field.name].null_count for batch in file.iter_batches(columns=[field.name])):
            schema = schema.set(position, field.with_type(pyarrow.float64()))
            # pandas would turn the column back into the type that it has noted.
            for note in notes["columns"] if notes else ():
                if note.get("field_name") == field.name:
                    note.update(pandas_type="float64", numpy_type="float64", metadata=None)
    return (
        schema.with_metadata(schema.metadata | {b"pandas": json.dumps(notes)}) if notes else schema
    )


def _rows_at_a_time(file: Any, n_columns: int) -> int:
    """As many as make a batch. A list's entries count as columns."""
    if not file.num_row_groups:
        return 1
    group = file.metadata.row_group(0)
    lists = [at for at in range(group.num_columns) if file.schema.column(at).max_repetition_level]
    entries = sum(int(group.column(at).num_values) for at in lists) // max(int(group.num_rows), 1)
    rows = max(1, BATCH_BYTES // (8 * (n_columns + entries)))
    return rows * _WIDE_BATCHES if n_columns >= _WIDE_COLUMNS else rows
