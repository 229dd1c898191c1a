"""Threads, forks and Ctrl-C. GMMRS_SOAK_SECONDS makes the soak test long."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oracle
from gmmrs import Trainer

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.mark.parametrize(("k", "covariance"), [(12, "full"), (12, "diag"), (200, "diag")])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_thread_count_changes_no_bit(threads, k, covariance, dtype):
    truth = oracle.random_gmm(0, k, 25, covariance, spread=15)

    def everything(count):
        threads(count)
        x = truth.sample(20_001, 0).astype(dtype)
        gmm = Trainer(k, covariance).fit(x)
        return x, gmm.means, gmm.variances, gmm.log_likelihood(x), gmm.accumulate(x).second

    expected = everything(1)
    for count in (2, 7):
        for found, alone in zip(everything(count), expected, strict=True):
            assert_array_equal(found, alone)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_scoring_training_and_forking_at_once():
    gmm = oracle.random_gmm(0, 200, 30, spread=15)
    x = gmm.sample(5000, 0).astype("float32")
    scores, means = gmm.log_likelihood(x), Trainer(8).fit(x).means
    end = time.monotonic() + float(os.environ.get("GMMRS_SOAK_SECONDS", "1"))

    def repeat(job, expected):
        while time.monotonic() < end:
            assert_array_equal(job(), expected)

    def fork():
        if not (child := os.fork()):
            signal.alarm(30)
            try:
                os._exit(not np.array_equal(gmm.log_likelihood(x), scores))
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1]

    with ThreadPoolExecutor(9) as pool:
        jobs = [pool.submit(repeat, lambda: gmm.log_likelihood(x), scores) for _ in range(8)]
        jobs.append(pool.submit(repeat, lambda: Trainer(8).fit(x).means, means))
        repeat(fork, 0)
        for job in jobs:
            job.result()


@posix
@pytest.mark.parametrize(
    "call",
    [
        "gmm.log_likelihood(x)",
        "gmm.accumulate(x)",
        "Trainer(4096).fit(x[: 1 << 24])",
        "Trainer([2, 3], tol=0, max_iter=10**9).fit(x[:200])",
    ],
)
def test_ctrl_c_ends_a_call_that_would_take_hours(call):
    script = f"""
import numpy as np
from gmmrs import DiagGmm, Trainer
rng, k = np.random.default_rng(0), 1 << 15
gmm = DiagGmm(np.full(k, 1 / k), rng.normal(size=(k, 64)), rng.uniform(1, 2, (k, 64)))
x = np.lib.stride_tricks.sliding_window_view(rng.random(1 << 25, "float32"), 64)
print(flush=True)
{call}"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
