"""Making a core model from arrays, and naming its structure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import as_count, as_doubles

# The core marks the structure of a complex model with this prefix.
COMPLEX = "complex "
# Admits weights that were stored in float32 or typed to four places.
_WEIGHT_SUM_TOLERANCE = 1e-3


class Structure(NamedTuple):
    """The constraint on a model's covariances, as the core takes it."""

    name: str
    blocks: Sequence[int] | None = None


def as_structure(
    covariance: str, blocks: Sequence[int] | None, is_complex: bool = False
) -> Structure:
    """The structure for a user's `covariance` and `blocks`."""
    if str(covariance).startswith(COMPLEX):
        raise ValueError(
            f"covariance cannot be {covariance!r}: the rows' dtype says whether they are complex, "
            f"so give {covariance.removeprefix(COMPLEX)!r}"
        )
    sizes = None if blocks is None else [as_count(size, "a block's size") for size in blocks]
    return Structure(COMPLEX * is_complex + str(covariance), sizes)


def build(
    covariance: str,
    blocks: Sequence[int] | None,
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    *,
    is_complex: bool = False,
    was_saved: bool = False,
) -> _core.Gmm:
    """A core model. Its weights need not sum to 1, since those in Kaldi's files may not.

    A model that `was_saved` is taken at its word on what its covariances share.
    """
    centres = as_doubles(means, "means", 2)
    spreads = as_doubles(covariances, "covariances", 2, 3)
    k, d = centres.shape
    wanted = (k, d, d)[: spreads.ndim]
    if spreads.shape != wanted:
        raise ValueError(
            f"means of shape {(k, d)} need covariances of shape {wanted}, not {spreads.shape}"
        )
    structure = as_structure(covariance, blocks, is_complex)
    flat = spreads.reshape(k, d ** (spreads.ndim - 1))
    return _core.Gmm(structure, as_doubles(weights, "weights", 1), centres, flat, was_saved)


def normalised(native: _core.Gmm) -> _core.Gmm:
    """The model, once its weights are known to sum to 1."""
    total = native.weights().sum()
    if abs(total - 1) > _WEIGHT_SUM_TOLERANCE:
        raise ValueError(f"the weights must sum to 1, not {total:.6g}")
    return native
