"""Damaged lexicons, transcripts and other lists are read, or refused under their file's name."""

import random

import pytest

from damage import ROUNDS, mutated
from gmmrs.formats import lists
from gmmrs.formats.lexicon import read_lexicon

FILES = {
    "cmudict": (read_lexicon, ";;; Title\nA  AH0\nA(2)  EY1 # letter\nCAFÉ  K AE0 F EY1\n"),
    "lexiconp": (read_lexicon, "new york\t0.5\tN UW Y AO R K\nma\t1.0\tM A\n"),
    "spreadsheet": (read_lexicon, 'word,phones\n"ma","M A"\nsir,S I R\n'),
    "transcripts": (lists.read_transcripts, 'u1 ma sir\n"u2" rum\n'),
    "segments": (lists.read_segments, "u1 r1 0 1.5\nu2 r1 1.5 -1\n"),
    "utt2spk": (lists.read_utt2spk, "u1 ann\nu2 bob\n"),
    "trials": (lists.read_trials, "ann u1 target\nbob u1 nontarget\n"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_list_is_read_or_refused(kind, tmp_path):
    read, text = FILES[kind]
    rng = random.Random(0)
    path = tmp_path / kind
    refusals = 0
    for _ in range(ROUNDS):
        path.write_bytes(mutated(text.encode(), rng))
        try:
            table = read(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
            refusals += 1
        else:
            assert table
            if read is read_lexicon:
                assert all(word and all(known) for word, known in table.items())
    assert 0 < refusals < ROUNDS
