"""Real Kaldi beside gmmrs: whole training loops through the shims, and single programs.

    python benchmarks/kaldi_recipes.py [loops | programs | large | archive] [--folder DIR]

Kaldi must be on PATH. The inputs are generated, and `--folder` keeps them for the next run.
The contenders take turns, and each keeps its best round.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gmmrs
from gmmrs.compat.shims import write_shims
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.values import ALIGNMENT, MATRIX
from gmmrs.speech.transitions import Entry, State

PHONES = 20
WIDTH = 39
LARGE_PDFS = 4200
LARGE_GAUSSIANS = 40_000

TOPOLOGY = f"""<Topology> <TopologyEntry>
<ForPhones> {" ".join(map(str, range(1, PHONES + 1)))} </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.75 <Transition> 1 0.25 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.75 <Transition> 2 0.25 </State>
<State> 2 <PdfClass> 2 <Transition> 2 0.75 <Transition> 3 0.25 </State>
<State> 3 </State> </TopologyEntry> </Topology>
"""

# Two jobs side by side, as run.pl starts them.
JOBS = """
jobs() { "$1" 1 & first=$!; "$1" 2; wait $first; }
feats() { echo "ark,s,cs:copy-feats ark:mfcc.$1 ark:- | add-deltas ark:- ark:- |"; }
"""
# The calls of steps/train_mono.sh.
MONOPHONES = """
start() {
  compile-train-graphs tree 0.mdl L.fst ark:text.$1 ark:graphs.$1
  align-equal-compiled ark:graphs.$1 "$(feats $1)" "ark,t:|gzip -c >ali.$1.gz"
}
align() { gmm-align-compiled --beam=10 --retry-beam=40 now.mdl ark:graphs.$1 "$(feats $1)" \\
  "ark,t:|gzip -c >ali.$1.gz"; }
accumulate() { gmm-acc-stats-ali now.mdl "$(feats $1)" "ark:gunzip -c ali.$1.gz|" mono.$1.acc; }
gmm-init-mono "--train-feats=$(feats 1)" topo 39 0.mdl tree
cp 0.mdl now.mdl
size=$(gmm-info now.mdl | awk '/gaussians/ {print $NF}')
jobs start
for pass in $(seq 16); do
  case $pass in 2|3|4|5|6|8|10|13) jobs align;; esac
  jobs accumulate
  gmm-est --mix-up=$((size + 30 * pass)) --power=0.25 now.mdl "gmm-sum-accs - mono.?.acc|" now.mdl
done
"""
# The calls of sid/train_diag_ubm.sh.
UBM = """
select_() { gmm-gselect --n=30 0.dubm "$(feats $1)" "ark:|gzip -c >gselect.$1.gz"; }
accumulate() { gmm-global-acc-stats "--gselect=ark,s,cs:gunzip -c gselect.$1.gz|" now.dubm \\
  "$(feats $1)" ubm.$1.acc; }
gmm-global-init-from-feats --num-threads=2 --num-gauss=256 --num-gauss-init=128 --num-iters=20 \\
  --min-gaussian-weight=0.0001 "ark:cat mfcc.? | add-deltas ark:- ark:- |" 0.dubm
jobs select_
cp 0.dubm now.dubm
for pass in 1 2 3 4; do
  jobs accumulate
  gmm-global-est --remove-low-count-gaussians=false now.dubm \\
    "gmm-global-sum-accs - ubm.?.acc|" now.dubm
done
"""
# One job's calls, on 50,000 frames. The UBM has 512 Gaussians, and the acoustic model 1,000.
PROGRAMS = [
    "gmm-global-init-from-feats --num-threads=1 --num-gauss=128 --num-iters=10 ark:job.ark out",
    "gmm-gselect --n=30 ubm ark:job.ark ark:out",
    "gmm-global-acc-stats ubm ark:job.ark out",
    "gmm-global-acc-stats --gselect=ark:job.gselect ubm ark:job.ark out",
    "gmm-global-get-frame-likes ubm ark:job.ark ark:out",
    "gmm-global-get-post --min-post=0.025 ubm ark:job.ark ark:out",
    "gmm-global-gselect-to-post --min-post=0.025 ubm ark:job.ark ark:job.gselect ark:out",
    "gmm-global-sum-accs out ubm.acc ubm.acc",
    "gmm-global-est ubm ubm.acc out",
    "gmm-compute-likes job.mdl ark:job.ark ark:/dev/null",
    "gmm-acc-stats-ali job.mdl ark:job.ark ark:job.ali out",
    "gmm-sum-accs out job.acc job.acc",
    "gmm-est job.mdl job.acc out",
    "gmm-info job.mdl",
]
LARGE = [
    "gmm-acc-stats-ali large.mdl ark:large.ark ark:large.ali out",
    "gmm-sum-accs out" + " large.acc" * 20,
    "gmm-est large.mdl large.acc out",
    f"gmm-est --mix-up={LARGE_GAUSSIANS + 2000} --min-count=5 large.mdl large.acc out",
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(script: str, shims: str | None = None, **variables: str) -> Cost:
    """Runs a script in the working folder. Its memory is that of its largest process."""
    path = os.environ["PATH"] if shims is None else f"{Path(shims).resolve()}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "OPENBLAS_NUM_THREADS": "1", **variables}
    # A child of this process would count this process's memory as its own.
    timed = ["time", "--format=%M", "--output=memory", "bash", "-e", "-c", script]
    Path("out").unlink(missing_ok=True)
    start = time.perf_counter()
    result = subprocess.run(timed, env=environment, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if result.returncode:
        raise SystemExit(result.stderr[-2000:])
    return Cost(seconds, int(Path("memory").read_text()) / 1000)


def race(contenders: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            costs[name].append(contender())
    return {name: min(own) for name, own in costs.items()}


def write_table(name: str, kind: Any, values: Any, length: int) -> None:
    with open_writer(f"ark:{name}", kind) as write:
        for start in range(0, len(values), length):
            write(f"u{start:08}", values[start : start + length])


def random_gmm(rng: np.random.Generator, k: int, d: int, spread: float) -> gmmrs.DiagGmm:
    means = rng.normal(0, spread, d) + rng.normal(0, 0.7, (k, d))
    return gmmrs.DiagGmm(rng.dirichlet(np.full(k, 20)), means, rng.lognormal(0, 0.2, (k, d)))


def make_corpus() -> None:
    """Two jobs of 250 utterances of 10 phones: 100,000 frames of 13 columns in all."""
    rng = np.random.default_rng(0)
    states = [random_gmm(rng, 4, 13, 1.0).sample(5000, seed) for seed in range(3 * PHONES)]
    for job in (1, 2):
        texts = {f"u{job}{i:03}": rng.integers(1, PHONES + 1, 10) for i in range(250)}
        lines = [f"{key} {' '.join(map(str, text))}\n" for key, text in texts.items()]
        Path(f"text.{job}").write_text("".join(lines))
        with open_writer(f"ark:mfcc.{job}", MATRIX) as write:
            for key, text in texts.items():
                chain = [states[3 * (phone - 1) + state] for phone in text for state in range(3)]
                write(key, np.vstack([rng.choice(rows, rng.integers(3, 11)) for rows in chain]))
    Path("topo").write_text(TOPOLOGY)
    Path("L.txt").write_text("".join(f"0 0 {p} {p}\n" for p in range(1, PHONES + 1)) + "0\n")
    run("fstcompile L.txt L.fst")


def make_job(name: str, n_pdfs: int, n_gaussians: int, n_frames: int) -> None:
    """An acoustic model, frames that stay five at a time in a pdf, and their accumulator."""
    rng = np.random.default_rng(0)
    sizes = 1 + rng.multinomial(n_gaussians - n_pdfs, np.full(n_pdfs, 1 / n_pdfs))
    topology = [Entry([1], [State(0, 0, [(0, 0.5), (1, 0.5)]), State(-1, -1, [])])]
    states = [(1, 0, pdf, pdf) for pdf in range(n_pdfs)]
    transitions = gmmrs.TransitionModel(topology, states, [0] + [np.log(0.5)] * 2 * n_pdfs)
    model = gmmrs.AmDiagGmm([random_gmm(rng, size, WIDTH, 0.7) for size in sizes], transitions)
    model.save(f"{name}.mdl", "kaldi")
    pdfs = np.repeat(rng.integers(n_pdfs, size=n_frames // 5), 5)
    gaussians = (np.cumsum(sizes) - sizes)[pdfs] + rng.integers(sizes[pdfs])
    frames = rng.standard_normal((n_frames, WIDTH), np.float32)
    frames += model.gaussians.means.astype(np.float32)[gaussians]
    write_table(f"{name}.ark", MATRIX, frames, 500)
    write_table(f"{name}.ali", ALIGNMENT, 2 * pdfs + 1, 500)
    run(f"gmm-acc-stats-ali {name}.mdl ark:{name}.ark ark:{name}.ali {name}.acc")


def make_programs() -> None:
    make_job("job", 120, 1000, 50_000)
    run("gmm-global-init-from-feats --num-gauss=512 --num-iters=4 ark:job.ark ubm", "all")
    run("gmm-gselect --n=30 ubm ark:job.ark ark:job.gselect", "all")
    run("gmm-global-acc-stats ubm ark:job.ark ubm.acc", "all")


def make_archive() -> None:
    rows = random_gmm(np.random.default_rng(0), 16, 13, 1.0).sample(4_000_000, 0).astype("f4")
    np.save("short.npy", rows)
    with open_writer("ark,scp:short.ark,short.scp", MATRIX) as write:
        for start in range(0, len(rows), 10):
            write(f"u{start:08}", rows[start : start + 10])


def loops() -> None:
    print("| Loop | Kaldi | Default shims | `--all` |\n|---|--:|--:|--:|")
    for name, script, rounds in [("Monophones", MONOPHONES, 3), ("Diagonal UBM", UBM, 1)]:
        contenders = {s: partial(run, JOBS + script, s) for s in (None, "default", "all")}
        times = [f"{cost.seconds:.2f} s" for cost in race(contenders, rounds).values()]
        print(f"| {name} | {' | '.join(times)} |", flush=True)


def compare(commands: list[str], rounds: int) -> None:
    """One job on one thread, as when a recipe has a job on every core."""
    print("| Call | Kaldi | gmmrs | Ratio |\n|---|--:|--:|--:|")
    for command in commands:
        contenders = {s: partial(run, command, s, GMMRS_NUM_THREADS="1") for s in (None, "all")}
        theirs, ours = race(contenders, rounds).values()
        cells = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (theirs, ours)]
        call = " ".join(takewhile(lambda word: "-" in word, command.split()))
        print(
            f"| {call} | {' | '.join(cells)} | {theirs.seconds / ours.seconds:.1f}× |", flush=True
        )


def archive() -> None:
    """400,000 utterances of ten frames, and the same rows as one array."""
    train = "gmmrs train {} -k 16 -o out"
    sources = ["short.npy", "ark:short.ark", "scp:short.scp"]
    for source, cost in race({s: partial(run, train.format(s)) for s in sources}, 2).items():
        print(f"{train.format(source)}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")


class Part(NamedTuple):
    make: Callable[[], None]
    measure: Callable[[], None]


PARTS = {
    "loops": Part(make_corpus, loops),
    "programs": Part(make_programs, partial(compare, PROGRAMS, 2)),
    "large": Part(
        partial(make_job, "large", LARGE_PDFS, LARGE_GAUSSIANS, 1_000_000),
        partial(compare, LARGE, 3),
    ),
    "archive": Part(make_archive, archive),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(PARTS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--prepare", action="store_true", help="only make the inputs")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = settings.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        write_shims(Path("default"), ["kaldi"])
        write_shims(Path("all"), ["kaldi"], force=True)
        print(f"{gmmrs.get_num_threads()} cores; gmmrs on {gmmrs.simd_level()}")
        for name in [settings.part] if settings.part else PARTS:
            if not Path(f"{name}.made").exists():
                PARTS[name].make()
                Path(f"{name}.made").touch()
            if not settings.prepare:
                PARTS[name].measure()


if __name__ == "__main__":
    main()
