"""Voice conversion: the most likely target trajectory under a model of joint features."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, as_count, as_doubles, as_rows
from ..models.gmm import FullGmm, Gmm

# Real windows reach a few frames to each side. This only stops a slip from filling the memory.
_MAX_HALF_WIDTH = 10_000


def convert_trajectory(
    gmm: Gmm, source: ArrayLike, windows: Sequence[ArrayLike] = (), *, magic: float | None = None
) -> Doubles:
    """The target's static features for each frame of `source`.

    The model's columns are the source's and then the target's. Each side has its static features
    and then as many again for each of `windows`, which are lists of taps such as [-0.5, 0, 0.5].
    A frame that starts with `magic`, such as an unvoiced one, is skipped and gives `magic`.
    """
    if not isinstance(gmm, Gmm) or gmm.is_complex:
        raise ValueError(f"the model must be a DiagGmm or a FullGmm, not a {type(gmm).__name__}")
    frames = as_rows(source)
    taps = [as_doubles(window, "a window", 1).tolist() for window in windows]
    skipped = (frames[:, :1] == magic).any(axis=1)
    target = _core.convert_trajectory(gmm._native, frames, taps, skipped)
    target[skipped] = magic
    if not isinstance(gmm, FullGmm):
        warnings.warn(
            "with a diagonal model (SPTK's without -f), the source only chooses the component; "
            "conversion needs full covariances",
            stacklevel=2,
        )
    return target


def regression_windows(first: int, second: int | None = None) -> list[Doubles]:
    """SPTK's windows for Δ and, with `second`, ΔΔ features, given their half-widths."""

    def offsets(half_width: int) -> Doubles:
        if as_count(half_width, "a half-width") > _MAX_HALF_WIDTH:
            raise ValueError(f"a half-width may be at most {_MAX_HALF_WIDTH}, not {half_width}")
        return np.arange(-half_width, half_width + 1, dtype=np.float64)

    slope = offsets(first)
    windows = [slope / (slope @ slope)]
    if second is not None:
        squares = offsets(second) ** 2
        curve = squares - squares.mean()
        windows.append(curve / (2 * curve @ curve))
    return windows
