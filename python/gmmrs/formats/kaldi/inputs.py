"""The files behind Kaldi's names and specifiers, so that no output replaces one. Nothing is run."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from . import specifiers
from .scripts import read_script
from .streams import file_of

# A key, and then a matrix in binary or as text.
_FEATURES = re.compile(rb"[^\s<\0][^\s\0]* (\0B[FDC]M| *\[[^\]\n]*\n)")
_SHELL_WORD = re.compile(r"""[^\s|;&<>()'"=]+""")


def files_of(name: str, *, follows_scripts: bool = True) -> Iterator[str]:
    """The files that a name or a table may be read from, with "-" for standard input."""
    table = specifiers.for_reading(name) if specifiers.is_specifier(name) else None
    place = table.name if table else name
    if (file := file_of(place)) is None:
        yield from _files_in_command(place, follows_scripts)
        return
    yield file
    # Reading a pipe would use it up.
    if follows_scripts and table and "scp" in table.options and not is_unseen_script(name):
        yield from _files_in_script(place)


def is_unseen_script(name: str) -> bool:
    """Whether this is an scp table from a pipe, whose archives are known only once it is read."""
    if not specifiers.is_specifier(name):
        return False
    table = specifiers.for_reading(name)
    file = file_of(table.name)
    return "scp" in table.options and (file in (None, "-") or not os.path.isfile(file or ""))


def check_not_features(output: str) -> None:
    """Refuses to replace an archive of matrices."""
    if os.path.isfile(output) and os.access(output, os.R_OK):
        with open(output, "rb") as file:
            if _FEATURES.match(file.read(1024)):
                raise ValueError(f"the output would overwrite the Kaldi archive {output}")


def _files_in_script(name: str) -> Iterator[str]:
    lines = {}
    # Reading the table will report a bad line, or forgive it.
    with suppress(ValueError):
        for line in read_script(name, allow_commands=False):
            lines[line.archive or line.place] = line
    for line in lines.values():
        place = line.file or os.fsdecode(line.place)
        yield from files_of(place, follows_scripts=False)


def _files_in_command(command: str, follows_scripts: bool) -> Iterator[str]:
    """Any word of a command may be a file or a table that it reads."""
    for word in _SHELL_WORD.findall(command):
        is_bare_script = word.endswith(".scp") and not specifiers.is_specifier(word)
        with suppress(ValueError, OSError):
            files = files_of("scp:" * is_bare_script + word, follows_scripts=follows_scripts)
            yield from (file for file in files if file != "-")
