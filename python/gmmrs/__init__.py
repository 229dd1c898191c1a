"""Fast Gaussian mixture models, with a Rust core.

Names are imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _old_pickles

_old_pickles.install()

# The modules whose names are listed under TYPE_CHECKING, in the same order.
_HOMES = {
    "_base.arrays": ["Ragged"],
    "_core": ["__version__", "get_num_threads", "set_num_threads", "simd_level"],
    "speech.acoustic": ["AmDiagGmm"],
    "speech.acoustic_stats": ["AmStats", "Occupancies"],
    "training.codebook": ["Codebook", "lbg"],
    "models.complex": ["ComplexGmm"],
    "_base.errors": ["FitWarning", "RowError"],
    "models.history": ["History", "Repairs"],
    "speech.hmm": ["GmmHmm"],
    "io": ["load"],
    "speech.masks": ["cgmm_masks"],
    "models.gmm": ["DiagGmm", "FullGmm", "Gmm"],
    "data.dataset": ["Dataset"],
    "models.stats": ["Stats"],
    "training.trainer": ["Trainer"],
    "speech.trajectory": ["convert_trajectory", "regression_windows"],
    "speech.transitions": ["TransitionModel"],
    "models.update": ["Prior", "UpdateRule"],
    "speech.verification": ["UtteranceStats", "Verifier", "equal_error_rate", "utterance_stats"],
}

if TYPE_CHECKING:
    from ._base.arrays import Ragged as Ragged
    from ._base.errors import FitWarning as FitWarning
    from ._base.errors import RowError as RowError
    from ._core import __version__ as __version__
    from ._core import get_num_threads as get_num_threads
    from ._core import set_num_threads as set_num_threads
    from ._core import simd_level as simd_level
    from .data.dataset import Dataset as Dataset
    from .io import load as load
    from .models.complex import ComplexGmm as ComplexGmm
    from .models.gmm import DiagGmm as DiagGmm
    from .models.gmm import FullGmm as FullGmm
    from .models.gmm import Gmm as Gmm
    from .models.history import History as History
    from .models.history import Repairs as Repairs
    from .models.stats import Stats as Stats
    from .models.update import Prior as Prior
    from .models.update import UpdateRule as UpdateRule
    from .speech.acoustic import AmDiagGmm as AmDiagGmm
    from .speech.acoustic_stats import AmStats as AmStats
    from .speech.acoustic_stats import Occupancies as Occupancies
    from .speech.hmm import GmmHmm as GmmHmm
    from .speech.masks import cgmm_masks as cgmm_masks
    from .speech.trajectory import convert_trajectory as convert_trajectory
    from .speech.trajectory import regression_windows as regression_windows
    from .speech.transitions import TransitionModel as TransitionModel
    from .speech.verification import UtteranceStats as UtteranceStats
    from .speech.verification import Verifier as Verifier
    from .speech.verification import equal_error_rate as equal_error_rate
    from .speech.verification import utterance_stats as utterance_stats
    from .training.codebook import Codebook as Codebook
    from .training.codebook import lbg as lbg
    from .training.trainer import Trainer as Trainer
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
