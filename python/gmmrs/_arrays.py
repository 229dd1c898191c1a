"""Turning what users pass into what the core takes."""

import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Data: TypeAlias = tuple[Floats, Doubles | None]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def as_floats(values: ArrayLike, name: str) -> Floats:
    """`values` as aligned float32 if they are float32, else as float64. Floats are not copied."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} must be dense; call .toarray() on a sparse matrix")
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        place = np.argwhere(np.ma.getmaskarray(values))[0]
        raise ValueError(f"{name} has a masked value at {tuple(place.tolist())}; fill or drop it")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"found {array.dtype}")
        single = array.dtype.kind == "f" and array.dtype.itemsize == 4
        array = array.astype(_SINGLE if single else _DOUBLE, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    return array if array.flags.aligned else array.copy()


def as_doubles(values: ArrayLike, name: str, *ranks: int) -> Doubles:
    """`values` as contiguous float64 with one of these numbers of axes."""
    array = as_floats(values, name)
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have {wanted} axes, not shape {array.shape}")
    return np.asarray(array, _DOUBLE, order="C")


def as_rows(x: ArrayLike, n_features: int = 1) -> Floats:
    """`x` as (N, D). A vector is a column if `n_features` is 1, and otherwise one row."""
    # A service that scores one frame at a time would spend a third of each call in the checks.
    ready = type(x) is np.ndarray and (x.dtype is _SINGLE or x.dtype is _DOUBLE)
    rows: Floats = x if ready and x.flags.aligned else as_floats(x, "the data")  # type: ignore[assignment, union-attr]
    if rows.ndim == 2:
        return rows
    if rows.ndim > 2:
        raise ValueError(f"the data must have shape (rows, columns), not {rows.shape}")
    return rows.reshape((-1, 1) if n_features == 1 or not rows.size else (1, -1))


def as_data(x: ArrayLike, weights: ArrayLike | None, n_features: int = 1) -> Data:
    """Rows with their optional weights."""
    return as_rows(x, n_features), None if weights is None else as_doubles(weights, "weights", 1)


def as_indices(values: ArrayLike, name: str) -> Indices:
    """`values` as contiguous int64, which they must be without rounding."""
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {array.dtype}")
    return np.require(array, np.int64, ["C", "A"])


class Ragged(NamedTuple):
    """Lists of different lengths: row i has `components[offsets[i]:offsets[i + 1]]`."""

    components: Indices
    offsets: Indices


SelectionLike: TypeAlias = ArrayLike | Sequence[Sequence[int]] | Ragged
Selection: TypeAlias = tuple[Indices, Indices | int]


def as_selection(selection: SelectionLike) -> Selection:
    """Every row's components end to end, and the length or the offsets of the lists."""
    if isinstance(selection, Ragged):
        components, offsets = (as_indices(part, "the selection") for part in selection)
        return components, offsets
    if isinstance(selection, list | tuple) and len({np.size(each) for each in selection}) > 1:
        lists = [as_indices(each, "the selection").ravel() for each in selection]
        return np.concatenate(lists), np.cumsum([0, *map(len, lists)], dtype=np.int64)
    table = as_indices(selection, "the selection")
    if table.ndim not in (1, 2):
        raise ValueError(f"the selection must have shape (rows, components), not {table.shape}")
    return table.ravel(), table.shape[1] if table.ndim == 2 else 1


def as_count(value: SupportsIndex, name: str, least: int = 1) -> int:
    """`value` as an integer of at least `least`, which the core can hold."""
    try:
        count = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None
    if not least <= count < 2**63:
        limit = f"at least {least}" if count < least else "below 2**63"
        raise ValueError(f"{name} must be {limit}, not {count}")
    return count


def as_seed(seed: int | None) -> int:
    """The seed itself, or a fresh one for `None`."""
    return int.from_bytes(os.urandom(7)) if seed is None else as_count(seed, "the seed", 0)


def frozen(array: Doubles) -> Doubles:
    array.flags.writeable = False
    return array
