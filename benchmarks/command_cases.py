"""Whole commands, start-up included, beside Kaldi, SPTK 3.9 and scripts on NumPy and scikit-learn.

Kaldi runs one job for each core, each on its part of the frames. Absent programs are left out.
"""

import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from library_cases import FOLDER
from peers import CORES
from workloads import Case, Cases, Contenders, generate, speech_shape

import gmmrs
from gmmrs.formats.kaldi.archive_writer import open_writer
from gmmrs.formats.kaldi.values import ALIGNMENT, MATRIX
from gmmrs.speech.transitions import Entry, State

HERE = Path(FOLDER.name)
PDFS, UTTERANCE = 2000, 500

KALDI = {
    "gmm-global-acc-stats": (1_000_000, "ubm ark:FEATS OUT"),
    "gmm-global-get-frame-likes": (1_000_000, "ubm ark:FEATS ark:OUT"),
    "gmm-gselect": (1_000_000, "ubm ark:FEATS ark:OUT"),
    "gmm-global-get-post": (1_000_000, "--min-post=0.025 ubm ark:FEATS ark:OUT"),
    "gmm-acc-stats-ali": (1_000_000, "mdl ark:FEATS ark:FEATS.ali OUT"),
    "gmm-compute-likes": (20_000, "mdl ark:FEATS ark:OUT"),
}
SKLEARN = "import numpy as np, pickle; from sklearn.mixture import GaussianMixture as G; "


def shell(command: str) -> None:
    subprocess.run(["bash", "-c", command], cwd=HERE, check=True, capture_output=True)


@cache
def write_kaldi_files(frames: int) -> None:
    ubm, x = generate(speech_shape(frames, 512))
    ubm.save(HERE / "ubm", "kaldi")
    rng = np.random.default_rng(0)
    picks = rng.integers(512, size=(PDFS, 8))
    means = ubm.means[picks] + rng.normal(0, 0.1, (PDFS, 8, 39))
    pdfs = [
        gmmrs.DiagGmm([1 / 8] * 8, m, v) for m, v in zip(means, ubm.variances[picks], strict=True)
    ]
    topology = [Entry([1], [State(0, 0, [(0, 0.5), (1, 0.5)]), State(-1, -1, [])])]
    states, log_probs = [(1, 0, pdf, pdf) for pdf in range(PDFS)], [0] + [np.log(0.5)] * 2 * PDFS
    gmmrs.AmDiagGmm(pdfs, gmmrs.TransitionModel(topology, states, log_probs)).save(
        HERE / "mdl", "kaldi"
    )
    ids = np.repeat(rng.integers(1, 2 * PDFS + 1, frames // 5), 5)
    starts = range(0, frames, UTTERANCE)
    for name, own in {
        "all": starts,
        **{str(job): starts[job::CORES] for job in range(CORES)},
    }.items():
        for suffix, kind, values in [("", MATRIX, x), (".ali", ALIGNMENT, ids)]:
            with open_writer(f"ark:{HERE}/{frames}.{name}{suffix}", kind) as write:
                for i in own:
                    write(f"u{i:08}", values[i : i + UTTERANCE])


def kaldi(program: str) -> Contenders:
    frames, arguments = KALDI[program]
    write_kaldi_files(frames)

    def command(part: object) -> str:
        own = arguments.replace("FEATS", f"{frames}.{part}").replace("OUT", f"out.{part}")
        return f"rm -f out.{part}; OPENBLAS_NUM_THREADS=1 PREFIX{program} {own}"

    jobs = " ".join(f"({command(job).replace('PREFIX', '')}) &" for job in range(CORES))
    ours = command("all").replace("PREFIX", "gmmrs kaldi ")
    return {"gmmrs": partial(shell, ours), "Kaldi": partial(shell, f"{jobs} wait -n && wait")}


def sptk() -> Contenders:
    x = generate(speech_shape(112_911, 64))[1]
    x.tofile(HERE / "floats"), x.astype("float64").tofile(HERE / "doubles")
    return {
        "gmmrs": partial(shell, "gmmrs sptk gmm -l 39 -k 64 doubles"),
        "SPTK 3.9": partial(shell, "sptk gmm -l 39 -m 64 -b 19 floats"),
    }


def native(command: str, script: str, peer: str, rows: int) -> Contenders:
    gmm, x = generate(speech_shape(rows, 64))
    gmm.save(HERE / "m.gmm")
    np.save(HERE / "x.npy", x)
    np.savez(HERE / "m.npz", -0.5 * gmm.inv_vars.T, gmm.means_invvars.T, gmm.gconsts)
    return {
        "gmmrs": partial(shell, f"gmmrs {command}"),
        peer: partial(shell, f"{sys.executable} -c '{script}'"),
    }


SCORE = """import numpy as np
a, b, c = (p.astype("float32") for p in np.load("m.npz").values())
x, out = np.load("x.npy", "r"), []
for i in range(0, len(x), 2048):
    rows = x[i : i + 2048]
    s = rows * rows @ a + rows @ b + c
    top = s.max(1)
    out += (np.log(np.exp(np.maximum(s - top[:, None], -60)).sum(1)) + top).tolist()
open("out", "w").write("%.8g\\n" * len(out) % tuple(out))"""


def cases() -> Cases:
    fit = (
        SKLEARN
        + 'pickle.dump(G(64, covariance_type="diag").fit(np.load("x.npy")), open("out", "wb"))'
    )
    for job, command, script, peer, rows in [
        ("score", "score m.gmm x.npy -o out", SCORE, "NumPy", 2_000_000),
        ("score", "score m.gmm x.npy -o out", SCORE, "NumPy", 1),
        ("train", "train x.npy -k 64 -o out", fit, "scikit-learn", 112_911),
    ]:
        yield Case(
            "command",
            job,
            str(speech_shape(rows, 64)),
            partial(native, command, script, peer, rows),
        )
    if shutil.which("gmm-gselect"):
        for program, (frames, arguments) in KALDI.items():
            model = f"{PDFS:,} pdfs of 8" if "mdl" in arguments else "K=512"
            yield Case("command", program, f"{frames:,}×39 {model}", partial(kaldi, program))
    if shutil.which("sptk"):
        yield Case("command", "sptk gmm", "112,911×39 K=64", sptk)
