"""SPTK 3's model file, which has SPTK 4's numbers in float32 and in another order."""

from ..models.gmm import DiagGmm, FullGmm, Gmm
from . import sptk
from .sptk import recognises as recognises


def encode(gmm: object) -> bytes:
    data = sptk.encode(gmm, version=3)
    assert isinstance(gmm, Gmm)
    try:
        decode(data, gmm.n_features, "full" if isinstance(gmm, FullGmm) else "diag")
    except ValueError as error:
        raise ValueError(f"the model does not survive SPTK 3's float32: {error}") from None
    return data


def decode(
    data: bytes, n_features: int | None = None, covariance: str | None = None
) -> DiagGmm | FullGmm:
    return sptk.decode(data, n_features, covariance, version=3)
