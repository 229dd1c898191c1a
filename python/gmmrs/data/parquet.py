"""Parquet files, which Arrow decodes a few pages at a time however large their row groups are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow
import pyarrow.parquet

from .._base.errors import about, rows_from
from .batches import BATCH_BYTES, Batch, Origin
from .columns import Choice
from .frames import Picker, arrow_heading

# What is read of a column at a time. With no such buffer, Arrow reads a whole row group.
_BUFFER_BYTES = 64 << 10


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

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with open(self.path, "rb") as stream, about(self.origin.place):
            try:
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=_BUFFER_BYTES, pre_buffer=False
                )
            except (pyarrow.ArrowException, OSError) as error:
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                cause = str(error).partition("\n")[0]
                raise ValueError(f"not a Parquet file, or it is damaged ({cause})") from None


def _rows_at_a_time(file: Any, n_columns: int) -> int:
    """As many as make a batch. A list's entries count as columns."""
    if not file.num_row_groups:
        return 1
    group = file.metadata.row_group(0)
    lists = [at for at in range(group.num_columns) if file.schema.column(at).max_repetition_level]
    entries = sum(int(group.column(at).num_values) for at in lists) // max(int(group.num_rows), 1)
    return max(1, BATCH_BYTES // (8 * (n_columns + entries)))
