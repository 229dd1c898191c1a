"""The exception and the warning that gmmrs adds to Python's own."""

from collections.abc import Iterator
from contextlib import contextmanager


class RowError(ValueError):
    """A row that cannot be used. `row` counts from 0, and `fault` finishes the sentence."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row, self.fault = row, fault

    def __str__(self) -> str:
        return f"row {self.row}{self.fault}"


class FitWarning(UserWarning):
    """A fit gave a valid model that may not be the one you wanted."""


@contextmanager
def about(place: object) -> Iterator[None]:
    """Puts a file's or an utterance's name in front of any `ValueError` raised inside."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
