"""Kaldi's extended file names: `-`, `file:offset`, `command |` and `| command`."""

import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

from ..._base.atomic import replacing
from .reader import Reader
from .specifiers import is_specifier

_OFFSET = re.compile(r"(.+):([0-9]{1,18})")
# The most that Linux gives a pipe by default.
_PIPE_BYTES = 1 << 20
# How a command ends, itself or under a shell, when its reader hangs up: SIGPIPE is 13.
_HUNG_UP = (-13, 128 + 13)


class CommandError(OSError):
    """The shell command in a name has failed."""


def is_file(name: str) -> bool:
    """Whether a name is neither a standard stream nor a command."""
    return name not in ("", "-") and not name.startswith("|") and not name.endswith("|")


def split_offset(name: str) -> tuple[str, int]:
    match = _OFFSET.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def file_of(name: str) -> str | None:
    """The file that a name stands for: "-" for a standard stream, and None for a command."""
    name = name.strip()
    if name in ("", "-"):
        return "-"
    return split_offset(name)[0] if is_file(name) else None


@contextmanager
def open_input(name: str, *, allow_commands: bool = False) -> Iterator[Reader]:
    """Opens a name for reading. A command that fails is an error when the block ends."""
    name = name.strip()
    if name in ("", "-"):
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            yield Reader(stream, "standard input")
    elif name.startswith("|"):
        raise ValueError(f"'{name}' is an output pipe; an input pipe ends with '|'")
    elif name.endswith("|"):
        with _pipe(name, allow_commands, reading=True) as pipe:
            yield Reader(pipe, f"'{name}'")
            # Only a command that has run to its end can say whether it succeeded.
            while pipe.read(_PIPE_BYTES):
                pass
    else:
        path, offset = split_offset(name)
        with open(path, "rb", buffering=0) as stream:
            reader = Reader(stream, path)
            reader.seek(offset)
            yield reader


@contextmanager
def open_output(
    name: str, *, allow_commands: bool = False, in_place: bool = False
) -> Iterator[BinaryIO]:
    """Opens a name for writing.

    A file is replaced only if the block ends without an error, unless it is written `in_place`.
    """
    name = name.strip()
    if name in ("", "-"):
        with open(sys.stdout.fileno(), "wb", buffering=1 << 16, closefd=False) as stream:
            yield stream
    elif name.endswith("|"):
        raise ValueError(f"'{name}' is an input pipe; an output pipe starts with '|'")
    elif name.startswith("|"):
        with _pipe(name, allow_commands, reading=False) as pipe:
            yield pipe
            pipe.flush()
    elif is_specifier(name):
        raise ValueError(f"'{name}' names a table, but a file name is needed here")
    else:
        with open(name, "wb") if in_place else replacing(name, sync=False) as file:
            yield file


@contextmanager
def _pipe(name: str, allowed: bool, reading: bool) -> Iterator[BinaryIO]:
    if not allowed:
        raise ValueError(
            f"'{name}' is a shell command, which runs only with --allow-commands "
            "(allow_commands=True in Python)"
        )
    if reading:
        process = subprocess.Popen(name[:-1], shell=True, stdout=subprocess.PIPE, bufsize=0)
    else:
        process = subprocess.Popen(name[1:], shell=True, stdin=subprocess.PIPE, bufsize=1 << 16)
    pipe = cast(BinaryIO, process.stdout or process.stdin)
    _widen(pipe)
    try:
        yield pipe
    except BaseException as error:
        # A command that failed by itself is the cause of whatever its silence led to.
        status = _abandon(process, pipe)
        if isinstance(error, Exception) and status and status not in _HUNG_UP:
            raise _failure(name, status) from error
        raise
    pipe.close()
    if status := process.wait():
        raise _failure(name, status)


def _widen(pipe: BinaryIO) -> None:
    """Lets a command run well ahead of us, where the system allows that."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _abandon(process: subprocess.Popen[bytes], pipe: BinaryIO) -> int | None:
    """Hangs up on a command, and returns its status unless it has to be stopped."""
    with suppress(OSError):
        pipe.close()
    try:
        return process.wait(timeout=0.5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return None


def _failure(name: str, status: int) -> CommandError:
    how = f"exit status {status}" if status > 0 else signal.strsignal(-status)
    return CommandError(f"the command '{name}' failed ({how})")
