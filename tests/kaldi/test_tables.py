"""Archives and scp files: what they hold, what `p` forgives, and what damage does."""

import random
import select
import subprocess
import sys
import warnings

import numpy as np
import pytest

from damage import ROUNDS, mutated
from gmmrs.formats.kaldi import values
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.archives import (
    open_lookup,
    read_batches,
    read_features,
    read_table,
)
from gmmrs.formats.kaldi.inputs import files_of
from gmmrs.formats.kaldi.values import MATRIX, NUMBER, FrameLists


@pytest.fixture(autouse=True)
def among_the_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


def write_table(specifier, kind, entries):
    with open_writer(specifier, kind) as write:
        for key, value in entries.items():
            write(key, value)


def keys_of(specifier):
    return [key for key, _ in read_features(specifier, allow_commands=True)]


@pytest.mark.parametrize("mode", ["b", "t"])
@pytest.mark.parametrize("max_bytes", [0, 3000, 1 << 22])
@pytest.mark.parametrize("specifier", ["ark:a", "scp:s"])
def test_batches_hold_every_utterance(mode, max_bytes, specifier):
    rng = np.random.default_rng(0)
    shapes = [(rng.integers(4), 3 if i < 200 else 5) for i in range(300)] + [(30_000, 5)]
    written = {f"u{i}": rng.normal(size=shape).astype("f4") for i, shape in enumerate(shapes)}
    write_table(f"ark,scp,{mode}:a,s", MATRIX, written)
    batches = list(read_batches(specifier, max_bytes=max_bytes))
    found = dict(entry for batch in batches for entry in batch.utterances())
    assert list(found) == list(written)
    assert all(found[key].tolist() == matrix.tolist() for key, matrix in written.items())
    assert len(batches) == 301 if max_bytes == 0 else len(batches) < 30


@pytest.mark.parametrize("mode", ["b", "t"])
@pytest.mark.parametrize("kind", ["GSELECT", "POSTERIOR"])
def test_lists_of_any_lengths_read_back(mode, kind):
    rng = np.random.default_rng(0)
    lengths = rng.integers(4, size=9000, dtype="i4")
    indices = rng.integers(99, size=lengths.sum(), dtype="i4")
    lists = FrameLists(lengths, indices, rng.random(len(indices), "f4"))
    write_table(f"ark,{mode}:a", getattr(values, kind), {"e": FrameLists.empty(), "u": lists})
    found = dict(read_table("ark:a", getattr(values, kind)))
    assert len(found["e"]) == 0
    assert np.array_equal(found["u"].lengths, lengths)
    assert np.array_equal(found["u"].indices, indices)
    assert kind == "GSELECT" or np.array_equal(found["u"].weights, lists.weights)


def test_keys_are_bytes():
    """They hold any byte but white space, and sort as bytes do."""
    raw = [b"a\x1cb", b"a\x85", "a\xa0b".encode(), "a\u2028".encode(), b"\xe9", "\ue000".encode()]
    keys = [key.decode(errors="surrogateescape") for key in [*sorted(raw), b"\xff"]]
    assert keys != sorted(keys)
    write_table("ark,scp:a,s", MATRIX, {key: np.full((1, 1), i) for i, key in enumerate(keys)})
    for specifier in ("ark,s,cs:a", "scp:s"):
        assert keys_of(specifier) == keys
        with open_lookup(specifier, MATRIX) as lookup:
            assert [lookup(key).item() for key in keys] == list(range(len(keys)))


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("ark{}:cat short.ark; false |", ["utt01", "utt02", "utt03"]),
        ("ark{}:head -c -9 short.ark |", ["utt01", "utt02"]),
        ("scp{}:head -n 1 feats.scp; false |", ["utt01"]),
        ("scp{}:sed 2s/.*/bad/ feats.scp |", ["utt01"]),
        ("scp{}:sed '2s/ / no/;3q' feats.scp |", ["utt01", "utt03"]),
        ("scp{}:sed '2s/$/9/;3q' feats.scp |", ["utt01", "utt03"]),
    ],
)
def test_only_p_forgives_a_fault(table, keys):
    with pytest.raises((ValueError, OSError)):
        keys_of(table.format(""))
    with pytest.warns(UserWarning):
        assert keys_of(table.format(",p")) == keys


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_script_as_people_save_it(inputs, newline):
    lines = (inputs / "feats.scp").read_text().replace(" ", "\t ").splitlines()
    (inputs / "s").write_bytes(("\ufeff" + (" " + newline * 2).join(lines)).encode())
    assert keys_of("scp:s") == keys_of("scp:feats.scp")


def test_the_files_of_a_table(inputs):
    (inputs / "s").write_text("a x.ark:3\nb x.ark:9\nc y.ark:3[0:1]\nd z\ne touch ran |\n")
    # Any word of a command may be a file that it reads.
    assert sorted(files_of("scp:s")) == ["ran", "s", "touch", "x.ark", "y.ark", "z"]
    found = [list(files_of(name)) for name in ("ark:a", "ark:-", "ark:cat a|")]
    assert found == [["a"], ["-"], ["cat", "a"]]
    assert not (inputs / "ran").exists()


@pytest.mark.parametrize("source", ["ark", "scp"])
def test_f_answers_each_utterance_before_the_next_arrives(inputs, source):
    program = ["kaldi", "gmm-global-get-frame-likes", "--average", "diag.ubm"]
    command = [sys.executable, "-m", "gmmrs", *program, f"{source}:-", "ark,t,f:-"]
    place = (inputs / "feats.scp").read_text().split()[1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            for key in "abc":
                entry = f"{key} {place}\n" if source == "scp" else f"{key} [ 1 2 3 4 5 ]"
                process.stdin.write(entry.encode())
                assert select.select([process.stdout], [], [], 60)[0], "no answer"
                assert process.stdout.readline().startswith(key.encode())
        finally:
            process.stdin.close()
    assert process.returncode == 0


def test_a_file_with_f_grows_entry_by_entry():
    with open_writer("ark,scp,f:a,s", NUMBER) as write:
        write("u", 2.0)
        assert dict(read_table("scp:s", NUMBER)) == {"u": 2.0}


def survives(read):
    """Whether damaged input was read; all else but a refusal is a failure."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            read()
    except (ValueError, OSError) as error:
        assert str(error)
        return False
    return True


@pytest.mark.parametrize("name", ["", ".txt", ".dm", ".cm2", ".cm3", ".cm"])
def test_damaged_features(inputs, name):
    path = inputs / ("feats.cm.ark" if name == ".cm" else f"short{name}.ark")
    data = path.read_bytes()
    rng = random.Random(0)

    def read():
        for batch in read_batches("ark:damaged"):
            assert len(batch.keys) == len(list(batch.keys)) == len(batch.lengths)
            assert batch.lengths.sum() == len(batch.rows) <= 2 * len(data)

    outcomes = set()
    for _ in range(ROUNDS):
        (inputs / "damaged").write_bytes(mutated(data, rng))
        outcomes.add(survives(read))
    assert outcomes == {True, False}


@pytest.mark.parametrize("mode", ["b", "t"])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("ali", "ALIGNMENT"), ("gselect", "GSELECT"), ("post", "POSTERIOR"), ("weights", "VECTOR")],
)
def test_damaged_side_tables(inputs, mode, name, kind):
    kind = getattr(values, kind)
    first = dict(list(read_table(f"ark:{name}.ark", kind))[:2])
    write_table(f"ark,{mode}:whole", kind, first)
    data = (inputs / "whole").read_bytes()
    rng = random.Random(0)

    def read():
        for _, value in read_table("ark:damaged", kind):
            assert not isinstance(value, FrameLists) or value.lengths.sum() == len(value.indices)

    outcomes = set()
    for _ in range(ROUNDS):
        (inputs / "damaged").write_bytes(mutated(data, rng))
        outcomes.add(survives(read))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["feats.scp", "ranges.scp"])
def test_damaged_scripts(inputs, name):
    data = (inputs / name).read_bytes()
    rng = random.Random(0)
    outcomes = set()
    for _ in range(ROUNDS):
        (inputs / "damaged").write_bytes(mutated(data, rng))
        outcomes.add(survives(lambda: list(read_batches("scp:damaged"))))
    assert outcomes == {True, False}
