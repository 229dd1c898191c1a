"""Choosing columns, by position or by name, in any table or frame."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.arrays import Floats, as_count
from .._base.errors import RowError

Names: TypeAlias = tuple[str, ...] | None
Column: TypeAlias = int | str
Kept: TypeAlias = dict[str, list[str]] | None
"""The cells of the columns that are copied as text, by name."""

LEAVE_OUT = "leave it out with --exclude or --columns (exclude= or columns= in Python)"
_RANGE = re.compile(r"(\d+)(?:-(\d+))?")


class Heading:
    """The columns of one input. Finding one takes the same time however many there are."""

    def __init__(self, names: Sequence[str] | None, width: int, index: Collection[int] = ()):
        self.names = names
        self.width = width
        self.index = index
        """Columns that label the rows, and are used only if they are asked for."""
        # Plain numbers, since a list for each of many columns would set off the garbage collector.
        self._exact: dict[str, int] = {}
        for position, name in enumerate(names or ()):
            self._exact.setdefault(name, position)
        self._counts = Counter(names or ())

    def __contains__(self, name: str) -> bool:
        return name in self._exact or len(self._loose.get(_loosely(name), ())) == 1

    def find(self, name: str) -> int:
        """The column of this name or else, if there is just one, of a name that looks like it."""
        if name in self._exact:
            return self._exact[name]
        if name in self:
            return self._loose[_loosely(name)][0]
        known = f"the columns are {listed(self.names)}" if self.names else "the table has no header"
        if any(map(is_garbled, self.names or ())):
            known += "; if these are misread, give --encoding (encoding= in Python)"
        raise ValueError(f"there is no column named {name!r}; {known}")

    def resolve(self, columns: Iterable[Column]) -> list[int]:
        """The columns meant by names, positions, and ranges such as "2-5". A name comes first."""
        return [position for column in columns for position in self._meant_by(column)]

    def label(self, position: int) -> Column:
        return self.names[position] if self.names and self.names[position] else position

    def check_distinct(self, chosen: Sequence[int]) -> None:
        for label in map(self.label, chosen):
            if isinstance(label, str) and self._counts[label] > 1:
                raise ValueError(f"several columns are named {label!r}; rename them")
        if len(set(chosen)) < len(chosen):
            raise ValueError("a column was asked for twice")

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _positions_by_name(map(_loosely, self.names or ()))

    def _meant_by(self, column: Column) -> range:
        if not isinstance(column, str):
            first = last = as_count(column, "a column's position", -self.width)
        elif column not in self._exact and (bounds := _RANGE.fullmatch(column)):
            first = int(bounds[1])
            last = int(bounds[2] or bounds[1])
        else:
            first = last = self.find(column)
        if last >= self.width or first > last:
            raise ValueError(f"there is no column {column}: there are {self.width}, counted from 0")
        return range(first % self.width, last % self.width + 1)


class Choice(NamedTuple):
    """Which columns of an input are wanted. `Dataset` describes the first four fields."""

    columns: Sequence[Column] | None = None
    exclude: Sequence[Column] = ()
    keep: Sequence[Column] = ()
    missing: bool = False
    names: Names = None
    """The model's columns, which are looked up in any input that has names."""
    width: int | None = None
    exact: bool = False
    """Whether `names` are all the columns of an earlier input, so that there may be no others."""
    is_complex: bool | None = None
    """Whether the rows are complex, once a model or the first rows have shown that."""

    def after(self, rows: Floats, names: Names) -> "Choice":
        """The choice for the inputs that follow these rows, and must match them."""
        if not len(rows) or (self.width is not None and (self.names or not names)):
            return self
        width = self.width or rows.shape[1]
        return self._replace(names=names, width=width, exact=True, is_complex=np.iscomplexobj(rows))

    @property
    def takes_all(self) -> bool:
        """Whether an array is wanted just as it is."""
        return self.columns is None and not self.exclude and not self.keep

    @property
    def known_names(self) -> Sequence[str]:
        """Names that a table's header must hold."""
        asked = [*(self.columns or ()), *self.exclude, *self.keep]
        named = [name for name in asked if isinstance(name, str) and not _RANGE.fullmatch(name)]
        return [*named, *(self.names or ())] if self.columns is None else named

    def positions(self, heading: Heading) -> list[int]:
        """Where the wanted columns are."""
        excluded = set(heading.resolve(self.exclude))
        if self.columns is None:
            chosen = self._by_default(heading, excluded)
        else:
            chosen = [each for each in heading.resolve(self.columns) if each not in excluded]
            if self.names and all(name in heading for name in self.names):
                in_models_order = [heading.find(name) for name in self.names]
                if sorted(in_models_order) == sorted(chosen):
                    chosen = in_models_order
        if not chosen:
            raise ValueError("there are no columns to use")
        heading.check_distinct(chosen)
        return chosen

    def _by_default(self, heading: Heading, excluded: set[int]) -> list[int]:
        left_out = excluded.union(heading.index)
        offered = [position for position in range(heading.width) if position not in left_out]
        if len(offered) != self.width:
            kept = set(heading.resolve(self.keep))
            offered = [position for position in offered if position not in kept]
        if not (self.names and heading.names):
            return offered
        chosen = [heading.find(name) for name in self.names]
        if needed := excluded.intersection(chosen):
            raise ValueError(f"column {heading.label(min(needed))!r} is excluded, but is needed")
        if self.exact and (extra := set(offered).difference(chosen)):
            label = heading.label(min(extra))
            raise ValueError(f"the first table lacks column {label!r}; {LEAVE_OUT}")
        return chosen


def check_cells(rows: Floats, labels: Sequence[Any], missing: bool) -> None:
    """Names the first cell that cannot be used. The core would too, but knows no column's name."""
    usable = ~np.isinf(rows) if missing else np.isfinite(rows)
    if not usable.all():
        row, column = map(int, np.unravel_index(usable.argmin(), rows.shape))
        value = rows[row, column]
        fault = hole_in(labels[column]) if np.isnan(value) else infinity_in(labels[column], value)
        raise RowError(row, fault)


# Each of these is the rest of a sentence that begins with a row's number.


def hole_in(label: Any, cell: str = "") -> str:
    state = f"holds {cell!r}" if cell else "is empty or NaN"
    return f", column {label!r} {state}; fill it in, or give --missing (missing=True in Python)"


def infinity_in(label: Any, cell: Any) -> str:
    return f", column {label!r} is {str(cell)[:40]}, which is not finite; correct or remove the row"


def text_in(label: Any, cell: Any, others: Sequence[Column] = ()) -> str:
    fault = f", column {label!r} holds the text {str(cell)[:40]!r}"
    if others:
        fault += f" (the other columns of text are {listed(list(map(str, others)))})"
    return f"{fault}; make it a number, or {LEAVE_OUT}"


def is_garbled(name: str) -> bool:
    """Whether a name was read in the wrong encoding."""
    return "\ufffd" in name


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + ", ..." * (len(names) > 12)


def _positions_by_name(names: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return dict(positions)


def _loosely(name: str) -> str:
    """A name without its letter case, and without a leading mark for text (') or a comment (#)."""
    return unicodedata.normalize("NFKC", name).casefold().strip().lstrip("'# \t")
