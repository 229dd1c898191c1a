"""Fast Gaussian mixture models, with a Rust core.

The names that `__init__.pyi` lists are imported on first use, so that a command pays only for what
it needs.
"""

import lazy_loader

from . import _old_pickles

_old_pickles.install()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# A star import must not need the extras.
__all__ = [name for name in __all__ if name not in ("plot", "sklearn")]
