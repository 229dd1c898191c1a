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


@pytest.mark.parametrize(
    "settings", [{"n_components": 4}, {"n_components": range(2, 5), "restarts": 2}]
)
def test_a_fit_that_keeps_failing_ends_like_one_left_alone(settings, tmp_path):
    settings, seen = {**settings, "tol": 1e-9}, []

    def fail_often(gmm):
        seen.append(gmm)
        if len(seen) % 5 == 0:
            raise KeyboardInterrupt

    while True:
        try:
            gmm = Trainer(**settings, checkpoint=tmp_path / "c", callback=fail_often).fit(X)
            break
        except KeyboardInterrupt:
            assert np.array_equal(gmmrs.load(tmp_path / "c").means, seen[-1].means)
    steps = []
    expected = Trainer(**settings, callback=steps.append).fit(X)
    assert len(seen) == len(steps) > 5
    assert np.array_equal(gmm.means, expected.means) and gmm.history == expected.history


def test_another_fits_checkpoint_is_refused_and_kept(tmp_path):
    gmm = Trainer(2, checkpoint=(path := tmp_path / "c")).fit(X)
    before = path.read_bytes()
    for k, rows, cause in [
        (3, X, "other settings"),
        (2, X + 1, "other data"),
        (2, X[1:], "other data"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Trainer(k, checkpoint=path).fit(rows)
    assert path.read_bytes() == before
    gmm.save(path)
    with pytest.raises(ValueError, match="another kind of file"):
        Trainer(2, checkpoint=path).fit(X)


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


def test_ctrl_c_keeps_the_last_model_and_the_old_output(tmp_path):
    (tmp_path / "m").write_text("old")
    for wait in (1, 4, 16):
        with started(tmp_path, "--tol", "0", "--max-iter", "1000000000") as process:
            time.sleep(wait)
            process.send_signal(signal.SIGINT)
            message = process.communicate(timeout=30)[1]
        if "m.partial" in message:
            break
    assert process.returncode == 130 and (tmp_path / "m").read_text() == "old"
    assert gmmrs.load(tmp_path / "m.partial").history.n_iter > 0
