"""Mixtures of circularly symmetric complex Gaussians.

Such a Gaussian in D dimensions is a real one in 2D, with each number's two parts side by side, as
NumPy stores them. Its covariance C = A + iB becomes 2 x 2 blocks [[A, −B], [B, A]] / 2.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Complexes, Doubles, Floats, as_complex, as_rows, frozen, paired
from .building import build, normalised
from .gmm import Gmm

if TYPE_CHECKING:
    from ..data.dataset import DataLike

_TIMES_I = np.array([[0, -1], [1, 0]])


class ComplexGmm(Gmm, holds="complex"):
    """A mixture of densities exp(−(z − μ)ᴴ C⁻¹ (z − μ)) / det(πC), with complex means (K, D).

    `covariances` are Hermitian matrices (K, D, D), or real variances (K, D). The methods are those
    of every `Gmm`, on complex rows. Its `Stats` are those of the 2D real columns.
    """

    is_complex = True

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        covariance: Literal["diag", "spherical", "tied", "full"] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        centres = as_complex(means)
        spreads = as_complex(covariances)
        shapes = (centres.shape, centres.shape + centres.shape[1:])
        if centres.ndim != 2 or spreads.shape not in shapes:
            raise ValueError(
                "means of shape (K, D) need covariances of shape (K, D, D) or (K, D), "
                f"not {centres.shape} and {spreads.shape}"
            )
        if spreads.ndim == 3:
            real = np.kron(spreads.real, np.eye(2)) + np.kron(spreads.imag, _TIMES_I)
        elif spreads.imag.any():
            raise ValueError("variances must be real")
        else:
            real = np.repeat(spreads.real, 2, axis=1)
        kind = covariance or ("full" if spreads.ndim == 3 else "diag")
        native = build(kind, None, weights, paired(centres), real / 2, is_complex=True)
        self._adopt(normalised(native), feature_names, None)

    @property
    def means(self) -> Complexes:  # type: ignore[override]
        """Shape (K, D)."""
        return self._parameters.means.view(np.complex128)

    @property
    def covariances(self) -> Complexes:
        """E[(z − μ)(z − μ)ᴴ], of shape (K, D, D)."""
        real = self._parameters.covariances
        if real.ndim == 2:
            return frozen((self.variances[:, None] * np.eye(self.n_features)).astype(np.complex128))
        return frozen(2 * (real[:, ::2, ::2] + 1j * real[:, 1::2, ::2]))

    @property
    def variances(self) -> Doubles:
        """E|z − μ|², of shape (K, D)."""
        real = self._parameters.covariances
        return frozen(2 * (real if real.ndim == 2 else np.diagonal(real, 0, 1, 2))[:, ::2])

    def _rows(self, x: ArrayLike, width: int | None = None, *, missing: bool = False) -> Floats:
        if missing:
            raise ValueError("complex rows cannot have missing cells")
        width = width or self._width
        rows = as_rows(x, width, is_complex=True)
        if rows.shape[1] != width:
            raise ValueError(f"the data has {rows.shape[1]} columns, but the model has {width}")
        return paired(rows)

    def _from_real(self, rows: Floats) -> Any:
        return rows.view(np.result_type(rows, np.complex64))

    def _real_columns(self, columns: list[int]) -> list[int]:
        if max(columns, default=0) >= self._width:
            raise ValueError(
                f"there is no column {max(columns)} in a model of {self._width} columns"
            )
        return [2 * column + part for column in columns for part in (0, 1)]

    def mahalanobis(self, x: DataLike, *, missing: bool = False) -> Floats:
        """√((z − μ)ᴴ C⁻¹ (z − μ)) of each row and component: (N, K)."""
        return super().mahalanobis(x, missing=missing) * math.sqrt(0.5)
