"""`gmmrs train` with a choice, labels or frozen components."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gmmrs
from gmmrs import DiagGmm, Trainer

TRUTH = DiagGmm([0.3, 0.3, 0.4], [[9, 0], [0, 0], [0, 9]], np.ones((3, 2)))
ROWS = TRUTH.sample(300, 0)
CLASSES = TRUTH.predict(ROWS)


@pytest.fixture(autouse=True)
def table(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["x", "y"])
    frame["kind"] = np.array(["ash", "birch", "cedar"])[CLASSES]
    frame["known"] = frame["kind"].where(frame.index < 20)
    frame.to_csv(tmp_path / "t.csv", index=False)


def test_without_k_the_size_and_the_structure_are_chosen(cli, tmp_path):
    cli("train", "t.csv", "--columns", "x,y", "-o", "m")
    gmm = gmmrs.load(tmp_path / "m")
    assert (gmm.n_components, gmm.covariance) == (3, "EII")
    assert gmm.history == Trainer(range(1, 10), "auto").fit(ROWS).history


def test_a_list_of_structures_and_icl(cli, tmp_path):
    options = ["-k", "2:3", "--covariance", "vev,Diag", "--criterion", "icl"]
    cli("train", "t.csv", "--columns", "x,y", "-o", "m", *options)
    candidates = gmmrs.load(tmp_path / "m").history.candidates
    assert [each.covariance for each in candidates] == ["VEV", "VEV", "diag", "diag"]
    assert all(each.icl >= each.bic for each in candidates)


@pytest.mark.parametrize(
    "options",
    [("--labels", "known", "--exclude", "kind"), ("--init-labels", "kind", "--exclude", "known")],
)
def test_classes_in_a_column(cli, tmp_path, options):
    assert "0 is ash, 1 is birch, 2 is cedar" in cli("train", "t.csv", "-o", "m", *options).stderr
    assert_array_equal(gmmrs.load(tmp_path / "m").predict(ROWS), CLASSES)


def test_labels_in_a_file_and_frozen_components(cli, tmp_path):
    np.savetxt(tmp_path / "labels.txt", np.where(np.arange(300) < 20, CLASSES, -1), "%d")
    TRUTH.save(tmp_path / "start")
    options = ["--init", "start", "--frozen", "1", "--labels", "labels.txt"]
    cli("train", "t.csv", "--columns", "x,y", "-o", "m", *options)
    gmm = gmmrs.load(tmp_path / "m")
    assert_array_equal(gmm.means[1], [0, 0])
    assert gmm.history.frozen == [1] and gmm.means[0, 0] != 9


def test_weights_in_a_column(cli, tmp_path):
    (tmp_path / "w.csv").write_text("id,x,n\na,1.5,3\nb,5.5,1\nc,90,0\n")
    cli("train", "w.csv", "--exclude", "id", "--weights", "n", "-k", 1, "-o", "m")
    assert gmmrs.load(tmp_path / "m").means.tolist() == [[pytest.approx(2.5)]]
    cli("adapt", "m", "w.csv", "--weights", "n", "-o", "adapted")
    assert gmmrs.load(tmp_path / "adapted").means.tolist() == [[pytest.approx(2.5)]]
    error = cli("train", "w.csv", "--weights", "w.txt", "-o", "m", fails=True).stderr
    assert "names no file" in error and "no column named 'w.txt'" in error
