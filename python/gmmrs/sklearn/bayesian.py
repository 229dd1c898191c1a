"""`BayesianGaussianMixture`: variational Bayes, with scikit-learn's interface."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn import mixture

from .._base.arrays import Doubles, Floats
from .._base.errors import RowError
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.history import History
from ..models.stats import Stats
from ..training.variational import VariationalPrior
from . import attributes, fitting
from .adapter import FLOATS, Adapter
from .attributes import COVARIANCES, FACTORS, Mirror

_THEIRS = mixture.BayesianGaussianMixture
# An idle component's weight can be e to the minus thousands, and a model's cannot be under this.
_LEAST_WEIGHT = 1e-300
# A component whose score is this far below a row's changes no digit of a float64.
_NEGLIGIBLE_NATS = 40


class BayesianGaussianMixture(Adapter, _THEIRS):  # type: ignore[misc, valid-type]
    """Variational Bayes, with the interface of `sklearn.mixture.BayesianGaussianMixture`.

    That class documents the parameters and the attributes, and the defaults are the same.
    """

    # The bound is a sum over all the rows, in which float32 could not resolve `tol`.
    _DTYPES = FLOATS[:1]
    _WATCHED = (
        "weight_concentration_",
        "mean_precision_",
        "degrees_of_freedom_",
        "means_",
        COVARIANCES,
        FACTORS,
    )
    _ONNX_ALIAS = "SklearnBayesianGaussianMixture"

    def _check_parameters(self, X: Floats, xp: Any = None) -> None:
        # The core would advise an option that this class lacks.
        if np.isnan(X.min()):
            row, column = np.argwhere(np.isnan(X))[0].tolist()
            advice = "only GaussianMixture(missing=True) takes missing values"
            raise RowError(row, f", column {column} is NaN; {advice}")
        super()._check_parameters(X, xp=xp)

    def _checkcovariance_prior_parameter(self, X: Floats) -> None:
        if self.covariance_prior is not None:
            super()._checkcovariance_prior_parameter(X)
            return
        # scikit-learn works out the default of every covariance_type, which can outlast the fit.
        covariance = _covariance(X, is_full=self.covariance_type in ("full", "tied"))
        is_spherical = self.covariance_type == "spherical"
        self.covariance_prior_ = covariance.mean() if is_spherical else covariance

    def _train_natively(self, rows: Floats, weights: Doubles | None, resumed: Gmm | None) -> Gmm:
        settings: dict[str, Any] = {"variational": self._variational_prior(rows.shape[1])}
        if resumed:
            earlier = History(lower_bound=fitting.earlier_bounds(self))
            settings |= {"init": resumed.with_history(earlier), "resume": True}
        gmm = fitting.fit(self, rows, None, settings)
        occupancy = fitting.history_of(gmm).occupancy
        # A warm start with no iteration leaves the posterior as it is.
        if occupancy:
            self._set_posterior(gmm, np.array(occupancy))
        self._record_course(gmm, FLOATS[0])
        # Components with no rows are how this fit chooses their number, and no cause for doubt.
        return gmm.with_history(replace(fitting.history_of(gmm), doubts=[]))

    def _variational_prior(self, n_features: int) -> VariationalPrior:
        covariance = self.covariance_prior_
        if self.covariance_type == "spherical":
            covariance = np.full(n_features, covariance)
        return VariationalPrior(
            weight_concentration=self.weight_concentration_prior_,
            dirichlet_process=self.weight_concentration_prior_type == "dirichlet_process",
            mean=self.mean_prior_,
            mean_precision=self.mean_precision_prior_,
            degrees_of_freedom=self.degrees_of_freedom_prior_,
            covariance=covariance,
            reg_covar=self.reg_covar,
        )

    def _set_posterior(self, gmm: DiagGmm | FullGmm, occupancy: Doubles) -> None:
        """Sets the fitted attributes, as the posterior after a step with this occupancy."""
        _, values = attributes.write(gmm, np.float64)
        rows_each = occupancy.mean() if self.covariance_type == "tied" else occupancy
        self._estimate_weights(occupancy)
        posterior = (
            self.weight_concentration_,
            self.mean_precision_prior_ + occupancy,
            values["means_"],
            self.degrees_of_freedom_prior_ + rows_each,
            values[COVARIANCES],
            values[FACTORS],
        )
        self._set_parameters(posterior)
        model = self._read_model(COVARIANCES)
        self._mirror = Mirror.of(model, COVARIANCES, self._WATCHED, vars(self))

    def _read_model(self, authority: str) -> DiagGmm | FullGmm:
        attributes.require(vars(self), self._WATCHED[:4])
        weights = np.maximum(np.exp(self._scoring_log_weights()), _LEAST_WEIGHT)
        return attributes.read(self.covariance_type, vars(self) | {"weights_": weights}, authority)

    def _scoring_log_weights(self) -> Doubles:
        """What scikit-learn adds to the log-density of each component's Gaussian."""
        k, d = np.shape(self.means_)
        # For standard Gaussians at their mean, the density is known, and the rest is what it adds.
        standard = SimpleNamespace(
            covariance_type="spherical",
            means_=np.zeros((k, d)),
            precisions_cholesky_=np.ones(k),
            degrees_of_freedom_=self.degrees_of_freedom_,
            mean_precision_=self.mean_precision_,
        )
        scores = _THEIRS._estimate_log_prob(standard, np.zeros((1, d)))[0]
        return np.asarray(scores + d / 2 * np.log(2 * np.pi) + self._estimate_log_weights())

    def _can_score(self, model: DiagGmm | FullGmm, rows: Floats) -> bool:
        """Whether no row is so unlikely that a weight which was raised to the least matters."""
        raised = np.flatnonzero(model.weights <= _LEAST_WEIGHT)
        if not raised.size:
            return True
        peaks = model.component_log_likelihood(model.means[raised], selection=raised)
        return bool(model.log_likelihood(rows).min() > peaks.max() + _NEGLIGIBLE_NATS)


def _covariance(rows: Floats, is_full: bool) -> Doubles:
    """The unbiased covariance of the rows, or its diagonal."""
    n, d = rows.shape
    # Any centre among the rows keeps the digits. The core reports a value that is not finite.
    one = DiagGmm([1], np.nan_to_num(rows[:1], posinf=0, neginf=0), np.ones((1, d)))
    stats = Stats.from_posteriors(one.to_full() if is_full else one, rows, np.zeros(n, np.int64))
    _, scatter = stats.about(stats.first / n)
    return np.asarray(scatter[0] / (n - 1))
