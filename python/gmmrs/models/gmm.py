"""The models. They never change once built, so any number of threads can share one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import upward
from .._base.arrays import Doubles, Floats, Indices, as_count, as_doubles, as_seed
from .._base.records import Record, Saveable, to_plain
from .building import COMPLEX, as_structure, build, normalised
from .history import History
from .imputing import Imputing
from .mixture import Columns, Parameters, by_name
from .summary import Summary, summarise
from .update import Prior

if TYPE_CHECKING:
    from ..data.dataset import DataLike


class Gmm(Imputing, Saveable):
    """What `DiagGmm` and `FullGmm` share: K weighted Gaussians in D dimensions.

    Rows `x` are any real array-like of shape (N, D), or any other data that `Trainer` takes, such
    as a file's name. float32 rows give float32 results, and all others float64. A table's columns
    are picked by name, and a Dask collection gives a lazy result. A `selection` limits each row to
    its own list of components. With `missing=True`, NaN or a null is a missing cell, and a row is
    scored by the marginal of the cells that it has.
    """

    _ARRAYS = Parameters._fields
    _CLASSES: ClassVar[dict[str, type[Gmm]]] = {}

    def __init_subclass__(cls, holds: str | None = None) -> None:
        """Makes `cls` the class of every "diagonal", "full" or "complex" model."""
        super().__init_subclass__()
        if holds:
            cls._CLASSES[holds] = cls

    @staticmethod
    def _wrap(
        native: _core.Gmm, names: Sequence[str] | None = None, history: History | None = None
    ) -> DiagGmm | FullGmm:
        """The model of the class that suits `native`. A `ComplexGmm` passes for one of these."""
        kind = Gmm._CLASSES["full" if native.is_full else "diagonal"]
        if native.structure[0].startswith(COMPLEX):
            kind = Gmm._CLASSES["complex"]
        gmm = kind.__new__(kind)
        gmm._adopt(native, names, history)
        return cast("DiagGmm | FullGmm", gmm)

    def _derive(self, native: _core.Gmm) -> Self:
        return cast(Self, self._wrap(native, self._feature_names))

    @staticmethod
    def from_parameters(
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        covariance: str,
        blocks: Sequence[int] | None = None,
        feature_names: Sequence[str] | None = None,
        history: History | None = None,
    ) -> DiagGmm | FullGmm:
        """A real model of any structure, from another program's parameters as they are.

        `covariances` are (K, D) or (K, D, D), and the weights need not sum to 1.
        """
        native = build(covariance, blocks, weights, means, covariances)
        return Gmm._wrap(native, feature_names, history)

    @property
    def gconsts(self) -> Doubles:
        """Kaldi's constant terms, which are the components' log-likelihoods at the origin: (K,)."""
        origin = np.zeros((1, self._width))
        return np.asarray(self.component_log_likelihood(origin)[0], np.float64)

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
        drawn: Doubles = self._from_real(rows)
        return (drawn, labels) if return_labels else drawn

    def adapt(
        self,
        x: DataLike,
        relevance: float | Prior = 16.0,
        update: str = "m",
        *,
        weights: ArrayLike | None = None,
        max_iter: int = 1,
        missing: bool = False,
    ) -> Self:
        """This model moved towards the rows by MAP, with itself as the prior in every pass.

        `relevance` is the relevance factor, or a `Prior` for Kaldi's or SPTK's strengths.
        """
        prior = relevance if isinstance(relevance, Prior) else Prior(relevance=relevance)
        adapted: Self = upward.fit(
            x,
            weights,
            init=self,
            prior=prior,
            update=update,
            max_iter=max_iter,
            tol=0.0,
            missing=missing,
        )
        return adapted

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
        chosen = self.column_positions(columns)
        return self._of_columns(self._native.marginal(self._real_columns(chosen)), chosen)

    def conditional(self, columns: Columns, values: ArrayLike) -> Self:
        """The model of the other columns, given that `columns` have these values."""
        given = self.column_positions(columns)
        regression = self._native.regression(self._real_columns(given))
        point = self._given_rows(values, given).ravel().tolist()
        others = sorted(set(range(self._width)) - set(given))
        return self._of_columns(regression.conditional(point), others)

    def regress(self, columns: Columns, x: ArrayLike) -> Floats:
        """E[other columns | `columns` = x] for each row of `x`."""
        given = self.column_positions(columns)
        regression = self._native.regression(self._real_columns(given))
        predicted: Floats = self._from_real(regression.predict(self._given_rows(x, given)))
        return predicted

    def _given_rows(self, x: ArrayLike, given: list[int]) -> Floats:
        return self._rows(by_name(x, self._names_of(given)), len(given))

    def _of_columns(self, native: _core.Gmm, columns: list[int]) -> Self:
        return cast(Self, self._wrap(native, self._names_of(columns)))

    def with_structure(
        self, covariance: str, blocks: Sequence[int] | None = None
    ) -> DiagGmm | FullGmm:
        """The nearest model of another structure, named as for `Trainer`."""
        structure = as_structure(covariance, blocks, self.is_complex)
        return self._wrap(self._native.with_structure(structure), self._feature_names)

    def to_diag(self) -> DiagGmm:
        """The model with every correlation dropped."""
        return cast(DiagGmm, self.with_structure("diag"))

    def to_full(self) -> FullGmm:
        """The same density with unconstrained covariance matrices."""
        return cast(FullGmm, self.with_structure("full"))

    def with_feature_names(self, names: Sequence[str] | None) -> Self:
        """The same model with other names for its columns, or with none."""
        return cast(Self, self._wrap(self._native, names, self._history))

    def with_history(self, history: History | None) -> Self:
        """The same model with another record of its fit, or with none."""
        return cast(Self, self._wrap(self._native, self._feature_names, history))

    def summary(self) -> Summary:
        """What `gmmrs info` prints: the sizes, the fit and its repairs, and the components."""
        return summarise(self, cast("DiagGmm | FullGmm", self).variances)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _to_record(self) -> Record:
        fields = {
            "covariance": self._structure.name,
            "blocks": self.blocks,
            "feature_names": self._feature_names,
            "history": to_plain(self._history),
        }
        return Record(fields, self._parameters._asdict())

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        fields, arrays = record
        name = fields["covariance"]
        native = build(
            name.removeprefix(COMPLEX),
            fields["blocks"],
            arrays["weights"],
            arrays["means"],
            arrays["covariances"],
            is_complex=name.startswith(COMPLEX),
            was_saved=True,
        )
        history = History._from_fields(fields["history"]) if fields["history"] else None
        return cast(Self, cls._wrap(native, fields["feature_names"], history))


class DiagGmm(Gmm, holds="diagonal"):
    """A mixture with diagonal covariances: weights (K,), means (K, D) and variances (K, D).

    With `covariance="spherical"`, the variances may be (K,). It may also be one of mclust's "EII"
    to "VVI", which the variances must then obey.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike,
        *,
        covariance: str = "diag",
        feature_names: Sequence[str] | None = None,
    ) -> None:
        centres = as_doubles(means, "means", 2)
        ranks = (1, 2) if covariance in ("spherical", "VII", "EII") else (2,)
        spreads = as_doubles(variances, "variances", *ranks)
        if spreads.ndim == 1:
            spreads = np.repeat(spreads[:, None], centres.shape[1], axis=1)
        if covariance not in ("diag", "spherical") and not str(covariance).endswith("I"):
            raise ValueError(
                f"a DiagGmm is 'diag' or 'spherical', or one of EII to VVI, not {covariance!r}"
            )
        native = build(covariance, None, weights, centres, spreads)
        self._adopt(normalised(native), feature_names, None)

    @property
    def variances(self) -> Doubles:
        """Shape (K, D)."""
        return self._parameters.covariances

    @property
    def precision_factors(self) -> Doubles:
        """1 / σ, of shape (K, D)."""
        return self._native.whitening()

    @property
    def inv_vars(self) -> Doubles:
        """Kaldi's 1 / σ², of shape (K, D)."""
        return 1 / self.variances

    @property
    def means_invvars(self) -> Doubles:
        """Kaldi's μ / σ², of shape (K, D)."""
        return self.means / self.variances


class FullGmm(Gmm, holds="full"):
    """A mixture with covariance matrices: weights (K,), means (K, D) and covariances (K, D, D).

    With `covariance="tied"`, the covariances may be one (D, D) matrix. `blocks` gives the sizes of
    the blocks of a block-diagonal (`"full"`) or a block-wise diagonal (`"diag"`) structure.
    `covariance` may also be one of mclust's "EEE" to "VVV", which the matrices must then obey.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        covariance: str = "full",
        blocks: Sequence[int] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        centres = as_doubles(means, "means", 2)
        ranks = (2, 3) if covariance in ("tied", "EEE") else (3,)
        matrices = as_doubles(covariances, "covariances", *ranks)
        if matrices.ndim == 2:
            matrices = np.repeat(matrices[None], len(centres), axis=0)
        native = build(covariance, blocks, weights, centres, matrices)
        if not native.is_full:
            raise ValueError(f"a FullGmm cannot be {covariance!r}; use a DiagGmm")
        self._adopt(normalised(native), feature_names, None)

    @property
    def covariances(self) -> Doubles:
        """Shape (K, D, D)."""
        return self._parameters.covariances

    @property
    def variances(self) -> Doubles:
        """The diagonals of the covariances: (K, D)."""
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @property
    def precision_factors(self) -> Doubles:
        """Upper triangular U with U Uᵀ = Σ⁻¹, of shape (K, D, D)."""
        return self._native.whitening().reshape(self.covariances.shape).transpose(0, 2, 1)

    @property
    def inv_covars(self) -> Doubles:
        """Kaldi's Σ⁻¹, of shape (K, D, D)."""
        factors = self.precision_factors
        return factors @ factors.transpose(0, 2, 1)

    @property
    def means_invcovars(self) -> Doubles:
        """Kaldi's Σ⁻¹ μ, of shape (K, D)."""
        return (self.inv_covars @ self.means[:, :, None])[:, :, 0]
