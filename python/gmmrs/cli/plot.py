"""`gmmrs plot`."""

import os
from typing import Any

import click

import gmmrs

from .._base.atomic import replacing
from .._base.extras import require
from .common import check_output, data_options, load_gmm, missing_option

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps", "tif", "tiff")


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1)
@click.option("-o", "--output", metavar="FILE", required=True, help="A .png, .svg, .pdf or .jpg.")
@click.option(
    "--kind",
    type=click.Choice(["histogram", "ellipses", "pairs", "training", "bic"]),
    help="[default: histogram for one column, pairs for --axes of more than two, else ellipses]",
)
@click.option(
    "--axes",
    metavar="LIST",
    help="The model's columns to draw, as names or positions from 0.  "
    "[default: the principal axes, if there are more than two]",
)
@missing_option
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
      gmmrs plot iris.gmm iris.csv --kind pairs -o pairs.png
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

    gmm = load_gmm(model)
    rows = gmmrs.Dataset(data, **reading) if data else None
    columns = None if axes is None else [_column(gmm, name.strip()) for name in axes.split(",")]
    count = len(columns) if columns else min(gmm.n_features, 2)
    kind = kind or {1: "histogram", 2: "ellipses"}.get(count, "pairs")
    if kind == "pairs":
        figure.set_size_inches(9, 9)
        pictures.pairs(gmm, rows, columns, figure=figure)
    elif kind == "histogram":
        if columns and count > 1:
            raise click.UsageError(f"a histogram takes one column, not {axes}")
        pictures.histogram(gmm, rows, columns[0] if columns else 0, ax=figure.subplots())
    elif kind == "ellipses":
        pictures.ellipses(gmm, rows, columns, ax=figure.subplots())
    else:
        getattr(pictures, kind)(gmm, ax=figure.subplots())
    with replacing(output) as file:
        figure.savefig(file, format=format, dpi=150)


def _column(gmm: "gmmrs.Gmm", text: str) -> int | str:
    """A name if the model has it, since a column may be called "2"."""
    return int(text) if text.isdecimal() and text not in (gmm.feature_names or ()) else text
