"""Writing a table of numbers a block at a time, as text, CSV or `.npy`."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import click

from .. import _core
from .._base.atomic import replacing

# The most numbers in a block of results, which bounds the memory whatever the rows and K.
BLOCK_VALUES = 1 << 19

_SEPARATORS = {"text": " ", "csv": ",", "tsv": "\t"}
_FORMATS = (*_SEPARATORS, "npy")


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `output` and `format`."""
    command = click.option(
        "--format", type=click.Choice(_FORMATS), help="[default: by FILE's suffix, else text]"
    )(command)
    return click.option(
        "-o", "--output", metavar="FILE", help="Write here instead of to standard output."
    )(command)


def write_table(
    blocks: Iterable[tuple[Sequence[str] | None, Any]],
    header: Sequence[str],
    output: str | None,
    format: str | None,
) -> None:
    """Writes blocks of optional row names and an array. Only CSV and TSV show the `header`."""
    suffix = os.path.splitext(output or "")[1][1:].lower()
    if format is None and suffix in ("npz", "parquet", "xlsx", "ark", "gz"):
        raise click.UsageError(f"results are written as {', '.join(_FORMATS)}, not as {suffix}")
    format = format or (suffix if suffix in _FORMATS else "text")
    with _opened(output) as file:
        if format == "npy":
            _write_npy(file, (values for _, values in blocks))
        else:
            _write_text(file, blocks, header, format)


def write_lines(lines: Iterable[str], output: str | None) -> None:
    with _opened(output) as file:
        file.writelines(os.fsencode(line + "\n") for line in lines)


def _opened(output: str | None) -> AbstractContextManager[IO[bytes]]:
    to_file = output and output != "-"
    return replacing(output, sync=False) if output and to_file else nullcontext(sys.stdout.buffer)


def _write_text(
    file: IO[bytes],
    blocks: Iterable[tuple[Sequence[str] | None, Any]],
    header: Sequence[str],
    format: str,
) -> None:
    separator = _SEPARATORS[format]
    cell = str if format == "text" else _cell
    # The header waits for the first block, so that bad input prints nothing.
    top = "" if format == "text" else separator.join(map(cell, header)) + "\n"
    for keys, values in blocks:
        if values.dtype.kind == "c":
            raise ValueError("complex rows can be written only as .npy")
        text = _core.format_rows(values[:, None] if values.ndim == 1 else values, separator)
        if keys is not None:
            lines = zip(keys, text.decode().splitlines(), strict=True)
            text = os.fsencode("".join(f"{cell(key)}{separator}{line}\n" for key, line in lines))
        file.write(top.encode())
        file.write(text)
        top = ""


def _cell(text: str) -> str:
    """Text that a spreadsheet shows as it is, and does not run as a formula."""
    if text.startswith(("=", "+", "-", "@", "\t", "\r")):
        text = "'" + text
    quoted = '"' + text.replace('"', '""') + '"'
    return quoted if any(mark in text for mark in ',;"\t\r\n') else text


def _write_npy(file: IO[bytes], blocks: Iterable[Any]) -> None:
    if file.mode == "xb":
        _fill_npy(file, blocks)
        return
    # The header holds the number of rows, and only a new file lets us go back to it.
    import shutil
    import tempfile

    with tempfile.TemporaryFile(prefix="gmmrs-") as copy:
        _fill_npy(copy, blocks)
        copy.seek(0)
        shutil.copyfileobj(copy, file)


def _fill_npy(file: IO[bytes], blocks: Iterable[Any]) -> None:
    from numpy.lib import format as npy

    count, header = 0, None
    for values in blocks:
        if header is None:
            header = npy.header_data_from_array_1_0(values)
            # NumPy pads a header so that its length does not depend on the number of rows.
            npy.write_array_header_1_0(file, header)
        file.write(values.astype(header["descr"], copy=False).data)
        count += len(values)
    assert header is not None
    file.seek(0)
    npy.write_array_header_1_0(file, {**header, "shape": (count, *header["shape"][1:])})
