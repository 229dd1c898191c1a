"""A model described for people: as text for a terminal, and as tables for a notebook."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .._base.errors import some
from .history import Candidate, History
from .mixture import Mixture

# What fits on one screen.
_MOST_COMPONENTS = 32
_MOST_COLUMNS = 4
_MOST_ITEMS = 12
_MOST_CANDIDATES = 3
# A smaller share is not worth a line.
_LEAST_SHRUNK = 0.01

_IS_PARTIAL = "Only the heaviest components and the first columns are shown; see `info --json`."
_LOWEST_LOST = "The lowest candidate lost: it owes its lead to tied values or an empty component."

Table = Sequence[Sequence[str]]


class Summary(str):
    """Text that a prompt shows as it is printed, and a notebook as tables."""

    _html: str

    @classmethod
    def of(cls, facts: Mapping[str, Any], tables: Sequence[Table] = (), note: str = "") -> Summary:
        """Named facts, and then tables whose first rows are their headings."""
        pairs = [[_label(name), _shown(fact)] for name, fact in facts.items()]
        parts = [_aligned(pairs, str.ljust), *(_aligned(table, str.rjust) for table in tables)]
        summary = cls("\n\n".join(parts) + (f"\n{note}" if note else ""))
        markup = [_html_table([], pairs), *(_html_table(each[:1], each[1:]) for each in tables)]
        summary._html = "\n".join(markup) + (f"\n<p>{html.escape(note)}</p>" if note else "")
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # Without these classes, a notebook would typeset a name that has two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{self._html}\n</div>'


def summarise(gmm: Mixture, variances: Any) -> Summary:
    facts = {"kind": type(gmm).__name__, **mixture_facts(gmm)}
    history = gmm.history or History()
    tables = [_components(gmm, variances)]
    notes = []
    if gmm.n_components > _MOST_COMPONENTS or gmm.n_features > _MOST_COLUMNS:
        notes.append(_IS_PARTIAL)
    if len(history.candidates) > 1:
        ranked = sorted(history.candidates, key=attrgetter(history.criterion))
        tables.insert(0, _best_candidates(ranked, history.criterion))
        if (ranked[0].covariance, ranked[0].n_components) != (gmm.covariance, gmm.n_components):
            notes.append(_LOWEST_LOST)
    return Summary.of(facts | _repairs(history), tables, "\n".join(notes))


def mixture_facts(gmm: Mixture) -> dict[str, Any]:
    """The model's sizes and names, and how its fit ended."""
    facts: dict[str, Any] = {
        "n_components": gmm.n_components,
        "n_features": gmm.n_features,
        "covariance": gmm.covariance,
        "blocks": gmm.blocks,
        "n_parameters": gmm.n_parameters,
        "feature_names": gmm.feature_names,
    }
    if gmm.history and gmm.history.n_iter:
        facts["n_iterations"] = gmm.history.n_iter
        facts["converged"] = gmm.history.converged
        facts["log_likelihood"] = gmm.history.log_likelihood[-1]
    return {name: fact for name, fact in facts.items() if fact is not None}


def _repairs(history: History) -> dict[str, Any]:
    """What the fit did to which components, beyond maximising the likelihood."""
    repairs = history.repairs
    lines = {
        "frozen": tuple(history.frozen),
        "starved": tuple(repairs.starved),
        "removed": tuple(repairs.removed),
        "floored": tuple(f"{k} ({n} direction{'s' * (n > 1)})" for k, n in repairs.floored.items()),
        "shrunk": tuple(f"{k} ({s:.0%})" for k, s in repairs.shrunk.items() if s >= _LEAST_SHRUNK),
    }
    facts: dict[str, Any] = {f"{name} components": line for name, line in lines.items() if line}
    if repairs.reseeded:
        facts["components moved for want of rows"] = repairs.reseeded
    return facts | {f"doubt {n}": doubt for n, doubt in enumerate(history.doubts, 1)}


def _best_candidates(ranked: Sequence[Candidate], criterion: str) -> Table:
    rows = [[f"best of {len(ranked)}", "components", criterion.upper()]]
    for each in ranked[:_MOST_CANDIDATES]:
        rows.append(
            [_shown(each.covariance), str(each.n_components), f"{getattr(each, criterion):.1f}"]
        )
    return rows


def _components(gmm: Mixture, variances: Any) -> Table:
    """The heaviest components, with the mean and standard deviation of the first columns."""
    columns = range(min(gmm.n_features, _MOST_COLUMNS))
    names = gmm.feature_names or [f"column {j}" for j in columns]
    rows = [["component", "weight", *(_shown(names[j]) for j in columns)]]
    for k in sorted(np.argsort(-gmm.weights, kind="stable")[:_MOST_COMPONENTS]):
        cells = [f"{gmm.means[k, j]:.6g} ± {variances[k, j] ** 0.5:.3g}" for j in columns]
        rows.append([str(k), f"{gmm.weights[k]:.4f}", *cells])
    return rows


def _label(name: str) -> str:
    return name.removeprefix("n_").replace("_", " ")


def _shown(fact: Any) -> str:
    if isinstance(fact, tuple):
        return some(map(_shown, fact), _MOST_ITEMS)
    text = f"{fact:.6g}" if isinstance(fact, float) else str(fact)
    # A name must not be able to send commands to the terminal.
    return text if text.isprintable() else ascii(text)


def _aligned(rows: Table, justify: Callable[[str, int], str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(justify, row, widths)).rstrip() for row in rows)


def _html_table(headings: Table, rows: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = [line("th", row) for row in headings] + [line("td", row) for row in rows]
    return "<table>\n" + "\n".join(lines) + "\n</table>"
