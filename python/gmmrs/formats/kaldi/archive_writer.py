"""Writing Kaldi's tables: an archive, with or without an index, or a file for each key."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from . import specifiers
from .reader import as_bytes, as_text
from .scripts import read_script
from .specifiers import Specifier
from .streams import is_file, open_output
from .values import Kind, Value
from .writer import Writer


@contextmanager
def open_writer(
    specifier: str, kind: Kind[Value], *, allow_commands: bool = False
) -> Iterator[Callable[[str, Value], None]]:
    """Gives a function that writes a key and its value.

    Files appear when the block ends or, with the option `f`, grow with each entry.
    """
    table = specifiers.for_writing(specifier)
    open_table = _open_ark_writer if "ark" in table.options else _open_scp_writer
    with open_table(table, kind, allow_commands) as write:
        yield write


@contextmanager
def _open_scp_writer(
    table: Specifier, kind: Kind[Value], allow_commands: bool
) -> Iterator[Callable[[str, Value], None]]:
    """Writes each value to the place that an existing script names for its key."""
    lines = read_script(table.name, allow_commands)
    places = {as_text(line.key): as_text(line.place) for line in lines}

    def write(key: str, value: Value) -> None:
        if key in places:
            with open_output(places[key], allow_commands=allow_commands) as stream:
                writer = Writer(stream, "t" not in table.options)
                writer.header()
                kind.write(writer, value)
        elif "p" not in table.options:
            raise ValueError(f"{table.name} does not say where to write {key}")

    yield write


@contextmanager
def _open_ark_writer(
    table: Specifier, kind: Kind[Value], allow_commands: bool
) -> Iterator[Callable[[str, Value], None]]:
    archive, *index_names = table.outputs
    if index_names and not is_file(archive):
        raise ValueError(f"'{table.name}': only an archive that is a file can have an index")
    flushes = "f" in table.options
    with ExitStack() as stack:

        def open_stream(name: str) -> BinaryIO:
            opened = open_output(name, allow_commands=allow_commands, in_place=flushes)
            return stack.enter_context(opened)

        # The index is opened first, so that it appears last.
        index = open_stream(index_names[0]) if index_names else None
        stream = open_stream(archive)
        writer = Writer(stream, "t" not in table.options)

        def write(key: str, value: Value) -> None:
            if as_bytes(key).split() != [as_bytes(key)]:
                raise ValueError(f"the key {key!r} is empty or contains white space")
            writer.token(key)
            offset = stream.tell() if index else 0
            writer.header()
            kind.write(writer, value)
            if flushes:
                stream.flush()
            if index:
                index.write(as_bytes(f"{key} {archive}:{offset}\n"))
                if flushes:
                    index.flush()

        yield write
