"""An output never costs an input, and is never a file that cannot be read."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gmmrs
from gmmrs import io

X = np.random.default_rng(0).normal(size=(40, 2))


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("scp:f.scp", "f.ark"),
        ("f.scp", "link"),
        ("ark,t:f.ark", "./f.ark"),
        ("scp:cat f.scp |", "f.ark"),
        ("ark:-", "x.npy"),
        ("-", "x.npy"),
        ("parts", "parts/0.npy"),
        ("x.npz:a", "x.npz"),
    ],
)
def test_an_output_never_replaces_an_input(data, output, cli, tmp_path):
    np.savetxt(tmp_path / "f.ark", X, header="u1  [", footer="]", comments="")
    (tmp_path / "f.scp").write_text("u1 f.ark:3\n")
    (tmp_path / "link").symlink_to("f.ark")
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "parts" / "0.npy", X)
    np.savez(tmp_path / "x.npz", a=X)
    before = (tmp_path / output).read_bytes()
    with open(tmp_path / "x.npy") as rows:
        done = cli("train", data, "-k", 1, "-o", output, stdin=rows, fails=True)
    assert "would overwrite" in done.stderr
    assert (tmp_path / output).read_bytes() == before


def test_a_conversion_keeps_its_input(cli, tmp_path):
    gmmrs.DiagGmm([1], [[0]], [[1]]).save(tmp_path / "m")
    assert "would overwrite" in cli("convert", "m", "./m", "--to", "sptk", fails=True).stderr


def test_sigterm_leaves_no_half_written_file(tmp_path):
    gmmrs.DiagGmm([1], [[0]], [[1]]).save(tmp_path / "m")
    command = [sys.executable, "-m", "gmmrs", "predict", "m", "-", "-o", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"150\n" * ((1 << 20) + 9))
        process.stdin.flush()
        while not any(path.stat().st_size for path in tmp_path.glob(".gmmrs-*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_file_past_the_limit_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(io, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="may have at most"):
        gmmrs.DiagGmm([1], [[0]], [[1]]).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["gmmrs", "kaldi", "sptk", "sptk3"])
@pytest.mark.parametrize("scale", [1e-60, 1e-40, 1, 1e44])
def test_what_is_saved_loads(format, scale, tmp_path):
    nearly_singular = [[1, 1 - 1e-9], [1 - 1e-9, 1]]
    options = {"n_features": 2} if "sptk" in format else {}
    for gmm in (
        gmmrs.DiagGmm([1], [[0, 0]], [[1, scale]]),
        gmmrs.FullGmm([1], [[0, 0]], [scale * np.array(nearly_singular)]),
    ):
        try:
            gmm.save(tmp_path / "m", format)
        except ValueError:
            assert format in ("kaldi", "sptk3")
        else:
            assert type(gmmrs.load(tmp_path / "m", format, **options)) is type(gmm)
