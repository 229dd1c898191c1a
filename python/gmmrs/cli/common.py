"""What several subcommands need."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

import gmmrs

from .._base.atomic import check_writable

if TYPE_CHECKING:
    from ..models.gmm import Gmm

Kind = TypeVar("Kind")


def load_as(kind: type[Kind], path: str, wanted: str | None = None) -> Kind:
    model = gmmrs.load(path)
    if not isinstance(model, kind):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a {wanted or kind.__name__}")
    return model


def load_gmm(path: str) -> "Gmm":
    return load_as(gmmrs.Gmm, path, "single mixture")


def check_output(output: str, inputs: Iterable[str | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or is also an input."""
    from ..data.files import path_of

    check_writable(output)
    for name in map(path_of, filter(None, inputs)):
        if os.path.isfile(name) and os.path.isfile(output) and os.path.samefile(name, output):
            raise ValueError(f"the output would overwrite the input {name}; give another name")


def _columns(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    return None if text is None else [name.strip() for name in text.split(",")]


_DATA_OPTIONS = {
    "columns": click.option(
        "--columns",
        metavar="LIST",
        callback=_columns,
        help="The columns to use: names, or positions from 0, such as x,y or 0,2-5.",
    ),
    "header": click.option(
        "--header/--no-header", default=None, help="Whether line 1's numbers name the columns."
    ),
    "dim": click.option("--dim", type=click.IntRange(1), help="Read raw floats, this many a row."),
    "dtype": click.option("--dtype", metavar="TYPE", help="Their type.  [default: float32]"),
    "allow_commands": click.option(
        "--allow-commands",
        is_flag=True,
        default=None,
        help="Run the shell commands in Kaldi inputs.",
    ),
}


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options for reading data, and passes them as `reading`, for `Dataset(**reading)`."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _DATA_OPTIONS}
        if given["dtype"] and not given["dim"]:
            raise click.UsageError("--dtype is for raw floats, which also need --dim")
        reading = {name: value for name, value in given.items() if value is not None}
        command(reading=reading, **arguments)

    decorated: Callable[..., None] = gathered
    for option in reversed(_DATA_OPTIONS.values()):
        decorated = option(decorated)
    return decorated
