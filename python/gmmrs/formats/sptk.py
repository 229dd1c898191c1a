"""SPTK's model files, which are bare floats: only their size hints at their shape.

Version 4 has float64 records of a weight, a mean and a covariance. Version 3 has float32, with all
the weights first and then records of a mean and a covariance.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats

_TYPES: dict[int, np.dtype[np.floating]] = {3: np.dtype(np.float32), 4: np.dtype(np.float64)}
# SPTK's own weights sum to 1 but for rounding and floors.
_WEIGHT_SUM_TOLERANCE = 1e-3


class Components(NamedTuple):
    weights: Floats
    means: Floats
    covariances: Floats
    """(K, D), or (K, D, D) in the full layout."""

    @property
    def is_plausible(self) -> bool:
        """Whether the numbers look like a trained model's, and not like misread bytes."""
        full = self.covariances.ndim == 3
        variances = np.diagonal(self.covariances, axis1=1, axis2=2) if full else self.covariances
        with np.errstate(all="ignore"):
            sums_to_one = abs(self.weights.sum(dtype=float) - 1) <= _WEIGHT_SUM_TOLERANCE
            return bool(sums_to_one and (self.weights >= 0).all() and (variances > 0).all())


def record_bytes(n_features: int, full: bool, version: int = 4) -> int:
    """The bytes of one component."""
    spread = n_features**2 if full else n_features
    return _TYPES[version].itemsize * (1 + n_features + spread)


def pack(components: Components, version: int) -> bytes:
    weights, means, covariances = components
    gaussians = np.column_stack([means, covariances.reshape(len(means), -1)])
    if version == 3:
        values = np.concatenate([weights, gaussians.ravel()])
    else:
        values = np.column_stack([weights, gaussians])
    with np.errstate(over="ignore"):
        return values.astype(_TYPES[version]).tobytes()


def unpack(data: bytes, n_features: int, full: bool, version: int) -> Components | None:
    """None unless the bytes are a whole number of components."""
    count, extra = divmod(len(data), record_bytes(n_features, full, version))
    if extra or not count:
        return None
    values = np.frombuffer(data, _TYPES[version])
    if version == 3:
        weights = values[:count]
        gaussians = values[count:].reshape(count, -1)
    else:
        weights = values.reshape(count, -1)[:, 0]
        gaussians = values.reshape(count, -1)[:, 1:]
    spreads = gaussians[:, n_features:]
    if full:
        # SPTK reads the lower triangle alone.
        lower = spreads.reshape(count, n_features, n_features)
        spreads = np.where(np.tri(n_features, dtype=bool), lower, lower.transpose(0, 2, 1))
    return Components(weights, gaussians[:, :n_features], spreads)
