"""Fast Gaussian mixture models, with a Rust core.

Names are imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# The modules whose names are listed under TYPE_CHECKING, in the same order.
_HOMES = {
    "_arrays": ["Ragged"],
    "_core": ["__version__", "get_num_threads", "set_num_threads", "simd_level"],
    "acoustic": ["AmDiagGmm"],
    "acoustic_stats": ["AmStats", "Occupancies"],
    "codebook": ["Codebook", "lbg"],
    "complex": ["ComplexGmm"],
    "errors": ["FitWarning", "RowError"],
    "history": ["History", "Repairs"],
    "hmm": ["GmmHmm"],
    "io": ["load"],
    "masks": ["cgmm_masks"],
    "models": ["DiagGmm", "FullGmm", "Gmm"],
    "sources": ["Dataset"],
    "stats": ["Stats"],
    "trainer": ["Trainer"],
    "trajectory": ["convert_trajectory", "regression_windows"],
    "transitions": ["TransitionModel"],
    "update": ["Prior", "UpdateRule"],
    "verification": ["UtteranceStats", "Verifier", "equal_error_rate", "utterance_stats"],
}

if TYPE_CHECKING:
    from ._arrays import Ragged as Ragged
    from ._core import __version__ as __version__
    from ._core import get_num_threads as get_num_threads
    from ._core import set_num_threads as set_num_threads
    from ._core import simd_level as simd_level
    from .acoustic import AmDiagGmm as AmDiagGmm
    from .acoustic_stats import AmStats as AmStats
    from .acoustic_stats import Occupancies as Occupancies
    from .codebook import Codebook as Codebook
    from .codebook import lbg as lbg
    from .complex import ComplexGmm as ComplexGmm
    from .errors import FitWarning as FitWarning
    from .errors import RowError as RowError
    from .history import History as History
    from .history import Repairs as Repairs
    from .hmm import GmmHmm as GmmHmm
    from .io import load as load
    from .masks import cgmm_masks as cgmm_masks
    from .models import DiagGmm as DiagGmm
    from .models import FullGmm as FullGmm
    from .models import Gmm as Gmm
    from .sources import Dataset as Dataset
    from .stats import Stats as Stats
    from .trainer import Trainer as Trainer
    from .trajectory import convert_trajectory as convert_trajectory
    from .trajectory import regression_windows as regression_windows
    from .transitions import TransitionModel as TransitionModel
    from .update import Prior as Prior
    from .update import UpdateRule as UpdateRule
    from .verification import UtteranceStats as UtteranceStats
    from .verification import Verifier as Verifier
    from .verification import equal_error_rate as equal_error_rate
    from .verification import utterance_stats as utterance_stats
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f".{home}", __name__), name)
                return value
        if name in ("plot", "sklearn"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
