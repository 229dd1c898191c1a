import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs import Trainer

X = oracle.random_gmm(0, 4, 3, spread=4).sample(5000, 0)


# Clusters that overlap, and more rows than the start samples, leave a default fit work to do.
HARD = oracle.random_gmm(0, 6, 3, spread=1).sample(40_000, 0)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"n_components": 6}, HARD),
        ({"n_components": range(4, 7), "covariance": "full", "restarts": 2}, HARD),
        ({"n_components": range(2, 5), "restarts": 2, "tol": 1e-9}, X),
    ],
)
def test_a_fit_that_keeps_failing_ends_like_one_left_alone(settings, rows, tmp_path):
    seen = []

    def fail_often(gmm):
        seen.append(gmm)
        if len(seen) % 2 == 0:
            raise KeyboardInterrupt

    while True:
        try:
            gmm = Trainer(**settings, checkpoint=tmp_path / "c", callback=fail_often).fit(rows)
            break
        except KeyboardInterrupt:
            assert np.array_equal(gmmrs.load(tmp_path / "c").means, seen[-1].means)
    steps = []
    expected = Trainer(**settings, callback=steps.append).fit(rows)
    assert len(seen) == len(steps) > 2
    assert np.array_equal(gmm.means, expected.means) and gmm.history == expected.history


def changed(values, position):
    values = np.array(values)
    values[position] += 1
    return values


START = gmmrs.DiagGmm([0.5, 0.5], [[0] * 3, [1] * 3], np.ones((2, 3)))
WIDER = gmmrs.DiagGmm(START.weights, START.means, changed(START.variances, (1, 2)))
ONES, UNKNOWN = np.ones(len(X)), np.full(len(X), -1)


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"seed": 1}, {}, "other settings"),
        ({"init": WIDER}, {}, "other settings"),
        ({"prior": gmmrs.Prior(WIDER, relevance=1)}, {}, "other settings"),
        ({"max_iter": 1}, {}, "past max_iter"),
        ({}, {"data": changed(X, (4321, 1))}, "other data"),
        ({}, {"data": X.astype("float32")}, "other data"),
        ({}, {"data": np.rec.fromarrays(X.T, names="a,b,c")}, "other column names"),
        ({}, {"weights": changed(ONES, 4321)}, "other data"),
        ({}, {"labels": changed(UNKNOWN, 4321)}, "other data"),
        ({}, {"valid": X[1:]}, "other held-out data"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_kept(settings, arguments, cause, tmp_path):
    path = tmp_path / "c"
    own_settings = {"init": START, "prior": gmmrs.Prior(START, relevance=1), "checkpoint": path}
    own_arguments = {"data": X, "weights": ONES, "labels": UNKNOWN, "valid": X}
    gmm = Trainer(**own_settings).fit(**own_arguments)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        Trainer(**own_settings | settings).fit(**own_arguments | arguments)
    assert path.read_bytes() == before
    assert np.array_equal(Trainer(**own_settings).fit(**own_arguments).means, gmm.means)


def test_a_model_is_not_taken_for_a_checkpoint(tmp_path):
    START.save(tmp_path / "c")
    with pytest.raises(ValueError, match="another kind of file"):
        Trainer(2, checkpoint=tmp_path / "c").fit(X)


@pytest.mark.parametrize("rows", [HARD, HARD.round()], ids=["exact", "rounded"])
@pytest.mark.parametrize("sizes", [6, range(3, 7)])
def test_a_fit_that_ran_out_goes_on_under_a_higher_limit(sizes, rows, tmp_path):
    seen = []
    steps = []
    saving = {"checkpoint": tmp_path / "c", "callback": seen.append}
    for max_iter in (1, 3, 3, 500):
        resumed = Trainer(sizes, max_iter=max_iter, warn=False, **saving).fit(rows)
        steps.clear()
        expected = Trainer(sizes, max_iter=max_iter, warn=False, callback=steps.append).fit(rows)
        assert np.array_equal(resumed.means, expected.means)
        assert resumed.history == expected.history and len(seen) == len(steps)
    assert resumed.history.n_iter > 3


def started(folder, *options):
    np.save(folder / "x.npy", X)
    command = [sys.executable, "-m", "gmmrs", "train", "x.npy", "-k", "4", "-o", "m", *options]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def test_a_killed_command_resumes(tmp_path, cli):
    options = ["--tol", "0", "--checkpoint", "c"]
    with started(tmp_path, *options, "--max-iter", "1000000") as process:
        while not (tmp_path / "c").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    total = gmmrs.load(tmp_path / "c").history.n_iter + 5
    cli("train", "x.npy", "-k", 4, "-o", "m", *options, "--max-iter", total)
    expected = Trainer(4, tol=0, max_iter=total).fit(X)
    assert np.array_equal(gmmrs.load(tmp_path / "m").means, expected.means)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_the_last_model_and_the_old_output(stop, tmp_path):
    (tmp_path / "m").write_text("old")
    for wait in (1, 4, 16):
        with started(tmp_path, "--tol", "0", "--max-iter", "1000000000") as process:
            time.sleep(wait)
            process.send_signal(stop)
            message = process.communicate(timeout=30)[1]
        if "m.partial" in message:
            break
    assert process.returncode == 128 + stop and (tmp_path / "m").read_text() == "old"
    assert gmmrs.load(tmp_path / "m.partial").history.n_iter > 0
