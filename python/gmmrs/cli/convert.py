"""`gmmrs convert`."""

from typing import Any

import click

import gmmrs

from .._base.atomic import check_not_input
from ..io import FORMATS


@click.command()
@click.argument("model")
@click.argument("output", required=False)
@click.option("-o", "--output", "named_output", metavar="FILE", help="Another way to give OUTPUT.")
@click.option(
    "--to", "--format", "to", type=click.Choice(list(FORMATS)), default="gmmrs", show_default=True
)
@click.option(
    "--from", "source", type=click.Choice(list(FORMATS)), help="[default: told by the content]"
)
@click.option("--dim", type=click.IntRange(1), help="The number of features of an SPTK file.")
@click.option(
    "--covariance",
    type=click.Choice(["diag", "full"]),
    help="The layout of an SPTK file, if its size fits both.",
)
@click.option("--text", is_flag=True, help="Write Kaldi's text form.")
def convert(
    model: str,
    output: str | None,
    named_output: str | None,
    to: str,
    source: str | None,
    dim: int | None,
    covariance: str | None,
    text: bool,
) -> None:
    """Write MODEL to OUTPUT in another format.

    \b
    Examples:
      gmmrs convert ubm.gmm final.dubm --to kaldi
      gmmrs convert final.dubm ubm.gmm
      gmmrs convert model.sptk ubm.gmm --from sptk --dim 39
      gmmrs convert old.gmm model.sptk --from sptk3 --to sptk --dim 39
    """
    if (output is None) == (named_output is None):
        raise click.UsageError("give one file to write")
    output = output or named_output or ""
    check_not_input(output, [model])
    source = source or ("sptk" if dim else None)
    if (source in ("sptk", "sptk3")) != bool(dim) or (covariance and not dim):
        raise click.UsageError("an SPTK file needs --dim, and only it takes --dim or --covariance")
    if text and to != "kaldi":
        raise click.UsageError("--text needs --to kaldi")
    layout: dict[str, Any] = {"n_features": dim, "covariance": covariance} if dim else {}
    form = {"binary": False} if text else {}
    gmmrs.load(model, source, **layout).save(output, to, **form)
