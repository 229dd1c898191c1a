"""`--missing`, and `gmmrs impute`."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmmrs
from gmmrs.data import text

# Given one column, the other is expected to be half as far from its mean.
GMM = gmmrs.FullGmm([1], [[10, 20]], [[[1, 0.5], [0.5, 1]]], feature_names=["x", "y"])
TABLES = Path(__file__).resolve().parents[3] / "shared" / "data" / "tables"


@pytest.fixture(autouse=True)
def model(tmp_path):
    GMM.save(tmp_path / "m")


@pytest.mark.parametrize(
    ("template", "holes", "values"),
    [
        (
            '\ufeffTitle\r\n\r\nid,y,x,n\r\n007,{},+011.0,NA\r\n\r\n"a,""b""",21.,{},\r\n',
            ["", '"NA"'],
            ["20.25", "10.25"],
        ),
        ('id;x;y\n\udce9;{};21,00\n"two\nlines";1,1e1;{}', ["NA", ""], ["10,25", "20,25"]),
        ("# x y\n  11\t{}\n{}   21.0  \n", ["nan", "?"], ["20.25", "10.25"]),
        ('x,y\n"11,0",{}\n{},"21"\n', ["", " "], ['"20,25"', '"10,25"']),
        ("\ufeff{},21.0\n11,{}\n", ["", ""], ["10.25", "20.25"]),
    ],
)
def test_a_table_changes_in_its_holes_alone(template, holes, values):
    def encoded(cells):
        return template.format(*cells).encode(errors="surrogateescape")

    def fill(rows):
        return np.broadcast_to([10.25, 20.25], rows.shape)

    choice = gmmrs.Dataset([[0, 0]], missing=True)._choice(GMM)
    table, output = text.Table(io.BytesIO(encoded(holes)), text.TextOptions(), choice), io.BytesIO()
    table.write_filled(fill, output)
    assert output.getvalue() == encoded(values)


def test_a_table_keeps_its_encoding_and_may_be_packed_or_piped(cli, tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress("é\tx\ty\nü\t11\t\n".encode("utf-16")))
    cli("impute", "m", "t.gz", "--encoding", "utf-16", "-o", "out.tsv.gz")
    head, _, value = (
        gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode("utf-16").rpartition("\t")
    )
    assert (head, float(value)) == ("é\tx\ty\nü\t11", pytest.approx(20.5))
    rows = "x,y\n" + "11.000,\n,\n" * 600_000
    lines = cli("impute", "m", "-", input=rows).stdout.splitlines()
    assert len(lines) == 1_200_001 and len(set(lines)) == 3 and lines[-2].startswith("11.000,")
    np.testing.assert_allclose(np.loadtxt(lines[-2:], delimiter=","), [[11, 20.5], [10, 20]])


def test_parquet_keeps_its_other_columns(cli, tmp_path):
    frame = pd.DataFrame(
        {"x": pd.array([11, None], "Int64"), "y": [20, 21], "note": ["a", None]}, ["p", "q"]
    )
    frame.to_parquet(tmp_path / "t.parquet")
    cli("impute", "m", "t.parquet", "-o", "out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), frame.assign(x=[11, 10.5])
    )
    assert cli("impute", "m", "t.parquet", "--keep", "note").stdout.startswith("a 11.0 20.0\n")


def test_arrays_and_draws(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.tile([11, np.nan], (4000, 1)))
    cli("impute", "m", "x.npy", "--draw", "--seed", 0, "-o", "out.npy")
    drawn = np.load(tmp_path / "out.npy")
    np.testing.assert_allclose([drawn.mean(0), drawn.var(0)], [[11, 20.5], [0, 0.75]], atol=0.06)


def test_holes_need_the_option(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n11,\n9,19\nNA,22\n12,21\n10,18.5\n")
    rows = gmmrs.Dataset(tmp_path / "t.csv", missing=True).read()
    for command in ("score m", "predict m", "adapt m -o a", "train -k 1 -o b"):
        assert "--missing" in cli(*command.split(), "t.csv", fails=True).stderr
        shown = cli(*command.split(), "t.csv", "--missing").stdout.split()
        if command == "score m":
            assert list(map(float, shown)) == GMM.log_likelihood(rows, missing=True).tolist()
    np.testing.assert_allclose(gmmrs.load(tmp_path / "b").means, [np.nanmean(rows, 0)], 1e-3)
    (tmp_path / "t.csv").write_text("x,y\n11,\n9,inf\n")
    assert "row 1 (line 3)" in cli("impute", "m", "t.csv", "-o", "out", fails=True).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not TABLES.exists(), reason="the tables are not beside this checkout")
@pytest.mark.parametrize(("name", "columns"), [("airquality", "0-3"), ("penguins_full", "2-5")])
def test_real_tables_with_holes(name, columns, cli, tmp_path):
    path = TABLES / f"{name}.csv"
    cli(
        "train",
        path,
        "--columns",
        columns,
        "--missing",
        "-k",
        "1:3",
        "--covariance",
        "full",
        "-o",
        "g",
    )
    cli("impute", "g", path, "-o", "out.csv")
    before, after = pd.read_csv(path, dtype=str), pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert len(cli("predict", "g", path, "--missing").stdout.split()) == len(before)
    assert after.where(before.notna()).equals(before)
    assert after[list(gmmrs.load(tmp_path / "g").feature_names)].notna().all(axis=None)
