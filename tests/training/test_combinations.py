"""Features drawn at random and used together, at default settings.

GMMRS_FUZZ_ROUNDS makes the run long.
"""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gmmrs
import oracle
from damage import ROUNDS
from gmmrs import Trainer
from gmmrs.training import local

da = pytest.importorskip("dask.array")

STRUCTURES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split()  # noqa: SIM905
SOURCES = ["array", "frame", "csv", "parquet", "npy", "batches", "dask"]
RECORDINGS = {
    "exact": lambda x, rng: x,
    "rounded": lambda x, rng: x.round(),
    "logged": lambda x, rng: np.log(np.exp(x / 4 + 2).round() + 1),
    "binary": lambda x, rng: np.c_[x[:, 1:], x[:, 0] > 0],
    "half zero": lambda x, rng: np.maximum(x, 0),
    "heavy": lambda x, rng: x * np.exp(rng.normal(size=(len(x), 1))),
    "constant": lambda x, rng: np.c_[x[:, 1:], np.full(len(x), 7.0)],
    "collinear": lambda x, rng: np.c_[x[:, 1:], x[:, 1:].sum(axis=1)],
    "repeated": lambda x, rng: x[rng.integers(len(x) // 3, size=len(x))],
    "units": lambda x, rng: (x + 300) * 10.0 ** rng.integers(-4, 5, x.shape[1]),
}
WEIGHTS = {
    "counts": lambda n, rng: rng.poisson(2, n),
    "ratios": lambda n, rng: rng.lognormal(0, 1, n),
    "tiny": lambda n, rng: rng.random(n) * 1e-200,
}


@dataclass
class Draw:
    x: np.ndarray
    recording: str
    source: str
    is_streamed: bool
    has_checkpoint: bool
    settings: dict
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None


def drawn(seed):
    rng = np.random.default_rng(seed)

    def one_of(options):
        return list(options)[rng.integers(len(options))]

    n, d, k = one_of([12, 40, 150, 600, 3000]), one_of([1, 2, 3, 5, 9, 16]), one_of([1, 2, 3, 5])
    classes = np.arange(n) % k
    recording = one_of(RECORDINGS)
    x = 3 * rng.normal(size=(k, d))[classes] + rng.normal(size=(n, d))
    x = RECORDINGS[recording](x, rng).astype(one_of(["float32", "float64"]))
    structure = one_of([*STRUCTURES, "auto", ["diag", "tied", "VEV"]])
    settings = {"n_components": k, "covariance": structure, "warn": False}
    draw = Draw(x, recording, one_of(SOURCES), rng.random() < 0.3, rng.random() < 0.3, settings)

    start = one_of(["default", "default", "range", "range", "partition", "frozen"])
    if start == "range":
        settings["n_components"] = range(1, k + 2)
    elif start == "partition":
        settings["init"] = classes
    elif start == "frozen":
        if structure not in STRUCTURES:
            settings["covariance"] = one_of(STRUCTURES)
        settings["init"] = Trainer(**settings).fit(x[::2])
        settings["frozen"] = rng.permutation(k)[: rng.integers(1, k + 1)].tolist()
    if rng.random() < 0.4:
        draw.weights = WEIGHTS[one_of(WEIGHTS)](n, rng)
    if rng.random() < 0.3:
        draw.labels = np.where(rng.random(n) < one_of([0.05, 0.5, 1]), classes, -1)
    if rng.random() < 0.4:
        settings["missing"] = True
        x[rng.random(x.shape) < one_of([0.01, 0.15, 0.3])] = np.nan
    return draw


def as_source(draw, folder):
    """A function that gives the rows afresh, since batches can be read only once."""
    x = draw.x
    frame = pd.DataFrame(x, columns=[f"c{j}" for j in range(x.shape[1])])
    if draw.source == "array":
        return lambda: x
    if draw.source == "frame":
        return lambda: frame
    if draw.source == "batches":
        return lambda: iter(np.array_split(x, 4))
    if draw.source == "dask":
        return lambda: da.from_array(x, (len(x) // 2 + 1, -1))
    paths = [folder / f"part{index}.{draw.source}" for index in range(2)]
    for path, rows in zip(paths, np.array_split(np.arange(len(x)), 2), strict=True):
        if draw.source == "csv":
            frame.iloc[rows].astype(float).to_csv(path, index=False, na_rep="NA")
        elif draw.source == "parquet":
            frame.iloc[rows].to_parquet(path, index=False)
        else:
            np.save(path, x[rows])
    return lambda: paths


def joint(gmm, x):
    """ln w_k N_k of the cells that each row has."""
    scores = np.tile(np.log(gmm.weights), (len(x), 1))
    patterns, pattern_of = np.unique(~np.isnan(x), axis=0, return_inverse=True)
    for index, has in enumerate(patterns):
        rows = np.flatnonzero(pattern_of == index)
        for k, matrix in enumerate(oracle.matrices(gmm) if has.any() else ()):
            units = np.sqrt(np.diag(matrix)[has])
            correlations = matrix[has][:, has] / np.outer(units, units)
            standard = (x[rows][:, has] - gmm.means[k, has]) / units
            density = multivariate_normal(cov=correlations).logpdf(standard)
            scores[rows, k] += density - np.log(units).sum()
    return scores


def assert_reports_its_likelihood(gmm, draw):
    scores = joint(gmm, draw.x.astype(float))
    of_rows = logsumexp(scores, axis=1)
    if draw.labels is not None:
        of_rows = np.where(draw.labels < 0, of_rows, scores[np.arange(len(scores)), draw.labels])
    counted = ~np.isnan(draw.x).all(axis=1)
    weights = None if draw.weights is None else draw.weights[counted]
    expected = np.average(of_rows[counted], weights=weights)
    assert gmm.history.log_likelihood[-1] == pytest.approx(expected, rel=1e-5, abs=1e-3)


def assert_same(gmm, other):
    assert gmm.covariance == other.covariance and gmm.history == other.history
    assert np.array_equal(gmm.weights, other.weights) and np.array_equal(gmm.means, other.means)
    assert np.array_equal(oracle.matrices(gmm), oracle.matrices(other))


def interrupted_once(settings):
    """The settings of a fit that fails after its first iteration."""

    def fail(gmm):
        raise KeyboardInterrupt

    return settings | {"callback": fail}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(ROUNDS // 3))
def test_any_combination_gives_a_valid_model(seed, tmp_path, threads, monkeypatch):
    draw = drawn(seed)
    source = as_source(draw, tmp_path)
    if draw.is_streamed:
        monkeypatch.setattr(local, "MEMORY_BYTES", 0)

    def fit(settings):
        return Trainer(**settings).fit(source(), draw.weights, labels=draw.labels)

    threads(1)
    gmm = fit(draw.settings)
    assert gmm.weights.sum() == pytest.approx(1) and np.isfinite(gmm.means).all()
    assert gmm.history.converged and np.all(np.diff(gmm.history.log_likelihood) >= 0)
    assert_reports_its_likelihood(gmm, draw)
    for k in draw.settings.get("frozen", ()):
        start = draw.settings["init"]
        assert np.array_equal(gmm.means[k], start.means[k])
        assert np.array_equal(oracle.matrices(gmm)[k], oracle.matrices(start)[k])

    gmm.save(tmp_path / "model")
    assert_same(gmmrs.load(tmp_path / "model"), gmm)
    assert_same(pickle.loads(pickle.dumps(gmm)), gmm)

    threads(3)
    again = draw.settings
    if draw.has_checkpoint:
        again = again | {"checkpoint": tmp_path / "checkpoint"}
        with pytest.raises(KeyboardInterrupt):
            fit(interrupted_once(again))
    assert_same(fit(again), gmm)
