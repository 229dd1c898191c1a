"""The command lines, safety, and the right behaviour where Kaldi goes wrong."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import gmmrs
import oracle
from gmmrs.compat.kaldi import PROGRAMS
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.archives import read_features, read_table
from gmmrs.formats.kaldi.values import GSELECT, MATRIX, NUMBER, POSTERIOR, VECTOR, FrameLists
from gmmrs.speech.transitions import Entry, State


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
    assert len(PROGRAMS) == 30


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


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("gmm-global-get-frame-likes diag.ubm ark:f", VECTOR),
        ("gmm-gselect --n=2 diag.ubm ark:f", GSELECT),
        ("gmm-global-gselect-to-post diag.ubm ark:f ark:lists", POSTERIOR),
        ("gmm-compute-likes mono.mdl ark:f", MATRIX),
    ],
)
def test_an_archive_of_empty_utterances_keeps_its_keys(kaldi, inputs, command, kind):
    (inputs / "f").write_text("a [ ]\nb [ ]\n")
    (inputs / "lists").write_text("a \nb \n")
    kaldi(*command.split(), "ark:out")
    found = read_table(f"ark:{inputs / 'out'}", kind)
    assert {key: len(value) for key, value in found} == {"a": 0, "b": 0}


@pytest.mark.parametrize(
    "command",
    [
        "gmm-global-get-frame-likes --average diag.ubm ark:f ark:out",
        "gmm-gselect --n=2 --write-likes=ark:out diag.ubm ark:f ark:/dev/null",
    ],
)
def test_an_empty_utterance_has_no_score(kaldi, inputs, command):
    (inputs / "f").write_bytes(b"caf\xe9 [ ]\nu [ 1 2 3 4 5 ]\n")
    assert "Utterance caf\udce9 has no frames" in kaldi(*command.split())
    scores = dict(read_table(f"ark:{inputs / 'out'}", NUMBER))
    assert np.isnan(scores["caf\udce9"]) and scores["u"] < 0


def test_info_counts_the_phones(cli, inputs):
    topology = [Entry([3, 70], [State(0, 0, [(0, 0.5), (1, 0.5)]), State(-1, -1, [])])]
    transitions = gmmrs.TransitionModel(topology, [[3, 0, 0, 0], [70, 0, 0, 0]], [0] + [-0.7] * 4)
    gmmrs.AmDiagGmm([gmmrs.load(inputs / "diag.ubm")], transitions).save(inputs / "m", "kaldi")
    assert "number of phones 2\n" in cli("kaldi", "gmm-info", "m").stdout


@pytest.mark.parametrize(
    "command",
    [
        "gmm-gselect --n=3 diag.ubm ark:feats.ark ark:out",
        "gmm-global-get-frame-likes diag.ubm ark:feats.ark ark:out",
        "gmm-global-get-post --n=3 diag.ubm ark:feats.ark ark:out",
        "gmm-global-gselect-to-post --min-post=0.1 diag.ubm ark:short.ark ark:lists ark:out",
        "gmm-global-acc-stats diag.ubm ark:feats.ark out",
        "gmm-global-est diag.ubm diag.acc out",
        "gmm-acc-stats-ali mono.mdl ark:feats.ark ark:ali.ark out",
        "gmm-sum-accs out mono.acc mono.1.acc",
        "gmm-est --min-gaussian-occupancy=1 mono.mdl mono.acc out",
        "gmm-compute-likes mono.mdl ark:short.ark ark:out",
    ],
)
def test_the_summary_lines_are_kaldis(shell, inputs, command):
    lengths = {key: len(rows) for key, rows in read_features(f"ark:{inputs / 'short.ark'}")}
    (inputs / "lists").write_text("".join(f"{k} {'0 2 6 ; ' * n}\n" for k, n in lengths.items()))
    number = r"-?\d[\d.e+-]*"

    def summary(shims):
        lines = re.findall(r"^LOG \(\S+:main\(\)\S*\) (.*)", shell(command, shims).stderr, re.M)
        wording = [re.sub(number, "#", line).rstrip(". ") for line in lines]
        figures = [[float(n) for n in re.findall(number, line)] for line in lines]
        return dict(zip(wording, figures, strict=True))

    ours = summary("all")
    theirs = {line: figures for line, figures in summary(None).items() if "'th " not in line}
    assert theirs
    for line, figures in theirs.items():
        np.testing.assert_allclose(ours[line], figures, 1e-3)


def test_full_posteriors_and_their_statistics(kaldi, inputs):
    gmm = gmmrs.load(inputs / "full.ubm")
    kaldi("fgmm-gselect", "--n=3", "full.ubm", "ark:feats.ark", "ark:lists")
    tables = ["full.ubm", "ark:feats.ark", "ark:lists", "ark:post"]
    log = kaldi("fgmm-global-gselect-to-post", "--min-post=0.025", *tables)
    x = np.vstack([rows for _, rows in read_features(f"ark:{inputs / 'feats.ark'}")]).astype(float)
    lists, found = (
        FrameLists.join([value for _, value in read_table(f"ark:{inputs / name}", kind)])
        for name, kind in [("lists", GSELECT), ("post", POSTERIOR)]
    )
    best = lists.indices.reshape(-1, 3)
    scores = np.take_along_axis(oracle.joint(gmm, x), best, 1)
    shares = softmax(scores, 1)
    shares[shares < 0.025] = 0
    shares /= shares.sum(1, keepdims=True)
    assert np.array_equal(found.indices, best[shares > 0])
    np.testing.assert_allclose(found.weights, shares[shares > 0], 1e-4)
    assert f"per frame is {logsumexp(scores, 1).mean():.4f}"[:-1] in log

    kaldi("fgmm-global-acc-stats-post", "ark:post", str(gmm.n_components), "ark:feats.ark", "acc")
    gamma = np.zeros((len(x), gmm.n_components))
    np.put_along_axis(gamma, best, shares, 1)
    stats = gmmrs.load(inputs / "acc")
    np.testing.assert_allclose(stats.occupancy, gamma.sum(0), 1e-5)
    np.testing.assert_allclose(stats.second, np.einsum("nk,ni,nj->kij", gamma, x, x), 1e-4, 1e-2)
    log = kaldi("fgmm-global-acc-stats-post", "ark:post", "2", "ark:feats.ark", "acc", status=255)
    assert "but the model has 2" in log


@pytest.mark.parametrize(
    "command",
    [
        "gmm-global-acc-stats diag.ubm ark:feats.ark ./feats.ark",
        "gmm-global-acc-stats diag.ubm scp:feats.scp feats.ark",
        "gmm-global-acc-stats diag.ubm ark:- feats.ark",
        "gmm-global-acc-stats diag.ubm ark:feats.ark diag.ubm",
        "gmm-global-acc-stats diag.ubm 'ark:cat <feats.ark |' feats.ark",
        "gmm-global-acc-stats 'cat diag.ubm|' ark:feats.ark diag.ubm",
        "gmm-global-acc-stats diag.ubm scp:- feats.ark",
        "gmm-compute-likes mono.mdl scp:piped.scp ark:feats.ark",
        "gmm-compute-likes mono.mdl 'scp:head -n 2 feats.scp |' ark:feats.ark",
        "gmm-compute-likes mono.mdl 'ark:copy-feats scp,p:piped.scp ark:- |' ark:feats.ark",
        "gmm-global-acc-stats --weights=ark:weights.ark diag.ubm ark:feats.ark weights.ark",
        "gmm-gselect diag.ubm scp:feats.scp ark,scp:out,feats.scp",
        "gmm-gselect --write-likes=ark,f:feats.ark diag.ubm scp:feats.scp ark:out",
        "gmm-est --write-occs=mono.acc mono.mdl mono.acc mono.mdl",
    ],
)
def test_an_output_never_replaces_an_input(kaldi, inputs, command):
    (inputs / "piped.scp").write_text("u1 tail -c +4 feats.ark |\nu2 grep u2 piped.scp |\n")
    before = {path: path.read_bytes() for path in inputs.glob("*.*")}
    with (inputs / "feats.ark").open("rb") as features:
        assert "would overwrite" in kaldi(*shlex.split(command), status=255, stdin=features)
    assert {path: path.read_bytes() for path in before} == before


def test_models_and_sums_are_updated_in_place(kaldi, inputs):
    frames = gmmrs.load(inputs / "mono.acc").weight
    kaldi("gmm-sum-accs", "mono.acc", "mono.acc", "mono.acc")
    assert gmmrs.load(inputs / "mono.acc").weight == 2 * frames
    kaldi("gmm-est", "mono.mdl", "mono.acc", "mono.mdl")


def test_sigterm_leaves_the_old_output_and_no_litter(inputs):
    (inputs / "out").write_text("old")
    before = set(os.listdir(inputs))
    program = ["kaldi", "gmm-gselect", "diag.ubm", "ark:-", "ark:out"]
    command = [sys.executable, "-m", "gmmrs", *program]
    with subprocess.Popen(command, cwd=inputs, stdin=subprocess.PIPE) as process:
        while set(os.listdir(inputs)) == before and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        assert process.wait(60) in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert set(os.listdir(inputs)) == before and (inputs / "out").read_text() == "old"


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
