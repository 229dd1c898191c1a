"""One E-step on rows with holes, beside complete rows and NumPy that groups rows by pattern.

python benchmarks/missing.py [--rows 1000000] [-d 20] [-k 16] [--share 0.1] [--spread 1]

The ratios to complete rows are for one thread. NumPy is also timed with its patterns dealt out
among all the cores.
"""

import argparse
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import gmmrs

# Rows of one pattern that are worked on at once, so that the temporaries stay in the cache.
BLOCK_ROWS = 512


def numpy_pass(gmm, x, threads):
    keys = np.isnan(x) @ 2.0 ** np.arange(x.shape[1])
    order = np.argsort(keys)
    patterns = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    hands = [patterns[thread::threads] for thread in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        totals, moments = zip(*pool.map(partial(sum_patterns, gmm, x), hands), strict=True)
    return sum(totals), sum(moments)


def sum_patterns(gmm, x, patterns):
    """The log-likelihood and second moments. All the components of a pattern go in one call.

    It works from the precision matrices, so a pattern factorises only the block of its holes.
    """
    k, d = gmm.means.shape
    precisions = gmm.inv_covars
    constants = np.log(gmm.weights) + np.linalg.slogdet(precisions / (2 * np.pi))[1] / 2
    total = 0.0
    occupancy = np.zeros(k)
    first = np.zeros((k, d))
    second = np.zeros((k, d, d))
    for members in patterns:
        holes = np.flatnonzero(np.isnan(x[members[0]]))
        crossing = precisions[:, :, holes]
        spreads = np.linalg.inv(crossing[:, holes])
        slopes = -crossing @ spreads
        offsets = constants + np.linalg.slogdet(2 * np.pi * spreads)[1] / 2
        for start in range(0, len(members), BLOCK_ROWS):
            z = x[members[start : start + BLOCK_ROWS]] - gmm.means[:, None]
            z[:, :, holes] = 0
            z[:, :, holes] = z @ slopes
            scores = offsets[:, None] - np.einsum("knd,knd->kn", z @ precisions, z) / 2
            best = scores.max(axis=0)
            gamma = np.exp(np.maximum(scores - best, -60))
            sums = gamma.sum(axis=0)
            gamma /= sums
            total += (best + np.log(sums)).sum()
            counts = gamma.sum(axis=1)
            occupancy += counts
            first += (gamma[:, None] @ z)[:, 0]
            second += (z * gamma[:, :, None]).transpose(0, 2, 1) @ z
            second[:, holes[:, None], holes] += counts[:, None, None] * spreads
    return total, second


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("-d", type=int, default=20, choices=range(1, 53), metavar="D")
    parser.add_argument("-k", type=int, default=16)
    parser.add_argument("--share", type=float, default=0.1, help="of the cells that are missing")
    parser.add_argument("--spread", type=float, default=1.0, help="of the means, in deviations")
    options = parser.parse_args()
    k, d = options.k, options.d
    cores = gmmrs.get_num_threads()
    gmmrs.set_num_threads(1)
    threadpool_limits(1)

    rng = np.random.default_rng(0)
    roots = rng.normal(size=(k, d, d))
    covariances = 0.75 * roots @ roots.transpose(0, 2, 1) / d + 0.25 * np.eye(d)
    full = gmmrs.FullGmm(np.full(k, 1 / k), options.spread * rng.normal(size=(k, d)), covariances)
    complete = full.sample(options.rows, seed=0)
    holed = np.where(rng.random(complete.shape) < options.share, np.nan, complete)

    print(f"{options.rows} x {d}, {k} components, {gmmrs.simd_level()}")
    for gmm in (full, full.to_diag()):
        for dtype in ("float64", "float32"):
            plain = seconds(partial(gmm.accumulate, complete.astype(dtype)))
            ours = seconds(partial(gmm.accumulate, holed.astype(dtype), missing=True))
            times = f"complete {plain:.3f} s, with holes {ours:.3f} s"
            print(f"{gmm.covariance} {dtype}: {times}, {ours / plain:.1f} times as long")

    holed = holed[~np.isnan(holed).all(axis=1)]
    stats = full.accumulate(holed, missing=True)
    theirs = np.inf
    for threads in sorted({1, cores}):
        start = time.perf_counter()
        total, second = numpy_pass(full, holed, threads)
        # More threads may only contend for the GIL.
        theirs = min(theirs, time.perf_counter() - start)
        np.testing.assert_allclose(stats.log_likelihood, total)
        np.testing.assert_allclose(stats.about(full.means)[1], second, atol=1e-9 * options.rows)
        gmmrs.set_num_threads(threads)
        ours = seconds(partial(full.accumulate, holed, missing=True))
        times = f"gmmrs {ours:.3f} s, NumPy {theirs:.2f} s"
        print(f"full float64, threads {threads}: {times}, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
