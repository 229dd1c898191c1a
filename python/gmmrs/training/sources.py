"""Opening any data as a `Source`, whose passes run here or on a Dask cluster."""

from numpy.typing import ArrayLike

from ..data.dataset import DataLike, Dataset, HasColumns
from .passes import Source


def open_source(
    data: DataLike, weights: ArrayLike | None = None, like: HasColumns | None = None
) -> Source:
    dataset = Dataset(data)
    if dataset._on_cluster:
        from .cluster import ClusterSource

        return ClusterSource(dataset, weights, like)
    return Source(dataset, weights, like)
