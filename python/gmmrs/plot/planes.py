"""Choosing the columns, or the two axes, in which a mixture is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.arrays import Doubles
from ..models.gmm import DiagGmm, FullGmm, Gmm

# Panels a side that fit a page.
_USUAL_PAIRS = 5


class Plane(NamedTuple):
    """Where a row is drawn: at (row − origin) @ basis."""

    origin: Doubles
    basis: Doubles
    labels: list[str]


def column_name(gmm: Gmm, position: int) -> str:
    return gmm.feature_names[position] if gmm.feature_names else f"column {position}"


def distinct_columns(gmm: Gmm, columns: Sequence[int | str]) -> list[int]:
    positions = gmm.column_positions(columns)
    if len(set(positions)) != len(positions) or max(positions, default=0) >= gmm.n_features:
        raise ValueError(f"give different columns of the model's {gmm.n_features}, not {columns}")
    return positions


def telling_columns(gmm: DiagGmm | FullGmm) -> list[int]:
    """Those in which the least of the variance lies within the components, in their own order."""
    within = gmm.weights @ gmm.variances / gmm.to_diag().merge(1).variances[0]
    return sorted(np.argsort(within.round(12), kind="stable")[:_USUAL_PAIRS].tolist())


def plane_of(gmm: Gmm, pair: Sequence[int]) -> Plane:
    basis = np.equal.outer(np.arange(gmm.n_features), pair).astype(np.float64)
    return Plane(np.zeros(gmm.n_features), basis, [column_name(gmm, position) for position in pair])


def principal_plane(gmm: DiagGmm | FullGmm) -> Plane:
    """The two leading axes of the mixture's correlation matrix, which no column's units sway."""
    weights = gmm.weights / gmm.weights.sum()
    origin = weights @ gmm.means
    total = (gmm.means - origin).T * weights @ (gmm.means - origin)
    if isinstance(gmm, FullGmm):
        total += np.tensordot(weights, gmm.covariances, 1)
    else:
        total += np.diag(weights @ gmm.variances)
    deviations = np.sqrt(np.diag(total))
    variances, vectors = np.linalg.eigh(total / np.outer(deviations, deviations))
    axes = vectors[:, [-1, -2]]
    # An eigenvector's sign is arbitrary, and the picture should not be.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    shares = variances[[-1, -2]] / gmm.n_features
    labels = [f"principal axis {i + 1} ({shares[i]:.0%} of standardised variance)" for i in (0, 1)]
    return Plane(origin, axes / deviations[:, None], labels)
