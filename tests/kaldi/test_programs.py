"""The command lines, safety, and the right behaviour where Kaldi goes wrong."""

import subprocess
import sys

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs.compat.kaldi import PROGRAMS
from gmmrs.formats.kaldi.archives import open_writer, read_features, read_table
from gmmrs.formats.kaldi.values import GSELECT, MATRIX, VECTOR


@pytest.fixture
def kaldi(inputs):
    """Runs a program among the reference inputs, and gives its log."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "gmmrs", "kaldi", *arguments]
        result = subprocess.run(command, cwd=inputs, capture_output=True, text=True, timeout=60)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run


def write_features(path, **utterances):
    with open_writer(f"ark:{path}", MATRIX) as write:
        for key, frames in utterances.items():
            write(key, np.asarray(frames))


def test_options(kaldi, inputs):
    (inputs / "conf").write_text("--binary=false  # text\n\n--PRINT_ARGS=f\n")
    assert "conf" not in kaldi("gmm-global-copy", "--config=conf", "--", "diag.ubm", "text")
    kaldi("gmm-global-copy", "--binary", "--config=conf", "diag.ubm", "binary")
    assert [(inputs / name).read_bytes()[:2] for name in ("text", "binary")] == [b"<D", b"\0B"]
    assert "--n=50" in kaldi("gmm-gselect", "--help")
    assert "Usage" in kaldi("gmm-global-copy", "diag.ubm", status=1)
    assert len(PROGRAMS) == 28


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("gmm-global-copy --bogus=1 diag.ubm out", "Invalid option --bogus"),
        ("gmm-gselect --n=two diag.ubm ark:feats.ark ark:out", "Invalid option --n=two"),
        ("gmm-global-copy full.ubm out", "expected <DiagGMM>"),
        ("gmm-global-copy missing out", "missing"),
        ("gmm-global-copy false| out", "failed"),
        ("gmm-global-copy diag.ubm |false", "failed"),
        ("gmm-global-est diag.ubm diag.mw.acc out", "cannot update 'v'"),
        ("gmm-global-est --update-flags=x diag.ubm diag.acc out", "--update-flags"),
        ("gmm-global-est --mix-up=2 diag.ubm diag.acc out", "cannot split"),
        ("gmm-global-sum-accs out diag.acc diag.mw.acc", "diag.mw.acc"),
        ("gmm-global-acc-stats diag.ubm ark:cut.ark out", "cut short"),
        ("gmm-global-acc-stats diag.ubm ark:cat\tfeats.ark;false| out", "failed"),
        ("gmm-global-acc-stats diag.ubm ark:wide.ark out", "dimension 6, but the model has 5"),
        ("gmm-global-get-post diag.ubm ark:nan.ark ark:out", "utterance bad: row 1, column 0"),
        ("gmm-global-acc-stats --gselect=ark:lists diag.ubm ark:nan.ark out", "utterance bad"),
        ("gmm-acc-stats-ali mono.mdl ark:nan.ark ark:ids out", "no transition-id 999"),
        ("gmm-est mono.mdl tuples.acc out", "model"),
    ],
)
def test_an_error_names_its_cause_and_leaves_the_output(kaldi, inputs, command, cause):
    (inputs / "cut.ark").write_bytes((inputs / "feats.ark").read_bytes()[:-9])
    write_features(inputs / "wide.ark", u=np.zeros((2, 6)))
    write_features(inputs / "nan.ark", bad=[[0] * 5, [np.nan] * 5])
    (inputs / "lists").write_text("bad 0 1 ; 0 1 ;\n")
    (inputs / "ids").write_text("bad 1 999\n")
    (inputs / "out").write_text("old")
    log = kaldi(*command.split(" "), status=255)
    assert cause in log.splitlines()[-1] and "ERROR" in log
    assert (inputs / "out").read_text() == "old"


def test_utterances_without_alignments_are_skipped(kaldi, inputs):
    write_features(inputs / "f", a=np.ones((2, 5)), b=np.ones((2, 5)), c=np.ones((2, 5)))
    (inputs / "ids").write_text("c 1 2\na 1\n")
    assert kaldi("gmm-acc-stats-ali", "mono.mdl", "ark:f", "ark:ids", "out").count("WARNING") == 2
    assert gmmrs.load(inputs / "out").transition_counts[:4].tolist() == [0, 1, 1, 0]
    kaldi("gmm-acc-stats-ali", "mono.mdl", "ark:f", "ark:/dev/null", "out", status=1)
    assert gmmrs.load(inputs / "out").weight == 0


def test_empty_utterances_and_many_batches(kaldi, inputs):
    x = gmmrs.load(inputs / "diag.ubm").sample(300_000, 0).astype("float32")
    write_features(inputs / "f", a=x[:0], b=x, c=x[:0], d=x[:7], e=x[:0])
    kaldi("gmm-global-get-frame-likes", "diag.ubm", "ark:f", f"ark,scp:{inputs}/out,index")
    scores = dict(read_table(f"scp:{inputs / 'index'}", VECTOR))
    assert [len(values) for values in scores.values()] == [0, len(x), 0, 7, 0]
    np.testing.assert_allclose(scores["d"], scores["b"][:7], 1e-6)


def test_an_offset_costs_no_accuracy(kaldi, inputs):
    x = (np.random.default_rng(0).normal(size=(2000, 13)) + 1e4).astype("float32")
    write_features(inputs / "f", u=x)
    kaldi("gmm-global-init-from-feats", "--num-gauss=1", "--num-iters=1", "ark:f", "m")
    kaldi("gmm-global-get-frame-likes", "m", "ark:f", "ark:out")
    gmm, ((_, scores),) = gmmrs.load(inputs / "m"), read_table(f"ark:{inputs / 'out'}", VECTOR)
    np.testing.assert_allclose(gmm.variances[0], x.var(0, dtype=float), 1e-5)
    np.testing.assert_allclose(scores, oracle.log_likelihood(gmm, x), atol=1e-3)


def test_a_list_that_looks_consecutive(kaldi, inputs):
    gmm = gmmrs.load(inputs / "diag.ubm")
    write_features(inputs / "f", u=(x := gmm.means[3:4].astype("float32")))
    (inputs / "lists").write_text("u 0 3 2 ;\n")
    kaldi("gmm-global-get-frame-likes", "--gselect=ark:lists", "diag.ubm", "ark:f", "ark:out")
    ((_, scores),) = read_table(f"ark:{inputs / 'out'}", VECTOR)
    assert scores[0] == pytest.approx(np.logaddexp.reduce(oracle.joint(gmm, x)[0, [0, 3, 2]]))


def test_a_tie_goes_to_the_higher_index(kaldi, inputs):
    gmmrs.DiagGmm([0.4, 0.2, 0.4], [[0]] * 3, [[1]] * 3).save(inputs / "m", format="kaldi")
    write_features(inputs / "f", u=[[0.5]])
    kaldi("gmm-gselect", "m", "ark:f", "ark:out")
    assert next(read_table(f"ark:{inputs / 'out'}", GSELECT))[1].indices.tolist() == [2, 0, 1]


@pytest.mark.parametrize("passes", [1, 20])
def test_growth_reaches_its_size_despite_a_constant_feature(kaldi, inputs, passes):
    write_features(inputs / "f", u=np.random.default_rng(0).normal(size=(3000, 3)) * [1, 1, 0])
    sizes = ["--num-gauss=16", "--num-gauss-init=8", f"--num-iters={passes}"]
    kaldi("gmm-global-init-from-feats", *sizes, "ark:f", "m")
    assert gmmrs.load(inputs / "m").n_components == 16


def test_only_the_programs_run_commands(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    with pytest.raises(FileNotFoundError):
        gmmrs.load("touch ran; cat diag.ubm |")
    gmmrs.load("diag.ubm").save("| touch ran", format="kaldi")
    (inputs / "piped.scp").write_text("u touch ran; cat diag.ubm |\n")
    for specifier in ("scp:piped.scp", "ark:touch ran; cat feats.ark |"):
        with pytest.raises(ValueError, match="shell command"):
            list(read_features(specifier))
    assert not (inputs / "ran").exists() and (inputs / "| touch ran").exists()


def test_a_size_field_is_checked_before_it_is_believed(tmp_path):
    (tmp_path / "m").write_bytes(b"\0B<DiagGMM> <WEIGHTS> FV \4\xff\xff\xff\x7f")
    with pytest.raises(ValueError, match="8589934588 more bytes are needed"):
        gmmrs.load(tmp_path / "m")


@pytest.mark.parametrize(
    "specifier",
    [
        *(
            f"ark:{name}.ark"
            for name in ["feats", "feats.cm", "short.cm2", "short.cm3", "short.txt"]
        ),
        "scp:ranges.scp",
    ],
)
def test_matrices_equal_those_of_kaldis_own_code(specifier, inputs, monkeypatch):
    native = pytest.importorskip("kaldi_native_io")
    monkeypatch.chdir(inputs)
    with native.SequentialFloatMatrixReader(specifier) as reader:
        expected = [(key, matrix.tolist()) for key, matrix in reader]
    assert [(key, matrix.tolist()) for key, matrix in read_features(specifier)] == expected
