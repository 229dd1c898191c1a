"""`gmmrs plot`."""

import os
from typing import Any

import click

import gmmrs

from .._base.atomic import replacing
from .._base.extras import require
from .common import check_output, data_options, load_gmm

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps", "tif", "tiff")


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1)
@click.option("-o", "--output", metavar="FILE", required=True, help="A .png, .svg, .pdf or .jpg.")
@click.option(
    "--kind",
    type=click.Choice(["histogram", "ellipses", "training", "bic"]),
    help="[default: histogram for one column, else ellipses]",
)
@click.option(
    "--axes",
    metavar="LIST",
    help="One or two of the model's columns to draw, as names or positions from 0.  "
    "[default: the principal axes, if there are more than two]",
)
@data_options
def plot(
    model: str,
    data: tuple[str, ...],
    output: str,
    kind: str | None,
    axes: str | None,
    reading: dict[str, Any],
) -> None:
    """Draw MODEL over the rows of DATA, or the course of its fit.

    \b
    Examples:
      gmmrs plot points.gmm points.csv -o fit.png
      gmmrs plot ubm.gmm train.npy --axes 0,1 -o first-two.png
      gmmrs plot ubm.gmm --kind training -o training.svg
    """
    format = os.path.splitext(output)[1][1:].lower()
    if format not in _FORMATS:
        raise click.UsageError(f"the output's name must end in .{', .'.join(_FORMATS)}")
    if kind in ("training", "bic") and (data or axes):
        raise click.UsageError(
            f"--kind {kind} draws the model's own history; give no DATA or --axes"
        )
    if reading and not data:
        raise click.UsageError("there is no DATA to read; to choose what is drawn, use --axes")
    check_output(output, [model, *data])
    # A bare figure needs no display, and none of the start-up time of pyplot.
    figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 4.8), layout="constrained")
    from .. import plot as pictures

    gmm, ax = load_gmm(model), figure.subplots()
    rows = gmmrs.Dataset(data, **reading) if data else None
    columns = None if axes is None else [_column(gmm, name.strip()) for name in axes.split(",")]
    single = len(columns) == 1 if columns else gmm.n_features == 1
    kind = kind or ("histogram" if single else "ellipses")
    if kind == "histogram":
        if columns and not single:
            raise click.UsageError(f"a histogram takes one column, not {axes}")
        pictures.histogram(gmm, rows, columns[0] if columns else 0, ax=ax)
    elif kind == "ellipses":
        pictures.ellipses(gmm, rows, columns, ax=ax)
    else:
        getattr(pictures, kind)(gmm, ax=ax)
    with replacing(output) as file:
        figure.savefig(file, format=format, dpi=150)


def _column(gmm: "gmmrs.Gmm", text: str) -> int | str:
    """A name if the model has it, since a column may be called "2"."""
    return int(text) if text.isdecimal() and text not in (gmm.feature_names or ()) else text
