"""Kaldi's `<DiagGMM>`, `<FullGMM>` and acoustic models, which hold natural parameters."""

from collections.abc import Sequence

import numpy as np

from ...formats.kaldi.reader import Floats, Reader
from ...formats.kaldi.writer import Writer, stored
from ...models.gmm import DiagGmm, FullGmm, Gmm, build
from ...speech.acoustic import AmDiagGmm
from .topology import read_transitions

# For a diagonal and a full model: its name, and those of Σ⁻¹ μ and Σ⁻¹.
_TOKENS = {
    False: ("DiagGMM", "<MEANS_INVVARS>", "<INV_VARS>"),
    True: ("FullGMM", "<MEANS_INVCOVARS>", "<INV_COVARS>"),
}


def read_gmm(reader: Reader, full: bool) -> DiagGmm | FullGmm:
    weights, linear, precisions = (a.astype(np.float64) for a in _read_natural(reader, full))
    with np.errstate(all="ignore"):
        covariances = np.linalg.inv(precisions) if full else 1 / precisions
        means = (covariances @ linear[:, :, None])[:, :, 0] if full else linear / precisions
    return Gmm._wrap(build("full" if full else "diag", None, weights, means, covariances))


def read_pdfs(reader: Reader) -> AmDiagGmm:
    reader.expect("<DIMENSION>")
    d = reader.count()
    reader.expect("<NUMPDFS>")
    pdfs = [_read_natural(reader, False) for _ in range(reader.count())]
    if {linear.shape[1] for _, linear, _ in pdfs} != {d}:
        raise reader.error(f"an acoustic model needs one or more pdfs, all of dimension {d}")
    weights, linear, precisions = (
        np.concatenate(a, dtype=np.float64) for a in zip(*pdfs, strict=True)
    )
    with np.errstate(all="ignore"):
        parameters = weights, linear / precisions, 1 / precisions
    return AmDiagGmm._from_pooled([len(pdf[0]) for pdf in pdfs], *parameters)


def read_mdl(reader: Reader) -> AmDiagGmm:
    transitions = read_transitions(reader)
    return read_pdfs(reader).with_transitions(transitions)


def _read_natural(reader: Reader, full: bool) -> tuple[Floats, Floats, Floats]:
    name, linear_token, precision_token = _TOKENS[full]
    reader.expect(f"<{name}>", f"<{name}Begin>")
    if reader.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
        reader.vector()
        reader.expect("<WEIGHTS>")
    weights = reader.vector()
    reader.expect(linear_token)
    linear = reader.matrix()
    reader.expect(precision_token)
    precisions = reader.symmetric(*linear.shape) if full else reader.matrix()
    reader.expect(f"</{name}>", f"<{name}End>")
    if not linear.size or len(weights) != len(linear) or precisions.shape[:2] != linear.shape:
        raise reader.error("the mixture before here is empty, or its parts differ in size")
    return weights, linear, precisions


def natural(gmm: DiagGmm | FullGmm) -> tuple[Floats, Floats, Floats]:
    """Each component's gconst, Σ⁻¹ μ and Σ⁻¹."""
    if isinstance(gmm, FullGmm):
        return gmm.gconsts, gmm.means_invcovars, gmm.inv_covars
    return gmm.gconsts, gmm.means_invvars, gmm.inv_vars


def write_gmm(writer: Writer, gmm: DiagGmm | FullGmm, sizes: Sequence[int] | None = None) -> None:
    """Writes one mixture or, with `sizes`, consecutive parts of it as one mixture each."""
    gconsts, linear, precisions = natural(gmm)
    # Kaldi recomputes the gconsts, but cannot read the -inf of a zero weight from text.
    gconsts = gconsts if writer.binary else np.maximum(gconsts, np.finfo(np.float32).min)
    gconsts, weights, linear, precisions = map(stored, (gconsts, gmm.weights, linear, precisions))
    full, end = isinstance(gmm, FullGmm), 0
    if not (np.diagonal(precisions, 0, 1, 2) if full else precisions).all():
        raise ValueError("a variance is too large for Kaldi's float32 format; rescale the features")
    name, linear_token, precision_token = _TOKENS[full]
    for size in sizes or [gmm.n_components]:
        own = slice(end, end := end + size)
        writer.line(f"<{name}>")
        writer.token("<GCONSTS>")
        writer.vector(gconsts[own])
        writer.token("<WEIGHTS>")
        writer.vector(weights[own])
        writer.token(linear_token)
        writer.matrix(linear[own])
        writer.token(precision_token)
        (writer.symmetric if full else writer.matrix)(precisions[own])
        writer.line(f"</{name}>")


def write_pdfs(writer: Writer, model: AmDiagGmm) -> None:
    writer.token("<DIMENSION>")
    writer.integer(model.n_features)
    writer.token("<NUMPDFS>")
    writer.integer(model.n_pdfs)
    write_gmm(writer, model.gaussians, model.sizes.tolist())
