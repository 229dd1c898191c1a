"""Lets pickles from 0.1.0 find their classes, in modules that have since moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "gmmrs._arrays": "gmmrs",
    "gmmrs.acoustic": "gmmrs",
    "gmmrs.acoustic_stats": "gmmrs",
    "gmmrs.codebook": "gmmrs",
    "gmmrs.complex": "gmmrs",
    "gmmrs.errors": "gmmrs",
    "gmmrs.history": "gmmrs",
    "gmmrs.hmm": "gmmrs",
    "gmmrs.online": "gmmrs.training.online",
    "gmmrs.stats": "gmmrs",
    "gmmrs.trainer": "gmmrs.training.trainer",
    "gmmrs.transitions": "gmmrs.speech.transitions",
    "gmmrs.update": "gmmrs",
    "gmmrs.verification": "gmmrs",
}


class _Importer:
    """Answers for an old module with one that looks each name up in its new home."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = import_module(_MOVED[module.__name__])
        vars(module)["__getattr__"] = lambda name: getattr(home, name)


def install() -> None:
    sys.meta_path.append(_Importer())
