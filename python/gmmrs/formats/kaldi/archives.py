"""Reading Kaldi's tables: values by utterance, in an archive (`ark:`) or behind an index (`scp:`).

A specifier, and any line of an index, may name a shell command. Nothing here runs one unless
`allow_commands` is set. A cut archive or a failed command is an error, never a short table, unless
the specifier has the option `p`.
"""

import codecs
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Generic

from ..._base.arrays import Floats
from . import specifiers
from .matrices import Matrices, by_width
from .reader import FormatError, Reader, as_bytes, as_text
from .scripts import Fetcher, Line, read_script
from .specifiers import Specifier
from .streams import CommandError, open_input
from .values import MATRIX, Kind, Value


def read_batches(
    specifier: str, *, allow_commands: bool = False, max_bytes: int = 4 << 20
) -> Generator[Matrices, None, None]:
    """The feature matrices in order, in batches that end once they hold about `max_bytes`.

    At 0, each utterance comes alone and as soon as it has arrived.
    """
    table = specifiers.for_reading(specifier)
    most_values = max_bytes // 4
    if "scp" in table.options:
        with Fetcher(MATRIX, allow_commands, "p" in table.options) as fetcher:
            yield from fetcher.matrices(_lines(table, allow_commands), most_values)
        return
    with _open_archive(table, allow_commands) as reader:
        while not reader.at_end():
            run = reader.matrices(most_values)
            yield from by_width(run)
            if run["fault"]:
                raise FormatError(run["fault"])


def read_features(
    specifier: str, *, allow_commands: bool = False, max_bytes: int = 1 << 20
) -> Generator[tuple[str, Floats], None, None]:
    """Each utterance's key and (frames, D) matrix, read `max_bytes` at a time."""
    for batch in read_batches(specifier, allow_commands=allow_commands, max_bytes=max_bytes):
        yield from batch.utterances()


def read_table(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Generator[tuple[str, Value], None, None]:
    """Each key and value, in order. `kind` is one of the constants of `values`."""
    table = specifiers.for_reading(specifier)
    if "scp" in table.options:
        with Fetcher(kind, allow_commands, "p" in table.options) as fetcher:
            for line in _lines(table, allow_commands):
                if (value := fetcher.fetch(line)) is not None:
                    yield as_text(line.key), value
        return
    with _open_archive(table, allow_commands) as reader:
        while not reader.at_end():
            key = as_text(reader.word())
            reader.header()
            try:
                value = kind.read(reader)
            except FormatError as error:
                raise FormatError(f"{error} (in entry {key[:30]!a})") from None
            yield key, value


@contextmanager
def _forgiving(table: Specifier) -> Iterator[None]:
    """With the option `p`, a fault ends the table as its end would."""
    try:
        yield
    except (FormatError, CommandError) as error:
        if "p" not in table.options:
            raise
        warnings.warn(f"ignoring the rest of a table: {error}", stacklevel=1)


@contextmanager
def _open_archive(table: Specifier, allow_commands: bool) -> Iterator[Reader]:
    with _forgiving(table), open_input(table.name, allow_commands=allow_commands) as reader:
        reader.skip(codecs.BOM_UTF8)
        yield reader


def _lines(table: Specifier, allow_commands: bool) -> Iterator[Line]:
    with _forgiving(table):
        yield from read_script(table.name, allow_commands)


@contextmanager
def open_lookup(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Iterator[Callable[[str], Value | None]]:
    """Gives a function from a key to its value, or to None if the table lacks it."""
    table = specifiers.for_reading(specifier)
    if "scp" in table.options:
        lines: dict[str, Line] = {}
        for line in _lines(table, allow_commands):
            if lines.setdefault(key := as_text(line.key), line) != line:
                raise ValueError(f"{table.name} has the key {key} twice")
        with Fetcher(kind, allow_commands, "p" in table.options) as fetcher:
            yield lambda key: fetcher.fetch(lines[key]) if key in lines else None
    else:
        with closing(read_table(specifier, kind, allow_commands=allow_commands)) as entries:
            archive = _ArchiveLookup(entries, table)
            yield archive.get
            archive.finish()


class _ArchiveLookup(Generic[Value]):
    """Finds keys in a stream, keeping only the entries that may still be asked for.

    Keys are sorted as bytes, which is not how their text sorts unless they are UTF-8.
    """

    def __init__(self, entries: Iterator[tuple[str, Value]], table: Specifier) -> None:
        self._entries = entries
        self._name = table.name
        self._is_sorted = "s" in table.options
        self._asked_in_order = "cs" in table.options
        self._asked_once = "o" in table.options
        self._kept: dict[bytes, Value] = {}
        self._last_read = b""
        self._last_asked = b""

    def get(self, name: str) -> Value | None:
        key = as_bytes(name)
        if self._asked_in_order:
            self._forget_before(key)
        while key not in self._kept and not (self._is_sorted and self._last_read >= key):
            if (value := self._next()) is None:
                break
            if self._last_read >= self._last_asked:
                self._kept[self._last_read] = value
        return self._kept.pop(key, None) if self._asked_once else self._kept.get(key)

    def finish(self) -> None:
        """Reads to the end, where a cut, a failed command or a key out of order may yet show."""
        while self._next() is not None:
            pass

    def _forget_before(self, key: bytes) -> None:
        if key < self._last_asked:
            raise ValueError(
                f"'{self._name}' has the option 'cs', "
                f"but {as_text(key)} is needed after {as_text(self._last_asked)}"
            )
        if self._is_sorted:
            self._kept = {other: value for other, value in self._kept.items() if other >= key}
        self._last_asked = key

    def _next(self) -> Value | None:
        """The next entry's value. Its key becomes `_last_read`."""
        if (entry := next(self._entries, None)) is None:
            return None
        name, value = entry
        key = as_bytes(name)
        if key in self._kept:
            raise ValueError(f"'{self._name}' has the key {name} twice")
        if self._is_sorted and key <= self._last_read:
            raise ValueError(
                f"'{self._name}' has the option 's', but {name} follows {as_text(self._last_read)}"
            )
        self._last_read = key
        return value
