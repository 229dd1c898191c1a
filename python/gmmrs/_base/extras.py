"""Optional dependencies, imported only by the features that need them."""

import shlex
from importlib import import_module
from types import ModuleType

# Where the name to install is not the name to import.
_DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "dask": "dask[complete]",
    "distributed": "dask[complete]",
}


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with the extra `extra`, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # A package that is installed but broken keeps its own, more telling error.
        if (error.name or "").partition(".")[0] != package:
            raise
        name = _DISTRIBUTIONS.get(package, package)
        raise ModuleNotFoundError(
            f"this needs {name}, which is not installed: run `pip install {shlex.quote(name)}`, "
            f'or `pip install ".[{extra}]"` in a clone of gmmrs',
            name=package,
        ) from None
