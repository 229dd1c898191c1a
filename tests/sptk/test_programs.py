"""The command lines, and the right behaviour in each case where SPTK goes wrong."""

import subprocess
import sys

import numpy as np
import pytest

import oracle
from gmmrs import DiagGmm, FullGmm
from gmmrs.io import sptk

ROWS = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([[0, 0], [6, 6]], 200, axis=0)
PAIR = DiagGmm([0.5, 0.5], [[0, 0], [6, 6]], np.ones((2, 2)))


@pytest.fixture
def run(cli, tmp_path):
    """Gives a program's values and its messages. `model` is saved as `m`."""

    def run(command, rows=ROWS, model=PAIR, fails=False):
        (tmp_path / "m").write_bytes(model if isinstance(model, bytes) else sptk.encode(model))
        data = np.asarray(rows, float).tobytes()
        result = cli("sptk", *command.split(), input=data, text=False, fails=fails)
        if fails:
            assert (result.returncode, result.stdout) == (1, b"")
            assert result.stderr.endswith(b"!\n")
        return np.frombuffer(result.stdout), result.stderr.decode()

    return run


def with_value(value):
    rows = ROWS.copy()
    rows[17, 1] = value
    return rows


INDEFINITE = np.array([1, 0, 0, 1, 2, 2, 1.0]).tobytes()


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("gmm -l 2 -k 4 -w 0.3", {}, "-w is 0.3, but its limit is 1/4"),
        ("gmm -l 2 -B 1 2", {}, "-B add up to 3"),
        ("gmm -l 2 -M 0.5", {}, "-U"),
        ("gmm -l 2 -k 2 -v 0", {"rows": ROWS * [1, 0]}, "column 1"),
        ("gmm -l 2 -k 2", {"rows": with_value(np.nan)}, "row 17, column 1"),
        ("lbg -l 2 -e 2", {"rows": with_value(np.nan)}, "row 17, column 1"),
        ("gmmp -l 2 -k 2 m", {"rows": with_value(np.nan)}, "row 17, column 1"),
        ("gmmp -l 2 -k 2 m", {"rows": with_value(np.inf)}, "row 17, column 1"),
        ("vc -l 1 -k 2 m", {"rows": with_value(np.nan)}, "row 35, column 0"),
        ("gmm -l 3", {}, "6400 bytes, which ends in a partial vector of length 3"),
        ("gmm -l 2", {"rows": []}, "empty"),
        ("lbg -l 2", {"rows": []}, "empty"),
        ("vc -l 1 -k 2 m", {"rows": []}, "empty"),
        ("gmm -l 2 -k 8", {"rows": ROWS[:5]}, "5 rows are too few for 8"),
        ("gmmp -l 2 -k 1 m", {}, "40 bytes, but the file has 80, which fits -k 2 without -f"),
        ("gmmp -l 2 -k 2 m", {"model": PAIR.to_full()}, "-k 2 with -f"),
        ("gmmp -l 4 -k 2 m", {}, "144 bytes, but the file has 80, which fits dimension 2"),
        ("gmmp -l 2 -k 1 -f m", {"model": INDEFINITE}, "component 0 is not positive definite"),
        ("vc -l 1 -k 1 -f m", {"model": INDEFINITE}, "component 0 is not positive definite"),
        ("lbg -l 2 -e 5 -C m", {"model": ROWS[:3].tobytes()}, "no doubling"),
        ("gmm -w nan", {}, "-w option must be a number"),
        ("lbg -r nan", {}, "-r option must be a number"),
        ("lbg -r 0", {}, "above 0"),
        ("gmm -l 4294967298", {}, "out of range"),
        ("gmm -l 2.0", {}, "must be an integer"),
        ("gmm one two", {}, "operands"),
        ("gmmp", {}, "operands"),
        ("gmm -l 2 -", {}, "-: No such file"),
        ("gmm -l 2 -S missing/total", {}, "missing/total"),
        ("vc -r 1 -d 1 m", {}, "-r must come after"),
    ],
)
def test_an_error_names_its_cause(run, command, options, cause):
    assert cause in run(command, fails=True, **options)[1]


@pytest.mark.parametrize("arguments", ["gmm -z", "gmm -l", "vc --mag 0 m"])
def test_a_bad_option_shows_the_usage(arguments):
    command = [sys.executable, "-m", "gmmrs", "sptk", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout) == (1, "")
    assert "usage:" in result.stderr


def test_help(cli):
    assert "-magic" in cli("sptk", "vc", "-h").stdout
    assert "gmmp" in cli("sptk").stdout
    assert "no program 'gm'" in cli("sptk", "gm", "-l", "2", fails=True).stderr


def test_any_number_of_components(run):
    model = sptk.decode(run("gmm -l 2 -k 3")[0].tobytes(), 2, "diag")
    assert model.n_components == 3
    assert model.log_likelihood(ROWS).mean() > PAIR.log_likelihood(ROWS).mean()


def test_a_strong_prior(run):
    model = sptk.decode(run("gmm -l 2 -k 2 -U m -M 16 -i 1")[0].tobytes(), 2)
    gamma = oracle.posteriors(PAIR, ROWS)
    np.testing.assert_allclose(
        model.means, (gamma.T @ ROWS + 8 * PAIR.means) / (gamma.sum(0)[:, None] + 8)
    )


def test_few_distinct_vectors_give_a_finite_model(run):
    values, _ = run("gmm -l 2 -k 4", np.repeat(ROWS[:3], 50, axis=0))
    assert len(values) == 20 and np.isfinite(values).all()


def test_a_starved_component_stays_where_it_was(run):
    start = DiagGmm([0.5, 0.5], [[0, 0], [1e4, 1e4]], [[1, 1], [2, 3]])
    values, messages = run("gmm -l 2 -k 2 -U m", model=start)
    assert values[5:].tolist() == [1e-5, 1e4, 1e4, 2, 3]
    assert "warning" in messages and "components 1" in messages


@pytest.mark.parametrize("scale", [1, 1000])
def test_collinear_columns_are_regularised(run, scale):
    values, messages = run("gmm -l 2 -k 2 -f", ROWS[:, [0, 0]] * scale)
    assert np.isfinite(sptk.decode(values.tobytes(), 2).log_likelihood(ROWS)).all()
    assert "collinear" in messages


@pytest.mark.parametrize(("scale", "offset"), [(1e-7, 0), (1, 1e8), (1, 1e9)])
def test_units_and_offsets_do_not_matter(run, scale, offset):
    values, messages = run("gmm -l 2 -k 1 -f -v 0", ROWS * scale + offset)
    np.testing.assert_allclose(values[3:] / scale**2, np.cov(ROWS.T, bias=True).ravel(), 1e-6)
    assert not messages


def test_entries_outside_the_pattern_are_cleared(run):
    start = FullGmm([1], [[0, 0]], [[[1, 0.9], [0.9, 1]]])
    values, messages = run("gmm -l 2 -k 1 -f -B 1 1 -U m", model=start)
    assert values[4] == values[5] == 0
    assert "outside the -B pattern" in messages


def test_a_distant_vector_gets_its_true_density(run):
    assert run("gmmp -l 2 -k 2 m", [[-1e6, -1e6]])[0] == pytest.approx([-1e12])


def test_gmmp_takes_empty_input(run):
    assert not len(run("gmmp -l 2 -k 2 m", [])[0])


def test_a_size_that_doubling_misses(run):
    values, messages = run("lbg -l 2 -e 6")
    assert np.array_equal(values, run("lbg -l 2 -e 4")[0])
    assert "4 codewords, not 6" in messages


def test_an_earlier_window_that_is_cut_leaves_no_trace(run):
    covariance = np.eye(6)
    covariance[4, 5] = covariance[5, 4] = 0.5
    means = [[0, 0, 0, 5, 0, 0]]
    values, _ = run(
        "vc -l 1 -k 1 -f -r 2 1 m", np.zeros((10, 3)), FullGmm([1], means, [covariance])
    )
    np.testing.assert_allclose(values, 5)


def test_only_the_input_makes_a_frame_magic(run):
    model = FullGmm([1], [[1, 0, 7]], [np.eye(3)])
    assert run("vc -l 1 -L 2 -k 1 -f -magic=0 m", [1, 0], model)[0].tolist() == [0, 7, 0, 0]


def test_vc_warns_of_a_diagonal_model(run):
    values, messages = run("vc -l 1 -k 2 m", [0.5, 5])
    assert values.tolist() == [0, 6]
    assert "without -f" in messages


def test_gmmp_streams_and_a_closed_pipe_ends_it_quietly(tmp_path):
    PAIR.save(tmp_path / "m", format="sptk")
    command = f"cat /dev/zero | '{sys.executable}' -m gmmrs sptk gmmp -l 2 -k 2 m | head -c 8"
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, timeout=60)
    assert np.frombuffer(result.stdout) == PAIR.log_likelihood([0, 0])
    assert not result.stderr


@pytest.mark.parametrize("line", ["gmm -k 2 -S x x", "gmm -k 2 -U m -S m x", "lbg -e 2 -I x"])
def test_a_side_file_never_replaces_an_input(cli, tmp_path, line):
    ROWS.tofile(tmp_path / "x")
    PAIR.save(tmp_path / "m", format="sptk")
    before = [(tmp_path / name).read_bytes() for name in "xm"]
    with (tmp_path / "x").open("rb") as rows:
        result = cli("sptk", *line.split(), "-l", "2", stdin=rows, fails=True)
    assert "would overwrite" in result.stderr
    assert [(tmp_path / name).read_bytes() for name in "xm"] == before
