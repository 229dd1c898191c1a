"""SPTK's model file: for each component its weight, mean and covariance, as bare float64."""

import numpy as np

from .._base.arrays import as_count
from ..models.gmm import Gmm, build


def recognises(head: bytes) -> bool:
    """Never, since the file has no header."""
    return False


def record_bytes(n_features: int, full: bool) -> int:
    return 8 * (1 + n_features + n_features * (n_features if full else 1))


def encode(gmm: object) -> bytes:
    if not isinstance(gmm, Gmm) or gmm.is_complex:
        raise ValueError(f"SPTK's format holds one real mixture, not a {type(gmm).__name__}")
    return np.column_stack([gmm.weights, gmm.means, gmm._native.covariances()]).tobytes()


def decode(data: bytes, n_features: int | None = None, covariance: str | None = None) -> Gmm:
    """`covariance` is the layout, "diag" or "full". It is needed only if the size fits both."""
    if n_features is None:
        raise ValueError("an SPTK file does not say how many features it has; give n_features")
    if covariance not in (None, "diag", "full"):
        raise ValueError(f"an SPTK file's covariance is 'diag' or 'full', not {covariance!r}")
    d = as_count(n_features, "n_features")
    # In one dimension the two layouts are the same.
    layouts = [covariance] if covariance else ["diag", "full"][: 1 + (d > 1)]
    sizes = {layout: record_bytes(d, layout == "full") for layout in layouts}
    counts = {layout: len(data) // size for layout, size in sizes.items() if len(data) % size == 0}
    if not counts:
        each = " or ".join(f"{size} ({layout})" for layout, size in sizes.items())
        raise ValueError(
            f"its {len(data)} bytes are no whole number of components of {d} features, "
            f"which take {each} bytes each"
        )
    if len(counts) > 1:
        raise ValueError(
            f"the layout is ambiguous: the size fits {counts['diag']} diagonal and "
            f"{counts['full']} full components; give covariance as 'diag' or 'full'"
        )
    ((layout, k),) = counts.items()
    records = np.frombuffer(data).reshape(k, sizes[layout] // 8)
    spreads = records[:, 1 + d :]
    if layout == "full":
        # SPTK reads the lower triangle alone.
        lower = spreads.reshape(k, d, d)
        spreads = np.where(np.tri(d, dtype=bool), lower, lower.transpose(0, 2, 1))
    return Gmm._wrap(build(layout, None, records[:, 0], records[:, 1 : 1 + d], spreads))
