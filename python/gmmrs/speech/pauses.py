"""A first guess at where nobody speaks, from loudness alone."""

import numpy as np
from numpy.typing import NDArray

from ..data.mfcc import Cepstra

# A frame is quiet in this lowest share of the way from an utterance's soft frames to its loud ones.
_QUIET_SHARE = 0.2
_SOFT_AND_LOUD_PERCENTILES = (2, 95)
# A shorter lull is likely to be the closure of a stop consonant.
_LEAST_FRAMES = 7


def quiet_frames(cepstra: Cepstra) -> NDArray[np.bool_]:
    """Which frames lie in a pause."""
    if cepstra.is_blank.all():
        return cepstra.is_blank
    loudness = cepstra.frames[:, 0]
    soft, loud = np.percentile(loudness[~cepstra.is_blank], _SOFT_AND_LOUD_PERCENTILES)
    is_quiet = loudness < soft + _QUIET_SHARE * (loud - soft)
    changes = np.flatnonzero(np.diff(is_quiet)) + 1
    lengths = np.diff(changes, prepend=0, append=len(loudness))
    in_a_pause: NDArray[np.bool_] = is_quiet & np.repeat(lengths >= _LEAST_FRAMES, lengths)
    return in_a_pause
