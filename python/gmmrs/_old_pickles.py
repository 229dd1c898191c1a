"""Lets pickles from 0.1.0 find their classes, in modules that have since moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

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
        "sources",
        "sources.archives",
        "sources.binary",
        "sources.blocks",
        "sources.dataset",
        "sources.files",
        "sources.memory",
        "sources.parquet",
        "sources.text",
        "stats",
        "trainer",
        "transitions",
        "update",
        "verification",
    )
}
# Private named tuples. Whoever holds one reads it by position.
_TUPLES = ("_Settings", "_Early", "Entry", "State", "Origin", "Layout", "FileOptions")
_INPUTS = (
    "Archive",
    "Matrix",
    "MatrixFile",
    "NpzFile",
    "ParquetFile",
    "Pipe",
    "TextFile",
    "Utterances",
)
_RENAMED = {"Stream": "OnlineState"}


class _PlainTuple(tuple[object, ...]):
    def __new__(cls, *values: object) -> tuple[object, ...]:  # type: ignore[misc]
        return values


class _OldInput:
    """One of a `Dataset`'s inputs, as the arguments that opened it."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.in_memory = state.get("_values", state.get("_items"))
        self.name = state.get("path") or state.get("specifier") or state.get("_path") or "-"
        if state.get("member"):
            self.name += f":{state['member']}"
        raw, allow_commands, header = state.get("_options", (None, False, None))
        # A file of raw floats is the one whose rows start at once.
        if state.get("offset") == 0:
            raw = state["layout"]
        self.options = {"dtype": raw[0], "dim": raw[1][0]} if raw else {}
        if state.get("allow_commands", allow_commands):
            self.options["allow_commands"] = True
        if state.get("header", header) is not None:
            self.options["header"] = state.get("header", header)


class _OldDataset:
    """Turns into the `Dataset` that has the same arguments."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        inputs: list[_OldInput] = state["_inputs"]
        options = {"columns": state["_columns"], "on_cluster": state["_on_cluster"]}
        for each in inputs:
            options |= each.options
        data = inputs[0].in_memory
        if data is None:
            data = [each.name for each in inputs]
        self.__class__ = import_module("gmmrs").Dataset
        self.__init__(data, **options)  # type: ignore[misc]


def _find(name: str) -> object:
    if name in _TUPLES:
        return _PlainTuple
    if name in _INPUTS:
        return _OldInput
    if name == "Dataset":
        return _OldDataset
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("gmmrs"), _RENAMED.get(name, name))


class _Importer:
    """Answers for an old module with one that looks each name up in today's package."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find


def install() -> None:
    sys.meta_path.append(_Importer())
