"""`gmmrs train`."""

import itertools
import os
from collections import deque
from contextlib import nullcontext
from typing import Any

import click

import gmmrs

from .._base.extras import require
from .common import (
    check_output,
    data_options,
    load_gmm,
    missing_option,
    model_output_option,
    update_option,
)
from .per_row import Labels, read_labels, read_weights, weights_option, without

_METHODS = ("kmeans++", "lbg", "split", "random")
# What is tried when -k is left out, as in mclust.
_DEFAULT_SIZES = range(1, 10)


def _sizes(_context: click.Context, _option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    try:
        first, *rest = map(int, text.split(":"))
        return range(first, (rest[0] if rest else first) + 1, *rest[1:])
    except (ValueError, TypeError):
        raise click.BadParameter(f"{text!r} is not K, LOW:HIGH or LOW:HIGH:STEP") from None


def _numbers(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> list[int] | None:
    try:
        return None if text is None else [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of whole numbers, such as 1,2") from None


def _structures(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | list[str] | None:
    if text is None:
        return None
    words = text.replace(",", " ").split()
    names = [word.upper() if len(word) == len("VVV") else word.lower() for word in words]
    return names[0] if len(names) == 1 else names


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-k",
    "--n-components",
    metavar="K",
    callback=_sizes,
    help="The number of components, or LOW:HIGH to choose from.  [default: 1:9]",
)
@model_output_option
@click.option(
    "--covariance",
    metavar="NAMES",
    callback=_structures,
    help="diag, spherical, tied, full, or one of EII … VVV. A list chooses among its names, and "
    "auto among all 14.  [default: diag with -k, else auto]",
)
@click.option(
    "--criterion",
    type=click.Choice(["bic", "icl"]),
    default="bic",
    help="What chooses among sizes and structures.  [default: bic]",
)
@click.option("--blocks", metavar="SIZES", callback=_numbers, help="Block sizes, such as 13,13,13.")
@click.option(
    "--init",
    default="kmeans++",
    show_default=True,
    metavar="START",
    help=f"{', '.join(_METHODS)}, or a model file.",
)
@click.option(
    "--init-labels", metavar="COLUMN", help="Start from the classes in this column, or file."
)
@click.option(
    "--labels", metavar="COLUMN", help="Pin the rows to these classes. Empty or -1 is unknown."
)
@click.option(
    "--frozen",
    metavar="LIST",
    callback=_numbers,
    help="Components of --init that stay as they are.",
)
@click.option("--max-iter", type=int, default=500, show_default=True, help="The most iterations.")
@click.option("--tol", type=float, help="Stop when the mean log-likelihood changes by less.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--restarts", type=int, default=1, show_default=True, help="Starts to choose from.")
@update_option("wmv")
@click.option("--weight-floor", type=float, help="The least weight.")
@click.option("--variance-floor", type=float, help="The least variance.  [default: relative]")
@click.option("--reg-covar", type=float, help="Added to every variance, as in scikit-learn.")
@click.option("--accelerate/--no-accelerate", default=None, help="Take longer steps than EM does.")
@click.option("--search/--no-search", default=None, help="Try several starts and moves.")
@missing_option
@data_options
@weights_option
@click.option("--valid", metavar="DATA", help="Held-out rows, whose likelihood is recorded.")
@click.option(
    "--checkpoint", metavar="FILE", help="Save here after each iteration, and resume from here."
)
@click.option("--scheduler", metavar="ADDRESS", help="Have this Dask cluster's workers read DATA.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary.")
def train(
    data: tuple[str, ...],
    reading: dict[str, Any],
    output: str,
    init: str,
    init_labels: str | None,
    labels: str | None,
    frozen: list[int] | None,
    weights: str | None,
    valid: str | None,
    scheduler: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Fit a mixture to the rows of DATA.

    \b
    Examples:
      gmmrs train table.csv --exclude id -o best.gmm
      gmmrs train holes.csv --columns x,y --missing -k 3 -o points.gmm
      gmmrs train train.npy -k 256 -o ubm.gmm
      gmmrs train recordings/ -k 256 -o ubm.gmm
      gmmrs train points.npy -k 2:32 --covariance full -o best.gmm
      gmmrs train more.npy --init ubm.gmm -o refined.gmm
    """
    if init_labels and init != _METHODS[0]:
        raise click.UsageError("give --init or --init-labels, not both")
    if init not in _METHODS and not os.path.exists(init):
        raise click.UsageError(f"--init takes {', '.join(_METHODS)} or a model file, not {init!r}")
    inputs = [
        *data,
        weights,
        valid,
        *(name for name in (labels, init_labels) if name and os.path.isfile(name)),
    ]
    check_output(output, inputs)
    if checkpoint := settings["checkpoint"]:
        if os.path.realpath(checkpoint) == os.path.realpath(output):
            raise click.UsageError("--checkpoint and -o need different files")
        check_output(checkpoint, inputs)
    start: Any = init if init in _METHODS else load_gmm(init)
    weighting = read_weights(weights, data, reading)
    reading = without(weighting.column, reading)
    partition = read_labels(init_labels, data, reading) if init_labels else None
    known = read_labels(labels, data, reading) if labels else None
    if partition:
        start = partition.values
        reading = without(partition.column, reading)
    if known:
        reading = without(known.column, reading)
    if isinstance(start, str) and settings["n_components"] is None:
        n_classes = int(known.values.max()) + 1 if known else 0
        settings["n_components"] = n_classes or _DEFAULT_SIZES
        if settings["covariance"] is None and settings["blocks"] is None:
            settings["covariance"] = "auto"
    settings["frozen"] = frozen or ()
    latest: deque[gmmrs.Gmm] = deque(maxlen=1)
    trainer = gmmrs.Trainer(
        init=start, callback=latest.append, progress=False if quiet else None, **settings
    )
    rows = gmmrs.Dataset(data, on_cluster=bool(scheduler), **reading)
    held_out = None if valid is None else gmmrs.Dataset(valid, **reading)
    try:
        with require("distributed", "dask").Client(scheduler) if scheduler else nullcontext():
            gmm = trainer.fit(rows, weighting.values, held_out, labels=known and known.values)
    except KeyboardInterrupt:
        news = "no iteration had finished"
        if latest:
            news = f"the last complete model is in {checkpoint or _keep(latest[0], output)}"
        click.echo(f"gmmrs: interrupted; {news}", err=True)
        raise
    gmm.save(output)
    if not quiet:
        _summarise(gmm, output, known or partition)


def _summarise(gmm: "gmmrs.Gmm", output: str, labels: Labels | None) -> None:
    if labels and labels.classes:
        pairs = (f"{k} is {name}" for k, name in enumerate(labels.classes))
        click.echo(f"{output}: component {', '.join(pairs)}", err=True)
    if gmm.history and gmm.history.n_iter:
        click.echo(
            f"{output}: {gmm.n_components} {gmm.covariance} components, "
            f"{gmm.history.n_iter} iterations, "
            f"log-likelihood {gmm.history.log_likelihood[-1]:.4f} per row",
            err=True,
        )


def _keep(gmm: "gmmrs.Gmm", output: str) -> str:
    """Saves an unfinished model beside the output, where it replaces nothing."""
    stem = output if os.path.isfile(output) or not os.path.exists(output) else "model"
    names = (f"{stem}.partial{count or ''}" for count in itertools.count())
    free = next(name for name in names if not os.path.lexists(name))
    gmm.save(free)
    return free
