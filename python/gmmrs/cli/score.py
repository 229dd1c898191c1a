"""`gmmrs score`."""

import sys
from contextlib import nullcontext

import click

from ..errors import about
from ..io.atomic import replacing
from .common import check_output, load_gmm


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="Write here instead of to standard output.")
def score(model: str, data: str, output: str | None) -> None:
    """Print the log-likelihood of each row of DATA.

    \b
    Example:
      gmmrs score ubm.gmm test.npy
    """
    from ..sources import open_source

    if output:
        check_output(output, [model, data])
    gmm = load_gmm(model)
    rows = open_source(data, like=gmm).data[0]
    with about(data):
        scores = gmm.log_likelihood(rows)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        file.write("".join(f"{value}\n" for value in scores).encode())
