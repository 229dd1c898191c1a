"""SPTK's flags, translated into calls of the library."""

import sys
import warnings
from types import SimpleNamespace

import numpy as np

import gmmrs

from ..._base.arrays import Doubles
from ..._base.atomic import check_writable
from ..._base.errors import RowError
from ...io import sptk
from ...models.gmm import Gmm, as_structure
from .files import blocks, read_model, read_vectors, write

_STREAM_BYTES = 1 << 21
# Twice the library's floor on the eigenvalues of a correlation matrix.
_SINGULAR = 2e-8


def gmm(flags: SimpleNamespace) -> None:
    k, d = flags.components, flags.length
    if flags.weight_floor > 1 / k:
        raise ValueError(f"-w is {flags.weight_floor}, but its limit is 1/{k} for {k} components")
    if flags.blocks and sum(flags.blocks) != d:
        raise ValueError(f"the sizes in -B add up to {sum(flags.blocks)}, not to the length, {d}")
    if flags.alpha and flags.start is None:
        raise ValueError("-M needs a model to lean towards; give one with -U")
    _check_outputs(flags.total_file)
    x = read_vectors(flags.infile, d)
    sizes = flags.blocks if flags.blocks and len(flags.blocks) > 1 else None
    structure = as_structure("full" if flags.full else "diag", sizes)
    floors = {"weight_floor": flags.weight_floor, "variance_floor": flags.variance_floor}
    if flags.start is None:
        codebook = gmmrs.lbg(x, k, perturb=1e-5)
        # An empty cluster keeps this variance.
        variance = max(codebook.distortion / d, flags.variance_floor) or 1.0
        spheres = gmmrs.DiagGmm(np.full(k, 1 / k), codebook.codewords, np.full((k, d), variance))
        shell = Gmm._wrap(spheres._native.with_structure(structure))
        stats = gmmrs.Stats.from_posteriors(shell, x, codebook.labels)
        start = gmmrs.UpdateRule(update="wv", **floors).apply(shell, stats)[0]
    else:
        given = read_model(flags.start, k, d, bool(flags.full or sizes))
        start = Gmm._wrap(given._native.with_structure(structure))
        if not np.array_equal(start._parameters[2], given._parameters[2]):
            warnings.warn(
                "the -U model's entries outside the -B pattern are set to 0", stacklevel=1
            )

    def report(model: Gmm) -> bool:
        curve = (model.history or gmmrs.History()).log_likelihood
        change = curve[-1] - curve[-2] if len(curve) > 1 else None
        if flags.verbose:
            rest = "" if change is None else f", change = {change:g}"
            print(f"iter {len(curve):3} : average = {curve[-1]:g}{rest}", file=sys.stderr)
        return change is not None and bool(change < flags.threshold)

    model = gmmrs.Trainer(
        init=start,
        max_iter=flags.iterations,
        tol=0.0,
        prior=gmmrs.Prior(alpha=flags.alpha) if flags.alpha else None,
        callback=report,
        progress=False,
        **floors,
    ).fit(x)
    _warn_if_singular(model)
    total = len(x) * (model.history or gmmrs.History()).log_likelihood[-1]
    write(sptk.encode(model), [(flags.total_file, np.array(total))])


def gmmp(flags: SimpleNamespace) -> None:
    model, done = read_model(flags.gmmfile, flags.components, flags.length, bool(flags.full)), 0
    for vectors in blocks(flags.infile, flags.length, _STREAM_BYTES):
        try:
            write(model.log_likelihood(vectors).tobytes(), [])
        except RowError as error:
            raise RowError(done + error.row, error.fault) from None
        done += len(vectors)


def lbg(flags: SimpleNamespace) -> None:
    _check_outputs(flags.index_file, flags.distance_file)
    start = None if flags.start is None else read_vectors(flags.start, flags.length)
    first = 1 if start is None else len(start)
    if 2 * first > flags.size:
        raise ValueError(f"no doubling of the {first} codewords in -C fits in -e {flags.size}")
    size = first << (flags.size // first).bit_length() - 1
    x = read_vectors(flags.infile, flags.length)
    if len(x) < flags.size * flags.min_rows:
        raise ValueError(
            f"{len(x)} vectors are too few for -e {flags.size} and -n {flags.min_rows}"
        )
    if size != flags.size:
        warnings.warn(f"doubling gives {size} codewords, not {flags.size}", stacklevel=1)
    codewords, labels, distortion = gmmrs.lbg(
        x,
        size,
        start=start,
        seed=flags.seed,
        min_rows=flags.min_rows,
        max_passes=flags.passes,
        tol=flags.threshold,
        perturb=flags.perturb,
    )
    sides = [
        (flags.index_file, labels.astype(np.int32)),
        (flags.distance_file, np.array(distortion)),
    ]
    write(codewords.tobytes(), sides)


def vc(flags: SimpleNamespace) -> None:
    windows = _windows([(flag, value) for flag, value in flags.given if flag in ("d", "D", "r")])
    parts, target = 1 + len(windows), flags.target_length or flags.length
    model = read_model(
        flags.gmmfile, flags.components, parts * (flags.length + target), bool(flags.full)
    )
    source = read_vectors(flags.infile, parts * flags.length)
    converted = gmmrs.convert_trajectory(model, source, windows, magic=flags.magic)
    write(converted.tobytes(), [])


def _windows(given: list[tuple[str, object]]) -> list[Doubles]:
    if any(flag == "r" for flag, _ in given[:-1]):
        raise ValueError("-r must come after every -d and -D, and only once")
    windows: list[Doubles] = []
    for flag, value in given:
        if isinstance(value, list):
            windows += gmmrs.regression_windows(*value) if flag == "r" else [np.array(value)]
        else:
            windows.append(read_vectors(str(value), 1)[:, 0])
    return windows


def _check_outputs(*paths: str | None) -> None:
    for path in paths:
        if path is not None:
            check_writable(path)


def _warn_if_singular(model: Gmm) -> None:
    if isinstance(model, gmmrs.FullGmm) and model.history:
        for k in model.history.repairs.floored:
            deviations = np.sqrt(model.variances[k])
            correlations = model.covariances[k] / deviations / deviations[:, None]
            if np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
                text = f"component {k} has collinear columns, so its covariance was regularised"
                warnings.warn(text, stacklevel=1)
