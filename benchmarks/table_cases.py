"""What statisticians do with a table: choose a model, and fill holes. The peer is scikit-learn."""

import shlex
import sys
from functools import partial
from typing import Any

import numpy as np
from command_cases import HERE, shell
from library_cases import threaded
from missing import numpy_pass
from peers import CORES
from sklearn import impute, mixture, pipeline
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from workloads import Cases, Contenders, Shape, case, generate

import gmmrs
from gmmrs.sklearn import GaussianMixture

SIZES = range(1, 10)
STRUCTURES = ["spherical", "diag", "tied", "full"]
MISSING_SHARE = 0.1

READ = """import pandas
frame = pandas.read_csv("table.csv")
x = frame.drop(columns="id")
"""
CHOOSE = f"""{READ}
import pickle
from sklearn.mixture import GaussianMixture
fits = [GaussianMixture(k, covariance_type=c).fit(x) for k in {SIZES} for c in {STRUCTURES}]
pickle.dump(min(fits, key=lambda fit: fit.bic(x)), open("out", "wb"))"""
IMPUTE = f"""{READ}
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer
frame[x.columns] = IterativeImputer().fit_transform(x)
frame.to_csv("out.csv", index=False)"""


def with_holes(shape: Shape) -> tuple[Any, Any]:
    gmm, x = generate(shape)
    is_missing = np.random.default_rng(0).random(x.shape) < MISSING_SHARE
    is_missing[is_missing.all(axis=1)] = False
    return gmm, np.where(is_missing, np.nan, x)


def choose(shape: Shape) -> Contenders:
    """gmmrs chooses among 14 structures, and scikit-learn among its 4."""
    x = generate(shape)[1]

    def by_bic() -> Any:
        settings = [(k, structure) for k in SIZES for structure in STRUCTURES]
        fits = [mixture.GaussianMixture(k, covariance_type=c).fit(x) for k, c in settings]
        return min(fits, key=lambda fit: fit.bic(x))

    return {
        "gmmrs": partial(gmmrs.Trainer(SIZES, "auto").fit, x),
        "scikit-learn": threaded(by_bic) if x.size > 10_000 else by_bic,
    }


def holed_pass(shape: Shape) -> Contenders:
    gmm, x = with_holes(shape)
    return {
        "gmmrs": partial(gmm.accumulate, x, missing=True),
        "NumPy": partial(numpy_pass, gmm, x, CORES),
    }


def holed_fit(shape: Shape) -> Contenders:
    """The peer only puts each column's mean in its holes."""
    x = with_holes(shape)[1]
    settings = {"n_components": shape.k, "covariance_type": shape.covariance, "random_state": 0}
    theirs = pipeline.make_pipeline(impute.SimpleImputer(), mixture.GaussianMixture(**settings))
    return {
        "gmmrs": partial(GaussianMixture(**settings, missing=True).fit, x),
        "scikit-learn": threaded(partial(theirs.fit, x)),
    }


def fit_and_impute(shape: Shape) -> Contenders:
    x = with_holes(shape)[1]
    trainer = gmmrs.Trainer(shape.k, shape.covariance, missing=True)
    return {
        "gmmrs": lambda: trainer.fit(x).impute(x),
        "scikit-learn": threaded(partial(impute.IterativeImputer().fit_transform, x)),
    }


def command(shape: Shape, job: str) -> Contenders:
    import pandas

    x = with_holes(shape)[1] if job == "impute" else generate(shape)[1]
    frame = pandas.DataFrame(x).add_prefix("x")
    frame.insert(0, "id", [f"row{row}" for row in range(len(x))])
    frame.to_csv(HERE / "table.csv", index=False, float_format="%.6g")
    ours = "gmmrs train table.csv --exclude id -o table.gmm"
    if job == "impute":
        ours += f" --missing -k {shape.k} --covariance {shape.covariance}"
        ours += " && gmmrs impute table.gmm table.csv -o out.csv"
    script = IMPUTE if job == "impute" else CHOOSE
    return {
        "gmmrs": partial(shell, ours),
        "scikit-learn": partial(shell, shlex.join([sys.executable, "-c", script])),
    }


def cases() -> Cases:
    for shape in (Shape(211, 6, 3, "full", "float64"), Shape(30_011, 11, 5, "full", "float64")):
        yield case("Python", "choose a model", choose, shape)
        yield case("command", "choose a model", command, shape, "choose")
    for shape in (Shape(211, 6, 3, "full", "float64"), Shape(200_003, 13, 7, "full", "float64")):
        yield case("Python", "accumulate with holes", holed_pass, shape)
        yield case("estimator", "fit with holes", holed_fit, shape)
        yield case("Python", "fit and impute", fit_and_impute, shape)
        yield case("command", "fit and impute", command, shape, "impute")
