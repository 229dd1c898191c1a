"""What a fit or an update did.

To add a field, give it a default here, and put it in the record of the same name in `src/` if the
core fills it. Files and pickles follow by name.
"""

from dataclasses import dataclass, field
from typing import Any, Self

from .._base.records import NamedFields, from_plain, public


@public
@dataclass(frozen=True)
class Repairs(NamedFields):
    """What an update had to repair. Components are numbered as in the model before it."""

    starved: list[int] = field(default_factory=list)
    """Components with too little data, which kept their mean and covariance."""
    removed: list[int] = field(default_factory=list)
    floored: dict[int, int] = field(default_factory=dict)
    """For each component that met a floor, in how many variances or eigenvalues."""
    shrunk: dict[int, float] = field(default_factory=dict)
    """For each component that was shrunk, the share of its covariance that is borrowed."""
    reseeded: int = 0
    """How many components the fit moved elsewhere for having too few rows."""

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        repairs: Self = from_plain(cls, fields)
        return repairs


@public
@dataclass(frozen=True)
class Candidate(NamedFields):
    """One structure and size of a choice. Lower criteria are better."""

    covariance: str
    n_components: int
    bic: float
    icl: float | None = None
    """Only if it was the criterion."""


@public
@dataclass(frozen=True)
class History(NamedFields):
    """The course of a fit."""

    log_likelihood: list[float] = field(default_factory=list)
    """The mean log-likelihood per row after each iteration. The last is this model's."""
    valid_log_likelihood: list[float] = field(default_factory=list)
    """The same on the validation rows, if there were any."""
    converged: bool = False
    """Whether the last steps were small, which is not the same as being near the optimum."""
    repairs: Repairs = field(default_factory=Repairs)
    """The repairs of the last update, which are the ones that the model still shows."""
    moves: int = 0
    """Split-and-merge moves that were kept."""
    bic: dict[int, float] = field(default_factory=dict)
    """The lowest BIC of each number of components, if there was a choice."""
    candidates: list[Candidate] = field(default_factory=list)
    """Every structure and size of that choice."""
    start_log_likelihood: float | None = None
    """The mean log-likelihood per row before the first iteration."""
    restart: int = 0
    """Which of the restarts this is."""
    frozen: list[int] = field(default_factory=list)
    """Components that kept their mean and covariance, which are then not counted as parameters."""
    n_rows: float = 0.0
    """How many rows the data counted for, given its weights."""
    n_distinct_rows: int | None = None
    """How many of them differed, if they were so few that a sample showed it."""
    lower_bound: list[float] = field(default_factory=list)
    """Of a variational fit: its bound on all the rows after each iteration, up to a constant."""
    occupancy: list[float] = field(default_factory=list)
    """Of a variational fit: the rows behind each component's posterior."""
    doubts: list[str] = field(default_factory=list)
    """What the fit warned of, apart from running out of iterations."""

    @property
    def criterion(self) -> str:
        """The field of the `candidates` that chose among them: "bic" or "icl"."""
        return "icl" if any(each.icl is not None for each in self.candidates) else "bic"

    @property
    def n_iter(self) -> int:
        return len(self.log_likelihood)

    def __repr__(self) -> str:
        last = f", log_likelihood={self.log_likelihood[-1]:.6g}" if self.log_likelihood else ""
        return f"<History n_iter={self.n_iter}, converged={self.converged}{last}>"

    @classmethod
    def _from_fields(cls, fields: Any) -> Self:
        """From the plain values that the core returns and that files hold."""
        named = fields if isinstance(fields, dict) else _from_version_1(fields)
        history: Self = from_plain(cls, named)
        return history


def _from_version_1(values: Any) -> dict[str, Any]:
    """Files of format version 1, and pickles from 0.1.0, hold the fields by position."""
    names = ("log_likelihood", "valid_log_likelihood", "converged", "repairs", "moves", "bic")
    named = dict(zip(names, values, strict=True))
    named["repairs"] = dict(zip(("starved", "removed", "floored"), named["repairs"], strict=True))
    return named
