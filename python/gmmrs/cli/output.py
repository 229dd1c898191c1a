"""Where a command's results go, and in which format."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import click

from .._base.atomic import replacing
from .common import column_list

if TYPE_CHECKING:
    from ..data.batches import Batch

# The most numbers in a batch of results, which bounds the memory whatever the rows and K.
BATCH_VALUES = 1 << 19

_FORMATS = ("text", "csv", "tsv", "npy")


output_option = click.option(
    "-o", "--output", metavar="FILE", help="Write here instead of to standard output."
)
keep_option = click.option(
    "--keep", metavar="LIST", callback=column_list, help="Columns to copy, such as an id."
)


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `output` and `format`."""
    command = click.option(
        "--format", type=click.Choice(_FORMATS), help="[default: by FILE's suffix, else text]"
    )(command)
    return output_option(command)


def format_of(output: str | None, format: str | None) -> str:
    suffix = os.path.splitext(output or "")[1][1:].lower()
    if format is None and suffix in ("npz", "parquet", "xlsx", "ark", "gz"):
        raise click.UsageError(f"results are written as {', '.join(_FORMATS)}, not as {suffix}")
    return format or (suffix if suffix in _FORMATS else "text")


def check_keep(keep: Sequence[str] | None, output: str | None, format: str | None) -> None:
    if keep and format_of(output, format) == "npy":
        raise click.UsageError("--keep copies text, which a .npy file cannot hold; write CSV")


def write_table(
    batches: Iterable[tuple[Sequence[str] | dict[str, list[str]] | None, Any]],
    header: Sequence[str],
    output: str | None,
    format: str | None,
) -> None:
    """Writes arrays, each with its rows' names, with some columns of text, or with neither."""
    from ..data.writing import Results, between_spaces, write_npy, write_text

    format = format_of(output, format)

    def as_results(labels: Any, values: Any) -> Results:
        if not isinstance(labels, dict):
            return Results(values, [] if labels is None else [labels])
        if format == "text":
            return Results(values, [list(map(between_spaces, cells)) for cells in labels.values()])
        return Results(values, list(labels.values()))

    results = (as_results(*batch) for batch in batches)
    with opened(output) as file:
        if format == "npy":
            write_npy(file, results)
        else:
            write_text(file, results, header, format)


def write_by_row(
    method: Callable[[Any], Any], batches: Iterator["Batch"], header: Sequence[str], **options: Any
) -> None:
    """Writes the kept cells of each row, and the columns that `method` gives for it."""
    filled = (batch for batch in batches if len(batch.rows))
    first = next(filled)
    step = max(1, BATCH_VALUES // len(header))

    def results() -> Iterator[tuple[dict[str, list[str]], Any]]:
        for batch in chain([first], filled):
            for start in range(0, len(batch.rows), step):
                part = slice(start, start + step)
                kept = {name: cells[part] for name, cells in (batch.kept or {}).items()}
                with batch.locating(start):
                    yield kept, method(batch.rows[part])

    write_table(results(), [*(first.kept or ()), *header], **options)


def write_lines(lines: Iterable[str], output: str | None) -> None:
    with opened(output) as file:
        file.writelines(os.fsencode(line + "\n") for line in lines)


def opened(output: str | None) -> AbstractContextManager[IO[bytes]]:
    if not output or output == "-":
        return nullcontext(sys.stdout.buffer)
    return replacing(output, sync=False)
