"""Other projects' programs, with their flags, files and numbers.

Each package here has `PROGRAMS`, keyed by name, and `main(name, arguments) -> int`.
"""

from importlib import import_module
from types import ModuleType

SUITES = ("sptk", "kaldi")


def suite(name: str) -> ModuleType:
    return import_module(f".{name}", __name__)
