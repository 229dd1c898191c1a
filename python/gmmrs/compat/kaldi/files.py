"""The programs' models, accumulators and output tables. Any file name may be a shell command."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from ..._base.errors import about
from ..._base.records import Saveable
from ...formats.kaldi.archive_writer import open_writer
from ...formats.kaldi.mixtures import Sums
from ...formats.kaldi.reader import FormatError, Reader
from ...formats.kaldi.streams import open_input, open_output
from ...formats.kaldi.values import Kind
from ...io.kaldi import objects
from ...io.kaldi.accumulators import Total

Value = TypeVar("Value")


def read(name: str, parse: Callable[[Reader], Value]) -> Value:
    with open_input(name, allow_commands=True) as reader, np.errstate(invalid="ignore"):
        reader.header()
        try:
            return parse(reader)
        except FormatError:
            raise
        except ValueError as error:
            raise ValueError(f"{reader.name}: {error}") from None


def read_total(names: tuple[str, ...], parse: Callable[[Reader], Sums]) -> Sums:
    """The sum of some accumulators."""
    total = Total()
    for name in names:
        sums = read(name, parse)
        with about(name):
            total.add(sums)
    return total.finish()


def write(name: str, value: Saveable | Sums, binary: bool) -> None:
    with open_output(name, allow_commands=True) as stream:
        objects.write(stream, value, binary)


def table(
    specifier: str, kind: Kind[Value]
) -> AbstractContextManager[Callable[[str, Value], None]]:
    return open_writer(specifier, kind, allow_commands=True)
