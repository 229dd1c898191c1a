"""Times whole default fits beside what a user would run instead, and scores them on unseen rows.

    python benchmarks/fits.py [PATTERN] [--images FOLDER]

Patches are cut from scikit-learn's two sample photographs, or from the JPEG files in FOLDER/train
and FOLDER/test. Speech is used if $GMMRS_SPEECH is set. PATTERN picks rows by regular expression.
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
import peers
from PIL import Image
from sklearn import datasets, mixture
from threadpoolctl import threadpool_limits
from workloads import Shape, generate, has_speech, heading, shown, speech

import gmmrs

PATCH = 8
# One dense pass costs the same for every row, so it is timed on so many and scaled.
TIMED_ROWS = 32_768


class Split(NamedTuple):
    train: Any
    test: Any


class Outcome(NamedTuple):
    seconds: float
    held_out: float | None = None
    """The mean log-likelihood of the test rows, if the contender gives a density."""


class Fit(NamedTuple):
    data: str
    rows: Callable[[], Split]
    k: int | range
    covariance: str
    peer: str

    def __str__(self) -> str:
        sizes = f"{self.k[0]} to {self.k[-1]}" if isinstance(self.k, range) else f"{self.k:,}"
        return f"{self.data}, {sizes} {self.covariance}"


def cut_patches(images: list[Any], count: int, seed: int) -> Any:
    """Dequantised patches less their mean, and less the last pixel, which the others imply."""
    rng = np.random.default_rng(seed)
    each = count // len(images)
    cuts = []
    for image in images:
        windows = np.lib.stride_tricks.sliding_window_view(image, (PATCH, PATCH))
        tops = rng.integers(windows.shape[0], size=each)
        lefts = rng.integers(windows.shape[1], size=each)
        cuts.append(windows[tops, lefts].reshape(each, -1))
    x = rng.permutation(np.vstack(cuts))
    x = (x + rng.random(x.shape, dtype=np.float32)) / np.float32(256)
    x -= x.mean(1, keepdims=True)
    return np.ascontiguousarray(x[:, :-1])


def patches(folder: Path | None, count: int) -> Split:
    def grey(files: Any) -> list[Any]:
        return [np.asarray(Image.open(file).convert("L")) for file in sorted(files)]

    if folder is None:
        # Every fourth band of columns is held out, so that no test patch overlaps a training one.
        photographs = grey(datasets.load_sample_images().filenames)
        bands = [band for image in photographs for band in np.array_split(image, 8, axis=1)]
        train = [band for index, band in enumerate(bands) if index % 4]
        test = bands[::4]
    else:
        train = grey(folder.glob("train/*.jpg"))
        test = grey(folder.glob("test/*.jpg"))
    return Split(cut_patches(train, count, 0), cut_patches(test, 100_000, 1))


@cache
def frames(dtype: str) -> Split:
    data = speech()
    x = np.vstack(data["recordings"]).astype(dtype)
    is_test = np.repeat(data["index"] < 5, data["lengths"])
    return Split(x[~is_test], x[is_test])


def generated(shape: Shape) -> Split:
    gmm, x = generate(shape)
    return Split(x, gmm.sample(50_000, 1))


def iris() -> Split:
    x = datasets.load_iris().data
    is_test = np.arange(len(x)) % 5 == 0
    return Split(x[~is_test], x[is_test])


def all_fits(folder: Path | None) -> list[Fit]:
    low = Shape(1_000_000, 5, 8, "full", "float64")
    wide = Shape(100_000, 30, 40)
    fits = [
        Fit("Iris", iris, range(1, 10), "full", "scikit-learn"),
        Fit("Generated", partial(generated, low), low.k, "full", "scikit-learn"),
        Fit("Generated", partial(generated, wide), wide.k, "diag", "scikit-learn"),
        Fit("Patches", partial(patches, folder, 200_000), 1024, "diag", "faiss's k-means"),
        Fit("Patches", partial(patches, folder, 1_000_000), 200, "full", "one NumPy pass"),
    ]
    if has_speech():
        single = partial(frames, "float32")
        fits += [
            Fit("Speech", single, 64, "diag", "scikit-learn"),
            Fit("Speech in float64", partial(frames, "float64"), 64, "diag", "scikit-learn"),
            Fit("Speech", single, 512, "diag", "faiss's k-means"),
            Fit("Speech", single, 2048, "diag", "faiss's k-means"),
        ]
    return fits


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def scikit_learn(fit: Fit, split: Split, _: Any) -> Outcome:
    def fitted(k: int) -> Any:
        settings = {"covariance_type": fit.covariance, "random_state": 0}
        return mixture.GaussianMixture(k, **settings).fit(split.train)

    def choose() -> Any:
        if isinstance(fit.k, int):
            return fitted(fit.k)
        return min(map(fitted, fit.k), key=lambda model: model.bic(split.train))

    seconds, model = timed(choose)
    return Outcome(seconds, model.score(split.test))


def k_means(fit: Fit, split: Split, _: Any) -> Outcome:
    kmeans = faiss.Kmeans(split.train.shape[1], fit.k, min_points_per_centroid=1)
    return Outcome(timed(partial(kmeans.train, split.train))[0])


def one_pass(_: Fit, split: Split, gmm: Any) -> Outcome:
    part = split.train[:TIMED_ROWS]
    # Tame covariances keep subnormal numbers, which are slow, out of the peer's products.
    tame = gmmrs.FullGmm(gmm.weights, gmm.means, [np.cov(part.T)] * gmm.n_components)
    with threadpool_limits(1):
        accumulate = peers.on_numpy(tame, "accumulate", part)
        seconds = min(timed(accumulate)[0] for _ in range(3))
    return Outcome(seconds * len(split.train) / len(part))


PEERS = {"scikit-learn": scikit_learn, "faiss's k-means": k_means, "one NumPy pass": one_pass}


def table_row(fit: Fit) -> list[str]:
    split = fit.rows()
    seconds, gmm = timed(partial(gmmrs.Trainer(fit.k, fit.covariance).fit, split.train))
    peer = PEERS[fit.peer](fit, split, gmm)
    scores = [gmm.mean_log_likelihood(split.test), peer.held_out]
    return [
        str(fit),
        "{:,}×{}".format(*split.train.shape),
        shown(seconds),
        f"{fit.peer} {shown(peer.seconds)}",
        f"{peer.seconds / seconds:.1f}×",
        *("" if score is None else f"{score:.2f}".replace("-", "−") for score in scores),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--images", metavar="FOLDER", type=Path)
    settings = parser.parse_args()
    warnings.simplefilter("ignore")
    # Imports on first use are no part of a fit.
    gmmrs.Trainer(2).fit(iris().train)
    mixture.GaussianMixture(2).fit(iris().train)
    print(heading())
    print("| Fit | Rows | gmmrs | Peer | Ratio | Held out | The peer's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for fit in all_fits(settings.images):
        if re.search(settings.pattern, str(fit)):
            print("|", " | ".join(table_row(fit)), "|", flush=True)


if __name__ == "__main__":
    main()
