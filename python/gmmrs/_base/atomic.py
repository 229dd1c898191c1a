"""Writing a file so that it is never seen half-written."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str], *, sync: bool = True) -> Iterator[BinaryIO]:
    """Opens a sibling of `path`, which takes its place only if the block ends without an error.

    Entering fails if `path` could not be written. A link is followed, and an existing file keeps
    its permissions. Pipes and devices are written directly. `sync` also guards against power loss.
    """
    name = os.fspath(path)
    try:
        mode = os.stat(name).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or name.startswith(("/dev/fd/", "/dev/std"))):
        # Appending leaves alone what a shell's >> has promised to keep.
        with open(name, "ab") as file:
            yield file
        return
    if mode is not None and not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    if not os.path.basename(name):
        raise FileNotFoundError(errno.ENOENT, "Not the name of a file", name)
    target = os.path.realpath(name)
    sibling = os.path.join(os.path.dirname(target), f".gmmrs-{os.urandom(6).hex()}.tmp")
    try:
        with open(sibling, "xb") as file:
            if mode is not None:
                os.chmod(sibling, stat.S_IMODE(mode))
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(sibling, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(sibling)
        if isinstance(error, OSError) and error.errno and error.filename in (None, sibling):
            raise OSError(error.errno, error.strerror, name) from None
        raise


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raises what `replacing` would, so that a long job can fail before it starts."""
    # Opening a named pipe would use up its reader.
    if not (os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)):
        with suppress(_Abandoned), replacing(path):
            raise _Abandoned


def check_not_input(output: str, inputs: Iterable[str | int]) -> None:
    """Refuses an output that is the same file as one of these paths or open descriptors."""
    if not os.path.isfile(output):
        return
    target = os.stat(output)
    for each in inputs:
        try:
            is_same = os.path.samestat(target, os.stat(each))
        except (OSError, ValueError):
            continue
        if is_same:
            name = f"the input {each}" if isinstance(each, str) else "the file on standard input"
            raise ValueError(f"the output {output} would overwrite {name}; give another name")


class _Abandoned(Exception):
    pass
