"""A source whose passes this process makes: over memory, files, or a copy of a pipe."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .._base.arrays import Data, Indices
from ..data.batches import Batch, enlarged
from ..data.binary import MatrixFile
from ..data.dataset import Dataset, HasColumns
from ..data.spool import Spool
from .passes import Passes, PerRow
from .source import Source, moderated, where_labelled

# Data up to this size is read once and kept.
MEMORY_BYTES = 96 << 20
# Finding an utterance costs about as much as reading this much, so shorter ones are copied.
_SHORT_UTTERANCE_BYTES = 16 << 10


class LocalSource(Passes, Source):
    def __init__(self, dataset: Dataset, per_row: PerRow, like: HasColumns | None) -> None:
        super().__init__(lambda: dataset.batches(like), per_row, dataset.missing)
        self._held: Batch | None = None
        rest = dataset._as_read(like)
        first, is_all = _as_much_as_fits(rest)
        leader = next(batch for batch in reversed(first) if len(batch.rows))
        self.n_features = leader.rows.shape[1]
        self.is_complex = leader.rows.dtype.kind == "c"
        self.feature_names = (like and like.feature_names) or leader.names
        if is_all:
            self._held = Batch.joined(first)
            self._batches = [self._held].copy
            self._n_rows = len(self._held.rows)
        elif not dataset._rereadable or (dataset.in_files and _are_short_utterances(first)):
            self._batches = Spool(enlarged(itertools.chain(_drained(first), rest))).batches
        else:
            files = [each for each in dataset._inputs if isinstance(each, MatrixFile)]
            if len(files) == len(dataset._inputs):
                self._n_rows = sum(len(file.rows) for file in files)
        if any(values is not None for values in per_row):
            per_row.check_count(self.n_rows)

    def moderate_weights(self) -> None:
        weights = self._per_row.weights
        if weights is not None:
            scaled = moderated(weights, weights.max(initial=0.0))
            self._per_row = self._per_row._replace(weights=scaled)

    def check_columns(self) -> None:
        if not self.missing or self._held is None:
            return
        rows = self._held.rows
        for column in np.flatnonzero(np.isnan(rows[0])).tolist():
            if np.isnan(rows[:, column]).all():
                name = self.feature_names[column] if self.feature_names else column
                raise ValueError(f"column {name!r} has no values; leave it out")

    def for_core(self) -> Data | Source:
        if self._held is None:
            return self
        return self._per_row.with_rows(self._held.rows, 0, self.missing)

    def locating(self) -> AbstractContextManager[None]:
        return nullcontext() if self._held is None else self._held.locating()

    def labelled(self, labels: Indices) -> Source:
        PerRow(labels=labels).check_count(self.n_rows)
        weights = self._per_row.weights
        partition = copy.copy(self)
        partition._per_row = PerRow(where_labelled(weights, labels), labels)
        return partition


def _as_much_as_fits(batches: Iterator[Batch]) -> tuple[list[Batch], bool]:
    """The first batches, and whether they are all."""
    first = []
    size = 0
    has_rows = False
    for batch in batches:
        first.append(batch)
        size += batch.memory()
        has_rows = has_rows or len(batch.rows) > 0
        # A lone array is in memory already, whatever its size.
        if size > MEMORY_BYTES and len(first) > 1 and has_rows:
            return first, False
    return first, True


def _are_short_utterances(batches: list[Batch]) -> bool:
    count = sum(len(span.lengths) for batch in batches for span in batch.spans)
    return sum(batch.rows.nbytes for batch in batches) < count * _SHORT_UTTERANCE_BYTES


def _drained(items: list[Batch]) -> Iterator[Batch]:
    """The items, each freed once it has been used."""
    items.reverse()
    while items:
        yield items.pop()
