"""The models. They never change once built, so any number of threads can share one."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

import gmmrs

from .. import _core
from .._base.arrays import (
    Doubles,
    Floats,
    Indices,
    Ragged,
    Selection,
    SelectionLike,
    as_count,
    as_data,
    as_doubles,
    as_rows,
    as_seed,
    as_selection,
    frozen,
    is_lazy,
)
from .._base.records import Record, Saveable
from .history import History
from .stats import Stats
from .update import Prior

if TYPE_CHECKING:
    from ..data.dataset import DataLike
    from ..training.passes import Source

# Admits weights that were stored in float32 or typed to four places.
_WEIGHT_SUM_TOLERANCE = 1e-3

_Structure = tuple[str, list[int] | None]
Names = tuple[str, ...] | None
Columns = Sequence[int | str] | int | str


class Gmm(Saveable):
    """What `DiagGmm` and `FullGmm` share: K weighted Gaussians in D dimensions.

    Rows `x` are any real array-like of shape (N, D). float32 rows give float32 results, and all
    others float64. A data frame's columns are picked by name, and a Dask collection gives a lazy
    result. A `selection` limits each row to its own list of components.
    """

    is_complex = False
    _ARRAYS = ("weights", "means", "covariances")

    _native: _core.Gmm
    _history: History | None
    _feature_names: Names

    def _adopt(
        self, native: _core.Gmm, names: Sequence[str] | None, history: History | None
    ) -> None:
        self._native, self._history = native, history
        self._width = native.shape[1] // (1 + self.is_complex)
        self._feature_names = None if names is None else tuple(map(str, names))
        if names is not None and not len(set(names)) == len(names) == self._width:
            raise ValueError(f"a model of {self._width} columns needs as many distinct names")

    @staticmethod
    def _wrap(
        native: _core.Gmm, names: Sequence[str] | None = None, history: History | None = None
    ) -> "DiagGmm | FullGmm":
        """The model of the class that suits `native`. A `ComplexGmm` passes for one of these."""
        kind: type[Gmm] = FullGmm if native.is_full else DiagGmm
        if native.structure[0].startswith("complex"):
            kind = gmmrs.ComplexGmm
        gmm = kind.__new__(kind)
        gmm._adopt(native, names, history)
        return cast("DiagGmm | FullGmm", gmm)

    def _derive(self, native: _core.Gmm) -> Self:
        """Another model of the same kind and columns."""
        return cast(Self, self._wrap(native, self._feature_names))

    def _rows(self, x: ArrayLike, width: int | None = None) -> Floats:
        """`x` as the core takes it, with the model's columns or with `width` of them."""
        named = self._feature_names and not width
        return as_rows(_by_name(x, self._feature_names) if named else x, width or self._width)

    def _lazily(self, method: Callable[[Any], Any], x: Any) -> Any:
        from ..training.cluster import lazily

        return lazily(method, self, x)

    def _from_real(self, rows: Floats) -> Any:
        """The inverse of `_rows`, for which a complex model has work to do."""
        return rows

    def _real_columns(self, columns: list[int]) -> list[int]:
        return columns

    def _structure(self, covariance: str, blocks: Sequence[int] | None = None) -> _Structure:
        return as_structure(covariance, blocks, self.is_complex)

    @property
    def n_components(self) -> int:
        return self._native.shape[0]

    @property
    def n_features(self) -> int:
        return self._width

    @property
    def n_parameters(self) -> int:
        """The free parameters, given the covariance structure."""
        return self._native.n_parameters

    @property
    def covariance(self) -> str:
        """The structure: "diag", "spherical", "tied" or "full"."""
        return self._native.structure[0].removeprefix("complex ")

    @property
    def blocks(self) -> tuple[int, ...] | None:
        sizes = self._native.structure[1]
        return None if sizes is None else tuple(sizes)

    @property
    def feature_names(self) -> Names:
        """The names of the columns, if the model was fitted on a table."""
        return self._feature_names

    @property
    def history(self) -> History | None:
        """The course of the fit that gave this model, if one did."""
        return self._history

    @property
    def weights(self) -> Doubles:
        """Shape (K,)."""
        return self._parameters[0]

    @property
    def means(self) -> Doubles:
        """Shape (K, D)."""
        return self._parameters[1]

    @property
    def gconsts(self) -> Doubles:
        """Kaldi's constant terms, which are the components' log-likelihoods at the origin: (K,)."""
        return np.asarray(self.component_log_likelihood(np.zeros((1, self._width)))[0], np.float64)

    @cached_property
    def _parameters(self) -> tuple[Doubles, ...]:
        native, (k, d) = self._native, self._native.shape
        covariances = native.covariances().reshape((k, d, d) if native.is_full else (k, d))
        return tuple(map(frozen, (native.weights(), native.means(), covariances)))

    def log_likelihood(self, x: ArrayLike, *, selection: SelectionLike | None = None) -> Floats:
        """ln Σₖ wₖ N(x | μₖ, Σₖ) of each row: (N,)."""
        if is_lazy(x) and selection is None:
            return cast(Floats, self._lazily(self.log_likelihood, x))
        lists = None if selection is None else as_selection(selection)
        return self._native.log_likelihood(self._rows(x), lists)

    def component_log_likelihood(
        self, x: ArrayLike, *, selection: SelectionLike | None = None
    ) -> Floats:
        """ln wₖ N(x | μₖ, Σₖ), weight included: (N, K), or one value for each listed entry."""
        if is_lazy(x) and selection is None:
            return cast(Floats, self._lazily(self.component_log_likelihood, x))
        lists = None if selection is None else as_selection(selection)
        return _by_row(self._native.component_log_likelihood(self._rows(x), lists), lists)

    def posteriors(self, x: ArrayLike, *, selection: SelectionLike | None = None) -> Floats:
        """The probability of each component given each row: (N, K), or one for each entry."""
        if is_lazy(x) and selection is None:
            return cast(Floats, self._lazily(self.posteriors, x))
        lists = None if selection is None else as_selection(selection)
        return _by_row(self._native.posteriors(self._rows(x), lists), lists)

    def mahalanobis(self, x: ArrayLike) -> Floats:
        """The distance, not its square, of each row from each component: (N, K)."""
        if is_lazy(x):
            return cast(Floats, self._lazily(self.mahalanobis, x))
        return self._native.mahalanobis(self._rows(x))

    def predict(self, x: ArrayLike) -> Indices:
        """The most probable component of each row: (N,)."""
        if is_lazy(x):
            return cast(Indices, self._lazily(self.predict, x))
        return self._native.predict(self._rows(x))

    @overload
    def top_components(self, x: ArrayLike, n: int) -> Indices: ...

    @overload
    def top_components(self, x: ArrayLike, n: int, *, selection: SelectionLike | None) -> Any: ...

    def top_components(
        self, x: ArrayLike, n: int, *, selection: SelectionLike | None = None
    ) -> Indices | Ragged:
        """The `n` most probable components of each row, best first: (N, n).

        With a `selection` of lists that differ in length, the result is `Ragged` too.
        """
        if is_lazy(x) and selection is None:
            return cast(Indices, self._lazily(lambda rows: self.top_components(rows, n), x))
        if selection is None:
            return self._native.top_components(self._rows(x), as_count(n, "n"), None)
        lists, n = as_selection(selection), as_count(n, "n")
        ranked, offsets = self._native.rank_selected(self._rows(x), lists), lists[1]
        if isinstance(offsets, int):
            return ranked.reshape(-1, offsets)[:, :n]
        lengths = np.diff(offsets)
        ranks = np.arange(len(ranked)) - np.repeat(offsets[:-1], lengths)
        return Ragged(ranked[ranks < n], np.concatenate([[0], np.minimum(lengths, n).cumsum()]))

    def bic(self, x: "DataLike") -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        log_likelihood, _, rows = self._source(x).totals(self._native)
        return self.n_parameters * math.log(rows) - 2 * log_likelihood

    def aic(self, x: "DataLike") -> float:
        """The Akaike information criterion on these rows. Lower is better."""
        return 2 * self.n_parameters - 2 * self._source(x).totals(self._native)[0]

    def _source(self, x: "DataLike", weights: ArrayLike | None = None) -> "Source":
        from ..training.sources import open_source

        return open_source(x, weights, like=self)

    @overload
    def sample(
        self, n: int, seed: int | None = ..., *, return_labels: Literal[False] = ...
    ) -> Doubles: ...

    @overload
    def sample(
        self, n: int, seed: int | None = ..., *, return_labels: Literal[True]
    ) -> tuple[Doubles, Indices]: ...

    def sample(
        self, n: int, seed: int | None = None, *, return_labels: bool = False
    ) -> Doubles | tuple[Doubles, Indices]:
        """`n` independent rows, (n, D), and if asked the component that each came from."""
        rows, labels = self._native.sample(as_count(n, "n", 0), as_seed(seed))
        return (self._from_real(rows), labels) if return_labels else self._from_real(rows)

    def accumulate(
        self,
        x: Any,
        weights: ArrayLike | None = None,
        *,
        selection: SelectionLike | None = None,
    ) -> Stats:
        """The E-step: the statistics of the rows, which may be any data that `Trainer` takes."""
        if type(x) is not np.ndarray and selection is None:
            return Stats._wrap(self._source(x, weights).accumulate(self._native))
        lists = None if selection is None else as_selection(selection)
        data = as_data(self._rows(x), weights)
        return Stats._wrap(self._native.accumulate(data, lists))

    def adapt(
        self,
        x: "DataLike",
        relevance: float | Prior = 16.0,
        update: str = "m",
        *,
        weights: ArrayLike | None = None,
        max_iter: int = 1,
    ) -> Self:
        """This model moved towards the rows by MAP, with itself as the prior in every pass.

        `relevance` is the relevance factor, or a `Prior` for Kaldi's or SPTK's strengths.
        """
        from ..training.trainer import Trainer

        prior = relevance if isinstance(relevance, Prior) else Prior(relevance=relevance)
        trainer = Trainer(init=self, prior=prior, update=update, max_iter=max_iter, tol=0.0)
        return cast(Self, trainer.fit(x, weights))

    def split(self, n_components: int, perturb: float = 0.01, seed: int | None = 0) -> Self:
        """Halves the heaviest component until there are `n_components`.

        The halves move apart by ± `perturb` times a draw from the component.
        """
        target = as_count(n_components, "n_components")
        return self._derive(self._native.split(target, perturb, as_seed(seed)))

    def merge(self, n_components: int) -> Self:
        """Merges the pair that loses the least likelihood until there are `n_components`."""
        return self._derive(self._native.merge(as_count(n_components, "n_components")))

    def marginal(self, columns: Columns) -> Self:
        """The model of these columns alone, in this order. Give positions or names."""
        chosen = self._positions(columns)
        return self._of_columns(self._native.marginal(self._real_columns(chosen)), chosen)

    def conditional(self, columns: Columns, values: ArrayLike) -> Self:
        """The model of the other columns, given that `columns` have these values."""
        given = self._positions(columns)
        regression = self._native.regression(self._real_columns(given))
        point = self._given_rows(values, given).ravel().tolist()
        others = sorted(set(range(self._width)) - set(given))
        return self._of_columns(regression.conditional(point), others)

    def regress(self, columns: Columns, x: ArrayLike) -> Floats:
        """E[other columns | `columns` = x] for each row of `x`."""
        given = self._positions(columns)
        regression = self._native.regression(self._real_columns(given))
        predicted: Floats = self._from_real(regression.predict(self._given_rows(x, given)))
        return predicted

    def _given_rows(self, x: ArrayLike, given: list[int]) -> Floats:
        return self._rows(_by_name(x, self._names_of(given)), len(given))

    def _names_of(self, columns: list[int]) -> list[str] | None:
        names = self._feature_names
        return None if names is None else [names[column] for column in columns]

    def _positions(self, columns: Columns) -> list[int]:
        known = {name: position for position, name in enumerate(self._feature_names or ())}

        def position(column: Any) -> int:
            if not isinstance(column, str):
                index = as_count(column, "a column", -self._width)
                return index + self._width if index < 0 else index
            if column not in known:
                raise ValueError(f"the model has no column named {str(column)!r}")
            return known[column]

        return [position(column) for column in np.atleast_1d(np.asarray(columns, object))]

    def _of_columns(self, native: _core.Gmm, columns: list[int]) -> Self:
        return cast(Self, self._wrap(native, self._names_of(columns)))

    def to_diag(self) -> "DiagGmm":
        """The model with every correlation dropped."""
        return cast(DiagGmm, self._derive(self._native.with_structure(self._structure("diag"))))

    def to_full(self) -> "FullGmm":
        """The same density with unconstrained covariance matrices."""
        return cast(FullGmm, self._derive(self._native.with_structure(self._structure("full"))))

    def __repr__(self) -> str:
        blocks = f", blocks={self.blocks}" if self.blocks else ""
        sizes = f"n_components={self.n_components}, n_features={self.n_features}"
        return f"<{type(self).__name__} {sizes}, covariance={self.covariance!r}{blocks}>"

    def _to_record(self) -> Record:
        fields = {
            "covariance": self._native.structure[0],
            "blocks": self.blocks,
            "feature_names": self._feature_names,
            "history": self._history and self._history._fields(),
        }
        return Record(fields, dict(zip(self._ARRAYS, self._parameters, strict=True)))

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        fields, arrays = record
        parameters = (arrays[name] for name in cls._ARRAYS)
        native = build(fields["covariance"], fields["blocks"], *parameters)
        history = fields["history"] and History._from_fields(fields["history"])
        return cast(Self, cls._wrap(native, fields["feature_names"], history or None))


class DiagGmm(Gmm):
    """A mixture with diagonal covariances: weights (K,), means (K, D) and variances (K, D).

    With `covariance="spherical"`, the variances may be (K,).
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike,
        *,
        covariance: Literal["diag", "spherical"] = "diag",
        feature_names: Sequence[str] | None = None,
    ) -> None:
        if covariance not in ("diag", "spherical"):
            raise ValueError(f"a DiagGmm is 'diag' or 'spherical', not {covariance!r}")
        centres = as_doubles(means, "means", 2)
        spreads = as_doubles(variances, "variances", *((2,) if covariance == "diag" else (1, 2)))
        if spreads.ndim == 1:
            spreads = np.repeat(spreads[:, None], centres.shape[1], axis=1)
        self._adopt(
            normalised(build(covariance, None, weights, centres, spreads)), feature_names, None
        )

    @property
    def variances(self) -> Doubles:
        """Shape (K, D)."""
        return self._parameters[2]

    @property
    def inv_vars(self) -> Doubles:
        """Kaldi's 1 / σ², of shape (K, D)."""
        return 1 / self.variances

    @property
    def means_invvars(self) -> Doubles:
        """Kaldi's μ / σ², of shape (K, D)."""
        return self.means / self.variances


class FullGmm(Gmm):
    """A mixture with covariance matrices: weights (K,), means (K, D) and covariances (K, D, D).

    With `covariance="tied"`, the covariances may be one (D, D) matrix. `blocks` gives the sizes of
    the blocks of a block-diagonal (`"full"`) or a block-wise diagonal (`"diag"`) structure.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        covariance: Literal["full", "tied", "diag"] = "full",
        blocks: Sequence[int] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        centres = as_doubles(means, "means", 2)
        matrices = as_doubles(
            covariances, "covariances", *((2, 3) if covariance == "tied" else (3,))
        )
        if matrices.ndim == 2:
            matrices = np.repeat(matrices[None], len(centres), axis=0)
        native = build(covariance, blocks, weights, centres, matrices)
        if not native.is_full:
            raise ValueError(f"a FullGmm cannot be {covariance!r}; use a DiagGmm")
        self._adopt(normalised(native), feature_names, None)

    @property
    def covariances(self) -> Doubles:
        """Shape (K, D, D)."""
        return self._parameters[2]

    @property
    def variances(self) -> Doubles:
        """The diagonals of the covariances: (K, D)."""
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @property
    def inv_covars(self) -> Doubles:
        """Kaldi's Σ⁻¹, of shape (K, D, D)."""
        whitening = self._native.whitening().reshape(self.covariances.shape)
        return whitening.transpose(0, 2, 1) @ whitening

    @property
    def means_invcovars(self) -> Doubles:
        """Kaldi's Σ⁻¹ μ, of shape (K, D)."""
        return (self.inv_covars @ self.means[:, :, None])[:, :, 0]


def as_structure(
    covariance: str, blocks: Sequence[int] | None, is_complex: bool = False
) -> _Structure:
    sizes = None if blocks is None else [as_count(size, "a block's size") for size in blocks]
    return "complex " * is_complex + str(covariance), sizes


def build(
    covariance: str,
    blocks: Sequence[int] | None,
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
) -> _core.Gmm:
    """A core model. Its weights need not sum to 1, since those in Kaldi's files may not."""
    centres, spreads = as_doubles(means, "means", 2), as_doubles(covariances, "covariances", 2, 3)
    k, d = centres.shape
    if spreads.shape != (k, d, d)[: spreads.ndim]:
        wanted = (k, d, d)[: spreads.ndim]
        raise ValueError(
            f"means of shape {(k, d)} need covariances of shape {wanted}, not {spreads.shape}"
        )
    flat = spreads.reshape(k, d ** (spreads.ndim - 1))
    return _core.Gmm(
        as_structure(covariance, blocks), as_doubles(weights, "weights", 1), centres, flat
    )


def normalised(native: _core.Gmm) -> _core.Gmm:
    total = native.weights().sum()
    if abs(total - 1) > _WEIGHT_SUM_TOLERANCE:
        raise ValueError(f"the weights must sum to 1, not {total:.6g}")
    return native


def _by_name(x: Any, names: Sequence[str] | None) -> Any:
    """These columns of a table or of a labelled row. Anything else stays as it is."""
    if not names or (type(x) is np.ndarray and x.dtype.names is None):
        return x
    from ..data.columns import Choice, is_frame

    if hasattr(x, "to_frame") and not is_frame(x) and any(name in x for name in names):
        x = x.to_frame().T
    return Choice(names=tuple(names)).rows(x)[0] if is_frame(x) else x


def _by_row(values: Floats, lists: Selection | None) -> Floats:
    """Gives the values for lists of one length a row each."""
    return values.reshape(-1, lists[1]) if lists and isinstance(lists[1], int) else values
