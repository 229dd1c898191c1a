"""Turning what users pass into what the core takes."""

import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import RowError
from .records import public

Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Indices: TypeAlias = NDArray[np.int64]

Array = TypeVar("Array", bound=NDArray[Any])

_FLOATS = _SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Data(NamedTuple):
    """Rows, and what comes with each, as the core takes them."""

    rows: Floats
    weights: Doubles | None = None
    labels: Indices | None = None
    """The component of each row, or -1 where it is unknown."""
    missing: bool = False
    """Whether NaN is a missing cell, and no error."""


def is_lazy(values: object) -> bool:
    """Whether `values` is a Dask collection."""
    return hasattr(values, "__dask_graph__")


def as_floats(values: ArrayLike, name: str) -> Floats:
    """`values` as aligned float32 if they are float32, else as float64. Floats are not copied."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} must be dense; call .toarray() on a sparse matrix")
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and values.mask.any():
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


def as_complex(values: ArrayLike) -> Complexes:
    """`values` as aligned complex64 if their parts are float32, else as complex128."""
    parts = as_floats(np.real(values), "the data")
    return np.require(values, np.result_type(parts, np.complex64), ["A", "E"])


def paired(rows: NDArray[Any]) -> Floats:
    """Complex rows as real ones of twice the width, and real rows as they are."""
    return np.ascontiguousarray(rows).view(rows.real.dtype) if rows.dtype.kind == "c" else rows


def is_ready(x: Any) -> bool:
    """Whether `x` is an array of real numbers that the core can read as they are."""
    return type(x) is np.ndarray and x.dtype in _FLOATS and x.flags.aligned


def as_rows(x: Any, n_features: int = 1, *, is_complex: bool = False) -> NDArray[Any]:
    """`x` as (N, D). A vector is a column if `n_features` is 1, and otherwise one row."""
    rows: NDArray[Any] = x
    if is_complex:
        rows = as_complex(x)
    elif not is_ready(x):
        rows = as_floats(x, "the data")
    if rows.ndim > 2:
        raise ValueError(f"the data must have shape (rows, columns), not {rows.shape}")
    if rows.ndim < 2:
        rows = rows.reshape((-1, 1) if n_features == 1 or not rows.size else (1, -1))
    # The core would number the two parts of each complex number as two columns.
    if is_complex and not (finite := np.isfinite(rows)).all():
        row, column = np.argwhere(~finite)[0].tolist()
        raise RowError(row, f", column {column} is {rows[row, column]}, which is not finite")
    return rows


def as_data(x: ArrayLike, weights: ArrayLike | None, n_features: int = 1) -> Data:
    """Rows with their optional weights."""
    shares = None if weights is None else as_doubles(weights, "weights", 1)
    return Data(as_rows(x, n_features), shares)


def as_indices(values: ArrayLike, name: str) -> Indices:
    """`values` as contiguous int64, which they must be without rounding."""
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {array.dtype}")
    return np.require(array, np.int64, ["C", "A"])


@public
class Ragged(NamedTuple):
    """Lists of different lengths: row i has `components[offsets[i]:offsets[i + 1]]`."""

    components: NDArray[np.integer[Any]]
    offsets: Indices


SelectionLike: TypeAlias = ArrayLike | Sequence[Sequence[int]] | Ragged


class Selection(NamedTuple):
    """A list of components for each row, as the core takes them."""

    components: Indices
    """All the lists, end to end."""
    bounds: Indices | int
    """Their offsets, or the length of each if they have but one."""


def as_selection(selection: SelectionLike) -> Selection:
    if isinstance(selection, Ragged):
        return Selection(*(as_indices(part, "the selection") for part in selection))
    if isinstance(selection, list | tuple) and len({np.size(each) for each in selection}) > 1:
        lists = [as_indices(each, "the selection").ravel() for each in selection]
        return Selection(np.concatenate(lists), np.cumsum([0, *map(len, lists)], dtype=np.int64))
    table = as_indices(selection, "the selection")
    if table.ndim not in (1, 2):
        raise ValueError(f"the selection must have shape (rows, components), not {table.shape}")
    return Selection(table.ravel(), table.shape[1] if table.ndim == 2 else 1)


def as_posteriors(posteriors: Any) -> Doubles | None:
    """A weight for each entry of a selection, end to end."""
    if isinstance(posteriors, list | tuple) and len({np.size(each) for each in posteriors}) > 1:
        return np.concatenate([as_doubles(each, "posteriors", 1) for each in posteriors])
    return None if posteriors is None else as_doubles(posteriors, "posteriors", 1, 2).ravel()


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


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array
