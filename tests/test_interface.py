"""The shape of the public interface, and the adapters' promise to use nothing else."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import gmmrs

PACKAGE = Path(gmmrs.__file__).parent
ADAPTERS = [PACKAGE / name for name in ("cli", "compat", "plot", "sklearn")]
ADAPTER_FILES = sorted(path for each in ADAPTERS for path in each.rglob("*.py"))


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def nodes(path):
    return ast.walk(ast.parse(path.read_text("utf-8")))


def private_attributes_of_the_library():
    library = [path for path in PACKAGE.rglob("*.py") if path not in ADAPTER_FILES]
    found = [node for path in library for node in nodes(path)]
    names = {node.attr for node in found if isinstance(node, ast.Attribute)}
    return set(filter(is_private, names)) - {"_asdict", "_fields", "_replace"}


def test_adapters_use_no_private_name_of_the_library():
    private = private_attributes_of_the_library()
    assert "_native" in private
    uses = []
    for path in ADAPTER_FILES:
        for node in nodes(path):
            names = []
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
                names = [node.attr] if node.attr in private else []
            elif isinstance(node, ast.ImportFrom) and node.level:
                names = [alias.name for alias in node.names if is_private(alias.name)]
            uses += [f"{path.relative_to(PACKAGE)}:{node.lineno} {name}" for name in names]
    assert uses == []


def public_callables():
    for name in gmmrs.__all__:
        value = getattr(gmmrs, name)
        if inspect.isfunction(value):
            yield value
        elif inspect.isclass(value):
            methods = inspect.getmembers(value, inspect.isroutine)
            written = [pair for pair in methods if inspect.isfunction(inspect.unwrap(pair[1]))]
            written += [pair for pair in methods if inspect.ismethod(pair[1])]
            yield from (method for name, method in written if name[0] != "_" or name == "__init__")


def test_signatures_do_not_spell_out_numpys_types():
    shown = {each.__qualname__: str(inspect.signature(each)) for each in public_callables()}
    assert "DataLike" in shown["Trainer.fit"]
    assert [name for name, text in shown.items() if "numpy." in text] == []


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import gmmrs", {"numpy", "gmmrs._core"}),
        ("from gmmrs import DiagGmm", {"gmmrs.data", "gmmrs.training", "gmmrs.io"}),
        ("from gmmrs import *", {"sklearn", "matplotlib", "dask", "pandas"}),
    ],
)
def test_an_import_loads_only_what_it_needs(statement, absent):
    script = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not absent & set(loaded.stdout.decode().split())
