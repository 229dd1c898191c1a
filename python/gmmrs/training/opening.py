"""Opening any data as a `Source`, whose passes run here or on a Dask cluster."""

from numpy.typing import ArrayLike

from ..data.dataset import DataLike, Dataset, HasColumns
from .local import LocalSource
from .passes import PerRow
from .source import Source


def open_source(
    data: DataLike,
    weights: ArrayLike | None = None,
    like: HasColumns | None = None,
    *,
    labels: ArrayLike | None = None,
    missing: bool = False,
) -> Source:
    dataset = Dataset(data, missing=missing)
    if dataset._on_cluster:
        from .cluster.source import ClusterSource

        return ClusterSource(dataset, weights, labels, like)
    return LocalSource(dataset, PerRow.of(weights, labels), like)
