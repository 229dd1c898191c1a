"""Parquet files, through DuckDB."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from .._base.errors import RowError, about
from .blocks import BLOCK_BYTES, Block, Origin
from .columns import Choice, check_filled, fault_in_cell, from_columns

# Each query decodes its row groups from their start, so few large ones cost the least.
_QUERY_BYTES = 2 * BLOCK_BYTES
_NUMERIC = ("float", "double", "decimal", "boolean", "int", "integer")
# The file is all that DuckDB may use: it must not fetch an extension or write beside the user.
_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "temp_directory": "",
}


@dataclass(frozen=True)
class ParquetFile:
    path: str
    origin: Origin
    rereadable = False

    def blocks(self, choice: Choice) -> Iterator[Block]:
        with about(self.origin.place), duckdb.connect(config=dict(_SETTINGS)) as connection:
            try:
                connection.execute("SET enable_progress_bar = false")
                table = connection.read_parquet(
                    glob.escape(self.path), file_row_number=True, hive_partitioning=False
                )
                yield from self._read(table, choice)
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                raise ValueError(f"not a Parquet file, or it is damaged ({cause})") from None

    def _read(self, table: duckdb.DuckDBPyRelation, choice: Choice) -> Iterator[Block]:
        # pandas stores a frame's index beside its columns.
        labels = [name for name in table.columns[:-1] if not name.startswith("__index_level_")]
        names = tuple(labels[i] for i in choice.positions(labels, len(labels)))
        types = {name: kind.id for name, kind in zip(table.columns, table.types, strict=True)}
        ((count,),) = table.count("*").fetchall()
        if not count:
            raise ValueError("the data has no rows")
        for name in names:
            if not types[name].endswith(_NUMERIC):
                ((cell,),) = table.project(f"{_quoted(name)}::VARCHAR").limit(1).fetchall()
                raise RowError(0, fault_in_cell(name, cell, missing=cell is None))
        kind = "FLOAT" if all(types[name] == "float" for name in names) else "DOUBLE"
        wanted = ", ".join(f"{_quoted(name)}::{kind} AS c{i}" for i, name in enumerate(names))
        step = max(1, _QUERY_BYTES // ((4 if kind == "FLOAT" else 8) * max(len(names), 1)))
        for start in range(0, count, step):
            part = table.filter(f"file_row_number BETWEEN {start} AND {start + step - 1}")
            rows = from_columns(list(part.project(wanted).fetchnumpy().values()))
            check_filled(rows, names, start)
            yield Block(rows, self.origin._replace(start=start), names)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
