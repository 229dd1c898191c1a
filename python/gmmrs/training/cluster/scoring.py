"""A lazy result for each row of a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._base.extras import require
from ...data.columns import Choice
from ...data.frame_kinds import heading_of
from ...data.frames import Picker
from ...models.gmm import Gmm
from . import partitions, tasks

dask = require("dask", "dask")
da = require("dask.array", "dask")


def lazily(method: Callable[[Any], Any], gmm: Gmm, x: Any) -> Any:
    """A Dask array of `method`'s result for each row of a Dask array or data frame."""
    if hasattr(x, "columns"):
        # An absent column is reported now, and not when the result is computed.
        Picker(heading_of(x), Choice(names=gmm.feature_names))
        example = method(np.zeros((1, gmm.n_features)))[:0]
        shape = (np.nan, *example.shape[1:])
        task = dask.delayed(partial(tasks.score, method, example))
        parts = [da.from_delayed(task(part), shape, meta=example) for part in x.to_delayed()]
        return da.concatenate(parts, allow_unknown_chunksizes=True)
    x = partitions.whole_rows(x.to_dask_array() if hasattr(x, "to_dask_array") else x)
    example = method(np.zeros((1, x.shape[1]), x.dtype))[:0]

    def of_chunk(rows: Any, block_info: Any) -> Any:
        start = block_info[0]["array-location"][0][0]
        return tasks.score(method, example, rows, 0 if np.isnan(start) else start)

    chunks = (x.chunks[0], *((size,) for size in example.shape[1:]))
    return x.map_blocks(of_chunk, chunks=chunks, drop_axis=[1] * (example.ndim == 1), meta=example)
