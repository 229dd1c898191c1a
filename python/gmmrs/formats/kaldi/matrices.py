"""The feature matrices of many utterances at once, so that short ones cost little each."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats, Indices
from .reader import as_text

if TYPE_CHECKING:
    from ..._core import _MatrixRun


class Matrices(NamedTuple):
    """Whole utterances of one width, end to end."""

    keys: Sequence[str]
    lengths: Indices
    rows: Floats
    """float32 unless stored as doubles. With no rows, the shape is (0, 0)."""

    def utterances(self) -> Iterator[tuple[str, Floats]]:
        bounds = pairwise(accumulate(self.lengths.tolist(), initial=0))
        for key, (start, stop) in zip(self.keys, bounds, strict=True):
            yield key, self.rows[start:stop] if stop > start else self.rows[:0, :0]


def by_width(run: "_MatrixRun") -> Iterator[Matrices]:
    """What the reader found, cut wherever the width changes. An empty utterance has none."""
    lengths, widths = run["shapes"].reshape(-1, 2).T
    keys = _Keys(run["keys"], len(lengths))
    filled = np.flatnonzero(lengths)
    changes = filled[1:][np.diff(widths[filled]) != 0].tolist()
    values = run["values"]
    for start, stop in pairwise([0, *changes, len(lengths)] if len(lengths) else []):
        own = lengths[start:stop].copy()
        count = int(own.sum())
        width = int(widths[start + own.argmax()]) if count else 0
        rows = values[: count * width].reshape(count, width)
        values = values[count * width :]
        yield Matrices(keys[start:stop] if changes else keys, own, rows)


class _Keys(Sequence[str]):
    """Keys that each end with a space. Training never asks for them, so they are split late."""

    def __init__(self, joined: bytes, count: int) -> None:
        self._joined = joined
        self._count = count

    @cached_property
    def _split(self) -> list[str]:
        return as_text(self._joined).split(" ")[:-1]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._split[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._split)
