"""SPTK 4's model file, and with `version=3` SPTK 3's."""

import numpy as np

from .._base.arrays import as_count
from ..formats.sptk import Components, pack, record_bytes, unpack
from ..models.gmm import DiagGmm, FullGmm, Gmm

_FORMAT_NAMES = {3: "sptk3", 4: "sptk"}


def recognises(head: bytes) -> bool:
    """Never, since the file has no header."""
    return False


def encode(gmm: object, version: int = 4) -> bytes:
    if not isinstance(gmm, Gmm) or gmm.is_complex:
        raise ValueError(f"SPTK's format holds one real mixture, not a {type(gmm).__name__}")
    return pack(Components(*gmm._parameters), version)


def decode(
    data: bytes, n_features: int | None = None, covariance: str | None = None, version: int = 4
) -> DiagGmm | FullGmm:
    """`covariance` is the layout, "diag" or "full". It is needed only if the file fits both."""
    if n_features is None:
        raise ValueError("an SPTK file does not say how many features it has; give n_features")
    if covariance not in (None, "diag", "full"):
        raise ValueError(f"an SPTK file's covariance is 'diag' or 'full', not {covariance!r}")
    d = as_count(n_features, "n_features")
    readings = _readings(data, d, covariance, version)
    plausible = {layout: found for layout, found in readings.items() if found.is_plausible}
    if not plausible:
        check_version(data, d, version)
    elif version == 3:
        # Its weights come first, so where they reach 1 tells how many components there are.
        readings = plausible
    if not readings:
        sizes = (f"{record_bytes(d, n == 'full', version)} ({n})" for n in _layouts(d, covariance))
        raise ValueError(
            f"its {len(data)} bytes are no whole number of components of {d} features, "
            f"which take {' or '.join(sizes)} bytes each"
        )
    if len(readings) > 1:
        raise ValueError(
            f"the layout is ambiguous: the size fits {len(readings['diag'].weights)} diagonal and "
            f"{len(readings['full'].weights)} full components; give covariance as 'diag' or 'full'"
        )
    ((layout, components),) = readings.items()
    # A damaged number may be a signalling NaN, of which NumPy would warn before it is refused.
    with np.errstate(invalid="ignore"):
        return Gmm.from_parameters(*components, covariance=layout)


def check_version(data: bytes, n_features: int, version: int = 4) -> None:
    """Refuses what is plainly a model of the other version."""
    other = 3 if version == 4 else 4
    if any(found.is_plausible for found in _readings(data, n_features, None, other).values()):
        name = _FORMAT_NAMES[other]
        raise ValueError(
            f"this is a model of SPTK {other}, not of SPTK {version}; read it with "
            f"format={name!r}, or with gmmrs convert --from {name} --dim {n_features}"
        )


def _layouts(d: int, covariance: str | None) -> list[str]:
    if covariance:
        return [covariance]
    # In one dimension the two layouts are the same.
    return ["diag", "full"] if d > 1 else ["diag"]


def _readings(data: bytes, d: int, covariance: str | None, version: int) -> dict[str, Components]:
    """The components under each layout that the size fits."""
    found = {name: unpack(data, d, name == "full", version) for name in _layouts(d, covariance)}
    return {layout: components for layout, components in found.items() if components}
