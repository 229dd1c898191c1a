"""`gmmrs info`."""

import dataclasses
import json
from typing import Any

import click

import gmmrs

from .._base.records import Saveable

_SHOWN_COMPONENTS, _SHOWN_COLUMNS, _SHOWN_ITEMS = 32, 4, 12
# The properties that describe an object, if it has them.
_FACTS = (
    "n_components",
    "n_pdfs",
    "n_gaussians",
    "n_features",
    "covariance",
    "blocks",
    "n_parameters",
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
    is_mixture = isinstance(value, gmmrs.Gmm)
    if as_json:
        arrays = ("weights", "means", "variances") if is_mixture else ()
        facts |= {name: getattr(value, name).tolist() for name in arrays}
        history = (
            {"history": dataclasses.asdict(value.history)} if is_mixture and value.history else {}
        )
        click.echo(json.dumps(facts | history, default=lambda z: [z.real, z.imag]))
        return
    rows = [
        [name.removeprefix("n_").replace("_", " "), _shown(fact)] for name, fact in facts.items()
    ]
    click.echo(_table(rows, str.ljust))
    if is_mixture:
        click.echo("\n" + _components(value))


def _facts(value: Any) -> dict[str, Any]:
    facts = {name: fact for name in _FACTS if (fact := getattr(value, name, None)) is not None}
    if isinstance(value, gmmrs.Gmm) and value.history and value.history.n_iter:
        reached = value.history.log_likelihood[-1]
        facts |= {"n_iterations": value.history.n_iter, "converged": value.history.converged}
        facts["log_likelihood"] = reached
    if isinstance(value, gmmrs.Stats):
        facts |= dict(zip(("n_components", "n_features"), value.first.shape, strict=True))
    if isinstance(value, gmmrs.GmmHmm):
        facts["states"] = value.states
    if isinstance(value, gmmrs.Occupancies | gmmrs.AmStats):
        facts["n_pdfs"] = len(value.sizes if isinstance(value, gmmrs.AmStats) else value)
    for inner in ("ubm", "hmm", "model", "transitions"):
        if isinstance(part := getattr(value, inner, None), Saveable):
            facts = _facts(part) | facts
    return facts


def _components(gmm: Any) -> str:
    """The heaviest components, with the mean and standard deviation of the first columns."""
    names = gmm.feature_names or [f"column {j}" for j in range(gmm.n_features)]
    shown = sorted((-gmm.weights).argsort(kind="stable")[:_SHOWN_COMPONENTS])
    rows = [["component", "weight", *map(_shown, names[:_SHOWN_COLUMNS])]]
    for k in shown:
        pairs = zip(gmm.means[k, :_SHOWN_COLUMNS], gmm.variances[k] ** 0.5, strict=False)
        rows.append([str(k), f"{gmm.weights[k]:.4f}", *(f"{m:.6g} ± {s:.3g}" for m, s in pairs)])
    partial = len(shown) < gmm.n_components or gmm.n_features > _SHOWN_COLUMNS
    note = "\nThese are the heaviest components and the first columns; --json gives them all."
    return _table(rows, str.rjust) + (note if partial else "")


def _shown(fact: Any) -> str:
    if isinstance(fact, tuple):
        rest = f" and {len(fact) - _SHOWN_ITEMS} more" * (len(fact) > _SHOWN_ITEMS)
        return ", ".join(map(_shown, fact[:_SHOWN_ITEMS])) + rest
    text = f"{fact:.6g}" if isinstance(fact, float) else str(fact)
    # A name must not be able to send commands to the terminal.
    return text if text.isprintable() else ascii(text)


def _table(rows: list[list[str]], justify: Any) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(justify, row, widths)).rstrip() for row in rows)
