"""Lets pickles from 0.1.0 find their classes, in modules that have since moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_OLD_MODULES = {
    f"gmmrs.{name}"
    for name in (
        "_arrays",
        "acoustic",
        "acoustic_stats",
        "codebook",
        "complex",
        "errors",
        "history",
        "hmm",
        "online",
        "stats",
        "trainer",
        "transitions",
        "update",
        "verification",
    )
}
# Private named tuples. Whoever holds one reads it by position.
_TUPLES = ("_Settings", "_Early", "Entry", "State")
_RENAMED = {"Stream": "OnlineState"}


class _PlainTuple:
    def __new__(cls, *values: object) -> tuple[object, ...]:  # type: ignore[misc]
        return values


def _find(name: str) -> object:
    if name in _TUPLES:
        return _PlainTuple
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("gmmrs"), _RENAMED.get(name, name))


class _Importer:
    """Answers for an old module with one that looks each name up in today's package."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _OLD_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find


def install() -> None:
    sys.meta_path.append(_Importer())
