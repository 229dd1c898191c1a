"""Where rows come from. docs/data.md lists the sources.

An `Input` (memory, binary, text, parquet, archives) yields blocks. A `Dataset` chains inputs. A
`Source` passes over a dataset for the EM loop, and a `ClusterSource` has Dask's workers do that.
"""

from numpy.typing import ArrayLike

from .dataset import DataLike, Dataset, HasColumns
from .passes import Source

__all__ = ["DataLike", "Dataset", "HasColumns", "open_source"]


def open_source(
    data: DataLike, weights: ArrayLike | None = None, like: HasColumns | None = None
) -> Source:
    dataset = Dataset(data)
    if dataset._on_cluster:
        from .cluster import ClusterSource

        return ClusterSource(dataset, weights, like)
    return Source(dataset, weights, like)
