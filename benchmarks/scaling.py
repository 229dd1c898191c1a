"""How gmmrs scales with threads, rows and file size. It needs Linux, and 5 GB of temporary files.

python benchmarks/scaling.py
"""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from workloads import generate, speech_shape

import gmmrs

CORES = gmmrs.get_num_threads()
# Run in a process of its own, for its peak memory.
FIT = """
import sys, time, numpy, gmmrs
path, start = sys.argv[1], gmmrs.load(sys.argv[2])
data = numpy.load(path) if sys.argv[3] == "memory" else path
began = time.perf_counter()
gmmrs.Trainer(init=start, max_iter=4, tol=0).fit(data)
seconds = time.perf_counter() - began
if sys.argv[3] == "file":
    gmmrs.Trainer(start.n_components, max_iter=1, tol=0).fit(data)
print(seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def seconds(call, threads=CORES, repeat=5):
    gmmrs.set_num_threads(threads)
    return min(timeit.repeat(call, number=1, repeat=repeat))


def threads():
    for k, covariance, method in [
        (64, "diag", "log_likelihood"),
        (512, "diag", "component_log_likelihood"),
        (512, "diag", "log_likelihood"),
        (512, "diag", "accumulate"),
        (32, "full", "log_likelihood"),
        (32, "full", "accumulate"),
    ]:
        gmm, x = generate(speech_shape(120_000, k, covariance))
        one, every = (seconds(partial(getattr(gmm, method), x), n) for n in (1, CORES))
        flops = 2 * len(x) * k * (2 * 39 if covariance == "diag" else 39 * 42 / 2)
        rate = "" if method == "accumulate" else f"; {flops / one / 1e9:.0f} GFLOP/s on one"
        print(f"{method} K={k} {covariance}: {one / every:.2f}× on {CORES} threads{rate}")


def rows():
    gmm, x = generate(speech_shape(1_200_000, 512))
    for method in (gmm.log_likelihood, gmm.accumulate):
        few, many = (seconds(partial(method, part)) for part in (x[:120_000], x))
        print(f"{method.__name__}: ten times the rows take {many / few:.1f} times as long")
    for name, count, settings in [
        ("default fit", 120_000, {}),
        ("default fit", len(x), {}),
        ("10 EM steps", len(x), {"init": gmm, "max_iter": 10, "tol": 0}),
    ]:
        fit = partial(gmmrs.Trainer(512, **settings).fit, x[:count])
        one, every = (seconds(fit, n, repeat=2) for n in (1, CORES))
        serial = (CORES * every / one - 1) / (CORES - 1)
        print(f"{name}, {count:,} rows, K=512: serial share {serial:.1%} by Amdahl's law")


def files(folder):
    gmm, x = generate(speech_shape(120_000, 64))
    gmm.save(folder / "start")
    for gigabytes in (1, 4):
        shape = (gigabytes * 10**9 // x[0].nbytes, 39)
        stored = np.lib.format.open_memmap(folder / "rows.npy", "w+", x.dtype, shape)
        for start in range(0, len(stored), len(x)):
            stored[start : start + len(x)] = x[: len(stored) - start]
        stored.flush()
        command = [sys.executable, "-c", FIT, folder / "rows.npy", folder / "start"]
        (held, _), (read, peak) = (
            map(float, subprocess.check_output([*command, way]).split())
            for way in ("memory", "file")
        )
        speed = f"{held / read:.0%} of the in-memory speed"
        print(f"{gigabytes} GB file: {speed}, peak {peak / 1024:.0f} MiB")


if __name__ == "__main__":
    threads()
    rows()
    with tempfile.TemporaryDirectory() as name:
        files(Path(name))
