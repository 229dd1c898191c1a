"""A program's features in batches, each utterance with what the other tables hold for it."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._base.arrays import Floats, Ragged
from ...data.batches import Batch, Span, grouped
from ...formats.kaldi import specifiers
from ...formats.kaldi.archives import open_lookup, read_features, read_table
from ...formats.kaldi.values import GSELECT, MATRIX, VECTOR, FrameLists, Kind
from .job import Job

Value = TypeVar("Value")

#: The usual size of a batch: enough for all threads, and small enough to stay in the last cache.
BATCH_BYTES = 4 << 20
# About what Python needs to hold an utterance, besides its frames.
_UTTERANCE_BYTES = 512


class Table(NamedTuple):
    specifier: str
    kind: Kind[Any]


class Utterance(NamedTuple):
    key: str
    rows: Floats
    sides: dict[str, Any]


class Frames(NamedTuple):
    """Utterances end to end, each with what the side tables hold for it."""

    batch: Batch
    sides: dict[str, Any]

    @classmethod
    def join(cls, utterances: list[Utterance]) -> "Frames":
        keys = [each.key for each in utterances]
        lengths = [len(each.rows) for each in utterances]
        # An empty utterance has no width.
        filled = [each.rows for each in utterances if len(each.rows)] or [utterances[0].rows]
        rows = filled[0] if len(filled) == 1 else np.concatenate(filled)
        batch = Batch(rows, [Span(keys, lengths, "utterance", place_needs_key=True)])
        sides = {}
        for name, first in utterances[0].sides.items():
            join: Any = FrameLists.join if isinstance(first, FrameLists) else np.concatenate
            sides[name] = join([each.sides[name] for each in utterances])
        return cls(batch, sides)

    @property
    def rows(self) -> Floats:
        return self.batch.rows

    @property
    def selection(self) -> Ragged | None:
        return as_ragged(self.sides["gselect"]) if "gselect" in self.sides else None

    def cut(self, values: Any) -> Iterator[tuple[str, Any]]:
        """Each utterance's key, and its part of something that has an entry for each frame."""
        runs = [slice(*ends) for ends in pairwise(accumulate(self.batch.lengths, initial=0))]
        parts = values.split(runs) if isinstance(values, FrameLists) else [values[r] for r in runs]
        return zip(self.batch.keys, parts, strict=True)


def _tables_of_options(job: Job) -> dict[str, Table]:
    """The side tables that the program's options name."""
    kinds: dict[str, Kind[Any]] = {"gselect": GSELECT, "weights": VECTOR}
    given = {name: Table(getattr(job, name, ""), kind) for name, kind in kinds.items()}
    return {name: table for name, table in given.items() if table.specifier}


def as_ragged(lists: FrameLists) -> Ragged:
    return Ragged(lists.indices, lists.offsets)


def batch_bytes_for(*outputs: str) -> int:
    """0 if an output table has the option `f`, which says that someone waits for each entry."""
    flushed = any("f" in specifiers.for_writing(output).options for output in outputs if output)
    return 0 if flushed else BATCH_BYTES


class Features:
    """Reads utterances in batches, and skips those that a side table lacks or disagrees with.

    Args:
        width: The model's. Without one, that of the first frame.
        sides: The side tables, besides those of `--gselect` and `--weights`.
        batch_bytes: At 0, an utterance is finished before the next is read.
        leader: A side table that is read in order, in which case the features are looked up.
        skips_misfits: Whether to skip utterances that are empty or of another width.
    """

    def __init__(
        self,
        job: Job,
        specifier: str,
        width: int | None,
        sides: Mapping[str, Table] | None = None,
        *,
        batch_bytes: int = BATCH_BYTES,
        leader: str | None = None,
        skips_misfits: bool = False,
    ) -> None:
        self._job = job
        self._specifier = specifier
        self._width = width
        self._sides = {**_tables_of_options(job), **(sides or {})}
        self._batch_bytes = batch_bytes
        self._leader = leader
        self._skips_misfits = skips_misfits
        self.done = 0
        self.skipped = 0

    @property
    def status(self) -> int:
        return 0 if self.done else 1

    def map(
        self, work: Callable[[Frames], Value], nothing: Value
    ) -> Iterator[tuple[Frames, Value]]:
        """Each batch with the result of `work`, or with `nothing` if it has no frames.

        Another thread does the work, while this one reads the next batch and writes the last.
        """

        def answer(frames: Frames) -> tuple[Frames, Value]:
            with frames.batch.locating():
                return frames, work(frames) if len(frames.rows) else nothing

        if not self._batch_bytes:
            yield from map(answer, self._batches())
            return
        with ThreadPoolExecutor(1) as worker:
            running: deque[Future[tuple[Frames, Value]]] = deque()
            for frames in self._batches():
                running.append(worker.submit(answer, frames))
                if len(running) > 1:
                    yield running.popleft().result()
            yield from (last.result() for last in running)

    def each(self, work: Callable[[Frames], None]) -> None:
        """Like `map`, for work that gives no result."""
        # A loop's variable would keep one more batch in memory.
        deque(self.map(work, None), maxlen=0)

    def _batches(self) -> Iterator[Frames]:
        def size(utterance: Utterance) -> int:
            return utterance.rows.nbytes + _UTTERANCE_BYTES

        return map(Frames.join, grouped(self._utterances(), size, self._batch_bytes))

    def _utterances(self) -> Iterator[Utterance]:
        tables = {**self._sides, "features": Table(self._specifier, MATRIX)}
        leader = self._leader or "features"
        with ExitStack() as stack:
            entries = stack.enter_context(closing(self._in_order(tables.pop(leader))))
            lookups = {
                name: stack.enter_context(open_lookup(*table, allow_commands=True))
                for name, table in tables.items()
            }
            for key, value in entries:
                found: dict[str, Any] = {name: lookup(key) for name, lookup in lookups.items()}
                found[leader] = value
                if fault := self._fault(key, found):
                    self._job.warn(fault)
                    self.skipped += 1
                else:
                    self.done += 1
                    yield Utterance(key, found.pop("features"), found)

    def _in_order(self, table: Table) -> Generator[tuple[str, Any], None, None]:
        if table.kind is not MATRIX:
            return read_table(*table, allow_commands=True)
        step = min(self._batch_bytes, BATCH_BYTES) // 4
        return read_features(table.specifier, allow_commands=True, max_bytes=step)

    def _fault(self, key: str, found: dict[str, Any]) -> str | None:
        """Why an utterance is skipped, if it is."""
        for name, value in found.items():
            if value is None:
                return f"No {name} for utterance {key}"
        length, width = found["features"].shape
        for name, value in found.items():
            if len(value) != length:
                return f"Utterance {key} has {length} frames, but {name} for {len(value)}"
        if not length:
            return f"Empty features for utterance {key}" if self._skips_misfits else None
        self._width = self._width or width
        if width == self._width:
            return None
        fault = f"Utterance {key} has dimension {width}, but the model has {self._width}"
        if not self._skips_misfits:
            raise ValueError(fault)
        return fault
