"""Kaldi's `<DiagGMM>`, `<FullGMM>` and acoustic models, which hold natural parameters.

They are written in float32, or in doubles where that would not give the model back. Kaldi reads
either.
"""

import numpy as np

from ... import _core
from ..._base.arrays import Doubles, Floats
from ...formats.kaldi.mixtures import Parameters, read_parameters, read_pdf_count, write_parameters
from ...formats.kaldi.reader import Reader
from ...formats.kaldi.writer import Writer, stored
from ...models.gmm import DiagGmm, FullGmm, Gmm
from ...speech.acoustic import AmDiagGmm
from .topology import read_transitions

# How far a file may move a mean, in deviations, or a variance, as a share of itself.
_TOLERANCE = 1e-3


def read_gmm(reader: Reader, full: bool) -> DiagGmm | FullGmm:
    parameters = read_parameters(reader, full)
    linear = parameters.linear.astype(np.float64)
    precisions = parameters.precisions.astype(np.float64)
    with np.errstate(all="ignore"):
        covariances = np.linalg.inv(precisions) if full else 1 / precisions
        means = _times(covariances, linear) if full else linear / precisions
    structure = "full" if full else "diag"
    return Gmm.from_parameters(parameters.weights, means, covariances, covariance=structure)


def read_pdfs(reader: Reader) -> AmDiagGmm:
    reader.expect("<DIMENSION>")
    width = reader.count()
    sizes, weights, linear, precisions = read_parameters(reader, False, read_pdf_count(reader))
    if linear.shape[1] != width:
        raise reader.error(f"the pdfs have dimension {linear.shape[1]}, not {width}")
    dtype = np.result_type(linear, precisions)
    matrices = [np.asarray(matrix, dtype) for matrix in (linear, precisions)]
    native = _core.AmDiagGmm.from_natural(sizes, weights.astype(np.float64), *matrices)
    return AmDiagGmm._wrap(native)


def read_mdl(reader: Reader) -> AmDiagGmm:
    transitions = read_transitions(reader)
    return read_pdfs(reader).with_transitions(transitions)


def natural(gmm: DiagGmm | FullGmm) -> list[Doubles]:
    """Each component's gconst, Σ⁻¹ μ and Σ⁻¹."""
    if isinstance(gmm, DiagGmm):
        return [gmm.gconsts, gmm.means_invvars, gmm.inv_vars]
    precisions = gmm.inv_covars
    return [gmm.gconsts, _times(precisions, gmm.means), precisions]


def write_gmm(writer: Writer, gmm: DiagGmm | FullGmm) -> None:
    if isinstance(gmm, DiagGmm):
        _write_diagonal(writer, AmDiagGmm([gmm]))
        return
    exact = [gmm.weights, *natural(gmm)]
    weights, gconsts, linear, precisions = map(stored, exact)
    _check_range(linear, np.diagonal(precisions, axis1=1, axis2=2))
    if not _is_faithful(gmm, linear, precisions):
        weights, gconsts, linear, precisions = exact
    write_parameters(writer, Parameters([len(weights)], weights, linear, precisions), gconsts)


def write_pdfs(writer: Writer, model: AmDiagGmm) -> None:
    writer.token("<DIMENSION>")
    writer.integer(model.n_features)
    writer.token("<NUMPDFS>")
    writer.integer(model.n_pdfs)
    _write_diagonal(writer, model)


def _write_diagonal(writer: Writer, model: AmDiagGmm) -> None:
    found = model._native.natural(double=False, tolerance=_TOLERANCE)
    if not found["faithful"]:
        _check_range(found["linear"], found["precisions"])
        found = model._native.natural(double=True, tolerance=_TOLERANCE)
    linear = found["linear"].reshape(-1, model.n_features)
    precisions = found["precisions"].reshape(-1, model.n_features)
    parameters = Parameters(model.sizes.tolist(), found["weights"], linear, precisions)
    write_parameters(writer, parameters, found["gconsts"])


def _check_range(linear: Floats, inverse_variances: Floats) -> None:
    """Kaldi turns what it reads into float32, so doubles give digits but no more range."""
    in_range = np.isfinite(inverse_variances) & (inverse_variances > 0) & np.isfinite(linear)
    if not in_range.all():
        raise ValueError(
            "a mean or a variance is too large or too small for Kaldi's float32 format; "
            "rescale the features"
        )


def _is_faithful(gmm: FullGmm, linear: Floats, precisions: Floats) -> bool:
    """Whether rounded parameters give the model back, to first order."""
    # A mean moves by Σ times its residual.
    residuals = linear - _times(precisions, gmm.means)
    squared_moves = np.sum(residuals * _times(gmm.covariances, residuals), axis=1)
    # The eigenvalues of this are the relative changes of the precision along its axes.
    changes = gmm.covariances @ precisions - np.eye(gmm.n_features)
    squared_changes = np.einsum("kij,kji->k", changes, changes)
    return bool(max(squared_moves.max(), squared_changes.max()) <= _TOLERANCE**2)


def _times(matrices: Floats, vectors: Floats) -> Doubles:
    products: Doubles = np.matmul(matrices, vectors[:, :, None], dtype=np.float64)
    return products[:, :, 0]
