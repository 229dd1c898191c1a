"""The exceptions and the warning that gmmrs adds to Python's own."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .records import public

# What bad input or a bad environment raises. A command reports these without a traceback.
EXPECTED = (ValueError, OSError, MemoryError, ImportError)


@public
class RowError(ValueError):
    """A row that cannot be used. `row` counts from 0, and `fault` finishes the sentence."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row = row
        self.fault = fault

    def __str__(self) -> str:
        return f"row {self.row}{self.fault}"


@public
class CollapseError(ValueError):
    """An update left a component with no spread, and no floor was there to hold it."""


class AmbiguousHeader(ValueError):
    """The first line of a table may be a row or a header."""


@public
class FitWarning(UserWarning):
    """A fit gave a valid model that may not be the one you wanted."""


@contextmanager
def about(place: object) -> Iterator[None]:
    """Puts a file's or an utterance's name in front of any `ValueError` raised inside."""
    try:
        yield
    except AmbiguousHeader as error:
        raise AmbiguousHeader(f"{place}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """For work on the rows from `start` on: gives a row that it blames its number among all."""
    try:
        yield
    except RowError as error:
        raise RowError(start + error.row, error.fault) from None


def describe(error: Exception) -> str:
    """The cause of an error on one line."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split("\n")) or type(error).__name__


def some(items: Iterable[str], most: int = 5) -> str:
    """The first few of some names, for a message."""
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
