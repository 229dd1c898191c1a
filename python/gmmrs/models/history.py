"""What a fit or an update did."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Repairs:
    """What an update had to repair. Components are numbered as in the model before it."""

    starved: list[int] = field(default_factory=list)
    """Components with too little data, which kept their mean and covariance."""
    removed: list[int] = field(default_factory=list)
    floored: dict[int, int] = field(default_factory=dict)
    """For each component that met a floor, in how many variances or eigenvalues."""

    @classmethod
    def _from_fields(cls, fields: Any) -> Self:
        starved, removed, floored = fields
        return cls(list(starved), list(removed), dict(floored))


@dataclass(frozen=True)
class History:
    """The course of a fit."""

    log_likelihood: list[float] = field(default_factory=list)
    """The mean log-likelihood per row of the model that each iteration started from."""
    valid_log_likelihood: list[float] = field(default_factory=list)
    """The same on the validation rows, if there were any."""
    converged: bool = False
    """Whether the last steps were small, which is not the same as being near the optimum."""
    repairs: Repairs = field(default_factory=Repairs)
    """The repairs of the last update, which are the ones that the model still shows."""
    moves: int = 0
    """Split-and-merge moves that were kept."""
    bic: dict[int, float] = field(default_factory=dict)
    """The BIC of each number of components, if a range was given."""

    @property
    def n_iter(self) -> int:
        return len(self.log_likelihood)

    def __repr__(self) -> str:
        last = f", log_likelihood={self.log_likelihood[-1]:.6g}" if self.log_likelihood else ""
        return f"<History n_iter={self.n_iter}, converged={self.converged}{last}>"

    @classmethod
    def _from_fields(cls, fields: Any) -> Self:
        """From the plain values that the core returns and that files hold."""
        curve, valid, converged, repairs, moves, bic = fields
        return cls(
            [float(value) for value in curve],
            [float(value) for value in valid],
            bool(converged),
            Repairs._from_fields(repairs),
            int(moves),
            {int(k): float(value) for k, value in bic},
        )

    def _fields(self) -> tuple[Any, ...]:
        repairs = (self.repairs.starved, self.repairs.removed, list(self.repairs.floored.items()))
        curves = [self.log_likelihood, self.valid_log_likelihood]
        return (*curves, self.converged, repairs, self.moves, list(self.bic.items()))
