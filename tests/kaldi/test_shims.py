"""Which program a shim runs. A stand-in for Kaldi prints its arguments."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import gmmrs


@pytest.fixture
def call(cli, tmp_path):
    """Runs a command with these folders alone on PATH."""
    (tmp_path / "real *").mkdir()
    for name in ("gmm-est", "gmm-gselect", "gmm-global-info"):
        (tmp_path / "real *" / name).write_text('#!/bin/sh\nprintf "<%s>" "$@"; exit 7\n')
        (tmp_path / "real *" / name).chmod(0o755)

    def run(folders, *command, **options):
        path = os.pathsep.join(str(tmp_path / folder) for folder in folders)
        options |= {"env": {**os.environ, "PATH": path}, "cwd": tmp_path, "timeout": 60}
        return subprocess.run(command, capture_output=True, **options)

    return run


def is_ours(result):
    return result.returncode == 1 and b"Usage" in result.stderr


def test_a_brief_program_hands_over_without_python(cli, call, tmp_path):
    cli("shims", "my bin")
    cli("shims", "other")
    shim = tmp_path / "my bin" / "gmm-est"
    shim.write_text(shim.read_text().replace("-m gmmrs", "-m nothing"))
    result = call(["my bin", "other", "my bin", "real *"], "gmm-est", "a  b|", "", "*")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"<a  b|><><*>", b"")
    assert is_ours(call(["my bin", "real *"], "gmm-gselect"))


@pytest.mark.parametrize(("offset", "status"), [(0, 7), (1e6, 0)])
@pytest.mark.parametrize("binary", [True, False])
def test_a_model_in_doubles_is_not_handed_over(binary, offset, status, cli, call, tmp_path):
    cli("shims", "bin")
    (tmp_path / "bin" / "grep").symlink_to(shutil.which("grep"))
    gmmrs.DiagGmm([1], [[offset + 0.3]], [[1.7]]).save(tmp_path / "m", "kaldi", binary=binary)
    assert call(["bin", "real *"], "gmm-global-info", "m").returncode == status


def test_without_kaldi_it_runs_ours(cli, call):
    cli("shims", "one")
    cli("shims", "other")
    assert is_ours(call(["one", "other"], "gmm-est"))


@pytest.mark.parametrize("options", ["--all", "--only gmm-est,gmm", "--only kaldi --only gmm-est"])
def test_forced_and_named_programs_are_ours(cli, call, options):
    cli("shims", "bin", *options.split())
    assert is_ours(call(["bin", "real *"], "gmm-est"))


def test_names(cli, call, tmp_path):
    cli("shims", "bin", "--only", "gmm", "--only", "gmm-gselect")
    assert sorted(os.listdir(tmp_path / "bin")) == ["gmm", "gmm-gselect"]
    mean = call(["bin"], "gmm", "-l", "1", "-k", "1", input=np.arange(5.0).tobytes()).stdout
    assert np.frombuffer(mean).tolist() == [1, 2, 2]
    assert "no program 'gmm-nope'" in cli("shims", "bin", "--only", "gmm-nope", fails=True).stderr


def test_only_shims_are_overwritten(cli, tmp_path):
    folder = tmp_path / "bin"
    for _ in range(2):
        cli("shims", folder)
    (folder / "gmm").unlink()
    (folder / "vc").write_text("mine")
    assert "vc was not written by gmmrs" in cli("shims", folder, fails=True).stderr
    assert (folder / "vc").read_text() == "mine" and not (folder / "gmm").exists()
