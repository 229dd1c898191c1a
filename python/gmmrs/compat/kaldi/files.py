"""The programs' inputs and outputs. Here alone may any file name be a shell command."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._base.arrays import Floats, Ragged
from ..._base.errors import about
from ..._base.records import Saveable
from ...data.batches import BATCH_BYTES, Batch
from ...formats.kaldi import archives
from ...formats.kaldi.reader import FormatError, Reader
from ...formats.kaldi.streams import open_input, open_output
from ...formats.kaldi.values import FrameLists, Kind
from ...io.kaldi import objects
from .job import Job

Value = TypeVar("Value")


def read(name: str, parse: Callable[[Reader], Value]) -> Value:
    with open_input(name, allow_commands=True) as reader, np.errstate(invalid="ignore"):
        reader.header()
        try:
            return parse(reader)
        except FormatError:
            raise
        except ValueError as error:
            raise ValueError(f"{reader.name}: {error}") from None


def write(name: str, value: Saveable, binary: bool) -> None:
    data = objects.encode(value, binary)
    with open_output(name, allow_commands=True) as stream:
        stream.write(data)


def write_sum(
    job: Job, output: str, inputs: tuple[str, ...], parse: Callable[[Reader], Any]
) -> None:
    total = read(inputs[0], parse)
    for name in inputs[1:]:
        more = read(name, parse)
        with about(name):
            total += more
    write(output, total, job.binary)
    job.log(f"Summed {len(inputs)} stats, and wrote them to {output}")


def table(
    specifier: str, kind: Kind[Value]
) -> AbstractContextManager[Callable[[str, Value], None]]:
    return archives.open_writer(specifier, kind, allow_commands=True)


class Frames(NamedTuple):
    """Utterances end to end, each with what the side tables hold for it."""

    batch: Batch
    sides: dict[str, Any]

    @property
    def rows(self) -> Floats:
        return self.batch.rows

    @property
    def selection(self) -> Ragged | None:
        return as_ragged(self.sides["gselect"]) if "gselect" in self.sides else None

    def cut(self, values: Any) -> Iterator[tuple[str, Any]]:
        """Each utterance's key, and its part of something that has an entry for each frame."""
        ends = list(accumulate(self.batch.lengths))
        parts = (
            values.split(ends) if isinstance(values, FrameLists) else np.split(values, ends[:-1])
        )
        return zip(self.batch.keys, parts, strict=True)


def as_ragged(lists: FrameLists) -> Ragged:
    return Ragged(lists.indices, np.concatenate([[0], np.cumsum(lists.lengths)]))


class Features:
    """Reads utterances in batches, and skips those that a side table lacks or disagrees with."""

    def __init__(
        self, job: Job, specifier: str, width: int, **sides: tuple[str, Kind[Any]]
    ) -> None:
        self._job, self._specifier, self._width = job, specifier, width
        self._sides = {name: side for name, side in sides.items() if side[0]}
        self._done = self._skipped = 0
        self.most_rows = max(1, BATCH_BYTES // 2 // (4 * width))
        self.skips_wrong_width = False

    def map(self, work: Callable[[Frames], Value]) -> Iterator[tuple[Frames, Value]]:
        """Each batch with the result of `work`, whose errors get the name of their utterance.

        Another thread does the work, while this one reads the next batch and writes the last.
        """

        def located(frames: Frames) -> tuple[Frames, Value]:
            with frames.batch.locating():
                return frames, work(frames)

        with ThreadPoolExecutor(1) as worker:
            pending: list[Future[tuple[Frames, Value]]] = []
            for frames in self._batches():
                self._done += len(frames.batch.spans)
                pending.append(worker.submit(located, frames))
                if len(pending) > 1:
                    yield pending.pop(0).result()
            yield from (last.result() for last in pending)

    def finish(self, summary: str = "") -> int:
        """Logs the counts, and gives the exit status."""
        self._job.log(f"Done {self._done} files, {self._skipped} with errors{summary}.")
        return int(not self._done)

    def _batches(self) -> Iterator[Frames]:
        blocks: list[Batch] = []
        sides: list[dict[str, Any]] = []
        count = 0
        for key, rows, found in self._utterances():
            # An empty utterance never starts a batch, so each batch has rows.
            if count >= self.most_rows and len(rows):
                yield _joined(blocks, sides)
                blocks, sides, count = [], [], 0
            blocks.append(Batch.of_utterance(key, rows))
            sides.append(found)
            count += len(rows)
        if count:
            yield _joined(blocks, sides)

    def _utterances(self) -> Iterator[tuple[str, Floats, dict[str, Any]]]:
        with ExitStack() as stack:
            lookups = {
                name: stack.enter_context(archives.open_lookup(*side, allow_commands=True))
                for name, side in self._sides.items()
            }
            for key, rows in archives.read_features(self._specifier, allow_commands=True):
                found = {name: lookup(key) for name, lookup in lookups.items()}
                if fault := self._fault(key, rows, found):
                    self._job.log(fault, "WARNING")
                    self._skipped += 1
                else:
                    yield key, rows, found

    def _fault(self, key: str, rows: Floats, found: dict[str, Any]) -> str | None:
        for name, value in found.items():
            if value is None:
                return f"No {name} for utterance {key}"
            if len(value) != len(rows):
                return f"Utterance {key} has {len(rows)} frames, but {name} for {len(value)}"
        if rows.shape[1] == self._width or not (len(rows) or self.skips_wrong_width):
            return None
        fault = f"Utterance {key} has dimension {rows.shape[1]}, but the model has {self._width}"
        if not self.skips_wrong_width:
            raise ValueError(fault)
        return fault


def _joined(blocks: list[Batch], sides: list[dict[str, Any]]) -> Frames:
    def join(name: str) -> Any:
        parts = [each[name] for each in sides]
        return FrameLists.join(parts) if isinstance(parts[0], FrameLists) else np.concatenate(parts)

    return Frames(Batch.joined(blocks), {name: join(name) for name in sides[0]})
