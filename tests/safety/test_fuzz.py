"""Damaged files give a valid object or a ValueError. GMMRS_FUZZ_ROUNDS makes the run long."""

import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import gmmrs
import oracle
from damage import ROUNDS, mutated
from gmmrs._base.records import Record
from gmmrs.formats import native
from gmmrs.io import native as codec
from gmmrs.io import sptk, sptk3
from gmmrs.io.kaldi import objects

FILES = sorted((Path(__file__).parents[1] / "fixtures").glob("version-*/*.gmm"))
VALUES = [None, True, -1, 0, 2**70, 1e308, np.nan, "", "full", [], [[]], [0], [2**40], ["a"], {}]

pytestmark = pytest.mark.filterwarnings("error")


def check(decode, *arguments):
    try:
        value = decode(*arguments)
    except ValueError as error:
        assert str(error)
        return
    assert type(codec.decode(codec.encode(value))) is type(value)
    repr(value)
    if isinstance(value, gmmrs.Gmm | gmmrs.AmDiagGmm):
        with suppress(gmmrs.RowError):
            assert np.isfinite(value.log_likelihood(np.zeros((1, value.n_features)))).all()


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    "path",
    [f for f in FILES if f.stem not in ("Aligner", "ComplexGmm", "GmmHmm", "Verifier")],
    ids=lambda f: f.stem,
)
def test_kaldi_objects(path, binary):
    data, rng = objects.encode(gmmrs.load(path), binary), random.Random(0)
    for _ in range(ROUNDS):
        check(objects.decode, mutated(data, rng))


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("version", [sptk, sptk3])
def test_sptk_models(covariance, version):
    data, rng = version.encode(oracle.random_gmm(0, 3, 2, covariance)), random.Random(0)
    for _ in range(5 * ROUNDS):
        check(version.decode, mutated(data, rng), rng.choice([1, 2, 2, 2, 3, 2**31]))


def mutated_field(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.15:
        return rng.choice(VALUES)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_field(value[key], rng)
    return value


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_native_files_with_a_right_checksum(path):
    (kind, record), rng = native.decode_record(path.read_bytes()), random.Random(0)
    for _ in range(ROUNDS):
        fields, arrays = json.loads(json.dumps(record.fields)), dict(record.arrays)
        if rng.random() < 0.5:
            fields = mutated_field(fields, rng)
        else:
            array = arrays[name := rng.choice(sorted(each for each in arrays if arrays[each].size))]
            extreme = array.astype(float)
            extreme.flat[rng.randrange(array.size)] = rng.choice([np.nan, -1, 0, 1e300, 2**40])
            shapes = [array[1:], array[:0], array[None], array.T, array.ravel(), np.array(1.0)]
            with np.errstate(invalid="ignore"):
                types = [array.astype("uint8"), extreme.astype(array.dtype), extreme]
            arrays[name] = rng.choice(shapes + 2 * types)
        named = kind if rng.random() < 0.9 else rng.choice(native.KINDS)
        check(codec.decode, native.encode_record(named, Record(fields, arrays)))
        check(codec.decode, mutated(path.read_bytes(), rng))
