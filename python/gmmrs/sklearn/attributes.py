"""Converting between a native model and scikit-learn's fitted attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.exceptions import NotFittedError

from .._base.arrays import Doubles, Floats, as_doubles
from .._base.errors import about
from ..models.gmm import DiagGmm, FullGmm, Gmm

COVARIANCES = "covariances_"
FACTORS = "precisions_cholesky_"

# Which of the axes of a native model's (K, D) or (K, D, D) scikit-learn keeps.
_AXES = {"spherical": "k", "diag": "kd", "tied": "dd", "full": "kdd"}
COVARIANCE_TYPES = tuple(_AXES)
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
    if precisions.ndim == 2:
        return 1 / precisions
    return covariances_from_factors(np.linalg.cholesky(precisions))


def best_authority(attributes: Mapping[str, Any], preferred: Sequence[str] = ()) -> str:
    """The attribute to take covariances from. scikit-learn scores with the factors alone."""
    choices = (*preferred, FACTORS, COVARIANCES)
    return next((name for name in choices if attributes.get(name) is not None), COVARIANCES)


def require(attributes: Mapping[str, Any], names: Sequence[str]) -> None:
    missing = [name for name in names if attributes.get(name) is None]
    if missing:
        raise NotFittedError(f"the estimator has no {' or '.join(missing)}; fit it or assign them")


def read(kind: str, attributes: Mapping[str, Any], authority: str) -> DiagGmm | FullGmm:
    """The model that the attributes describe, with its covariances taken from `authority`."""
    require(attributes, ("weights_", "means_", authority))
    means = as_doubles(attributes["means_"], "means_", 2)
    spreads = expanded(kind, authority, attributes[authority], means.shape)
    with about(f"weights_, means_ and {authority}"):
        covariances = covariances_from_factors(spreads) if authority == FACTORS else spreads
        model = Gmm.from_parameters(attributes["weights_"], means, covariances, covariance=kind)
    return model.with_feature_names(attributes.get("feature_names_in_"))


def write(gmm: DiagGmm | FullGmm, dtype: DTypeLike) -> tuple[DiagGmm | FullGmm, dict[str, Floats]]:
    """The model that the attributes of `gmm` describe exactly, and those attributes.

    They are float32 if `dtype` is, unless that would damage the model, as it would one with tight
    clusters far from the origin or nearly singular covariances.
    """
    single = _in_float32(gmm) if dtype == np.float32 else None
    return single or (gmm, _attributes(gmm, np.float64))


def _in_float32(exact: DiagGmm | FullGmm) -> tuple[DiagGmm | FullGmm, dict[str, Floats]] | None:
    with np.errstate(over="ignore", under="ignore"):
        try:
            rounded = Gmm.from_parameters(
                exact.weights.astype(np.float32),
                exact.means.astype(np.float32),
                _spreads(exact).astype(np.float32),
                covariance=exact.covariance,
                history=exact.history,
            )
        except ValueError:
            return None
        attributes = _attributes(rounded, np.float32)
    harmless = _damage(exact, rounded) <= _ROUNDING and np.isfinite(attributes["precisions_"]).all()
    return (rounded, attributes) if harmless else None


def _damage(exact: DiagGmm | FullGmm, rounded: DiagGmm | FullGmm) -> float:
    """The largest change of a mean or a spread, in standard deviations."""
    before = exact.precision_factors
    after = rounded.precision_factors
    shift = rounded.means - exact.means
    if isinstance(exact, FullGmm):
        shift = np.einsum("kd,kde->ke", shift, before)
        before = np.diagonal(before, axis1=1, axis2=2)
        after = np.diagonal(after, axis1=1, axis2=2)
    else:
        shift *= before
    return float(max(np.abs(shift).max(), np.abs(after / before - 1).max()))


def _spreads(gmm: DiagGmm | FullGmm) -> Doubles:
    return gmm.covariances if isinstance(gmm, FullGmm) else gmm.variances


def _attributes(gmm: DiagGmm | FullGmm, dtype: DTypeLike) -> dict[str, Floats]:
    kept: Any = {"spherical": np.s_[:, 0], "tied": np.s_[0]}.get(gmm.covariance, np.s_[:])
    factors = gmm.precision_factors[kept]
    is_full = isinstance(gmm, FullGmm)
    values = {
        "weights_": gmm.weights,
        "means_": gmm.means,
        COVARIANCES: _spreads(gmm)[kept],
        FACTORS: factors,
        "precisions_": factors @ factors.swapaxes(-1, -2) if is_full else factors**2,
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
    authority: str
    """The attribute that the covariances were taken from."""
    imprints: tuple[_Imprint | None, ...]

    @classmethod
    def of(
        cls,
        model: DiagGmm | FullGmm,
        authority: str,
        watched: Sequence[str],
        attributes: Mapping[str, Any],
    ) -> Self:
        return cls(model, authority, tuple(_imprint(attributes.get(name)) for name in watched))

    def plain(self) -> tuple[Any, ...]:
        """For a pickle, which should name no private class."""
        return self.model, self.authority, [each and tuple(each) for each in self.imprints]

    @classmethod
    def from_plain(cls, values: tuple[Any, ...]) -> Self:
        model, authority, imprints = values
        return cls(model, authority, tuple(each and _Imprint(*each) for each in imprints))


def stale_authority(
    mirror: Mirror | None, watched: Sequence[str], attributes: Mapping[str, Any]
) -> str | None:
    """Where to read the covariances from anew, or `None` if `mirror` still matches.

    Of the covariances and the factors, the one that changed counts. If both did, the factors do.
    """
    if mirror is None:
        return best_authority(attributes)
    changed = [
        name
        for name, imprint in zip(watched, mirror.imprints, strict=True)
        if not _unchanged(attributes.get(name), imprint)
    ]
    if not changed:
        return None
    preferred = [name for name in (FACTORS, COVARIANCES) if name in changed]
    return best_authority(attributes, [*preferred, mirror.authority])
