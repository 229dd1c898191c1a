"""`gmmrs adapt`."""

from typing import Any

import click

import gmmrs

from .common import (
    check_output,
    data_options,
    load_gmm,
    missing_option,
    model_output_option,
    update_option,
    was_given,
)
from .per_row import read_weights, weights_option, without


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@model_output_option
@click.option("--relevance", type=float, help="The relevance factor.  [default: 16]")
@click.option("--alpha", type=float, help="Instead, the strength of SPTK's prior.")
@click.option(
    "--weight-tau", type=float, default=0.0, help="Instead, Kaldi's strength for weights,"
)
@click.option("--mean-tau", type=float, default=0.0, help="for means,")
@click.option("--variance-tau", type=float, default=0.0, help="and for variances.")
@update_option("m")
@click.option("--max-iter", type=int, default=1, show_default=True, help="Passes over the rows.")
@missing_option
@data_options
@weights_option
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
    prior = gmmrs.Prior(**strengths) if any(map(was_given, strengths)) else 16.0
    weighting = read_weights(weights, data, reading)
    gmm = load_gmm(model).adapt(
        gmmrs.Dataset(data, **without(weighting.column, reading)),
        prior,
        update,
        weights=weighting.values,
        max_iter=max_iter,
    )
    gmm.save(output)
