"""What several subcommands need."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

import gmmrs

from .._base.atomic import check_not_input, check_writable

if TYPE_CHECKING:
    from ..models.gmm import Gmm

Kind = TypeVar("Kind")

# Odd, and far from any seed that people type, so that no two batches of any runs share a seed.
_SEED_STEP = 0x1E3779B97F4A7C15


def load_as(kind: type[Kind], path: str, wanted: str | None = None) -> Kind:
    model = gmmrs.load(path)
    if not isinstance(model, kind):
        found = type(model).__name__
        article = "an" if found[0] in "AEIOU" else "a"
        raise ValueError(f"{path} holds {article} {found}, not a {wanted or kind.__name__}")
    return model


def load_gmm(path: str) -> "Gmm":
    return load_as(gmmrs.Gmm, path, "single mixture")


def column_names(gmm: "Gmm") -> Sequence[str]:
    return gmm.feature_names or [f"x{column}" for column in range(gmm.n_features)]


def batch_seeds(seed: int | None) -> Iterator[int]:
    """A seed for each batch of a stream of random rows."""
    from .._base.arrays import as_seed

    return (each % 2**63 for each in itertools.count(as_seed(seed), _SEED_STEP))


def check_output(output: str, inputs: Iterable[str | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or is also an input."""
    from ..data.files import files_of
    from ..formats.kaldi.inputs import check_not_features

    check_writable(output)
    check_not_input(output, (file for name in inputs if name for file in files_of(name)))
    # Which archives a command or a piped scp file reads is not known yet, and we write none.
    check_not_features(output)


def column_list(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    """A name that holds a comma stands between double quotes."""
    if text is None:
        return None
    import csv

    return [name.strip() for line in csv.reader(text.splitlines()) for name in line]


def _separator(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    return text and {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)


_DATA_OPTIONS = {
    "columns": click.option(
        "--columns",
        metavar="LIST",
        callback=column_list,
        help="The columns to use: names, or positions from 0, such as x,y or 0,2-5.",
    ),
    "exclude": click.option(
        "--exclude", metavar="LIST", callback=column_list, help="Columns to leave out."
    ),
    "header": click.option(
        "--header/--no-header", default=None, help="Whether a table's first line names the columns."
    ),
    "separator": click.option(
        "--separator",
        metavar="MARK",
        callback=_separator,
        help="Between cells: a character, tab or space.",
    ),
    "decimal": click.option("--decimal", metavar="MARK", help="A table's decimal mark: . or ,"),
    "skip_rows": click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="The lines above a table."
    ),
    "encoding": click.option(
        "--encoding", metavar="NAME", help="That of a table.  [default: utf-8]"
    ),
    "dim": click.option("--dim", type=click.IntRange(1), help="Read raw floats, this many a row."),
    "dtype": click.option(
        "--dtype", metavar="TYPE", help="The type of raw floats.  [default: float32]"
    ),
    "allow_commands": click.option(
        "--allow-commands",
        is_flag=True,
        default=None,
        help="Run the shell commands in Kaldi inputs.",
    ),
}


def was_given(name: str) -> bool:
    """Whether the user typed the running command's parameter of this name."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def update_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--update",
        default=default,
        metavar="PARTS",
        show_default=True,
        help="Which of the weights, means and variances change.",
    )


model_output_option = click.option(
    "-o", "--output", metavar="MODEL", required=True, help="The file to write."
)
missing_option = click.option(
    "--missing", is_flag=True, help="Take an empty cell, NA or NaN for a missing value."
)
"""For a command that has `data_options`, which pass it on as part of `reading`."""


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options for reading data, and passes them as `reading`, for `Dataset(**reading)`."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _DATA_OPTIONS}
        given["missing"] = arguments.pop("missing", None) or None
        if given["dtype"] and not given["dim"]:
            raise click.UsageError("--dtype is for raw floats, which also need --dim")
        reading = {name: value for name, value in given.items() if value is not None}
        command(reading=reading, **arguments)

    decorated: Callable[..., None] = gathered
    for option in reversed(_DATA_OPTIONS.values()):
        decorated = option(decorated)
    return decorated
