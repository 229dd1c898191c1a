"""Where rows come from."""

import os
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Data, as_data
from ..errors import about

DataLike: TypeAlias = ArrayLike | str | os.PathLike[str]


class HasColumns(Protocol):
    """A model or a source, whose columns another source must match."""

    @property
    def n_features(self) -> int: ...

    @property
    def feature_names(self) -> tuple[str, ...] | None: ...


@dataclass(frozen=True)
class ArraySource:
    """Rows in memory, which the core reads without calling back."""

    data: Data
    feature_names: tuple[str, ...] | None = None

    @property
    def n_features(self) -> int:
        return int(self.data[0].shape[1])

    def for_core(self) -> Data:
        return self.data


def open_source(
    data: DataLike, weights: ArrayLike | None = None, like: HasColumns | None = None
) -> ArraySource:
    if isinstance(data, str | os.PathLike):
        with about(os.fspath(data)):
            data = np.lib.format.open_memmap(data, mode="r")
    return ArraySource(
        as_data(data, weights, like.n_features if like else 1), like.feature_names if like else None
    )
