"""Telling what a name refers to, and which reader takes it."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import PurePath
from typing import IO, NamedTuple

from .._base.errors import about
from .binary import NPY_MAGIC, Layout, MatrixFile, NpzFile, stream
from .blocks import Block, Input, Origin
from .columns import Choice

_KALDI = re.compile(r"(?:[a-z]+,)*(?:ark|scp)(?:,[a-z]+)*:")
_NPZ_MEMBER = re.compile(r"(.+\.npz):(.+)", re.IGNORECASE)
_SELF_DESCRIBING = (".npy", ".npz", ".parquet", ".csv", ".tsv", ".txt")


class FileOptions(NamedTuple):
    raw: Layout | None = None
    """The layout of files that do not describe themselves."""
    allow_commands: bool = False
    header: bool | None = None


def open_files(names: Sequence[str], options: FileOptions) -> list[Input]:
    """An input for each name. A file's utterance is named by its stem, if no two are alike."""
    stems = [PurePath(name).stem or name for name in names]
    keys = stems if len(set(stems)) == len(stems) else names
    return [_open(name, key, options) for name, key in zip(names, keys, strict=True)]


def path_of(name: str) -> str:
    """The file that a data argument names."""
    if os.path.exists(name):
        return name
    member = _NPZ_MEMBER.fullmatch(name)
    return member[1] if member else _KALDI.sub("", name, count=1)


def _open(name: str, key: str, options: FileOptions) -> Input:
    suffix = PurePath(name).suffix.lower()
    if (_KALDI.match(name) and not os.path.exists(name)) or suffix in (".ark", ".scp"):
        from .archives import Archive

        specifier = name if _KALDI.match(name) else f"{suffix[1:]}:{name}"
        return Archive(specifier, options.allow_commands)
    if (member := _NPZ_MEMBER.fullmatch(name)) and not os.path.exists(name):
        return NpzFile(os.path.abspath(member[1]), member[1], member[2])
    if name == "-":
        return Pipe(None, Origin(key, "standard input"), options)
    os.stat(name)
    reader = _open_regular if os.path.isfile(name) else Pipe
    return reader(name, Origin(key, name), options)


def _open_regular(path: str, origin: Origin, options: FileOptions) -> Input:
    with open(path, "rb") as file:
        head = file.read(len(NPY_MAGIC))
    suffix = PurePath(path).suffix.lower()
    if not head:
        raise ValueError(f"{origin.place}: the file is empty, so the data has no rows")
    if head == NPY_MAGIC or suffix == ".npy":
        return MatrixFile.open(path, origin)
    if options.raw and suffix not in _SELF_DESCRIBING:
        return MatrixFile.open(path, origin, options.raw)
    if head.startswith(b"PK\x03\x04") or suffix == ".npz":
        if suffix in (".xlsx", ".ods"):
            raise ValueError(f"{origin.place}: a workbook cannot be read; save the sheet as CSV")
        return NpzFile(os.path.abspath(path), origin.place)
    if head.startswith(b"PAR1") or suffix == ".parquet":
        from .parquet import ParquetFile

        return ParquetFile(os.path.abspath(path), origin)
    from .text import TextFile

    return TextFile(os.path.abspath(path), origin, options.header)


class Pipe:
    """Standard input, or another file that can be read only once."""

    rereadable = False

    def __init__(self, path: str | None, origin: Origin, options: FileOptions) -> None:
        self._path, self._origin, self._options, self._used = path, origin, options, False

    def blocks(self, choice: Choice) -> Iterator[Block]:
        if self._used:
            raise ValueError(f"{self._origin.place} has been read already, and is not a file")
        self._used = True
        with open(self._path, "rb") if self._path else nullcontext(sys.stdin.buffer) as file:
            is_npy = file.peek().startswith(NPY_MAGIC)  # type: ignore[union-attr]
            if not (is_npy or self._options.raw):
                yield from self._through_a_copy(file, choice)
                return
            with about(self._origin.place):
                layout = Layout.of_npy(file) if is_npy else self._options.raw
                assert layout is not None
                yield from stream(file, layout, self._origin, choice)

    def _through_a_copy(self, file: IO[bytes], choice: Choice) -> Iterator[Block]:
        """The readers of tables and of `.npz` files need to seek."""
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory(prefix="gmmrs-") as folder:
            with open(path := os.path.join(folder, "input"), "wb") as copy:
                shutil.copyfileobj(file, copy)
            yield from _open_regular(path, self._origin, self._options).blocks(choice)
