"""The same rows give the same model, wherever they come from."""

import numpy as np
import pandas as pd
import pytest

import gmmrs
import oracle
from gmmrs import Dataset, Trainer
from gmmrs.data import batches, binary, text
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.values import MATRIX
from gmmrs.training import local

X = oracle.random_gmm(0, 3, 3, spread=9).sample(12_000, 0).astype("float32").astype("float64")
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
PARTS = {f"u{i}": part for i, part in enumerate(np.split(X, [1, 1, 700, 5000]))}


@pytest.fixture(params=["held", "streamed"])
def size(request, monkeypatch):
    """Makes these rows count as more than memory holds."""
    if request.param == "streamed":
        monkeypatch.setattr(local, "MEMORY_BYTES", 1000)
        monkeypatch.setattr(text, "_TEXT_BYTES", 30_000)
        for module in binary, batches:
            monkeypatch.setattr(module, "BATCH_BYTES", 20_000)


def sources(folder):
    def made(name, write):
        write(folder / name)
        return folder / name

    with open_writer(f"ark,scp:{folder}/x.ark,{folder}/x.scp", MATRIX) as write:
        for key, part in PARTS.items():
            write(key, part)
    return {
        "frame": FRAME,
        "list": list(PARTS.values()),
        "dict": PARTS,
        "iterator": iter(PARTS.values()),
        "npy": made("x.npy", lambda path: np.save(path, X)),
        "fortran": made("f.npy", lambda path: np.save(path, np.asfortranarray(X, ">f8"))),
        "npz": made("x.npz", lambda path: np.savez_compressed(path, **PARTS)),
        "raw": Dataset(made("x.raw", X.tofile), dim=3, dtype="float64"),
        "several": [made(f"{k}.npy", lambda path, p=p: np.save(path, p)) for k, p in PARTS.items()],
        "ark": f"ark:{folder}/x.ark",
        "scp": f"scp:{folder}/x.scp",
        "csv": made("x.csv", lambda path: FRAME.to_csv(path, index=False)),
        "text": made("x.txt", lambda path: np.savetxt(path, X)),
        "parquet": made("x.parquet", FRAME.to_parquet),
    }


def test_every_source_gives_the_same_model(tmp_path, size):
    trainer, weights = Trainer(3), np.arange(len(X)) % 3
    expected = trainer.fit(X, weights)
    for name, data in sources(tmp_path).items():
        limit = 1e-5 if name in ("ark", "scp") else 1e-10
        gmm = trainer.fit(data, weights)
        np.testing.assert_allclose(gmm.means, expected.means, limit, limit, err_msg=name)
        np.testing.assert_allclose(gmm.variances, expected.variances, limit, err_msg=name)


def test_a_sorted_file_fits_as_well(tmp_path, size):
    centres = np.arange(8.0)[:, None] * 30
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(np.repeat(centres, 9000, axis=0)))
    np.testing.assert_allclose(Trainer(8).fit(tmp_path / "x.npy").means, centres, atol=0.1)


def test_a_used_iterator_is_an_error():
    once = Dataset(iter(PARTS.values()))
    Trainer(1).fit(once)
    with pytest.raises(ValueError, match="read already"):
        Trainer(1).fit(once)


def test_a_fault_is_located_in_its_file(tmp_path, size):
    bad = X.copy()
    bad[11_000, 2] = np.nan
    np.save(tmp_path / "good.npy", X), np.save(tmp_path / "bad.npy", bad)
    with pytest.raises(ValueError, match=r"bad\.npy: row 11000, column 2"):
        Trainer(2).fit([tmp_path / "good.npy", tmp_path / "bad.npy"])


def test_columns_are_picked_by_name(tmp_path, cli):
    gmm = Trainer(3).fit(FRAME)
    gmm.save(tmp_path / "m.gmm")
    other = FRAME[["c", "a", "b"]].assign(label="text")
    other.to_csv(tmp_path / "other.csv", index=False)
    assert gmmrs.load(tmp_path / "m.gmm").feature_names == ("a", "b", "c")
    assert np.array_equal(gmm.log_likelihood(other), gmm.log_likelihood(X))
    assert gmm.bic(other) == gmm.bic(X)
    assert np.array_equal(
        np.loadtxt(cli("score", "m.gmm", "other.csv").stdout.split()), gmm.log_likelihood(X)
    )
    with pytest.raises(ValueError, match="no column named 'b'"):
        gmm.predict(other.drop(columns="b"))


def test_a_command_in_an_scp_file_runs_only_on_request(tmp_path, cli):
    (tmp_path / "x.scp").write_text("u touch ran; printf '[ 1 2 \\n 3 5 ]' |\n")
    assert "--allow-commands" in cli("train", "scp:x.scp", "-k", 1, "-o", "m", fails=True).stderr
    assert not (tmp_path / "ran").exists()
    cli("train", "scp:x.scp", "-k", 1, "-o", "m", "--allow-commands")
    assert gmmrs.load(tmp_path / "m").means.tolist() == [[2, 3.5]]


def test_conditioning_and_labelled_rows_go_by_name():
    gmm = Trainer(3, "full").fit(FRAME)
    shuffled, row = FRAME[["c", "b", "a"]], FRAME.iloc[0][["c", "b", "a"]]
    assert np.array_equal(gmm.regress(["a", "b"], shuffled), gmm.regress([0, 1], X[:, :2]))
    assert gmm.log_likelihood(row) == gmm.log_likelihood(X[0])
    assert np.array_equal(
        gmm.conditional([0, 1], row).means, gmm.conditional([0, 1], X[0, :2]).means
    )


def test_a_header_of_numbers_is_asked_about(tmp_path, cli):
    FRAME.set_axis([2020, 2021, 2022], axis=1).to_csv(tmp_path / "years.csv", index=False)
    assert "--header" in cli("train", "years.csv", "-k", 1, "-o", "m", fails=True).stderr
    cli("train", "years.csv", "--header", "--columns", "2022,2020", "-k", 1, "-o", "m")
    np.testing.assert_allclose(gmmrs.load(tmp_path / "m").means, [X.mean(0)[[2, 0]]])
    assert len(Dataset(tmp_path / "years.csv", header=False).read()) == len(X) + 1


def test_a_folder_that_links_lead_to_is_read_once(tmp_path):
    (tmp_path / "day").mkdir()
    np.save(tmp_path / "day" / "part.npy", np.eye(3))
    (tmp_path / "latest").symlink_to("day")
    (tmp_path / "day" / "up").symlink_to("..")
    np.testing.assert_array_equal(Dataset(tmp_path).read(), np.eye(3))
