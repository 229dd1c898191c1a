"""Script (`scp`) files: lines of a key and the place where its value is kept."""

import codecs
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby, islice
from operator import attrgetter
from typing import Generic, NamedTuple, cast

import numpy as np

from ..._base.arrays import Floats
from .matrices import Matrices, by_width
from .reader import FormatError, Reader, as_text
from .streams import is_file, open_input, split_offset
from .values import Kind, Value

_RANGE = re.compile(r"(.+)\[(?:(\d+):(\d+)|:)(?:,(?:(\d+):(\d+)|:))?\]")
# Segment times are rounded, so Kaldi lets a range of rows run this far past the end.
_ROW_TOLERANCE = 3
# Lines that are handed to the reader together.
_RUN_LINES = 4096
# Any offset of so many digits fits the reader's integers.
_OFFSET_DIGITS = 18


class Line(NamedTuple):
    key: bytes
    place: bytes
    archive: bytes | None
    """The file, if the place is just that and an offset."""
    offset: int

    @property
    def file(self) -> str | None:
        """The file that the place lies in, unless it is a command or standard input."""
        place = as_text(self.place)
        if match := _RANGE.fullmatch(place):
            place = match[1]
        return split_offset(place)[0] if is_file(place) else None


def read_script(name: str, allow_commands: bool) -> Iterator[Line]:
    """The lines that are not blank, each as soon as it has arrived."""
    with open_input(name, allow_commands=allow_commands) as reader:
        reader.skip(codecs.BOM_UTF8)
        lines = (line for text in iter(reader.line, b"") for line in text.splitlines())
        for number, line in enumerate(lines, 1):
            fields = line.strip().split(None, 1)
            if len(fields) == 1 or 0 in line:
                raise FormatError(
                    f"{reader.name}, line {number}: expected a key and a file name, "
                    f"found {as_text(line[:40])!a}"
                )
            if fields:
                key, place = fields
                archive, _, offset = place.rpartition(b":")
                if archive and offset.isdigit() and len(offset) <= _OFFSET_DIGITS:
                    yield Line(key, place, archive, int(offset))
                else:
                    yield Line(key, place, None, 0)


class Fetcher(ExitStack, Generic[Value]):
    """Reads values from their places. The last file stays open, as the next is usually in it."""

    def __init__(self, kind: Kind[Value], allow_commands: bool, permissive: bool) -> None:
        super().__init__()
        self._kind = kind
        self._allow_commands = allow_commands
        self._permissive = permissive
        self._reader: Reader | None = None

    def fetch(self, line: Line) -> Value | None:
        """The value, or None if it is unreadable and the table is permissive."""
        place = as_text(line.place)
        try:
            if match := _RANGE.fullmatch(place):
                return _cut(self._read(match[1]), match)
            return self._read(place)
        except (OSError, ValueError) as error:
            problem = f"entry {as_text(line.key)}: {error}"
            if not self._permissive:
                raise (OSError if isinstance(error, OSError) else ValueError)(problem) from error
            warnings.warn(f"skipping {problem}", stacklevel=2)
            return None

    def matrices(
        self: "Fetcher[Floats]", lines: Iterable[Line], most_values: int
    ) -> Iterator[Matrices]:
        """The lines' matrices. Those that follow each other in one archive are read together."""
        for archive, neighbours in groupby(lines, attrgetter("archive")):
            most_lines = _RUN_LINES if archive and most_values else 1
            while run := list(islice(neighbours, most_lines)):
                yield from self._matrices_of_run(run, most_values)

    def _matrices_of_run(
        self: "Fetcher[Floats]", run: list[Line], most_values: int
    ) -> Iterator[Matrices]:
        keys = [line.key for line in run]
        offsets = [line.offset for line in run]
        done = 0
        while done < len(run):
            found: list[Matrices] = []
            if archive := run[done].archive:
                with suppress(OSError):
                    reader = self._open(as_text(archive))
                    found += by_width(reader.matrices_at(keys[done:], offsets[done:], most_values))
            yield from found
            done += sum(len(matrices.keys) for matrices in found)
            if not found:
                # A command, a range or a fault, which `fetch` names or forgives.
                if (matrix := self.fetch(run[done])) is not None:
                    yield Matrices([as_text(keys[done])], np.array([len(matrix)]), matrix)
                done += 1

    def _read(self, place: str) -> Value:
        if not is_file(place):
            with open_input(place, allow_commands=self._allow_commands) as reader:
                reader.header()
                return self._kind.read(reader)
        path, offset = split_offset(place)
        reader = self._open(path)
        reader.seek(offset)
        reader.header()
        return self._kind.read(reader)

    def _open(self, path: str) -> Reader:
        if self._reader is None or self._reader.name != path:
            self._reader = None
            self.close()
            self._reader = Reader(self.enter_context(open(path, "rb", buffering=0)), path)  # noqa: SIM115
        return self._reader


def _cut(value: Value, match: re.Match[str]) -> Value:
    """The part of a vector or a matrix that a `_RANGE` asks for."""
    if not isinstance(value, np.ndarray) or (match[4] and value.ndim < 2):
        raise ValueError(f"{match[0]}: this kind of value cannot take that range")
    ranges = [(match[2], match[3], _ROW_TOLERANCE), (match[4], match[5], 0)]
    slices = []
    for size, (first, last, slack) in zip(value.shape, ranges, strict=False):
        if first and not (int(first) <= int(last) < size + slack and int(first) < size):
            raise ValueError(f"{match[0]}: the range does not fit the shape {value.shape}")
        slices.append(slice(int(first), int(last) + 1) if first else slice(None))
    return cast(Value, value[tuple(slices)])
