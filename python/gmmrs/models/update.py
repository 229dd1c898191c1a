"""The M-step's settings. Maximum likelihood, MAP, and Kaldi's and SPTK's rules are all these."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import as_doubles
from .._base.records import public
from .._base.settings import Checked
from .history import Repairs
from .mixture import Mixture
from .stats import Stats

Model = TypeVar("Model", bound=Mixture)


@public
@dataclass(frozen=True)
class Prior(Checked):
    """What a MAP update leans towards, and how hard. Give one kind of strength."""

    model: Mixture | None = None
    """By default, the model that is updated or that a fit starts from."""
    _: KW_ONLY
    relevance: float | None = None
    """Speaker recognition's relevance factor."""
    alpha: float | None = None
    """The strength of SPTK's Dirichlet and normal-Wishart prior."""
    weight_tau: float = 0.0
    """With `mean_tau` and `variance_tau`, Kaldi's three strengths."""
    mean_tau: float = 0.0
    variance_tau: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.model, Mixture | None):
            raise ValueError(f"a prior's first argument is a model, not {self.model!r}")
        self._convert_numbers()
        taus = any((self.weight_tau, self.mean_tau, self.variance_tau))
        if (self.relevance is not None) + (self.alpha is not None) + taus > 1:
            raise ValueError("a prior takes one of relevance, alpha and the taus, not several")
        _core.check_prior(self)


@public
@dataclass(frozen=True, kw_only=True)
class UpdateRule(Checked):
    """How statistics become the next model. Covariances have a relative floor by default."""

    update: str = "wmv"
    """Which of the weights, means and variances change."""
    prior: Prior | None = None
    weight_floor: float | None = None
    variance_floor: ArrayLike | None = None
    """The least variance: one value, or one for each column."""
    eigenvalue_floor: float | None = None
    max_condition: float | None = None
    """The largest ratio of two eigenvalues of a full covariance."""
    reg_covar: float | None = None
    """Added to every variance, as in scikit-learn."""
    min_occupancy: float = 0.0
    """A component is starved unless it has more than this, and more than `min_weight`."""
    min_weight: float = 0.0
    remove_starved: bool = False
    lift_weights: bool = False
    """Lifts a starved weight to `min_weight` and leaves the sum above 1, as Kaldi does."""

    def __post_init__(self) -> None:
        if not isinstance(self.update, str):
            raise ValueError(f"update takes the letters w, m and v, not {self.update!r}")
        if not isinstance(self.prior, Prior | None):
            raise ValueError(f"prior must be a Prior, not {self.prior!r}")
        if self.variance_floor is not None:
            floors = as_doubles(self.variance_floor, "variance_floor", 0, 1)
            self._set("variance_floor", tuple(floors.tolist()) if floors.ndim else float(floors))
        self._convert_numbers()
        _core.check_rule(self)

    def apply(self, gmm: Model, stats: Stats) -> tuple[Model, Repairs]:
        """The next model, of the same structure, and what had to be repaired."""
        stats._require(self.update)
        native, repairs = _core.update(self, gmm._native, stats._native)
        return gmm._derive(native), Repairs._from_fields(repairs)
