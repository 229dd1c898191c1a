import random

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs.formats.lists import read_transcripts, read_trials, read_utt2spk


@pytest.fixture
def data(tmp_path):
    ubm = oracle.random_gmm(0, 8, 3)
    ubm.save(tmp_path / "ubm.gmm")
    shifts = {"a1": 0.5, "b1": -0.5, "a2": 0.5, "a3": 0.5, "b2": -0.5}
    utterances = {name: ubm.sample(200, i) + shifts[name] for i, name in enumerate(shifts)}
    np.savez(tmp_path / "feats.npz", **utterances)
    (tmp_path / "utt2spk").write_text("a1 ann\na2 ann\nb1 bob\n")
    (tmp_path / "trials").write_text("bob a3 nontarget\nann a3 target\nbob b2 target\n")
    speakers = {"ann": [utterances["a1"], utterances["a2"]], "bob": utterances["b1"]}
    return gmmrs.Verifier.enroll(ubm, speakers, 4), utterances


def test_enroll_then_verify(cli, data, tmp_path):
    verifier, utterances = data
    cli("enroll", "ubm.gmm", "feats.npz", "--utt2spk", "utt2spk", "--relevance", 4, "-o", "v.gmm")
    for flags, top in [([], 5), (["--top", 2], 2), (["--exact"], None)]:
        result = cli("verify", "v.gmm", "feats.npz", "--trials", "trials", *flags)
        lines = [line.split() for line in result.stdout.splitlines()]
        assert [line[:2] for line in lines] == [["bob", "a3"], ["ann", "a3"], ["bob", "b2"]]
        expected = verifier.score(utterances, top)[[3, 3, 4], [1, 0, 1]]
        np.testing.assert_allclose([float(line[2]) for line in lines], expected)
        assert result.stderr == "equal error rate 0.00%\n"
    cli("verify", "v.gmm", "feats.npz", "-o", "scores")
    table = np.loadtxt(tmp_path / "scores", str)
    assert table[:3, :2].tolist() == [["ann", "a1"], ["bob", "a1"], ["ann", "b1"]]
    np.testing.assert_allclose(table[:, 2].astype(float), verifier.score(utterances).ravel())


def test_refusals_leave_the_files_alone(cli, data, tmp_path):
    data[0].save(tmp_path / "v.gmm")
    (tmp_path / "lost").write_text("ann a9\n")
    (tmp_path / "scores").write_text("kept")
    for arguments, message in [
        ("verify v.gmm feats.npz --trials lost -o scores", "in the trials: a9"),
        ("verify v.gmm feats.npz --trials utt2spk -o scores", "no speaker named 'a1'"),
        ("verify v.gmm feats.npz --trials trials -o trials", "would overwrite"),
        ("verify ubm.gmm feats.npz -o scores", "not a Verifier"),
        ("enroll ubm.gmm feats.npz --utt2spk trials -o scores", "trials: line 1"),
    ]:
        assert message in cli(*arguments.split(), fails=True).stderr
    assert (tmp_path / "scores").read_text() == "kept"


def test_lists_as_people_save_them(tmp_path):
    path = tmp_path / "list"
    path.write_bytes("\ufeffzoë\tu1  Target \r\n\r\nal u2 NONTARGET".encode())
    assert read_trials(str(path)) == ([("zoë", "u1"), ("al", "u2")], [True, False])
    for read, text, message in [
        (read_trials, "a u target\na v\n", "line 2: label all"),
        (read_trials, "a u\na v target\n", "line 2: label all"),
        (read_trials, "a u 0.5\n", "line 1 has '0.5'"),
        (read_utt2spk, "u a\n\nu b\n", "line 3 contradicts"),
        (read_utt2spk, "u,a\n", "line 1 is 'u,a', not UTTERANCE SPEAKER"),
        (read_transcripts, "u a b\nv\n", "line 2 is 'v'"),
        (read_transcripts, "\n", "no lines"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=f"list: .*{message}"):
            read(str(path))


@pytest.mark.parametrize("read", [read_trials, read_utt2spk, read_transcripts])
def test_damaged_lists_are_read_or_refused(read, tmp_path):
    rng, path = random.Random(0), tmp_path / "list"
    pieces = [b"a b\n", b"a", b" ", b"\n", b"\r", b"target", b"\xff", b"\0", b"\xef\xbb\xbf"]
    for _ in range(300):
        path.write_bytes(b"".join(rng.choices(pieces, k=rng.randrange(8))))
        try:
            assert read(str(path))
        except ValueError as error:
            assert str(error).startswith(str(path))
