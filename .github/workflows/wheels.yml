name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: universal2-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: auto
          args: --release --out dist
      - name: Run the demo, and write and read a model and a table
        shell: bash
        run: |
          pip install dist/*.whl
          gmmrs demo
          printf 'id;größe;weight\r\na;1,5;2\r\nb;2,5;5\r\nc;3,5;2\r\n' > table.csv
          gmmrs train table.csv --exclude id -k 1 -o model.gmm
          gmmrs sample model.gmm -n 100 -o rows.csv
          gmmrs score model.gmm rows.csv -o scores.npy
          gmmrs predict model.gmm table.csv --keep id -o labels.csv
          python - <<'END'
          import gmmrs, numpy, pyarrow.csv, pyarrow.parquet
          gmm = gmmrs.load("model.gmm")
          assert gmm.feature_names == ("gr\xf6\xdfe", "weight")
          assert numpy.allclose(gmm.means, [[2.5, 3]])
          assert open("labels.csv").read() == "id,component\na,0\nb,0\nc,0\n"
          pyarrow.parquet.write_table(pyarrow.csv.read_csv("rows.csv"), "rows.parquet")
          assert numpy.allclose(gmm.log_likelihood("rows.parquet"), numpy.load("scores.npy"))
          END
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
