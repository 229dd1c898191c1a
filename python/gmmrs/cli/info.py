"""`gmmrs info`."""

import dataclasses
import json
from typing import Any

import click

import gmmrs

from .._base.records import Saveable
from ..models.summary import Summary, mixture_facts

# The properties that describe an object other than a mixture, if it has them.
_FACTS = (
    "n_components",
    "n_pdfs",
    "n_gaussians",
    "n_features",
    "feature_names",
    "n_transition_ids",
    "speakers",
    "units",
    "bandwidth",
    "parts",
    "weight",
)


@click.command()
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON, for scripts.")
def info(model: str, as_json: bool) -> None:
    """Describe a saved model, or saved statistics.

    \b
    Examples:
      gmmrs info ubm.gmm
      gmmrs info final.mdl --json
    """
    value = gmmrs.load(model)
    facts = {"kind": type(value).__name__, **_facts(value)}
    if as_json:
        click.echo(json.dumps(facts | _details(value), default=lambda z: [z.real, z.imag]))
    else:
        click.echo(value.summary() if isinstance(value, gmmrs.Gmm) else Summary.of(facts))


def _facts(value: Any) -> dict[str, Any]:
    if isinstance(value, gmmrs.Gmm):
        return mixture_facts(value)
    facts = {name: fact for name in _FACTS if (fact := getattr(value, name, None)) is not None}
    if isinstance(value, gmmrs.Stats):
        facts["n_components"], facts["n_features"] = value.first.shape
    if isinstance(value, gmmrs.GmmHmm):
        facts["states"] = value.states
    if isinstance(value, gmmrs.Occupancies | gmmrs.AmStats):
        facts["n_pdfs"] = len(value.sizes if isinstance(value, gmmrs.AmStats) else value)
    for inner in ("ubm", "hmm", "model", "transitions"):
        if isinstance(part := getattr(value, inner, None), Saveable):
            facts = _facts(part) | facts
    return facts


def _details(value: Any) -> dict[str, Any]:
    """A mixture's parameters and history."""
    if not isinstance(value, gmmrs.Gmm):
        return {}
    details = {name: getattr(value, name).tolist() for name in ("weights", "means", "variances")}
    if value.history:
        details["history"] = dataclasses.asdict(value.history)
    return details
