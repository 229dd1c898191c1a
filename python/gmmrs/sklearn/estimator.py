"""The estimator: scikit-learn's interface, checks and messages around gmmrs's arithmetic."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import mixture
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .._base.arrays import Data, Doubles, Floats, Indices, as_data
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..training.online import OnlineState
from . import attributes, fitting
from .attributes import Mirror

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_CONSTRAINTS = mixture.GaussianMixture._parameter_constraints


class GaussianMixture(mixture.GaussianMixture):  # type: ignore[misc]
    """A Gaussian mixture with the interface of `sklearn.mixture.GaussianMixture`.

    That class documents the parameters and the attributes. Only the differences follow.

    Parameters
    ----------
    tol : float or "auto", default="auto"
        A number runs plain EM until the mean log-likelihood changes by less than it. "auto"
        trains as `gmmrs.Trainer` does, until the gain still to come is statistically negligible.

    reg_covar : float or "auto", default="auto"
        A number is added to every variance. "auto" is a floor that follows each column's scale
        and leaves alone any component that has spread of its own.

    Attributes
    ----------
    model_ : gmmrs.DiagGmm or gmmrs.FullGmm
        The native model, which follows any change to the other fitted attributes.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_CONSTRAINTS,
        "tol": [*_CONSTRAINTS["tol"], StrOptions({"auto"})],
        "reg_covar": [*_CONSTRAINTS["reg_covar"], StrOptions({"auto"})],
    }
    _mirror: Mirror | None = None
    _stream = OnlineState()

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

    @classmethod
    def from_native(cls, gmm: Gmm) -> Self:
        """A fitted estimator that scores as `gmm` does. Block structure becomes "full"."""
        if not isinstance(gmm, DiagGmm | FullGmm):
            raise TypeError(f"expected a DiagGmm or a FullGmm, not {type(gmm).__name__}")
        plain = gmm.to_full() if gmm.blocks else gmm
        estimator = cls(gmm.n_components, covariance_type=plain.covariance)
        estimator.n_features_in_ = gmm.n_features
        if gmm.feature_names is not None:
            estimator.feature_names_in_ = np.array(gmm.feature_names, object)
        estimator._adopt(OnlineState(plain), _FLOATS[0])
        return estimator

    @property
    def model_(self) -> DiagGmm | FullGmm:
        """The native model."""
        if self._mirror is None:
            check_is_fitted(self)
        mirror = attributes.refreshed(self._mirror, self.covariance_type, vars(self))
        if mirror is not self._mirror:
            # The running statistics belong to the parameters that have just been replaced.
            self._mirror, self._stream = mirror, OnlineState(mirror.model)
        return mirror.model

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the parameters by EM. A row of weight 2 counts as that row twice."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Fit, and give the most probable component of each row."""
        rows = self._fit(X, sample_weight)
        return self.model_.predict(rows)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one step of online EM, from the current parameters if there are any."""
        self._validate_params()
        if hasattr(self, "means_"):
            start = self._continued_model()
            data = _weighted(self._rows(X, start), sample_weight)
        else:
            data = self._training_data(X, sample_weight, least=1)
        given = (self.weights_init, self.means_init, self.precisions_init)
        stream = self._stream if hasattr(self, "means_") else OnlineState()
        if stream.model is None and all(part is not None for part in given):
            stream = OnlineState(fitting.first_model(self, data, seed=0))
        trainer = fitting.make_trainer(self)
        stream = stream._after(
            trainer.settings, lambda *early: fitting.best_fit(self, early), *data, 0.7
        )
        self._adopt(stream, data[0].dtype)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-likelihood of each row."""
        model = self.model_
        return self._promoted(model.log_likelihood(self._rows(X, model)))

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of the rows."""
        if sample_weight is None:
            # In float32, only this agrees to the last bit with a caller's own mean of the scores.
            return float(self.score_samples(X).mean())
        model = self.model_
        total, weight, _ = model._native.totals(_weighted(self._rows(X, model), sample_weight))
        return total / weight

    def predict(self, X: ArrayLike) -> Indices:
        """The most probable component of each row."""
        model = self.model_
        return model.predict(self._rows(X, model))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each component given each row."""
        model = self.model_
        return self._promoted(model.posteriors(self._rows(X, model)))

    def _promoted(self, values: Floats) -> Floats:
        """A float64 fit gives float64 results, whatever the rows are."""
        single = getattr(self.means_, "dtype", None) == np.float32
        return values if single else values.astype(np.float64, copy=False)

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        model = self.model_
        return model.bic(self._rows(X, model))

    def aic(self, X: ArrayLike) -> float:
        """The Akaike information criterion on these rows. Lower is better."""
        model = self.model_
        return model.aic(self._rows(X, model))

    def sample(self, n_samples: int = 1) -> tuple[Doubles, Indices]:
        """Random rows and their components, in order of component as in scikit-learn."""
        model = self.model_
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. It must be at least 1.")
        seed = fitting.draw_seed(check_random_state(self.random_state))
        rows, labels = model.sample(int(n_samples), seed, return_labels=True)
        order = np.argsort(labels, kind="stable")
        return rows[order], labels[order]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Floats:
        self._validate_params()
        resumed = None
        if self.warm_start and hasattr(self, "converged_"):
            curve = getattr(self, "lower_bounds_", [])
            resumed = fitting.Resumed(self._continued_model(), [float(value) for value in curve])
        data = self._training_data(X, sample_weight, least=2)
        gmm = fitting.best_fit(self, data, resumed)
        self._adopt(OnlineState(gmm, seen=fitting.totals(data)), data[0].dtype)
        fitting.warn_about(self, gmm)
        return data[0]

    def _continued_model(self) -> Gmm:
        model = self.model_
        if model.n_components != self.n_components:
            raise ValueError(
                f"cannot continue from {model.n_components} components with "
                f"n_components={self.n_components}; fit afresh with warm_start=False"
            )
        return model

    def _training_data(self, X: ArrayLike, sample_weight: ArrayLike | None, least: int) -> Data:
        # The core finds values that are not finite as it goes, and says where they are.
        rows = validate_data(
            self, X, dtype=_FLOATS, ensure_min_samples=least, ensure_all_finite=False
        )
        if len(rows) < self.n_components:
            raise ValueError(
                "Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {len(rows)}"
            )
        self._check_parameters(rows, xp=np)
        return _weighted(rows, sample_weight)

    def _rows(self, X: Any, model: Gmm) -> Floats:
        """Checks rows for the fitted model. scikit-learn's checks take longer than scoring one."""
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and X.size > 0
        if not (plain and X.shape[1] == model.n_features and model.feature_names is None):
            X = validate_data(self, X, dtype=_FLOATS, reset=False, ensure_all_finite=False)
        return X  # type: ignore[no-any-return]

    def _adopt(self, stream: OnlineState, dtype: np.dtype[Any]) -> None:
        """Sets the fitted attributes from the stream's model."""
        assert stream.model is not None
        history = fitting.history_of(stream.model)
        native, values = attributes.write(stream.model, dtype)
        self.__dict__.update(values)
        self.converged_, self.n_iter_ = history.converged, history.n_iter
        self.lower_bound_ = dtype.type(fitting.lower_bound(stream.model))
        self.lower_bounds_ = list(np.array(history.log_likelihood, dtype))
        model = Gmm._wrap(native, getattr(self, "feature_names_in_", None), stream.model.history)
        self._mirror = Mirror.of(model, attributes.COVARIANCES, values)
        # The stream gets bare arrays, since scikit-learn has checked their names.
        self._stream = replace(stream, model=Gmm._wrap(stream.model._native))


def to_native(estimator: mixture.GaussianMixture) -> DiagGmm | FullGmm:
    """The native model that scores as a fitted `GaussianMixture` does, ours or scikit-learn's."""
    if isinstance(estimator, GaussianMixture):
        return estimator.model_
    if not isinstance(estimator, mixture.GaussianMixture):
        raise TypeError(f"expected a fitted GaussianMixture, not {type(estimator).__name__}")
    check_is_fitted(estimator)
    return attributes.refreshed(None, estimator.covariance_type, vars(estimator)).model


def _weighted(rows: Floats, sample_weight: ArrayLike | None) -> Data:
    if sample_weight is not None:
        sample_weight = _check_sample_weight(sample_weight, rows, dtype=np.float64)
    return as_data(rows, sample_weight)
