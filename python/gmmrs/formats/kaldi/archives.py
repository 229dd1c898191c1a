"""Kaldi's tables: values by utterance, in an archive (`ark:`) or behind an index (`scp:`).

A specifier, and any line of an index, may name a shell command. Nothing here runs one unless
`allow_commands` is set. A cut archive or a failed command is an error, never a short table.
"""

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Generic

from . import specifiers
from .reader import Floats, FormatError
from .scripts import Fetcher, read_script
from .specifiers import Specifier, is_specifier
from .streams import is_file, open_input, open_output
from .values import MATRIX, Kind, Value
from .writer import Writer

__all__ = ["is_specifier", "open_lookup", "open_writer", "read_features", "read_table"]


def read_features(
    specifier: str, *, allow_commands: bool = False
) -> Generator[tuple[str, Floats], None, None]:
    """Each utterance's key and (frames, D) matrix, in order.

    Matrices are float32 unless stored as doubles, and may be read-only and unaligned. One with no
    frames has the shape (0, 0).
    """
    return read_table(specifier, MATRIX, allow_commands=allow_commands)


def read_table(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Generator[tuple[str, Value], None, None]:
    """Each key and value, in order. `kind` is one of the constants of `gmmrs.io.kaldi.values`."""
    options, name = specifiers.for_reading(specifier)
    if "scp" in options:
        with Fetcher(kind, allow_commands, "p" in options) as fetcher:
            for key, place in read_script(name, allow_commands):
                if (value := fetcher.fetch(key, place)) is not None:
                    yield key, value
        return
    with open_input(name, allow_commands=allow_commands) as reader:
        key = ""
        try:
            while not reader.at_end():
                key = reader.token()
                reader.header()
                yield key, kind.read(reader)
        except FormatError as error:
            if "p" not in options:
                raise FormatError(f"{error} (in entry {key[:80]!a})") from None
            warnings.warn(f"ignoring the rest of an archive: {error}", stacklevel=2)


@contextmanager
def open_lookup(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Iterator[Callable[[str], Value | None]]:
    """Gives a function from a key to its value, or to None if the table lacks it."""
    parsed = specifiers.for_reading(specifier)
    if "scp" in parsed.options:
        places: dict[str, str] = {}
        for key, place in read_script(parsed.name, allow_commands):
            if places.setdefault(key, place) != place:
                raise ValueError(f"{parsed.name} has the key {key} twice")
        with Fetcher(kind, allow_commands, "p" in parsed.options) as fetcher:
            yield lambda key: fetcher.fetch(key, places[key]) if key in places else None
    else:
        with closing(read_table(specifier, kind, allow_commands=allow_commands)) as entries:
            archive = _ArchiveLookup(entries, parsed)
            yield archive.get
            archive.finish()


class _ArchiveLookup(Generic[Value]):
    """Finds keys in a stream, keeping only the entries that may still be asked for."""

    def __init__(self, entries: Iterator[tuple[str, Value]], specifier: Specifier) -> None:
        self._entries, (self._options, self._name) = entries, specifier
        self._kept: dict[str, Value] = {}
        self._last_read = self._last_asked = ""

    def get(self, key: str) -> Value | None:
        in_order = "cs" in self._options
        if in_order:
            if key < self._last_asked:
                raise ValueError(
                    f"'{self._name}' has the option 'cs', "
                    f"but {key} is needed after {self._last_asked}"
                )
            if "s" in self._options:
                self._kept = {other: value for other, value in self._kept.items() if other >= key}
            self._last_asked = key
        while key not in self._kept and not ("s" in self._options and self._last_read >= key):
            if (entry := self._next()) is None:
                break
            if not in_order or entry[0] >= key:
                self._kept[entry[0]] = entry[1]
        return self._kept.pop(key, None) if "o" in self._options else self._kept.get(key)

    def finish(self) -> None:
        """Reads to the end, where a cut, a failed command or a key out of order may yet show."""
        while self._next():
            pass

    def _next(self) -> tuple[str, Value] | None:
        if entry := next(self._entries, None):
            if entry[0] in self._kept:
                raise ValueError(f"'{self._name}' has the key {entry[0]} twice")
            if "s" in self._options and entry[0] <= self._last_read:
                raise ValueError(
                    f"'{self._name}' has the option 's', but {entry[0]} follows {self._last_read}"
                )
            self._last_read = entry[0]
        return entry


@contextmanager
def open_writer(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Iterator[Callable[[str, Value], None]]:
    """Gives a function that writes a key and its value. Files appear when the block ends."""
    options, name = specifiers.for_writing(specifier)
    binary = "t" not in options
    if "ark" not in options:
        places = dict(read_script(name, allow_commands))

        def write_file(key: str, value: Value) -> None:
            if key in places:
                with open_output(places[key], allow_commands=allow_commands) as stream:
                    writer = Writer(stream, binary)
                    writer.header()
                    kind.write(writer, value)
            elif "p" not in options:
                raise ValueError(f"{name} does not say where to write {key}")

        yield write_file
        return

    archive, index = name.split(",", 1) if "scp" in options else (name, None)
    if index is not None and not is_file(archive):
        raise ValueError(f"'{specifier}': only an archive that is a file can have an index")
    offsets = []
    with open_output(archive, allow_commands=allow_commands) as stream:
        writer = Writer(stream, binary)

        def write_entry(key: str, value: Value) -> None:
            if len(key.encode(errors="surrogateescape").split()) != 1 or key != key.strip():
                raise ValueError(f"the key {key!r} is empty or contains white space")
            writer.token(key)
            if index is not None:
                offsets.append(f"{key} {archive}:{stream.tell()}\n")
            writer.header()
            kind.write(writer, value)
            if "f" in options:
                stream.flush()

        yield write_entry
    if index is not None:
        with open_output(index, allow_commands=allow_commands) as stream:
            Writer(stream, False).text("".join(offsets))
