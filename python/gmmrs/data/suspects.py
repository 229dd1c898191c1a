"""Numbers in a table that are no measurements: a column of row numbers, and a row of totals."""

import warnings

import numpy as np

from .._base.arrays import Doubles
from .columns import LEAVE_OUT, Names

# Fewer rows than these could count up, or add up, by chance.
_LEAST_COUNTED = 20
_LEAST_SUMMED = 5


def warn_of_row_numbers(rows: Doubles, names: Names, place: str) -> None:
    """A fit would cluster by such a column, since tables are often sorted."""
    if names and len(names) > 1 and len(rows) >= _LEAST_COUNTED:
        for at in np.flatnonzero(rows[1] - rows[0] == 1):
            if (np.diff(rows[:, at]) == 1).all():
                doubt = f"column {names[at]!r} counts up by 1; if it numbers the rows, {LEAVE_OUT}"
                warnings.warn(f"{place}: {doubt}", stacklevel=1)


class Totals:
    """Adds up a table's rows as they pass, to see whether the last is the sum of the others."""

    def __init__(self, width: int, has_holes: bool) -> None:
        self._has_holes = has_holes
        self._sums = np.zeros(width)
        self._n_rows = 0
        self._latest = np.zeros((0, width))

    def add(self, rows: Doubles) -> None:
        self._sums += np.einsum("ij->j", np.nan_to_num(rows) if self._has_holes else rows)
        self._n_rows += len(rows)
        self._latest = rows

    def check(self, place: str) -> None:
        """One column may add up by chance, but several do not."""
        if self._n_rows <= _LEAST_SUMMED:
            return
        filled = ~np.isnan(self._latest[-1])
        last = self._latest[-1, filled]
        if not np.allclose(self._sums[filled] / 2, last, rtol=1e-6, atol=0):
            return
        largest_above = np.nanmax(abs(self._latest[:-1, filled]), axis=0, initial=0)
        n_standing_out = np.count_nonzero(abs(last) > 2 * largest_above)
        doubt = "the last row is the sum of those above it; remove it if it is a row of totals"
        if n_standing_out > 1:
            raise ValueError("the last row is the sum of those above it; remove this row of totals")
        if n_standing_out:
            warnings.warn(f"{place}: {doubt}", stacklevel=1)
