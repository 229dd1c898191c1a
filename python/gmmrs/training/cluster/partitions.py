"""Cutting a dataset into partitions, and having the workers keep them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.arrays import is_lazy
from ..._base.extras import require
from ...data.batches import Input
from ...data.binary import MatrixFile
from ...data.dataset import Dataset
from ...data.files import Sequential
from . import tasks

da = require("dask.array", "dask")

# Half the size of Dask's default chunk.
_PARTITION_BYTES = 64 << 20
# The share of their memory in which workers hold the rows of files. At 0.6, Dask spills to disk.
_HELD_SHARE = 0.5


def whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"the data must have shape (rows, columns), not {array.shape}")
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def cut(dataset: Dataset) -> list[Any]:
    if is_lazy(dataset._data):
        lazy = dataset._data
        return _chunks(lazy if hasattr(lazy, "columns") else whole_rows(_as_dask_array(lazy)))
    inputs: list[Input] = []
    for each in dataset._inputs:
        if isinstance(each, Sequential) and each.is_pipe:
            raise ValueError("workers cannot read standard input or a pipe; give them files")
        if isinstance(each, MatrixFile):
            step = max(1, _PARTITION_BYTES // each.storage.row_bytes)
            inputs += [replace(each, rows=each.rows[i : i + step]) for i in each.rows[::step]]
        else:
            inputs.append(each)
    return [tasks.Files(each) for each in inputs]


def _as_dask_array(values: Any) -> Any:
    is_frame = hasattr(values, "to_dask_array")
    return da.asarray(values.to_dask_array(lengths=True) if is_frame else values)


def _client() -> Any:
    try:
        return require("distributed", "dask").get_client()
    except (ValueError, ImportError):
        return None


def _chunks(lazy: Any) -> list[Any]:
    return kept(list(np.array(lazy.to_delayed(), object).flat))


def kept(parts: list[Any]) -> list[Any]:
    """A cluster keeps the partitions for the next pass. Without one, we would hold them all."""
    client = _client()
    return parts if client is None else list(client.compute(parts))


def can_hold(sizes: Sequence[int]) -> bool:
    """Whether there is a cluster whose workers have room for partitions of so many bytes."""
    client = _client()
    if client is None:
        return False
    limits = [_HELD_SHARE * limit for limit in client.run(tasks.memory_limit).values()]
    return sum(sizes) <= sum(limits) and max(sizes) <= min(limits)


def shares(values: Any, name: str, counts: Sequence[int]) -> list[Any]:
    """Each partition's part of something that has an entry for each row."""
    if values is None:
        return [None] * len(counts)
    lazy = _as_dask_array(values)
    if np.isnan(lazy.shape).any():
        lazy = lazy.copy().compute_chunk_sizes()
    if lazy.shape != (sum(counts),):
        raise ValueError(f"the {name} have shape {lazy.shape}, for {sum(counts)} rows")
    return _chunks(lazy.rechunk((tuple(counts),)))
