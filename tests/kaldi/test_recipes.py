"""Training loops in which real Kaldi and gmmrs take turns."""

import re

import numpy as np
import pytest

import gmmrs
import oracle
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.values import MATRIX

PHONES = 6

TOPOLOGY = f"""<Topology> <TopologyEntry> <ForPhones> {" ".join(map(str, range(1, PHONES + 1)))}
</ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.75 <Transition> 1 0.25 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.75 <Transition> 2 0.25 </State>
<State> 2 <PdfClass> 2 <Transition> 2 0.75 <Transition> 3 0.25 </State>
<State> 3 </State> </TopologyEntry> </Topology>
"""

MONOPHONES = """
for job in 1 2; do
  compile-train-graphs tree 0.mdl L.fst ark:text.$job ark:graphs.$job
  align-equal-compiled ark:graphs.$job ark:feats.$job "ark,t:|gzip -c >ali.$job.gz"
done
cp 0.mdl now.mdl
for size in 18 18 24 30 36 36 36 36 36 36 36 36; do
  for job in 1 2; do
    gmm-acc-stats-ali now.mdl "ark,s,cs:copy-feats ark:feats.$job ark:- |" \\
      "ark,s,cs:gunzip -c ali.$job.gz|" $job.acc
  done
  gmm-est --min-gaussian-occupancy=3 --mix-up=$size --power=0.25 --perturb-factor=0.2 \\
    --write-occs=occs now.mdl "gmm-sum-accs - ?.acc|" now.mdl
  for job in 1 2; do
    gmm-align-compiled --beam=100 now.mdl ark:graphs.$job ark:feats.$job "ark:|gzip -c >ali.$job.gz"
  done
done
gmm-info --print-args=false now.mdl | grep gaussians
"""

UBM = """
cp 0.ubm now.ubm
gmm-gselect --n=8 now.ubm ark:feats.ark "ark:|gzip -c >gselect.gz"
for pass in 1 2 3 4; do
  gmm-global-acc-stats "--gselect=ark,s,cs:gunzip -c gselect.gz|" now.ubm ark:feats.ark 1.acc
  gmm-global-est --remove-low-count-gaussians=false now.ubm "gmm-global-sum-accs - 1.acc|" now.ubm
done
"""


def write_features(path, utterances):
    with open_writer(f"ark:{path}", MATRIX) as write:
        for key, frames in utterances:
            write(key, frames)


def test_monophones(shell, tmp_path):
    rng = np.random.default_rng(0)
    states = [oracle.random_gmm(seed, 2, 13, spread=4) for seed in range(3 * PHONES)]
    for job in (1, 2):
        texts = {f"u{job}{i:03}": rng.integers(1, PHONES + 1, 5) for i in range(100)}
        lines = (f"{key} {' '.join(map(str, text))}\n" for key, text in texts.items())
        (tmp_path / f"text.{job}").write_text("".join(lines))

        def spoken(text):
            chain = [states[3 * (phone - 1) + s] for phone in text for s in range(3)]
            return np.vstack([g.sample(rng.integers(3, 9), rng.integers(1 << 30)) for g in chain])

        write_features(tmp_path / f"feats.{job}", ((k, spoken(t)) for k, t in texts.items()))
    (tmp_path / "topo").write_text(TOPOLOGY)
    (tmp_path / "L.txt").write_text("".join(f"0 0 {p} {p}\n" for p in range(1, PHONES + 1)) + "0\n")
    shell("fstcompile L.txt L.fst; gmm-init-mono --train-feats=ark:feats.1 topo 13 0.mdl tree")

    def final_likelihood(shims):
        result = shell(MONOPHONES, shims)
        assert result.stdout.split()[-1] == "36"
        assert re.search(r"Split 18 states .* split #Gauss from 30 to 36", result.stderr)
        return float(re.findall(r"Overall avg like per frame = (\S+) over", result.stderr)[-1])

    assert final_likelihood("all") == pytest.approx(final_likelihood(None), rel=0.005)
    assert (
        "variance elements floored in 0 Gaussians, out of 36"
        in shell("gmm-est now.mdl 1.acc /dev/null", "all").stderr
    )


def test_diagonal_ubm(shell, tmp_path):
    truth = oracle.random_gmm(0, 16, 13, spread=3)
    write_features(tmp_path / "feats.ark", ((f"u{i:03}", truth.sample(300, i)) for i in range(100)))

    start = "gmm-global-init-from-feats --num-gauss=16 --num-gauss-init=8 --num-iters=16"

    def likelihood(name):
        shell(f"gmm-global-copy {name} copy.ubm")
        return gmmrs.load(tmp_path / "copy.ubm").log_likelihood(truth.sample(20_000, 999)).mean()

    shell(f"{start} ark:feats.ark 0.ubm\n{UBM}")
    theirs = likelihood("now.ubm")
    assert theirs > likelihood("0.ubm") + 0.01
    shell(UBM, "all")
    assert likelihood("now.ubm") == pytest.approx(theirs, abs=0.002)
    shell(f"{start} ark:feats.ark 0.ubm\n{UBM}", "all")
    assert likelihood("now.ubm") == pytest.approx(theirs, rel=0.005)


def test_kaldi_reads_a_zero_weight_from_our_text(shell, tmp_path):
    gmm = gmmrs.DiagGmm([1, 0], [[0], [1]], [[1], [2]])
    gmm.save(tmp_path / "ours", format="kaldi", binary=False)
    shell("gmm-global-copy ours theirs")
    assert gmmrs.load(tmp_path / "theirs").weights.tolist() == [1, 0]
