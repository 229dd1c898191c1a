import random

import pytest

from gmmrs.formats.lexicon import read_lexicon, words_of
from gmmrs.formats.lists import read_segments, read_texts, read_utt2spk

CLEAN = {"zero": [("Z", "IH", "R", "OW"), ("Z", "IY", "R", "OW")], "don't": [("D", "OW", "N", "T")]}


@pytest.mark.parametrize(
    "text",
    [
        "zero Z IH R OW\nzero Z IY R OW\ndon't D OW N T\nzero Z IH R OW\n",
        ";;; CMUdict\nZERO  Z IH R OW\nZERO(1)  Z IY R OW\nDON'T  D OW N T",
        "# a title\nzero Z IH R OW\nzero(2) Z IY R OW # rare\ndon't D OW N T\n",
        "\ufeffZero\tZ IH R OW\t\r\n\t\t\r\n zero \tZ\tIY\tR\tOW\r\nDon’t\tD OW N T\r\n",
        "Word,Pronunciation\nzero,Z IH R OW,\nzero,Z,IY,R,OW\n,,\ndon't, D OW N T\n",
        '"zero";"Z IH R OW"\n"zero";"Z IY R OW"\n"don\'t";"D OW N T"\n',
        '"zero"\t"Z IH R OW"\n"zero"\t"Z IY R OW"\n"don\'t"\t"D OW N T"\n',
        "zero 1 Z IH R OW\nzero 0.25 Z IY R OW\ndon't 1.0 D OW N T\n",
        "zero\t0.99\t0.1\t1.2\t0.9\tZ IH R OW\nzero\tZ IY R OW\ndon't\tD OW N T\n",
    ],
)
def test_lexicons_as_people_save_them(text, tmp_path):
    (tmp_path / "lexicon").write_bytes(text.encode())
    assert read_lexicon(tmp_path / "lexicon") == CLEAN


def test_entries_that_look_like_something_else(tmp_path):
    lines = b"#HASH H AE SH\neux 2\nnew york\tN UW Y\nD\xc9J\xc0 D EY\n(PAREN P ER\n"
    (tmp_path / "lexicon").write_bytes(lines)
    lexicon = read_lexicon(tmp_path / "lexicon")
    assert lexicon["eux"] == [("2",)]
    assert {"#hash", "(paren"} < set(lexicon)
    assert "new" not in lexicon


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a A\n\nlonely\n", "line 3 is 'lonely'"),
        (b"to\tT UW\tchecked\n", "line 1 .* one column of phones"),
        (b";;; nothing\n", "no lines"),
        ("a A\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_lexicons_are_explained(data, message, tmp_path):
    (tmp_path / "lexicon").write_bytes(data)
    with pytest.raises(ValueError, match=f"lexicon: .*{message}"):
        read_lexicon(tmp_path / "lexicon")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Don’t," she said — (twice)…', "don't she said twice"),
        ("Mr. Cafe\u0301's 'em, 'said' she.", "mr. café's 'em said she"),
        ("well-known twenty-one she,said--twice", "well-known twenty one she said twice"),
        ("[noise], <unk> [twice] [cough]", "[noise] <unk> twice [cough]"),
        ("she & 1,000 3.5% $2", "she & 1,000 3.5% $2"),
    ],
)
def test_words_of_a_transcript(text, words):
    known = "don't she said twice mr. café's 'em well-known twenty one [noise] <unk> 1 000"
    assert words_of(text, known.split()) == words.split()


def test_any_text_gives_words_with_all_its_letters():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("aB1 '’.,-[]—\n\u200b", k=rng.randrange(12)))
        words = words_of(text, {"a", "b.", "a-b", "'a"})
        assert all(word.split() == [word] for word in words)
        assert [*filter(str.isalnum, "".join(words))] == [*filter(str.isalnum, text.lower())]


@pytest.mark.parametrize("read", [read_lexicon, read_segments, lambda p: read_texts(p, "KEY TEXT")])
def test_damaged_files_are_read_or_refused(read, tmp_path):
    rng, path = random.Random(0), tmp_path / "file"
    pieces = [b"a b 0 1\n", b"a", b" ", b"\t", b"\n", b"\r", b"#", b";;;", b"(2)", b"0.5", b"nan"]
    for _ in range(500):
        path.write_bytes(
            b"".join(rng.choices([*pieces, b",", b'"', b"\xff", b"\0"], k=rng.randrange(8)))
        )
        try:
            table = read(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
        else:
            assert table
            assert all(table)


def test_a_list_with_its_fields_in_quotes(tmp_path):
    (tmp_path / "utt2spk").write_text('"u1"\t"ann"\nu2 o"neil\n')
    assert read_utt2spk(tmp_path / "utt2spk") == {"u1": "ann", "u2": 'o"neil'}
