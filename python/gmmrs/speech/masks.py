"""Time-frequency masks for beamforming, from a complex Gaussian mixture."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, as_complex, as_count


def cgmm_masks(stft: ArrayLike, iterations: int = 20) -> Doubles:
    """The probability of speech and of noise in each bin: (2, frequencies, frames), speech first.

    `stft` is complex, of shape (channels, frequencies, frames), as `scipy.signal.stft` gives it.
    The method is that of Higuchi et al., ICASSP 2016; docs/complex.md describes it.
    """
    if not np.iscomplexobj(stft) or np.ndim(stft) != 3:
        raise ValueError("the STFT must be complex, of shape (channels, frequencies, frames)")
    values = as_complex(stft)
    if not (finite := np.isfinite(values)).all():
        place = "channel {}, frequency {}, frame {}".format(*np.argwhere(~finite)[0])
        raise ValueError(f"the STFT is not finite at {place}")
    parts = values[..., None].view(values.real.dtype)
    return _core.cgmm_masks(parts, as_count(iterations, "iterations"))
