"""Frames of every library, and Parquet files, give the same columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmmrs import Dataset, DiagGmm, Trainer
from gmmrs.data import frames, parquet

pl, dd = pytest.importorskip("polars"), pytest.importorskip("dask.dataframe")

X = np.random.default_rng(0).normal(size=(120, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
GMM = DiagGmm([1], [[0, 1, 2]], [[1, 2, 3]], feature_names=["a", "b", "c"])


@pytest.fixture(params=["pandas", "polars", "arrow", "parquet"])
def convert(request, tmp_path, monkeypatch):
    """Gives a pandas frame as each kind of table."""
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1000)

    def saved(frame):
        frame.to_parquet(tmp_path / "t.parquet", row_group_size=50)
        return tmp_path / "t.parquet"

    kinds = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.table, "parquet": saved}
    return kinds[request.param]


def test_columns_are_picked_alike(convert):
    table = convert(FRAME[["c", "a", "b"]].rename(columns=str.upper).assign(note="text"))
    assert np.array_equal(GMM.log_likelihood(table), GMM.log_likelihood(X))
    assert np.array_equal(Dataset(table, exclude=["note", 0]).read(), X[:, :2])
    (batch,) = Dataset(table, keep="note").batches()
    assert (batch.names, batch.kept) == (("C", "A", "B"), {"note": ["text"] * 120})
    with pytest.raises(ValueError, match="row 0, column 'note' holds the text 'text'"):
        Dataset(table).read()


def test_series_records_and_dask_frames_pick_alike():
    other, expected = FRAME[["c", "a", "b"]].rename(columns=str.upper), GMM.log_likelihood(X)
    assert GMM.log_likelihood(other.iloc[0]) == expected[0]
    assert np.array_equal(GMM.log_likelihood(other.to_records()), expected)
    assert np.array_equal(GMM.log_likelihood(dd.from_pandas(other, 3)).compute(), expected)
    for wrong in (other.iloc[0].rename({"A": "d"}), dd.from_pandas(other[["B", "C"]], 3)):
        with pytest.raises(ValueError, match="no column named 'a'"):
            GMM.log_likelihood(wrong)


def test_names_that_differ_only_in_case(convert):
    table = convert(pd.DataFrame({"f": [1.0, 2.0], "F": [3.0, 4.0], "f.x": [5, 6]}))
    assert Dataset(table, columns=["F", "f.x"]).read().tolist() == [[3, 5], [4, 6]]


def test_an_index_is_no_feature_unless_it_is_asked_for(convert):
    table = convert(FRAME.rename_axis("id").iloc[[5, 3, 9]])
    assert np.array_equal(Dataset(table).read(), X[[5, 3, 9]])
    if not hasattr(table, "columns"):
        assert Dataset(table, columns="id").read().tolist() == [[5], [3], [9]]


@pytest.mark.parametrize("write", [dd.to_parquet, lambda lazy, to: lazy.to_csv(to, index=False)])
def test_a_folder_of_parts_is_read_in_order(write, tmp_path):
    write(dd.from_pandas(FRAME, 12), tmp_path / "parts")
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert np.array_equal(Dataset(tmp_path / "parts").read(), X)


def test_an_empty_part_changes_nothing(tmp_path):
    FRAME[:0].to_parquet(tmp_path / "0.parquet"), FRAME.to_parquet(tmp_path / "1.parquet")
    assert Trainer(1).fit(tmp_path).feature_names == ("a", "b", "c")
    with pytest.raises(ValueError, match="no rows"):
        Dataset(tmp_path / "0.parquet").read()


def test_a_column_of_lists_is_several(convert):
    single = X.astype("float32")
    table = convert(pd.DataFrame({"id": map(str, range(120)), "e": list(single)}))
    found = Dataset(table, columns="e").read()
    assert np.array_equal(found, single) and found.dtype == "float32"
    gmm = Trainer(1).fit(Dataset(table, exclude="id"))
    assert gmm.feature_names == ("e[0]", "e[1]", "e[2]")
    part = gmm.marginal([2, 0])
    assert np.allclose(part.log_likelihood(table), part.log_likelihood(single[:, [2, 0]]))
    with pytest.raises(ValueError, match=r"row 2, column 'e' has the shape \(1,\)"):
        Dataset(convert(pd.DataFrame({"e": [[1, 2], [3, 4], [5]]}))).read()


def test_arrays_of_one_length_and_series_of_them(tmp_path):
    pl.DataFrame({"e": X}).write_parquet(tmp_path / "e.parquet")
    for data in (pl.DataFrame({"e": X}), tmp_path / "e.parquet", pl.Series(X), pd.Series(list(X))):
        assert np.array_equal(Dataset(data).read(), X)


def with_nulls():
    frame = FRAME.assign(a=pd.array(range(120), "Int64"), b=pd.array(X[:, 1] > 0, "boolean"))
    frame.loc[100, "a"] = frame.loc[101, "b"] = frame.loc[102, "c"] = None
    return frame


def test_nulls_are_holes_only_on_request(convert):
    table = convert(with_nulls())
    with pytest.raises(ValueError, match=r"row 100, column 'a' is empty.*missing=True"):
        Dataset(table).read()
    holes = np.isnan(Dataset(table, missing=True).read())
    assert np.argwhere(holes).tolist() == [[100, 0], [101, 1], [102, 2]]
    with pytest.raises(ValueError, match="row 0, column 'c' is inf"):
        Dataset(convert(FRAME.assign(c=np.inf)), missing=True).read()


def test_masked_values_are_holes_on_request():
    masked = np.ma.masked_greater(X, 2)
    assert np.array_equal(np.isnan(Dataset(masked, missing=True).read()), X > 2)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_filled_frame_changes_in_its_holes_alone(kind):
    table = kind(with_nulls().assign(note="text"))
    before = Dataset(table, columns=["c", "a"], missing=True).read()
    filled = frames.with_holes_filled(table, ["c", "a"], np.full((120, 2), 0.5))
    assert type(filled) is type(table) and filled.shape == table.shape
    assert np.array_equal(
        Dataset(filled, columns=["c", "a"]).read(), np.nan_to_num(before, nan=0.5)
    )
    assert np.isnan(Dataset(table, columns=["c", "a"], missing=True).read()).sum() == 2


def test_a_large_row_group_is_not_held_whole(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, 4_000_000))
    pq.write_table(
        pa.table(list(rows), ["a", "b"]), tmp_path / "t.parquet", 10**7, compression=None
    )
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in Dataset(tmp_path / "t.parquet").blocks())
    assert peak - before < rows.nbytes / 2


def test_field_names_of_a_npy_file_are_utf_8(tmp_path):
    records = np.rec.fromarrays(X.T, names=["größe", "体重", "\\😀"])
    with pytest.warns(UserWarning, match="format 3.0"):
        np.save(tmp_path / "x.npy", records)
    assert Trainer(1).fit(tmp_path / "x.npy").feature_names == records.dtype.names


def test_a_lazy_frame_is_told_to_collect():
    with pytest.raises(ValueError, match="collect"):
        Dataset(pl.LazyFrame({"a": [1.0, 2.0]})).read()
