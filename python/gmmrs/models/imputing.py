"""Filling the missing cells of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._base.arrays import Floats, as_seed, is_lazy
from .scoring import Scoring

if TYPE_CHECKING:
    from ..data.dataset import DataLike


class Imputing(Scoring):
    """The method of `Gmm` that fills rows."""

    def impute(
        self, x: DataLike, *, return_std: bool = False, draw: bool = False, seed: int | None = None
    ) -> Any:
        """The rows, with each missing cell at its expected value given the rest of its row.

        A data frame comes back as a frame, with all its other cells and columns as they were.
        Anything else gives an array of the model's columns, (N, D).

        Args:
            x: Rows in which NaN, a null or an empty cell is missing.
            return_std: Whether to give a pair, of which the second has the standard deviation of
                each missing cell, and 0 for the others.
            draw: Whether to draw each row's missing cells from their joint distribution instead.
                Repeated with other seeds, this is multiple imputation.
            seed: For `draw`. By default, a fresh one.
        """
        if draw and is_lazy(x):
            raise ValueError("draw needs rows in memory or in files; compute the Dask collection")
        if is_lazy(x) and hasattr(x, "map_partitions") and not return_std:
            return x.map_partitions(self.impute)
        next_seed = as_seed(seed) if draw else None

        def fill(model: _core.Gmm, rows: Floats, _: bool) -> Floats:
            nonlocal next_seed
            filled = model.impute(rows, next_seed)
            if next_seed is not None:
                # The next batch of a file must not repeat this one's noise.
                next_seed = int(np.random.default_rng(next_seed).integers(2**63))
            return filled

        if not return_std:
            return self._refilled(x, self._each_row(fill, x, missing=True))
        if not is_lazy(x) and not _is_table(x):
            # A stream can be read only once.
            x = self._all_rows(x, missing=True).rows
        filled = self.impute(x, draw=draw, seed=seed)
        deviations = self._each_row(
            lambda model, rows, _: model.hole_deviations(rows), x, missing=True
        )
        return filled, self._labelled_like(x, deviations)

    def _refilled(self, x: Any, filled: Floats) -> Any:
        if not _is_table(x):
            return filled
        from ..data.frames import with_holes_filled

        return with_holes_filled(x, self._feature_names, filled)

    def _labelled_like(self, x: Any, values: Floats) -> Any:
        """`values` as a frame of the model's columns, if `x` is a pandas frame."""
        if not _is_table(x) or not hasattr(x, "iloc") or x.ndim != 2:
            return values
        names = self._feature_names or (x.columns if x.shape[1] == values.shape[1] else None)
        return type(x)(values, x.index, names)


def _is_table(x: Any) -> bool:
    """Whether `x` is a data frame, a record array or a Series, in memory."""
    from ..data.frame_kinds import is_frame

    return not is_lazy(x) and (is_frame(x) or hasattr(x, "to_frame"))
