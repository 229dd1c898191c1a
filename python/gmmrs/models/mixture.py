"""A model's parameters and columns: all that statistics and updates need to know of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, Floats, as_count, as_rows, frozen
from .building import COMPLEX, Structure
from .history import History

Columns = Sequence[int | str] | int | str


class Parameters(NamedTuple):
    """As the core holds them, which for a complex model is in pairs of real columns."""

    weights: Doubles
    means: Doubles
    covariances: Doubles


class Mixture:
    """K weighted Gaussians in D columns, held by the core. `Gmm` adds what they can do."""

    is_complex = False

    _native: _core.Gmm
    _history: History | None
    _feature_names: tuple[str, ...] | None

    def _adopt(
        self, native: _core.Gmm, names: Sequence[str] | None, history: History | None
    ) -> None:
        self._native = native
        self._history = history
        self._width = native.shape[1] // (2 if self.is_complex else 1)
        self._feature_names = None if names is None else tuple(map(str, names))
        if names is not None and not len(set(names)) == len(names) == self._width:
            raise ValueError(f"a model of {self._width} columns needs as many distinct names")

    def _derive(self, native: _core.Gmm) -> Self:
        """Another model of the same kind and columns."""
        raise NotImplementedError

    @property
    def n_components(self) -> int:
        return self._native.shape[0]

    @property
    def n_features(self) -> int:
        return self._width

    @property
    def n_parameters(self) -> int:
        """The free parameters, given the structure and any components that its fit froze."""
        return self._native.n_parameters(len(self._history.frozen) if self._history else 0)

    @property
    def covariance(self) -> str:
        """The name of the structure, such as "diag" or "full"."""
        return self._structure.name.removeprefix(COMPLEX)

    @property
    def blocks(self) -> tuple[int, ...] | None:
        sizes = self._structure.blocks
        return None if sizes is None else tuple(sizes)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns, if the model was fitted on a table."""
        return self._feature_names

    @property
    def history(self) -> History | None:
        """The course of the fit that gave this model, if one did."""
        return self._history

    @property
    def weights(self) -> Doubles:
        """Shape (K,)."""
        return self._parameters.weights

    @property
    def means(self) -> Doubles:
        """Shape (K, D)."""
        return self._parameters.means

    @property
    def _structure(self) -> Structure:
        return Structure(*self._native.structure)

    @cached_property
    def _parameters(self) -> Parameters:
        native = self._native
        k, d = native.shape
        covariances = native.covariances().reshape((k, d, d) if native.is_full else (k, d))
        return Parameters(frozen(native.weights()), frozen(native.means()), frozen(covariances))

    def __repr__(self) -> str:
        blocks = f", blocks={self.blocks}" if self.blocks else ""
        sizes = f"n_components={self.n_components}, n_features={self.n_features}"
        return f"<{type(self).__name__} {sizes}, covariance={self.covariance!r}{blocks}>"

    def _rows(self, x: ArrayLike, width: int | None = None, *, missing: bool = False) -> Floats:
        """`x` as the core takes it, with the model's columns or with `width` of them."""
        if not width:
            x = by_name(x, self._feature_names, missing=missing)
        return as_rows(x, width or self._width)

    def _from_real(self, rows: Floats) -> Any:
        """The inverse of `_rows`, for which a complex model has work to do."""
        return rows

    def _real_columns(self, columns: list[int]) -> list[int]:
        return columns

    def _names_of(self, columns: list[int]) -> list[str] | None:
        names = self._feature_names
        return None if names is None else [names[column] for column in columns]

    def column_positions(self, columns: Columns) -> list[int]:
        """Where these columns are, given by name or by position."""
        known = {name: position for position, name in enumerate(self._feature_names or ())}

        def position(column: Any) -> int:
            if not isinstance(column, str):
                index = as_count(column, "a column", -self._width)
                return index + self._width if index < 0 else index
            if column not in known:
                raise ValueError(f"the model has no column named {str(column)!r}")
            return known[column]

        return [position(column) for column in np.atleast_1d(np.asarray(columns, object))]


def by_name(x: Any, names: Sequence[str] | None, *, missing: bool = False) -> Any:
    """These columns of a table or of a labelled row. Anything else stays as it is."""
    is_plain_array = type(x) is np.ndarray and x.dtype.names is None
    if is_plain_array or (type(x) is list and not missing):
        return x
    from ..data.frames import model_rows

    return model_rows(x, names, missing=missing)
