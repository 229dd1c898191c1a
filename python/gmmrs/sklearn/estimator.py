"""`GaussianMixture`: maximum likelihood, with scikit-learn's interface."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import mixture
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from .._base.arrays import Doubles, Floats, Indices, as_doubles
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.history import History
from ..training.online import OnlineState
from ..training.settings import Given
from . import attributes, fitting
from .adapter import FLOATS, Adapter, as_weights
from .attributes import COVARIANCES, FACTORS, Mirror

_CONSTRAINTS = mixture.GaussianMixture._parameter_constraints


class GaussianMixture(Adapter, mixture.GaussianMixture):  # type: ignore[misc]
    """A Gaussian mixture with the interface of `sklearn.mixture.GaussianMixture`.

    That class documents the parameters and the attributes. Only the differences follow.

    Parameters
    ----------
    tol : float or "auto", default="auto"
        A number stops EM when the mean log-likelihood changes by less than it. "auto" stops as
        `gmmrs.Trainer` does, when the gain still to come is statistically negligible. With numbers
        for both this and `reg_covar`, or with `reg_covar=0`, the fit is plain EM with no search.

    reg_covar : float or "auto", default="auto"
        A number is added to every variance. "auto" is `gmmrs.Trainer`'s regularisation, which
        follows each column's scale and fades as a component gains rows.

    missing : bool, default=False
        Whether NaN is a value that is missing at random, in fitting and in scoring.

    Attributes
    ----------
    model_ : gmmrs.DiagGmm or gmmrs.FullGmm
        The native model, which follows any change to the other fitted attributes.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_CONSTRAINTS,
        "missing": ["boolean"],
        "tol": [*_CONSTRAINTS["tol"], StrOptions({"auto"})],
        "reg_covar": [*_CONSTRAINTS["reg_covar"], StrOptions({"auto"})],
    }
    _WATCHED = ("weights_", "means_", COVARIANCES, FACTORS)
    _ONNX_ALIAS = "SklearnGaussianMixture"

    # scikit-learn's class takes no weights, so those routed to a pipeline's other steps pass by.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}
    __metadata_request__score: ClassVar = {"sample_weight": False}

    _online = OnlineState()

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        missing: bool = False,
    ) -> None:
        super().__init__(
            n_components,
            covariance_type=covariance_type,
            tol=tol,
            reg_covar=reg_covar,
            max_iter=max_iter,
            n_init=n_init,
            init_params=init_params,
            weights_init=weights_init,
            means_init=means_init,
            precisions_init=precisions_init,
            random_state=random_state,
            warm_start=warm_start,
            verbose=verbose,
            verbose_interval=verbose_interval,
        )
        self.missing = missing

    @classmethod
    def from_native(cls, gmm: Gmm) -> Self:
        """A fitted estimator that scores as `gmm` does.

        A structure that scikit-learn lacks becomes "diag" or "full".
        """
        if not isinstance(gmm, DiagGmm | FullGmm):
            raise TypeError(f"expected a DiagGmm or a FullGmm, not {type(gmm).__name__}")
        plain = gmm
        if gmm.blocks or gmm.covariance not in attributes.COVARIANCE_TYPES:
            plain = gmm.to_full() if isinstance(gmm, FullGmm) else gmm.to_diag()
        estimator = cls(gmm.n_components, covariance_type=plain.covariance)
        estimator.n_features_in_ = gmm.n_features
        if gmm.feature_names is not None:
            estimator.feature_names_in_ = np.array(gmm.feature_names, object)
        estimator._set_fitted(OnlineState(plain), FLOATS[0])
        return estimator

    @property
    def model_(self) -> DiagGmm | FullGmm:
        """The native model."""
        return self._native_model()

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the parameters by EM. A row of weight 2 counts as that row twice."""
        self._fit_and_label(X, sample_weight)
        return self

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Fit, and give the most probable component of each row."""
        labels: Indices = self._fit_and_label(X, sample_weight, labelled=True)
        return labels

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one step of online EM, from the current parameters if there are any."""
        self._refuse_for_hooks("partial_fit")
        self._validate_params()
        with self._all_or_nothing():
            if hasattr(self, "means_"):
                rows = self._scoring_rows(X, self._native_model())
                self._continued_model()
            else:
                rows = self._training_rows(X, least=1)
            trainer = fitting.make_trainer(self, **self._trainer_settings(rows.shape[1]))
            if hasattr(self, "means_"):
                trainer.online = self._online
            with fitting.explaining_collapse():
                trainer.partial_fit(rows, as_weights(sample_weight, rows))
            self._set_fitted(trainer.online, rows.dtype)
        return self

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of the rows."""
        if sample_weight is None:
            return super().score(X)
        scores = self.score_samples(X)
        weights = _check_sample_weight(
            sample_weight, scores, dtype=np.float64, ensure_non_negative=True
        )
        counted = weights > 0
        return float(np.average(scores[counted], weights=weights[counted]))

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        if self.missing:
            # scikit-learn would count the rows that have no cells.
            return self.model_.bic(self._scoring_rows(X, self.model_), missing=True)
        return float(super().bic(_with_shape(X)))

    def aic(self, X: ArrayLike) -> float:
        """The Akaike information criterion on these rows. Lower is better."""
        return float(super().aic(_with_shape(X)))

    def sample(self, n_samples: int = 1) -> tuple[Doubles, Indices]:
        """Random rows and their components, in order of component as in scikit-learn."""
        model = self.model_
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. It must be at least 1.")
        seed = fitting.draw_seed(self)
        rows, labels = model.sample(int(n_samples), seed, return_labels=True)
        order = np.argsort(labels, kind="stable")
        return rows[order], labels[order]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The name that 0.1.0 used.
        if "_stream" in state:
            state["_online"] = state.pop("_stream")
        super().__setstate__(state)

    def _read_model(self, authority: str) -> DiagGmm | FullGmm:
        model = attributes.read(self.covariance_type, vars(self), authority)
        # The running statistics belong to the parameters that have just been replaced.
        self._online = OnlineState(model.with_feature_names(None))
        return model

    def _train_natively(self, rows: Floats, weights: Doubles | None, resumed: Gmm | None) -> Gmm:
        gmm = fitting.fit(self, rows, weights, self._trainer_settings(rows.shape[1], resumed))
        self._set_fitted(OnlineState(gmm, seen=_totals(rows, weights)), rows.dtype)
        return gmm

    def _trainer_settings(self, n_features: int, resumed: Gmm | None = None) -> dict[str, Any]:
        """The trainer's settings for the ridge, and for where to start."""
        settings: dict[str, Any] = {"reg_covar": fitting.number(self.reg_covar)}
        if resumed:
            means: Doubles | None = resumed.means
            earlier = _history_before(fitting.earlier_bounds(self))
            settings |= {"init": resumed.with_history(earlier), "resume": True}
        else:
            given = self._given_parameters(n_features)
            means = given.means
            settings |= _starting_from(given, self.covariance_type)
        # Without our defaults, the fit is scikit-learn's. With no floor, a search finds spikes.
        if "auto" not in (self.tol, self.reg_covar) or self.reg_covar == 0:
            settings |= {"search": False, "accelerate": False}
        is_diagonal = self.covariance_type in ("diag", "spherical")
        if self.reg_covar == 0 and is_diagonal and means is not None:
            # In scikit-learn, rounding error keeps a variance that collapses during EM above zero.
            settings["variance_floor"] = (np.finfo(float).eps * np.abs(means).max(axis=0)) ** 2
        return settings

    def _given_parameters(self, n_features: int) -> Given:
        given = Given()
        if self.weights_init is not None:
            given = given._replace(weights=as_doubles(self.weights_init, "weights_init", 1))
        if self.means_init is not None:
            given = given._replace(means=as_doubles(self.means_init, "means_init", 2))
        if self.precisions_init is not None:
            shape = (self.n_components, n_features)
            kind = self.covariance_type
            precisions = attributes.expanded(kind, "precisions_init", self.precisions_init, shape)
            given = given._replace(covariances=attributes.covariances_from_precisions(precisions))
        return given

    def _set_fitted(self, online: OnlineState, dtype: np.dtype[Any]) -> None:
        """Sets the fitted attributes from the model that `online` has reached."""
        exact = online.model
        assert isinstance(exact, DiagGmm | FullGmm)
        model, values = attributes.write(exact, dtype)
        self.__dict__.update(values)
        self._record_course(exact, dtype)
        named = model.with_feature_names(getattr(self, "feature_names_in_", None))
        self._mirror = Mirror.of(named, COVARIANCES, self._WATCHED, values)
        self._online = replace(online, model=exact.with_feature_names(None))


def to_native(estimator: mixture.GaussianMixture) -> DiagGmm | FullGmm:
    """The native model that scores as a fitted `GaussianMixture` does, ours or scikit-learn's."""
    if isinstance(estimator, GaussianMixture):
        return estimator.model_
    if not isinstance(estimator, mixture.GaussianMixture):
        raise TypeError(f"expected a fitted GaussianMixture, not {type(estimator).__name__}")
    check_is_fitted(estimator)
    authority = attributes.best_authority(vars(estimator))
    return attributes.read(estimator.covariance_type, vars(estimator), authority)


def _starting_from(given: Given, covariance: str) -> dict[str, Any]:
    """The trainer's setting for the parameters that were given: a whole model, or some parts."""
    weights, means, covariances = given
    if weights is not None and means is not None and covariances is not None:
        return {"init": Gmm.from_parameters(weights, means, covariances, covariance=covariance)}
    if covariances is not None:
        given = given._replace(covariances=covariances.reshape(len(covariances), -1))
    return {"given": given}


def _history_before(bounds: list[float]) -> History:
    """The history whose steps started from these likelihoods."""
    if not bounds:
        return History()
    # The trainer replaces the last entry by the likelihood that it finds.
    return History([*bounds[1:], bounds[-1]], start_log_likelihood=bounds[0])


def _with_shape(X: ArrayLike) -> ArrayLike:
    return X if hasattr(X, "shape") else np.asarray(X)


def _totals(rows: Floats, weights: Doubles | None) -> tuple[float, int]:
    """The total weight, and how many rows have any."""
    if weights is None:
        return len(rows), len(rows)
    with np.errstate(over="ignore"):
        return float(weights.sum()), int(np.count_nonzero(weights))
