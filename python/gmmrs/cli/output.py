"""Where a command's results go, and in which format."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import click

from .._base.atomic import replacing

# The most numbers in a batch of results, which bounds the memory whatever the rows and K.
BATCH_VALUES = 1 << 19

_FORMATS = ("text", "csv", "tsv", "npy")


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `output` and `format`."""
    command = click.option(
        "--format", type=click.Choice(_FORMATS), help="[default: by FILE's suffix, else text]"
    )(command)
    return click.option(
        "-o", "--output", metavar="FILE", help="Write here instead of to standard output."
    )(command)


def format_of(output: str | None, format: str | None) -> str:
    suffix = os.path.splitext(output or "")[1][1:].lower()
    if format is None and suffix in ("npz", "parquet", "xlsx", "ark", "gz"):
        raise click.UsageError(f"results are written as {', '.join(_FORMATS)}, not as {suffix}")
    return format or (suffix if suffix in _FORMATS else "text")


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


def write_lines(lines: Iterable[str], output: str | None) -> None:
    with opened(output) as file:
        file.writelines(os.fsencode(line + "\n") for line in lines)


def opened(output: str | None) -> AbstractContextManager[IO[bytes]]:
    if not output or output == "-":
        return nullcontext(sys.stdout.buffer)
    return replacing(output, sync=False)
