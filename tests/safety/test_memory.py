"""Whatever the memory, a job gives its result or a MemoryError. It never aborts the process."""

import subprocess
import sys

import pytest

# Each limit is tried in a fork, and is so many MiB above what the process has already.
SCRIPT = """
import os, resource, sys, warnings
import numpy as np
from gmmrs import *

warnings.simplefilter("ignore")
r = np.random.default_rng(0)
def diag(k, d): return DiagGmm(np.ones(k) / k, r.normal(size=(k, d)), np.ones((k, d)))
def full(k, d): return diag(k, d).to_full()
def verifier(n): return Verifier(diag(512, 40), range(n), np.zeros((n, 512, 40)))
exec(sys.argv[1])
for room in map(int, sys.argv[3:]):
    if os.fork():
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        continue
    pages = int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (room << 20),) * 2)
    try:
        exec(sys.argv[2])
    except MemoryError:
        os._exit(3)
    os._exit(0)
"""
ROOMS = [30, 50, 80, 120, 170, 240, 340, 500, 2000]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    ("before", "job"),
    [
        ("x = r.normal(size=(10, 1100))", "Trainer(2, 'full', max_iter=1).fit(x)"),
        ("g = diag(400, 100)", "g.to_full().sample(1)"),
        ("g = diag(2, 2000)", "g.split(1000).log_likelihood(g.means)"),
        ("g = full(400, 100)", "g.accumulate(g.means) + g.accumulate(g.means[:9]) * 2"),
        ("g = full(400, 100)", "g.adapt(g.means[:9], update='wmv')"),
        ("g = full(400, 100)", "g.regress([0], [1.0]), g.marginal(range(99))"),
        ("g = full(400, 100)", "g.merge(1)"),
        ("g = full(400, 100)", "g.save('m'), load('m')"),
        ("g = full(400, 100)", "g.save('m', 'kaldi'), load('m')"),
        ("g = diag(512, 40)", "Verifier.enroll(g, dict(enumerate(np.zeros((200, 1, 40)))))"),
        ("v = verifier(400)", "v.save('m'), load('m')"),
        ("v = verifier(400)", "v.score([np.zeros((9, 40))] * 9)"),
        ("g = diag(30, 2000)", "AmDiagGmm([g] * 50).accumulate(g.means, range(30))"),
        ("x = r.normal(size=(50, 1, 3000)) + 1j", "cgmm_masks(x, 1)"),
        (
            "g = FullGmm([1], [[0] * 160], [np.eye(160) + 1])",
            "convert_trajectory(g, np.ones((4000, 80)), [[1, 0, -1]])",
        ),
        ("x = r.normal(size=(100, 9000, 2))", "GmmHmm.train(list(x), ['a b'] * 100, 3, 1)"),
        (
            "x = r.normal(size=(10**6, 2)); h = GmmHmm.train([x[:99]], ['a'])",
            "h.align(x, 'a ' * 20000)",
        ),
        ("x = r.normal(size=(200_000, 40))", "Trainer(1000, max_iter=0).fit(x)"),
        (
            "g = full(20, 300); x = np.where(g.means > 1, np.nan, g.means)",
            "g.accumulate(x, missing=True)",
        ),
    ],
)
def test_too_little_memory_is_an_exception(before, job, tmp_path):
    command = [sys.executable, "-c", SCRIPT, before, job, *map(str, ROOMS)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    statuses = done.stdout.split()
    assert set(statuses) == {"0", "3"} and statuses[-1] == "0", (statuses, done.stderr[-600:])
