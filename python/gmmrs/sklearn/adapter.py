"""What both estimators share: scikit-learn's checks and conventions around gmmrs's arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.mixture._base import BaseMixture
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .._base.arrays import Doubles, Floats, Indices
from .._base.errors import RowError
from ..models.gmm import DiagGmm, FullGmm, Gmm
from . import fitting
from .attributes import Mirror, stale_authority
from .hooks import Hooks, with_numbers
from .onnx import OnnxExport

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Adapter(OnnxExport, BaseMixture):  # type: ignore[misc]
    """Goes before one of scikit-learn's mixtures among a class's bases."""

    # The types that rows are fitted and scored in. Others are converted to the first.
    _DTYPES: ClassVar[tuple[np.dtype[Any], ...]] = FLOATS
    # The fitted attributes that scoring follows.
    _WATCHED: ClassVar[tuple[str, ...]]

    # Whether NaN is a missing value. Only `GaussianMixture` has the parameter.
    missing = False
    _mirror: Mirror | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("gmmrs."):
            cls._hooks = Hooks(cls)
            # Pickles name the public path, so that they outlive any change to these files.
            cls.__module__ = "gmmrs.sklearn"

    def _read_model(self, authority: str) -> DiagGmm | FullGmm:
        """The model that scores as the attributes say, with its covariances from `authority`."""
        raise NotImplementedError

    def _train_natively(self, rows: Floats, weights: Doubles | None, resumed: Gmm | None) -> Gmm:
        """Fits the rows, sets the fitted attributes, and returns the trainer's model."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Estimate the parameters. A fit that fails leaves the estimator as it was."""
        self._fit_and_label(X)
        return self

    def fit_predict(self, X: ArrayLike, y: None = None) -> Indices:
        """Fit, and give the most probable component of each row."""
        labels: Indices = self._fit_and_label(X, labelled=True)
        return labels

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-likelihood of each row."""
        return self._promoted(self._scored(Gmm.log_likelihood, BaseMixture.score_samples, X))

    def predict(self, X: ArrayLike) -> Indices:
        """The most probable component of each row."""
        labels: Indices = self._scored(Gmm.predict, BaseMixture.predict, X)
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each component given each row."""
        return self._promoted(self._scored(Gmm.posteriors, BaseMixture.predict_proba, X))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean log-likelihood of the rows."""
        return float(np.mean(self.score_samples(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.allow_nan = bool(self.missing)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._mirror is not None:
            state["_mirror"] = self._mirror.plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._mirror is not None:
            self._mirror = Mirror.from_plain(self._mirror)

    def _initialize(self, *arguments: Any, **keywords: Any) -> None:
        with with_numbers(self):
            super()._initialize(*arguments, **keywords)

    def _m_step(self, *arguments: Any, **keywords: Any) -> None:
        with with_numbers(self):
            super()._m_step(*arguments, **keywords)

    def _fit_and_label(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None, *, labelled: bool = False
    ) -> Any:
        """Fits, and gives the rows' labels if they are wanted."""
        if not labelled and _replaces_fit_predict(self):
            # scikit-learn's `fit` is its `fit_predict`, and a subclass may count on that.
            weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
            return self.fit_predict(X, None, **weighted)
        with self._all_or_nothing():
            if self._hooks.replaced_in_fitting(self):
                if sample_weight is not None:
                    self._refuse_for_hooks("sample_weight")
                if self.missing:
                    self._refuse_for_hooks("missing values")
                with with_numbers(self):
                    return BaseMixture.fit_predict(self, X)
            self._validate_params()
            resumed = None
            if self.warm_start and hasattr(self, "converged_"):
                resumed = self._continued_model()
            rows = self._training_rows(X, least=2)
            gmm = self._train_natively(rows, as_weights(sample_weight, rows), resumed)
        fitting.warn_about(self, gmm)
        return self._native_model().predict(rows, missing=self.missing) if labelled else None

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _refuse_for_hooks(self, feature: str) -> None:
        if replaced := self._hooks.replaced_in_fitting(self):
            raise ValueError(
                f"{type(self).__name__} has its own {replaced[0]}, so it is fitted by "
                f"scikit-learn's loop, which has no {feature}"
            )

    def _continued_model(self) -> Gmm:
        model = self._native_model()
        if model.n_components != self.n_components:
            raise ValueError(
                f"cannot continue from {model.n_components} components with "
                f"n_components={self.n_components}; fit afresh with warm_start=False"
            )
        # scikit-learn checks the names of the columns, and hands on bare arrays.
        return model.with_feature_names(None)

    def _training_rows(self, X: ArrayLike, least: int) -> Floats:
        # The core finds values that are not finite as it goes, and says where they are.
        rows: Floats = validate_data(
            self, X, dtype=self._DTYPES, ensure_min_samples=least, ensure_all_finite=False
        )
        if len(rows) < self.n_components:
            raise ValueError(
                "Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {len(rows)}"
            )
        self._check_parameters(rows, xp=np)
        return rows

    def _record_course(self, gmm: Gmm, dtype: np.dtype[Any]) -> None:
        """Sets the attributes that describe the fit that gave `gmm`."""
        history = fitting.history_of(gmm)
        bounds = fitting.lower_bounds(history)
        self.converged_ = history.converged
        self.n_iter_ = len(bounds)
        self.lower_bounds_ = list(np.array(bounds, dtype))
        self.lower_bound_ = dtype.type(bounds[-1] if bounds else -np.inf)

    def _native_model(self) -> DiagGmm | FullGmm:
        """The native model, read anew if a program has changed the attributes."""
        if self._mirror is None:
            check_is_fitted(self)
        authority = stale_authority(self._mirror, self._WATCHED, vars(self))
        if authority is not None:
            self._mirror = Mirror.of(
                self._read_model(authority), authority, self._WATCHED, vars(self)
            )
        assert self._mirror is not None
        return self._mirror.model

    def _scored(self, ours: Callable[..., Any], theirs: Callable[..., Any], X: ArrayLike) -> Any:
        """Our method's result, unless only scikit-learn's can give what scikit-learn would."""
        if self._hooks.replaced_in_scoring(self):
            return theirs(self, X)
        model = self._native_model()
        rows = self._scoring_rows(X, model)
        try:
            if self._can_score(model, rows):
                return ours(model, rows, missing=self.missing)
        except RowError:
            # The core refuses a row whose score overflows, where scikit-learn gives it -inf.
            if not np.isfinite(rows).all():
                raise
        return theirs(self, X)

    def _can_score(self, model: DiagGmm | FullGmm, rows: Floats) -> bool:
        return True

    def _scoring_rows(self, X: Any, model: Gmm) -> Floats:
        """Checks rows for the fitted model. scikit-learn's checks take longer than scoring one."""
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in self._DTYPES and X.size > 0
        if not (plain and X.shape[1] == model.n_features and model.feature_names is None):
            X = validate_data(self, X, dtype=self._DTYPES, reset=False, ensure_all_finite=False)
        return X  # type: ignore[no-any-return]

    def _promoted(self, values: Floats) -> Floats:
        """A float64 fit gives float64 results, whatever the rows are."""
        single = getattr(self.means_, "dtype", None) == np.float32
        return values if single else values.astype(np.float64, copy=False)


def as_weights(sample_weight: ArrayLike | None, rows: Floats) -> Doubles | None:
    if sample_weight is None:
        return None
    weights: Doubles = _check_sample_weight(sample_weight, rows, dtype=np.float64)
    return weights


def _replaces_fit_predict(estimator: Adapter) -> bool:
    return not type(estimator).fit_predict.__module__.startswith("gmmrs.")
