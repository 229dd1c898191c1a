"""Telling what a name refers to, and which reader takes it."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from .._base.arrays import Floats
from .._base.errors import about
from ..formats.kaldi.specifiers import is_specifier
from . import recordings
from .batches import Batch, Input, Origin
from .binary import NPY_MAGIC, MatrixFile, NpzFile, Storage, in_order
from .columns import Choice
from .dialect import TextOptions
from .folders import files_below
from .text import Table

_NPZ_MEMBER = re.compile(r"(.+\.npz):(.+)", re.IGNORECASE)
_SELF_DESCRIBING = (".npy", ".npz", ".parquet", ".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_GZIP_MAGIC = b"\x1f\x8b\x08"
_ZIP_MAGIC = b"PK\x03\x04"
_PARQUET_MAGIC = b"PAR1\x15"
_BINARY_MAGICS = (NPY_MAGIC, _ZIP_MAGIC, _PARQUET_MAGIC)


class FileOptions(NamedTuple):
    raw: Storage | None
    """How files that do not describe themselves are stored."""
    text: TextOptions
    allow_commands: bool


def open_files(names: Sequence[str], options: FileOptions) -> list[Input]:
    """An input for each file. A file's utterance is named by its stem, if no two are alike."""
    if not options.raw and recordings.are_audio(names):
        from .audio import Audio

        return [Audio(names, options.allow_commands)]
    names = [part for name in names for part in _parts_of(name)]
    stems = [_stem(name) for name in names]
    keys = stems if len(set(stems)) == len(stems) else names
    return [_open(name, key, options) for name, key in zip(names, keys, strict=True)]


def files_of(name: str) -> Iterator[str | int]:
    """The path or the descriptor of each file that reading a data argument would read."""
    if recordings.are_audio([name]):
        yield from recordings.files_of(name)
        return
    for part in _parts_of(name):
        if specifier := _kaldi_specifier(part):
            from ..formats.kaldi import inputs

            yield from (0 if file == "-" else file for file in inputs.files_of(specifier))
        elif member := _npz_member(part):
            yield member[1]
        else:
            yield 0 if part == "-" else part


def _parts_of(name: str) -> list[str]:
    """The files in and below a folder, with part.2 before part.10. Anything else is itself."""
    if name == "-" or not os.path.isdir(name):
        return [name]
    # Spark and Dask write notes such as _SUCCESS and _metadata beside the parts.
    parts = list(files_below(name, hidden=(".", "_")))
    if not parts:
        raise ValueError(f"{name}: the folder has no files, so the data has no rows")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda run: run[0].zfill(20), part))


def _stem(name: str) -> str:
    return PurePath(name.removesuffix(".gz")).stem or name


def _suffix(name: str) -> str:
    return PurePath(name).suffix.lower()


def _kaldi_specifier(name: str) -> str | None:
    if is_specifier(name) and not os.path.exists(name):
        return name
    return f"{_suffix(name)[1:]}:{name}" if _suffix(name) in (".ark", ".scp") else None


def _npz_member(name: str) -> re.Match[str] | None:
    return None if os.path.exists(name) else _NPZ_MEMBER.fullmatch(name)


def _open(name: str, key: str, options: FileOptions) -> Input:
    if specifier := _kaldi_specifier(name):
        from .archives import Archive

        return Archive(specifier, options.allow_commands)
    if member := _npz_member(name):
        return NpzFile(os.path.abspath(member[1]), member[1], member[2])
    if name == "-":
        return Sequential(None, Origin(key, "standard input"), options)
    os.stat(name)
    if _suffix(name.removesuffix(".gz")) in _SELF_DESCRIBING:
        options = options._replace(raw=None)
    reader = _open_regular if os.path.isfile(name) else Sequential
    return reader(os.path.abspath(name), Origin(key, name), options)


def _open_regular(path: str, origin: Origin, options: FileOptions) -> Input:
    with open(path, "rb") as file:
        head = file.read(len(NPY_MAGIC))
    suffix = _suffix(path)
    if not head:
        raise ValueError(f"{origin.place}: the file is empty, so the data has no rows")
    if head == NPY_MAGIC or suffix == ".npy":
        return MatrixFile.open(path, origin)
    if options.raw and suffix != ".gz":
        return MatrixFile.open(path, origin, options.raw)
    if suffix in _WORKBOOKS and not head.decode("latin-1").isprintable():
        raise ValueError(f"{origin.place}: a workbook cannot be read; save the sheet as CSV")
    if head.startswith(_ZIP_MAGIC) or suffix == ".npz":
        return NpzFile(path, origin.place)
    if head.startswith(_PARQUET_MAGIC) or suffix == ".parquet":
        from .parquet import ParquetFile

        return ParquetFile(path, origin)
    return Sequential(path, origin, options)


class Sequential:
    """What is read from start to end: a table, a compressed file, a pipe or standard input."""

    rereadable = False

    def __init__(self, path: str | None, origin: Origin, options: FileOptions) -> None:
        self._path = path
        self._origin = origin
        self._options = options
        self._used = False
        self.is_pipe = path is None or not os.path.isfile(path)

    def batches(self, choice: Choice) -> Iterator[Batch]:
        with self._opened() as file:
            if not self._options.raw and file.peek().startswith((_ZIP_MAGIC, _PARQUET_MAGIC)):
                yield from self._through_a_copy(file, choice)
                return
            with about(self._origin.place):
                is_npy = file.peek().startswith(NPY_MAGIC)
                if storage := Storage.of_npy(file) if is_npy else self._options.raw:
                    yield from in_order(file, storage, self._origin, choice)
                else:
                    yield from Table(file, self._options.text, choice).batches(self._origin)

    def is_table(self) -> bool:
        if self._options.raw:
            return False
        if not self.is_pipe:
            with self._opened() as file:
                return not file.peek().startswith(_BINARY_MAGICS)
        # A named pipe cannot be looked into without using it up.
        stdin: Any = sys.stdin.buffer
        return self._path is not None or not stdin.peek().startswith(_BINARY_MAGICS)

    def write_filled(
        self, choice: Choice, fill: Callable[[Floats], Floats], output: IO[bytes]
    ) -> None:
        with self._opened() as file, about(self._origin.place):
            Table(file, self._options.text, choice).write_filled(fill, output)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """The file's bytes, unpacked if they are compressed."""
        import gzip
        import zlib

        if self._used and self.is_pipe:
            raise ValueError(f"{self._origin.place} has been read already, and is not a file")
        self._used = True
        with ExitStack() as stack:
            file: Any = (
                stack.enter_context(open(self._path, "rb")) if self._path else sys.stdin.buffer
            )
            # Raw floats may begin with any bytes.
            may_be_packed = not self._options.raw or _suffix(self._path or "") == ".gz"
            try:
                if may_be_packed and file.peek().startswith(_GZIP_MAGIC):
                    file = io.BufferedReader(gzip.GzipFile(fileobj=file))
                yield file
            except (gzip.BadGzipFile, zlib.error, EOFError) as error:
                fault = f"the file is cut short or damaged ({error})"
                raise ValueError(f"{self._origin.place}: {fault}") from None

    def _through_a_copy(self, file: Any, choice: Choice) -> Iterator[Batch]:
        """The readers of Parquet and of `.npz` files need to seek."""
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory(prefix="gmmrs-") as folder:
            path = os.path.join(folder, "input")
            with open(path, "wb") as copy:
                shutil.copyfileobj(file, copy)
            yield from _open_regular(path, self._origin, self._options).batches(choice)
