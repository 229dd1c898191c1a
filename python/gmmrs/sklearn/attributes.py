"""Converting between a native model and scikit-learn's fitted attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from .. import _core
from .._base.arrays import Doubles, Floats, as_doubles
from .._base.errors import about
from ..models.gmm import DiagGmm, FullGmm, Gmm, build

COVARIANCES, FACTORS = "covariances_", "precisions_cholesky_"
WATCHED = ("weights_", "means_", COVARIANCES, FACTORS)

# Which of the axes of a native model's (K, D) or (K, D, D) scikit-learn keeps.
_AXES = {"spherical": "k", "diag": "kd", "tied": "dd", "full": "kdd"}
# How far rounding to float32 may move a mean or a spread, in standard deviations.
_ROUNDING = 2e-3


def expanded(kind: str, name: str, values: ArrayLike, shape: Sequence[int]) -> Doubles:
    """Covariances or their factors in scikit-learn's shape, as one for each component."""
    if kind not in _AXES:
        raise ValueError(f"covariance_type must be one of {', '.join(_AXES)}, not {kind!r}")
    k, d = shape
    wanted = tuple(k if axis == "k" else d for axis in _AXES[kind])
    array = as_doubles(values, name, 0, 1, 2, 3)
    if array.shape != wanted:
        raise ValueError(f"{name} of a {kind!r} model must have shape {wanted}, not {array.shape}")
    if kind == "spherical":
        return np.broadcast_to(array[:, None], (k, d))
    return np.broadcast_to(array, (k, d, d)) if kind == "tied" else array


def covariances_from_factors(factors: Floats) -> Doubles:
    """The covariances whose inverses are U Uᵀ, for factors U of either triangle."""
    with np.errstate(all="ignore"):
        if factors.ndim == 2:
            return np.asarray(1 / factors**2)
        # Equal row norms keep the pivoting independent of the units of the columns.
        norms = np.linalg.norm(factors, axis=2)
        roots = np.linalg.inv(factors / norms[:, :, None]) / norms[:, None, :]
        return np.asarray(roots.transpose(0, 2, 1) @ roots)


def covariances_from_precisions(precisions: Doubles) -> Doubles:
    return (
        1 / precisions
        if precisions.ndim == 2
        else covariances_from_factors(np.linalg.cholesky(precisions))
    )


def read(kind: str, attributes: Mapping[str, Any], source: str) -> DiagGmm | FullGmm:
    """The model that the attributes describe, with its covariances taken from `source`."""
    missing = [name for name in ("weights_", "means_", source) if attributes.get(name) is None]
    if missing:
        raise NotFittedError(f"the estimator has no {' or '.join(missing)}; fit it or assign them")
    means = as_doubles(attributes["means_"], "means_", 2)
    spreads = expanded(kind, source, attributes[source], means.shape)
    with about(f"weights_, means_ and {source}"):
        covariances = covariances_from_factors(spreads) if source == FACTORS else spreads
        native = build(kind, None, attributes["weights_"], means, covariances)
    return Gmm._wrap(native, attributes.get("feature_names_in_"))


def write(gmm: Gmm, dtype: np.dtype[Any]) -> tuple[_core.Gmm, dict[str, Floats]]:
    """The attributes of `gmm`, and the model that they describe exactly.

    They are float32 if `dtype` is, unless that would damage the model, as it would one with tight
    clusters far from the origin or nearly singular covariances.
    """
    single = _in_float32(gmm._native) if dtype == np.float32 else None
    return single or (gmm._native, _attributes(gmm._native, np.float64))


def _in_float32(exact: _core.Gmm) -> tuple[_core.Gmm, dict[str, Floats]] | None:
    with np.errstate(over="ignore", under="ignore"):
        parameters = (exact.weights(), exact.means(), exact.covariances())
        weights, means, covariances = (p.astype(np.float32).astype(np.float64) for p in parameters)
        try:
            rounded = _core.Gmm(exact.structure, weights, means, covariances)
        except ValueError:
            return None
        attributes = _attributes(rounded, np.float32)
    before, after, shift = _factors(exact), _factors(rounded), means - parameters[1]
    if exact.is_full:
        shift = np.einsum("kd,kde->ke", shift, before)
        before, after = (np.diagonal(factors, axis1=1, axis2=2) for factors in (before, after))
    else:
        shift *= before
    damage = max(np.abs(shift).max(), np.abs(after / before - 1).max())
    harmless = damage <= _ROUNDING and np.isfinite(attributes["precisions_"]).all()
    return (rounded, attributes) if harmless else None


def _factors(native: _core.Gmm) -> Doubles:
    """Upper triangular U, with U Uᵀ the inverse of each covariance."""
    (k, d), whitening = native.shape, native.whitening()
    return whitening.reshape(k, d, d).transpose(0, 2, 1) if native.is_full else whitening


def _attributes(native: _core.Gmm, dtype: type[np.floating[Any]]) -> dict[str, Floats]:
    kept: Any = {"spherical": np.s_[:, 0], "tied": np.s_[0]}.get(native.structure[0], np.s_[:])
    every = _factors(native)
    factors = every[kept]
    values = {
        "weights_": native.weights(),
        "means_": native.means(),
        COVARIANCES: native.covariances().reshape(every.shape)[kept],
        FACTORS: factors,
        "precisions_": factors @ factors.swapaxes(-1, -2) if native.is_full else factors**2,
    }
    return {name: np.array(value, dtype, order="C") for name, value in values.items()}


class _Imprint(NamedTuple):
    """An array's content, to tell later whether it has been replaced or changed in place."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    content: bytearray


def _imprint(value: ArrayLike | None) -> _Imprint | None:
    if value is None:
        return None
    array = np.asarray(value)
    # The bytes of an array of objects are only addresses.
    array = array.astype(np.float64) if array.dtype.hasobject else array
    return _Imprint(array.shape, array.dtype, bytearray(array.tobytes()))


def _unchanged(value: Any, imprint: _Imprint | None) -> bool:
    plain = type(value) is np.ndarray and value.flags.c_contiguous
    if imprint and plain and value.dtype == imprint.dtype:
        # This is one memcmp with no copy, which matters to a caller who scores single rows.
        return bool(value.shape == imprint.shape and imprint.content == value.data)
    return _imprint(value) == imprint


class Mirror(NamedTuple):
    """A native model, and the attributes as they were when it matched them."""

    model: DiagGmm | FullGmm
    source: str
    imprints: tuple[_Imprint | None, ...]

    @classmethod
    def of(cls, model: DiagGmm | FullGmm, source: str, attributes: Mapping[str, Any]) -> "Mirror":
        return cls(model, source, tuple(_imprint(attributes.get(name)) for name in WATCHED))


def refreshed(mirror: Mirror | None, kind: str, attributes: Mapping[str, Any]) -> Mirror:
    """`mirror` itself, or a new one if a program has changed the attributes since.

    Of the covariances and the factors, the one that changed counts. If both did, the factors do,
    because scikit-learn scores with those alone.
    """
    imprints = mirror.imprints if mirror else (None,) * len(WATCHED)
    changed = [
        name
        for name, imprint in zip(WATCHED, imprints, strict=True)
        if not _unchanged(attributes.get(name), imprint)
    ]
    if mirror and not changed:
        return mirror
    preferred = [name for name in (FACTORS, COVARIANCES) if name in changed]
    choices = [*preferred, *([mirror.source] if mirror else []), FACTORS, COVARIANCES]
    source = next((name for name in choices if attributes.get(name) is not None), COVARIANCES)
    return Mirror.of(read(kind, attributes, source), source, attributes)
