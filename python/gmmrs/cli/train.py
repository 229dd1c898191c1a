"""`gmmrs train` and `gmmrs adapt`."""

import itertools
import os
from collections import deque
from contextlib import nullcontext
from typing import Any

import click

import gmmrs

from .._base.errors import AmbiguousHeader
from .._base.extras import require
from .common import check_output, data_options, load_gmm, missing_option

_METHODS = ("kmeans++", "lbg", "split", "random")


def _sizes(_context: click.Context, _option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    try:
        first, *rest = map(int, text.split(":"))
        return range(first, (rest[0] if rest else first) + 1, *rest[1:])
    except (ValueError, TypeError):
        raise click.BadParameter(f"{text!r} is not K, LOW:HIGH or LOW:HIGH:STEP") from None


def _blocks(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of sizes such as 13,13,13") from None


_output = click.option("-o", "--output", metavar="MODEL", required=True, help="The file to write.")
_weights = click.option("--weights", metavar="FILE", help="A weight for each row.")


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-k",
    "--n-components",
    metavar="K",
    callback=_sizes,
    help="The number of components, or LOW:HIGH for BIC to choose.",
)
@_output
@click.option(
    "--covariance", type=click.Choice(["diag", "spherical", "tied", "full"]), help="[default: diag]"
)
@click.option("--blocks", metavar="SIZES", callback=_blocks, help="Block sizes, such as 13,13,13.")
@click.option(
    "--init",
    default="kmeans++",
    show_default=True,
    metavar="START",
    help=f"{', '.join(_METHODS)}, or a model file.",
)
@click.option("--max-iter", type=int, default=500, show_default=True, help="The most iterations.")
@click.option(
    "--tol", type=float, help="Run plain EM until the mean log-likelihood changes by less."
)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--restarts", type=int, default=1, show_default=True, help="Starts to choose from.")
@click.option(
    "--update",
    default="wmv",
    metavar="PARTS",
    show_default=True,
    help="Which of the weights, means and variances change.",
)
@click.option("--weight-floor", type=float, help="The least weight.")
@click.option("--variance-floor", type=float, help="The least variance.  [default: relative]")
@click.option("--reg-covar", type=float, help="Added to every variance, as in scikit-learn.")
@click.option("--accelerate/--no-accelerate", default=None, help="Take longer steps than EM does.")
@click.option("--search/--no-search", default=None, help="Try split-and-merge moves.")
@missing_option
@data_options
@_weights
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
    weights: str | None,
    valid: str | None,
    scheduler: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Fit a mixture to the rows of DATA.

    \b
    Examples:
      gmmrs train train.npy -k 256 -o ubm.gmm
      gmmrs train recordings/ -k 256 -o ubm.gmm
      gmmrs train points.npy -k 2:32 --covariance full -o best.gmm
      gmmrs train more.npy --init ubm.gmm -o refined.gmm
      gmmrs train table.csv --columns x,y -k 3 -o points.gmm
    """
    if init in _METHODS and settings["n_components"] is None:
        raise click.UsageError("give the number of components with -k, or a model with --init")
    if init not in _METHODS and not os.path.exists(init):
        raise click.UsageError(f"--init takes {', '.join(_METHODS)} or a model file, not {init!r}")
    check_output(output, [*data, weights, valid])
    if checkpoint := settings["checkpoint"]:
        if os.path.realpath(checkpoint) == os.path.realpath(output):
            raise click.UsageError("--checkpoint and -o need different files")
        check_output(checkpoint, [*data, weights, valid])
    start = init if init in _METHODS else load_gmm(init)
    latest: deque[gmmrs.Gmm] = deque(maxlen=1)
    trainer = gmmrs.Trainer(
        init=start, callback=latest.append, progress=False if quiet else None, **settings
    )
    rows = gmmrs.Dataset(data, on_cluster=bool(scheduler), **reading)
    held_out = None if valid is None else gmmrs.Dataset(valid, **reading)
    try:
        with require("distributed", "dask").Client(scheduler) if scheduler else nullcontext():
            gmm = trainer.fit(rows, _read_weights(weights), held_out)
    except KeyboardInterrupt:
        place = (checkpoint or _keep(latest[0], output)) if latest else None
        news = f"the last complete model is in {place}" if place else "no iteration had finished"
        click.echo(f"gmmrs: interrupted; {news}", err=True)
        raise
    gmm.save(output)
    if not quiet and gmm.history and gmm.history.n_iter:
        click.echo(
            f"{output}: {gmm.n_components} {gmm.covariance} components, "
            f"{gmm.history.n_iter} iterations, "
            f"log-likelihood {gmm.history.log_likelihood[-1]:.4f} per row",
            err=True,
        )


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@_output
@click.option("--relevance", type=float, help="The relevance factor.  [default: 16]")
@click.option("--alpha", type=float, help="Instead, the strength of SPTK's prior.")
@click.option(
    "--weight-tau", type=float, default=0.0, help="Instead, Kaldi's strength for weights,"
)
@click.option("--mean-tau", type=float, default=0.0, help="for means,")
@click.option("--variance-tau", type=float, default=0.0, help="and for variances.")
@click.option(
    "--update",
    default="m",
    metavar="PARTS",
    show_default=True,
    help="Which of the weights, means and variances change.",
)
@click.option("--max-iter", type=int, default=1, show_default=True, help="Passes over the rows.")
@missing_option
@data_options
@_weights
def adapt(
    model: str,
    data: tuple[str, ...],
    reading: dict[str, Any],
    output: str,
    update: str,
    max_iter: int,
    weights: str | None,
    **strengths: Any,
) -> None:
    """Move MODEL towards the rows of DATA by MAP.

    \b
    Example:
      gmmrs adapt ubm.gmm speaker.npy --relevance 16 -o speaker.gmm
    """
    check_output(output, [*data, weights])
    source = click.get_current_context().get_parameter_source
    given = any(source(name) is click.core.ParameterSource.COMMANDLINE for name in strengths)
    prior = gmmrs.Prior(**strengths) if given else 16.0
    gmm = load_gmm(model).adapt(
        gmmrs.Dataset(data, **reading),
        prior,
        update,
        weights=_read_weights(weights),
        max_iter=max_iter,
    )
    gmm.save(output)


def _keep(gmm: "gmmrs.Gmm", output: str) -> str:
    """Saves an unfinished model beside the output, where it replaces nothing."""
    stem = output if os.path.isfile(output) or not os.path.exists(output) else "model"
    names = (f"{stem}.partial{count or ''}" for count in itertools.count())
    gmm.save(name := next(name for name in names if not os.path.lexists(name)))
    return name


def _read_weights(path: str | None) -> Any:
    if path is None:
        return None
    try:
        weights = gmmrs.Dataset(path).read()
    except AmbiguousHeader:
        # If that line is a header after all, there is one weight too many, which is an error.
        weights = gmmrs.Dataset(path, header=False).read()
    if weights.shape[1] != 1:
        raise ValueError(f"{path}: weights need one column, not {weights.shape[1]}")
    return weights[:, 0]
