"""Damaged data files give rows or a ValueError."""

import csv
import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest

from damage import ROUNDS
from gmmrs import Dataset

X = np.random.default_rng(0).normal(size=(12, 3)).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
PIECES = [
    *(bytes([byte]) for byte in b",;\t |\"\n\r#.-e019\x00\xff()'"),
    b"NA",
    b"inf",
    b"9" * 30,
    b"\xef\xbb\xbf",
]
OPTIONS = {
    "header": [True, False],
    "separator": [",", " ", "\t"],
    "decimal": [".", ","],
    "skip_rows": [0, 1, 99],
    "encoding": ["latin-1", "utf-16"],
    "columns": [["a"], [1, 0], [-1]],
    "exclude": [[0]],
    "keep": [[0], ["c"]],
    "missing": [True],
}

pytestmark = pytest.mark.filterwarnings("error")


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def mutated(data, rng):
    """Mostly near the start, and with the characters that mean something in a table or a header."""
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(min(len(data), rng.choice([20, 130, 10**6])) + 1)
        cut = rng.choice([0, 0, 1, 1, 1, 4, 30, 10**6])
        data = data[:at] + rng.choice([b"", rng.randbytes(1), *PIECES]) + data[at + cut :]
    return data


FILES = {
    "csv": FRAME.to_csv(index=False).encode(),
    "german": b"Title\n\n" + FRAME.to_csv(sep=";", decimal=",", quoting=csv.QUOTE_ALL).encode(),
    "text": saved(lambda file: np.savetxt(file, X, "%6.2f", header="a b c")),
    "column": saved(lambda file: np.savetxt(file, X[:, 0], "%g")),
    "gz": gzip.compress(FRAME.to_csv(index=False).encode(), mtime=0),
    "npy": saved(lambda file: np.save(file, X)),
    "fortran": saved(lambda file: np.save(file, np.asfortranarray(X, ">f4"))),
    "records": saved(lambda file: np.save(file, FRAME.to_records())),
    "npz": saved(lambda file: np.savez(file, u=X, v=X)),
    "parquet": saved(FRAME.to_parquet),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_gives_rows_or_a_reason(kind, tmp_path):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        (tmp_path / "x").write_bytes(mutated(FILES[kind], rng))
        names = rng.sample(sorted(OPTIONS), rng.choice([0, 0, 1, 3]))
        try:
            rows = Dataset(
                tmp_path / "x", **{name: rng.choice(OPTIONS[name]) for name in names}
            ).read()
        except ValueError as error:
            assert str(error).startswith(str(tmp_path / "x"))
        else:
            assert rows.ndim == 2 and rows.size


def test_damage_below_a_header_loses_no_row(tmp_path):
    """Whatever is accepted must be what Python's own parser sees, line for line."""
    rng, accepted = random.Random(0), 0
    header, _, body = FILES["csv"].partition(b"\n")
    for _ in range(2 * ROUNDS):
        damaged = mutated(body, rng)
        (tmp_path / "x").write_bytes(header + b"\n" + damaged)
        try:
            rows = Dataset(tmp_path / "x", columns=["b"]).read()
        except ValueError:
            continue
        lines = csv.reader(io.StringIO(damaged.decode("latin-1"), newline=""))
        cells = [line[1] for line in lines if "".join(line).strip()]
        assert rows.ravel().tolist() == [float(cell.replace(",", ".")) for cell in cells]
        accepted += 1
    assert accepted > ROUNDS / 10
