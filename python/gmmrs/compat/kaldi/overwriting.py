"""Refusing an output that would replace an input."""

import sys
from collections.abc import Iterator

from ..._base.atomic import check_not_input
from ...formats.kaldi import specifiers
from ...formats.kaldi.inputs import check_not_features, files_of, is_unseen_script
from ...formats.kaldi.streams import is_file
from .options import Role

# Recipes update these in place, which is safe since each is read whole first.
_REPLACEABLE = ("model", "mdl", "acc")
# An earlier run may have left an archive of matrices under the name of this output.
_MATRICES = ("likes",)


def spare_inputs(roles: list[Role]) -> None:
    inputs = [role for role in roles if not role.is_output]
    for output in (role for role in roles if role.is_output):
        replaceable = output.holds if output.holds in _REPLACEABLE else None
        spared = [role.name for role in inputs if role.holds != replaceable]
        for name in _files_written(output.name):
            check_not_input(name, _files_read(spared))
            if output.holds not in _MATRICES and any(map(is_unseen_script, spared)):
                check_not_features(name)


def _files_written(name: str) -> list[str]:
    if not specifiers.is_specifier(name):
        return [name] if is_file(name) else []
    table = specifiers.for_writing(name)
    return list(filter(is_file, table.outputs)) if "ark" in table.options else []


def _files_read(names: list[str]) -> Iterator[str | int]:
    for name in names:
        yield from (sys.stdin.fileno() if file == "-" else file for file in files_of(name))
