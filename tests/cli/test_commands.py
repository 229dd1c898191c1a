import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmrs
import oracle

GMM = oracle.random_gmm(0, 3, 4, spread=12)
ROWS = GMM.sample(600, 0)


@pytest.fixture(autouse=True)
def files(tmp_path):
    GMM.save(tmp_path / "m.gmm")
    np.save(tmp_path / "x.npy", ROWS)
    np.save(tmp_path / "narrow.npy", ROWS[:, :2])
    np.save(tmp_path / "nan.npy", np.where(ROWS[7, 2] == ROWS, np.nan, ROWS))


def test_train_and_adapt_give_the_librarys_models(cli, tmp_path):
    cli("train", "x.npy", "-k", "1:4", "--covariance", "tied", "--seed", 5, "-o", "new.gmm")
    expected = gmmrs.Trainer(range(1, 5), "tied", seed=5).fit(ROWS)
    assert_array_equal(gmmrs.load(tmp_path / "new.gmm").covariances, expected.covariances)
    cli("adapt", "m.gmm", "x.npy", "--relevance", 4, "-o", "new.gmm")
    assert_array_equal(gmmrs.load(tmp_path / "new.gmm").means, GMM.adapt(ROWS, 4).means)


def test_outputs(cli, tmp_path):
    scores = np.array(cli("score", "m.gmm", "x.npy").stdout.split(), float)
    assert_allclose(scores, oracle.log_likelihood(GMM, ROWS))
    labels = np.array(cli("predict", "m.gmm", "x.npy").stdout.split(), int)
    assert_array_equal(labels, oracle.joint(GMM, ROWS).argmax(1))
    cli("predict", "m.gmm", "x.npy", "--posteriors", "-o", "p.npy")
    assert_allclose(np.load(tmp_path / "p.npy"), oracle.posteriors(GMM, ROWS), 0, 1e-12)
    cli("sample", "m.gmm", "-n", 5000, "--seed", 0, "-o", "s.csv")
    rows = gmmrs.Dataset(tmp_path / "s.csv").read()
    assert rows.shape == (5000, 4)
    assert_allclose(rows.mean(0), GMM.weights @ GMM.means, atol=0.4)


def test_info_demo_help_and_version(cli):
    assert_array_equal(json.loads(cli("info", "m.gmm", "--json").stdout)["means"], GMM.means)
    assert "DiagGmm" in cli("info", "m.gmm").stdout
    assert "log-likelihood" in cli("demo").stdout
    assert "gmmrs train train.npy" in cli("train", "--help").stdout
    assert gmmrs.__version__ in cli("--version").stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nan.npy -k 2 -o m.gmm", "row 7, column 2"),
        ("train x.npy -k 601 -o m.gmm", "too few"),
        ("train absent.npy -k 2 -o m.gmm", "absent.npy"),
        ("train x.npy -k 2 -o absent/m.gmm", "absent/m.gmm"),
        ("train x.npy -k two -o m.gmm", "two"),
        ("train x.npy -k 2 -o x.npy", "x.npy"),
        ("score m.gmm narrow.npy", "2 columns"),
        ("score m.gmm nan.npy -o x.npy", "row 7, column 2"),
        ("score x.npy m.gmm", "x.npy"),
    ],
)
def test_an_error_is_one_line_and_costs_no_file(cli, tmp_path, command, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in cli(*command.split(), fails=True).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    command = f"'{sys.executable}' -m gmmrs sample m.gmm -n 1000000000000 | head -n 1"
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, timeout=60)
    assert len(result.stdout.split()) == 4 and not result.stderr


def test_nothing_optional_is_imported_and_a_missing_extra_says_how_to_install_it():
    script = """
import sys, gmmrs
gmmrs.Trainer(1).fit([[0.0], [1.0]])
assert not {"sklearn", "matplotlib", "dask", "pyarrow", "pandas", "scipy"} & set(sys.modules)
sys.modules["sklearn"] = None
gmmrs.sklearn"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "pip install" in errors and "[sklearn]" in errors
