"""A first guess at where nobody speaks, from loudness alone."""

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats

# A frame is quiet in this lowest share of the way from an utterance's soft frames to its loud ones.
_QUIET_SHARE = 0.2
_SOFT_AND_LOUD_PERCENTILES = (2, 95)
# A shorter lull is likely to be the closure of a stop consonant.
_LEAST_FRAMES = 7


def quiet_frames(loudness: Floats) -> NDArray[np.bool_]:
    """Which frames of one utterance lie in a pause. `loudness` is a logarithm, such as C0."""
    soft, loud = np.percentile(loudness, _SOFT_AND_LOUD_PERCENTILES)
    is_quiet = loudness < soft + _QUIET_SHARE * (loud - soft)
    changes = np.flatnonzero(np.diff(is_quiet)) + 1
    lengths = np.diff(changes, prepend=0, append=len(loudness))
    in_a_pause: NDArray[np.bool_] = is_quiet & np.repeat(lengths >= _LEAST_FRAMES, lengths)
    return in_a_pause
