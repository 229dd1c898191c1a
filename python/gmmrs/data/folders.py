"""Listing a folder."""

import os
from collections.abc import Iterator


def files_below(folder: str | os.PathLike[str], hidden: tuple[str, ...] = (".",)) -> Iterator[str]:
    """Every file at any depth, in order, but for names that start with one of `hidden`.

    Links are followed, and a folder that several lead to is listed once.
    """
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(hidden))
        for name in sorted(files):
            if not name.startswith(hidden):
                yield os.path.join(parent, name)


def _raise(error: OSError) -> None:
    raise error
