"""What several subcommands need."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import gmmrs

from ..io.atomic import check_writable

if TYPE_CHECKING:
    from ..models import Gmm


def load_gmm(path: str) -> "Gmm":
    model = gmmrs.load(path)
    if not isinstance(model, gmmrs.Gmm):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a single mixture")
    return model


def check_output(output: str, inputs: Iterable[str | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or is also an input."""
    check_writable(output)
    for name in filter(None, inputs):
        if os.path.isfile(name) and os.path.isfile(output) and os.path.samefile(name, output):
            raise ValueError(f"the output would overwrite the input {name}; give another name")
