"""Script (`scp`) files: lines of a key and the place where its value is kept."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Generic, cast

import numpy as np

from .reader import Reader
from .streams import is_file, open_input, split_offset
from .values import Kind, Value

_RANGE = re.compile(r"(.+)\[(?:(\d+):(\d+)|:)(?:,(?:(\d+):(\d+)|:))?\]")
# Segment times are rounded, so Kaldi lets a range of rows run this far past the end.
_ROW_TOLERANCE = 3


def read_script(name: str, allow_commands: bool) -> Iterator[tuple[str, str]]:
    """The key and the place on each line."""
    with open_input(name, allow_commands=allow_commands) as reader:
        text = b"".join(iter(lambda: reader.take(len(reader.peek(1 << 20))), b""))
    for number, line in enumerate(text.decode("utf-8-sig", "surrogateescape").splitlines(), 1):
        fields = line.split(maxsplit=1)
        if len(fields) == 1 or "\0" in line:
            raise ValueError(
                f"{reader.name}, line {number}: expected a key and a file name, found {line[:40]!a}"
            )
        if fields:
            yield fields[0], fields[1].rstrip()


class Fetcher(ExitStack, Generic[Value]):
    """Reads values from their places. The last file stays open, as the next is usually in it."""

    def __init__(self, kind: Kind[Value], allow_commands: bool, permissive: bool) -> None:
        super().__init__()
        self._kind, self._allow_commands, self._permissive = kind, allow_commands, permissive
        self._reader: Reader | None = None

    def fetch(self, key: str, place: str) -> Value | None:
        """The value, or None if it is unreadable and the table is permissive."""
        try:
            if match := _RANGE.fullmatch(place):
                return _cut(self._read(match[1]), match)
            return self._read(place)
        except (OSError, ValueError) as error:
            if not self._permissive:
                raise (OSError if isinstance(error, OSError) else ValueError)(
                    f"entry {key}: {error}"
                ) from error
            warnings.warn(f"skipping entry {key}: {error}", stacklevel=2)
            return None

    def _read(self, place: str) -> Value:
        if not is_file(place):
            with open_input(place, allow_commands=self._allow_commands) as reader:
                reader.header()
                return self._kind.read(reader)
        path, offset = split_offset(place)
        if self._reader is None or self._reader.name != path:
            self._reader = None
            self.close()
            self._reader = Reader(self.enter_context(open(path, "rb", buffering=0)), path)  # noqa: SIM115
        self._reader.seek(offset)
        self._reader.header()
        return self._kind.read(self._reader)


def _cut(value: Value, match: re.Match[str]) -> Value:
    if not isinstance(value, np.ndarray) or (match[4] and value.ndim < 2):
        raise ValueError(f"{match[0]}: this kind of value cannot take that range")
    slices = []
    for size, first, last, slack in zip(
        value.shape, match.group(2, 4), match.group(3, 5), (_ROW_TOLERANCE, 0), strict=False
    ):
        if first and not (int(first) <= int(last) < size + slack and int(first) < size):
            raise ValueError(f"{match[0]}: the range does not fit the shape {value.shape}")
        slices.append(slice(int(first), int(last) + 1) if first else slice(None))
    return cast(Value, value[tuple(slices)])
