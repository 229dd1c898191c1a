"""SPTK's flags, translated into calls of the library."""

import warnings
from types import SimpleNamespace

import numpy as np

import gmmrs

from ..._base.arrays import Doubles
from ..._base.errors import rows_from
from ...io import sptk
from . import training
from .files import check_side_files, read_batches, read_model, read_vectors, write

# Read at a time, so that scores follow their vectors down a pipe.
_BATCH_BYTES = 1 << 21


def gmm(flags: SimpleNamespace) -> None:
    k = flags.components
    if flags.weight_floor > 1 / k:
        raise ValueError(f"-w is {flags.weight_floor}, but its limit is 1/{k} for {k} components")
    if flags.blocks and sum(flags.blocks) != flags.length:
        total = sum(flags.blocks)
        raise ValueError(f"the sizes in -B add up to {total}, not to the length, {flags.length}")
    if flags.alpha and flags.start is None:
        raise ValueError("-M needs a model to lean towards; give one with -U")
    check_side_files(flags, flags.total_file)
    x = read_vectors(flags.infile, flags.length)
    start = training.from_codebook(flags, x) if flags.start is None else training.from_file(flags)
    model, log_likelihood = training.iterate(flags, start, x)
    write(sptk.encode(model), [(flags.total_file, np.array(log_likelihood))])


def gmmp(flags: SimpleNamespace) -> None:
    model = read_model(flags.gmmfile, flags.components, flags.length, bool(flags.full))
    done = 0
    for vectors in read_batches(flags.infile, flags.length, _BATCH_BYTES):
        with rows_from(done):
            write(model.log_likelihood(vectors).tobytes(), [])
        done += len(vectors)


def lbg(flags: SimpleNamespace) -> None:
    check_side_files(flags, flags.index_file, flags.distance_file)
    start = None if flags.start is None else read_vectors(flags.start, flags.length)
    first = 1 if start is None else len(start)
    if 2 * first > flags.size:
        raise ValueError(f"no doubling of the {first} codewords in -C fits in -e {flags.size}")
    doublings = (flags.size // first).bit_length() - 1
    size = first << doublings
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
    parts = 1 + len(windows)
    joint_length = parts * (flags.length + (flags.target_length or flags.length))
    model = read_model(flags.gmmfile, flags.components, joint_length, bool(flags.full))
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
