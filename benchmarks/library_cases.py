"""The Python interface and the scikit-learn class, beside NumPy, JAX and scikit-learn."""

import runpy
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from sklearn import cluster, mixture
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from verification import NumpyVerifier
from verification import generate as generate_verifier
from workloads import (
    Case,
    Cases,
    Contenders,
    Shape,
    case,
    generate,
    has_speech,
    speech,
    speech_shape,
)

import gmmrs
from gmmrs.sklearn import BayesianGaussianMixture, GaussianMixture

FOLDER = tempfile.TemporaryDirectory()

# Each has scoring and an E-step timed.
SHAPES = [
    speech_shape(120_000, 512),
    speech_shape(120_000, 64),
    speech_shape(60_000, 512, dtype="float64"),
    speech_shape(120_000, 32, "full"),
    Shape(1, 13, 1),
    Shape(1, 60, 2048),
    Shape(1, 20, 64, "full", "float64"),
    Shape(7, 39, 256),
    Shape(150, 4, 3, "full", "float64"),
    Shape(301, 57, 1024),
    Shape(10_000_000, 1, 2),
    Shape(3_000_001, 2, 5, "full", "float64", "overlapping"),
    Shape(500_003, 7, 37, "diag", "float64", "separated"),
    Shape(300_007, 11, 1, "full"),
    Shape(200_003, 24, 100, kind="overlapping"),
    Shape(200_003, 24, 100, kind="strided"),
    Shape(100_003, 17, 20, "full", kind="overlapping"),
    Shape(100_003, 30, 50, "tied", "float64"),
    Shape(100_003, 64, 200, "spherical"),
    Shape(20_011, 60, 4096, kind="separated"),
    Shape(20_011, 512, 65, kind="overlapping"),
    Shape(5_003, 512, 4, "full"),
    Shape(10_007, 100, 10, "full", "float64", "overlapping"),
]
# Each has every other method timed.
FEW_SHAPES = [speech_shape(50_000, 512), Shape(500_003, 3, 7, "full", "float64"), Shape(97, 20, 33)]


def over_rows(shape: Shape, method: str, *arguments: Any) -> Contenders:
    gmm, x = generate(shape)
    ours, numpy = (
        partial(getattr(gmm, method), x, *arguments),
        peers.on_numpy(gmm, method, x, *arguments),
    )
    found, expected = (
        (ours().occupancy, numpy()[:, 0]) if method == "accumulate" else (ours(), numpy())
    )
    assert np.isclose(found, expected, 1e-2, 1e-2).mean() > 0.99, "the contenders disagree"
    return {"gmmrs": ours, "NumPy": numpy, "JAX": peers.on_jax(gmm, method, x, *arguments)}


def threaded(call: Any) -> Any:
    """For a peer that leaves the threads to BLAS and OpenMP."""

    def run() -> Any:
        with threadpool_limits(peers.CORES):
            return call()

    return run


def on_parameters(shape: Shape, job: str) -> Contenders:
    gmm, x = generate(shape)
    stats, trainer, path = gmm.accumulate(x), gmmrs.Trainer(init=gmm), Path(FOLDER.name, "model")
    parameters = gmm.weights, gmm.means, getattr(gmm, "covariances", gmm.variances)
    gmm.save(path)
    np.savez(f"{path}.npz", *parameters)
    ours, numpy = {
        "update": (
            partial(trainer.update, gmm, stats),
            partial(peers.update, stats.occupancy, stats.first, stats.second),
        ),
        "construct": (partial(type(gmm), *parameters), partial(peers.prepare, *parameters)),
        "load": (
            partial(gmmrs.load, path),
            lambda: peers.prepare(*np.load(f"{path}.npz").values()),
        ),
        "sample": (partial(gmm.sample, len(x)), partial(peers.sample, gmm, len(x))),
        "merge": (partial(gmm.merge, 64), partial(peers.merge, gmm, 64)),
    }[job]
    return {"gmmrs": ours, "NumPy": numpy}


def start(shape: Shape) -> Contenders:
    x, kmeans = generate(shape)[1], cluster.KMeans(shape.k, n_init=1, random_state=0)
    ours = partial(gmmrs.Trainer(shape.k, max_iter=0).fit, x)
    return {"gmmrs": ours, "scikit-learn": threaded(partial(kmeans.fit, x))}


def estimator(shape: Shape, method: str, native: bool = False) -> Contenders:
    gmm, x = generate(shape)
    settings = {"n_components": shape.k, "covariance_type": shape.covariance, "random_state": 0}
    ours, theirs = GaussianMixture(**settings), mixture.GaussianMixture(**settings)
    if method != "fit":
        ours = GaussianMixture.from_native(gmm)
        for name, value in list(vars(ours).items()):
            if name.endswith("_"):
                for each in (ours, theirs):
                    setattr(each, name, np.array(value, x.dtype) if np.ndim(value) else value)
    ours = gmmrs.Trainer(shape.k, shape.covariance) if native else ours
    own, other = (partial(getattr(each, method), x) for each in (ours, theirs))
    return {"gmmrs": own, "scikit-learn": threaded(other) if x.size > 10_000 else other}


def bayesian(shape: Shape) -> Contenders:
    """Ten iterations each, start included. scikit-learn's default of 100 would take minutes."""
    x = generate(shape)[1]
    settings = {"n_components": shape.k, "covariance_type": shape.covariance, "random_state": 0}
    settings |= {"max_iter": 10, "tol": 0}

    def fit(kind: Any) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            kind(**settings).fit(x)

    theirs = partial(fit, mixture.BayesianGaussianMixture)
    return {"gmmrs": partial(fit, BayesianGaussianMixture), "scikit-learn": threaded(theirs)}


def table(rows: int, d: int) -> Contenders:
    np.savetxt(path := Path(FOLDER.name, "rows.csv"), generate(Shape(rows, d, 2))[1], "%.7g", ",")
    return {
        "gmmrs": lambda: gmmrs.Dataset(path).read(),
        "NumPy": partial(np.loadtxt, path, delimiter=","),
    }


def parquet(rows: int, d: int) -> Contenders:
    """One row group, streamed as a pass over it needs: each batch as one matrix."""
    import pyarrow
    import pyarrow.parquet

    columns = list(generate(Shape(rows, d, 2))[1].T)
    path = Path(FOLDER.name, "rows.parquet")
    pyarrow.parquet.write_table(pyarrow.table(columns, [f"x{i}" for i in range(d)]), path, rows)

    def with_arrow() -> int:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches()
        return sum(len(np.array([np.asarray(x) for x in batch.columns]).T) for batch in batches)

    return {"gmmrs": lambda: sum(map(len, gmmrs.Dataset(path).blocks())), "pyarrow": with_arrow}


def verify() -> Contenders:
    verifier = generate_verifier(1000, 512)
    utterances = [verifier.ubm.sample(300, i).astype("float32") for i in range(20)]
    numpy = partial(NumpyVerifier(verifier).score, utterances)
    return {"gmmrs": partial(verifier.score, utterances), "NumPy": threaded(numpy)}


def masks() -> Contenders:
    stft = sum(
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / "beamform.py"))["simulate"]()
    )
    halves = np.array_split(stft, 16 * peers.CORES, axis=1)
    return {
        "gmmrs": partial(gmmrs.cgmm_masks, stft),
        "NumPy": lambda: list(peers.POOL.map(peers.cgmm, halves)),
    }


def digits() -> Contenders:
    from hmmlearn.hmm import GMMHMM

    data = speech()
    chosen = np.flatnonzero(data["index"] >= 5)
    recordings, labels = (
        [data["recordings"][i].astype("float64") for i in chosen],
        data["digit"][chosen],
    )

    def hmmlearn() -> None:
        for digit in range(10):
            own = [x for x, label in zip(recordings, labels, strict=True) if label == digit]
            hmm = GMMHMM(5, 4, n_iter=10, init_params="mcw", random_state=0)
            hmm.startprob_, hmm.transmat_ = np.eye(5)[0], (np.eye(5) + np.eye(5, k=1)) / 2
            hmm.transmat_[4, 4] = 1
            hmm.fit(np.vstack(own), [len(x) for x in own])

    return {
        "gmmrs": partial(gmmrs.GmmHmm.train, recordings, labels),
        "hmmlearn": threaded(hmmlearn),
    }


def cases() -> Cases:
    for shape in SHAPES:
        for method in ("log_likelihood", "accumulate"):
            yield case("Python", method, over_rows, shape, method)
    for shape in FEW_SHAPES:
        for method in ("component_log_likelihood", "posteriors", "mahalanobis", "predict"):
            yield case("Python", method, over_rows, shape, method)
        yield case(
            "Python", "top_components", over_rows, shape, "top_components", min(20, shape.k // 2)
        )
    for shape in (
        Shape(100_003, 60, 1024),
        Shape(100_003, 40, 64, "full"),
        Shape(300, 2, 3, "full"),
    ):
        for job in ("update", "construct", "load", "sample"):
            yield case("Python", job, on_parameters, shape, job)
    yield case("Python", "merge to 64", on_parameters, Shape(1, 39, 2048), "merge")
    yield case("Python", "k-means++ start", start, speech_shape(112_911, 256))
    for shape in (
        speech_shape(112_911, 64),
        speech_shape(112_911, 16, "full"),
        Shape(100, 800, 3, "full", "float64"),
    ):
        yield case("Python", "fit", estimator, shape, "fit", True)
    for shape in (
        Shape(1_000_003, 5, 8, "full", "float64"),
        Shape(200_003, 30, 40, kind="separated"),
        Shape(150, 4, 3, "full", "float64"),
    ):
        for method in ("fit", "score_samples", "predict_proba"):
            yield case("estimator", method, estimator, shape, method)
    yield case(
        "estimator", "score_samples", estimator, Shape(1, 39, 64, dtype="float64"), "score_samples"
    )
    for shape in (
        Shape(100_003, 16, 10, "full", "float64"),
        Shape(100_003, 10, 10, "tied", "float64"),
        Shape(100_003, 30, 20),
        Shape(300_007, 3, 8, "spherical", "float64"),
    ):
        yield case("estimator", "Bayesian fit", bayesian, shape)
    yield Case("Python", "read CSV", "200,000×20", partial(table, 200_000, 20))
    yield Case("Python", "read Parquet", "1,000,000×96", partial(parquet, 1_000_000, 96))
    yield Case("Python", "Verifier.score", "6,000×39 K=512, 1,000 speakers", verify)
    yield Case("Python", "cgmm_masks", "6×257×1,000", masks)
    if has_speech():
        yield Case("Python", "GmmHmm.train", "2,700 digits", digits)
