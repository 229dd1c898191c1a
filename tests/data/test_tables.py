"""Tables of text, as people and programs save them."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gmmrs
from gmmrs import Dataset
from gmmrs.data import text


@pytest.fixture
def read(tmp_path):
    def saved_and_read(content, like=None, name="T.CSV", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Dataset(tmp_path / name, **options).read(like).tolist()

    return saved_and_read


ROWS = "1.5,2.25,-3\n4,5.5,6e-1\n7.125,8,9.5\n"
CLEAN = "x,y,z\n" + ROWS
VALUES = [[1.5, 2.25, -3], [4, 5.5, 0.6], [7.125, 8, 9.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        GERMAN,
        "Export, March 2024\n\n" + GERMAN,
        "Export, March, 2024\n" + GERMAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "My data,,\n,,\n" + CLEAN,
        "Three,word,title\n\n" + CLEAN,
        "Sample rate,1000\nOperator,Ann\n" + CLEAN,
        "# Exported: Jan 5, 2024, noon\n# by hand\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "  \t "),
        CLEAN.replace("\n4,", "\n4\t\t").replace(",", "\t"),
        "Survey of 2024 and later\n" + CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        "x,y,z\n" + ROWS.replace("\n", ",\n"),
        CLEAN.rstrip(),
        CLEAN.upper(),
        "# x y z\n" + ROWS.replace(",", " "),
        "# run 5 of\n# x y z\n" + ROWS.replace(",", " "),
        "# x,y,z\n" + ROWS,
        "#x,y,z\n" + ROWS,
        '"x" "y" "z"\n'
        + "".join(f'"{i}" {r}\n' for i, r in enumerate(ROWS.split())).replace(",", " "),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
        "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.split()),
        "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.split()),
        gzip.compress(GERMAN.encode(), mtime=0),
    ],
)
def test_tables_as_people_save_them(content, read):
    assert read(content, columns=["x", "y", "z"]) == VALUES


@pytest.mark.parametrize(
    "content",
    [ROWS, "\ufeff" + ROWS, "Title\n\n" + ROWS, "# a note\n" + ROWS, GERMAN.partition("\n")[2]],
)
def test_tables_with_no_header(content, read):
    assert read(content) == read(content, header=False) == VALUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "1,,3\n", r"row 3 \(line 5\), column 'y' is empty.*--missing"),
        (CLEAN + "\r\n\r\n1,NA,3\n", r"row 3 \(line 7\), column 'y' holds 'NA'.*--missing"),
        (CLEAN + "1,abc,3\n", "row 3.*column 'y' holds the text 'abc'.*--exclude"),
        (CLEAN + "1,1e999,3\n", "row 3.*column 'y' is 1e999, which is not finite"),
        (CLEAN + "# a note\n" + ROWS, "row 3.*1 cells"),
        (CLEAN + "1,2\n" + ROWS, "row 3.*2 cells"),
        (CLEAN + ROWS + "1,2,3,4\n" * 2, "row 6.*4 cells"),
        ("1.5,2\n" + ROWS, "row 0.*2 cells.*--skip-rows"),
        ("x,y,z\nkg,cm,s\n" + ROWS, "row 0.*holds the text 'kg'"),
        ("name,x\nann,1.5\nbob,2.5\n", "row 0.*column 'name' holds the text 'ann'"),
        ("conc\n<0.5\n<0.5\n1.5\n2.5\n3.5\n4.5\n", "row 0.*holds the text '<0.5'"),
        (",x\n0,1.5\n1,2.5\n", "column 0 has no name.*--exclude"),
        (GERMAN + "1;2.5;3\n", "holds '2.5', and the decimal mark is ','"),
        ("w,x,y,z\n" + ROWS, "the header has 4 cells, and the rows 3.*--skip-rows"),
        ("x,y\n", "no rows"),
        ("\n,,\n", "no rows"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (np.arange(99.0).tobytes(), "--dim"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_nothing_is_dropped_silently(content, cause, read):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "option", "settled"),
    [
        ("0,1\n2.5,1\n", "header", {True: [[2.5, 1]], False: [[0, 1], [2.5, 1]]}),
        ("0\n100.5\n", "header", {True: [[100.5]], False: [[0], [100.5]]}),
        ("2020,2021\n5,7e6\n", "header", {True: [[5, 7e6]], False: [[2020, 2021], [5, 7e6]]}),
        ("400.5,410.5\n" + "0.1,0.2\n" * 6, "header", {True: [[0.1, 0.2]] * 6}),
        ("2020\n" + "0.1\n0.2\n" * 3, "header", {True: [[0.1], [0.2]] * 3}),
        ("1O,3\n2.5,1\n", "header", {True: [[2.5, 1]]}),
        (
            "a;b\n1;950\n2;1.200\n",
            "decimal",
            {",": [[1, 950], [2, 1200]], ".": [[1, 950], [2, 1.2]]},
        ),
        ("a\tb\n1,234\t2,500\n", "decimal", {",": [[1.234, 2.5]], ".": [[1234, 2500]]}),
        ("a\n950\n1.200\n", "decimal", {",": [[950], [1200]]}),
        ("a;b\n1.234,5;2\n", "decimal", {",": [[1234.5, 2]]}),
        ('a,b\n"1,234,567.5",2\n', "decimal", {".": [[1234567.5, 2]]}),
        ("x\n1,5\n2,25\n", "decimal", {",": [[1.5], [2.25]]}),
        ("x\n1,5\n2,25\n", "separator", {";": [[1.5], [2.25]]}),
        ("7;8;9,1.5\n4;5;6,2.5\n", "separator", {}),
        ("x:y\n1:2\n", "separator", {":": [[1, 2]]}),
        ("Two,words\nx,y\n1,2\n", "skip_rows", {1: [[1, 2]], 2: [[1, 2]]}),
        ("Größe;x\n1,5;2\n".encode("cp1252"), "encoding", {"cp1252": [[1.5, 2]]}),
        (CLEAN.encode("utf-16"), "encoding", {"utf-16": VALUES}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(content, option, settled, read):
    with pytest.raises(ValueError, match="--" + option.replace("_", "-")):
        read(content)
    for value, expected in settled.items():
        assert read(content, **{option: value}) == expected


def test_marks_for_thousands_must_stand_between_thousands(read):
    with pytest.raises(ValueError, match=r"holds '1\.25'"):
        read("a;b\n1.25;2\n", decimal=",")


def test_the_first_mark_may_come_late(read, monkeypatch):
    monkeypatch.setattr(text, "_TEXT_BYTES", 1000)
    top = "a\tb\n" + "3\t4\n" * 30_000
    assert read(top + "1,5\t2\n")[-2:] == [[3, 4], [1.5, 2]]
    with pytest.raises(ValueError, match="decimals or thousands"):
        read(top + "1.200\t2\n")
    with pytest.raises(ValueError, match=r"row 30000 \(line 30002\)"):
        read(top + "x\t2\n")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("words", ["{} mg", "{} Mar 2024", "555 01{}", "# {}", "{},5", "1.{:03}"])
def test_digits_in_a_text_column_move_nothing(separator, words, read):
    frame = pd.DataFrame({"x": np.arange(30) / 4, "note": map(words.format, range(30))})
    for order in (["x", "note"], ["note", "x"]):
        content = frame[order].to_csv(sep=separator, index=False)
        assert (
            read(content, columns="x")
            == read(content, exclude="note")
            == frame[["x"]].values.tolist()
        )


def test_bytes_in_a_column_that_is_not_used_never_matter(read):
    content = b"Gr\xf6\xdfe;x\n\xff\x00;2,5\n\x01;4\n"
    assert read(content, columns=["x"]) == read(content, exclude=[0]) == [[2.5], [4]]
    for columns in (None, ["Größe"], [0]):
        with pytest.raises(ValueError, match="--encoding"):
            read(content, columns=columns)


def test_a_stray_quote_swallows_no_row(read):
    with pytest.raises(ValueError, match=r"row 1.*opens a quotation"):
        read('x\tsize\n1\ta\n2\t"5 in\n3\t"6 in\n4\tb\n', columns="x")


WORDS = [
    "",
    " ",
    ",",
    ";",
    "\t",
    "|",
    '"',
    "\n",
    "\r\n",
    "# ",
    "NA",
    "5",
    "1.5",
    "1,200",
    "mg",
    "é",
]


@pytest.mark.parametrize("seed", [0, 1, 8, 22])
def test_any_frame_that_pandas_writes_reads_back_whole(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_TEXT_BYTES", 2000)
    rng = np.random.default_rng(seed)

    def words():
        return "".join(rng.choice(WORDS, rng.integers(4)))

    def texts(n):
        before, after = words(), words()
        return rng.choice([[f"{before}{i}{after}" for i in range(n)], [words() for _ in range(n)]])

    for _ in range(60):
        n = rng.choice([1, 2, 7, 90])
        numbers = {
            f"v{i}{words()}v": rng.normal(size=n) * 10.0 ** rng.integers(-6, 9)
            for i in range(rng.integers(1, 4))
        }
        if rng.random() < 0.5:
            numbers["count"] = rng.integers(-5, 3000, n)
        notes = {f"{words()}t{i}": texts(n) for i in range(rng.integers(4))}
        frame = pd.DataFrame(numbers | notes).sample(frac=1, axis=1, random_state=rng)
        separator = rng.choice(list(",;\t|"))
        options = {"decimal": "," if separator == ";" and rng.random() < 0.5 else "."}
        options |= {"index": rng.random() < 0.3, "lineterminator": rng.choice(["\n", "\r\n"])}
        frame.to_csv(tmp_path / "t.csv", sep=separator, **options)
        found = Dataset(tmp_path / "t.csv", columns=list(numbers)).read()
        assert np.array_equal(found, frame[list(numbers)]), (tmp_path / "t.csv").read_text()[:300]


def test_names_are_found_in_any_letter_case_unless_that_is_ambiguous(read):
    gmm = gmmrs.DiagGmm([1], [[0, 5]], [[1, 1]], feature_names=["ab", "c"])
    for columns in (None, ["c", "ab"]):
        assert read("C,AB\n5,0\n", gmm, columns=columns) == [[0, 5]]
    with pytest.raises(ValueError, match="no column named 'ab'"):
        read("c,AB,Ab\n5,0,1\n", gmm)


@pytest.mark.parametrize("length", [text.MAX_LINE_BYTES + 9, 3 << 20])
def test_a_line_past_a_limit_is_refused(length, read):
    with pytest.raises(ValueError, match=r"limit of 32 MiB|at most 1048576 columns"):
        read("1," * (length // 2) + "1\n")


def test_a_row_of_totals_is_pointed_out(read):
    with pytest.warns(UserWarning, match="row of totals"):
        assert len(read("id,x\n" + "a,1.5\n" * 6 + "Total,9\n", columns="x")) == 7


@pytest.mark.parametrize("rows", ["1.5,2\n" * 6, "1.5,\n" * 6 + ",2\n" * 6])
def test_totals_of_several_columns_are_refused(rows, read):
    with pytest.raises(ValueError, match="row of totals"):
        read(f"x,y\n{rows}9,12\n", missing=True)
    assert read(f"x,y\n{rows}9,13\n", missing=True)[-1] == [9, 13]


def test_row_numbers_are_pointed_out_unless_they_are_asked_for(read, recwarn):
    content = "x,No.\n" + "".join(f"{i % 7}.5,{101 + i}\n" for i in range(30))
    read(content, columns=["x", "No."])
    assert not recwarn
    with pytest.warns(UserWarning, match="'No.' counts up by 1.*--exclude"):
        read(content)


def test_every_column_of_text_is_named_at_once(read):
    with pytest.raises(ValueError, match=r"'id' holds the text 'a' .* are 'sex', 'town'\)"):
        read("id,x,sex,y,town\na,1,,NA,Rome\nb,2,f,3,Oslo\n")


def test_commas_in_a_cell_do_not_outvote_a_tab(read):
    assert read("[1, 2, 3, 4]\t0.5\n[5, 6, 7, 8]\t1.5\n", columns=[1]) == [[0.5], [1.5]]


@pytest.mark.parametrize("names", [[0, 1], [2020, 2021]])
@pytest.mark.parametrize("options", [{"exclude": 0}, {"missing": True}])
def test_a_header_of_numbers_over_an_index_is_no_row(names, options, read):
    content = pd.DataFrame([[0.5, 1.5], [2.5, 3.5]], columns=names).to_csv()
    with pytest.raises(ValueError, match="--header"):
        read(content, **options)
    assert read(content, exclude=0, header=True) == [[0.5, 1.5], [2.5, 3.5]]


def test_a_name_to_leave_out_finds_the_header(read):
    assert read("country,2020,2021\nPeru,1.5,2\n", exclude="country") == [[1.5, 2]]


def test_a_header_that_starts_like_a_comment_costs_no_row(read):
    assert read("#id,dose\nann,0\nbob,3\n", columns=[1], header=True) == [[0], [3]]


def test_holes(read):
    np.testing.assert_equal(read(",\n1.5,2\n", missing=True), [[np.nan] * 2, [1.5, 2]])
    content = 'x,y\n1,\nNA,"2.5"\n,\n\nnan,#N/A\n'
    expected = [[1, np.nan], [np.nan, 2.5], [np.nan] * 2, [np.nan] * 2]
    np.testing.assert_equal(read(content, missing=True), expected)
    np.testing.assert_equal(read('x\n""\n2\n', missing=True), [[np.nan], [2]])
    np.testing.assert_equal(read(",1\n2,3\n", missing=True), [[np.nan, 1], [2, 3]])
    with pytest.raises(ValueError, match="is -inf, which is not finite"):
        read("x,y\n1,\n-inf,2\n", missing=True)


def test_a_pipe_is_read_as_it_comes(tmp_path):
    gmmrs.DiagGmm([1], [[0]], [[1]]).save(tmp_path / "m")
    command = [sys.executable, "-m", "gmmrs", "predict", tmp_path / "m", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"150\n" * ((1 << 20) + 9))
        process.stdin.flush()
        assert process.stdout.readline() == b"0\n"
        process.kill()


@pytest.mark.parametrize("names", [["-log10p", "b"], ["2020", "2021"], ["# of a", "=b,c"], ["a b"]])
def test_a_model_scores_its_own_samples(names, cli, tmp_path):
    gmm = gmmrs.DiagGmm([1], [[0] * len(names)], [[1] * len(names)], feature_names=names)
    gmm.save(tmp_path / "m")
    cli("sample", "m", "-n", 3, "--seed", 0, "-o", "s.csv")
    assert np.array_equal(
        gmm.log_likelihood(tmp_path / "s.csv"), gmm.log_likelihood(gmm.sample(3, 0))
    )


def test_kept_columns_are_copied_as_text(cli, tmp_path):
    (tmp_path / "t.csv").write_bytes(b'x;id;n\n-9;007;-1\n9;=1+1;2\n9;"\xe9; a";\n')
    gmmrs.DiagGmm([0.5, 0.5], [[-9], [9]], [[1], [1]]).save(tmp_path / "m")
    cli("predict", "m", "t.csv", "--keep", "id,n", "-o", "out.csv")
    expected = b'id,n,component\n007,-1,0\n\'=1+1,2,1\n"\xe9; a",,1\n'
    assert (tmp_path / "out.csv").read_bytes() == expected
    shown = cli("predict", "m", "t.csv", "--keep", "n", "--exclude", "id", "--separator", ";")
    assert shown.stdout == '-1 0\n2 1\n"" 1\n'
    assert "--keep" in cli("score", "m", "t.csv", "--keep", "id", "-o", "s.npy", fails=True).stderr


def test_weights_may_start_with_zero(cli, tmp_path):
    (tmp_path / "x.txt").write_text("50\n1\n3\n")
    (tmp_path / "w.txt").write_text("0\n1\n1\n")
    cli("train", "x.txt", "--weights", "w.txt", "-k", 1, "-o", "m")
    np.testing.assert_allclose(gmmrs.load(tmp_path / "m").means, [[2]])
