"""`gmmrs align` beside a Kaldi monophone training on the same corpus.

    python benchmarks/alignment.py CORPUS LEXICON

CORPUS is a folder of WAV files of one sample rate, and Kaldi and OpenFst must be on PATH. Kaldi
runs the steps of its `train_mono.sh` at that script's defaults, with a job for each core. Its time
leaves out the features and the final alignment, and that of gmmrs includes everything.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

import gmmrs

FEATURES = """
for job in $JOBS; do
  compute-mfcc-feats --sample-frequency=$RATE --use-energy=false scp:wav.$job ark:- |
    copy-feats --compress=true ark:- ark,scp:mfcc.$job.ark,feats.$job &
done
wait
cat feats.* | compute-cmvn-stats --spk2utt=ark:spk2utt scp:- ark,scp:cmvn.ark,cmvn.scp
fstcompile L.txt | fstarcsort --sort_type=olabel >L.fst
"""

TRAINING = """
feats() {
  echo "ark,s,cs:apply-cmvn --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.$1 ark:- |" \\
    "add-deltas ark:- ark:- |"
}
each() {
  started=
  for job in $JOBS; do "$1" $job & started="$started $!"; done
  for process in $started; do wait $process; done
}
start() {
  compile-train-graphs tree 0.mdl L.fst ark:text.$1 "ark:|gzip -c >fsts.$1.gz"
  align-equal-compiled "ark:gunzip -c fsts.$1.gz|" "$(feats $1)" ark,t:- |
    gmm-acc-stats-ali 0.mdl "$(feats $1)" ark:- $1.acc
}
realign() {
  gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 \\
    --beam=$beam --retry-beam=$((4 * beam)) $pass.mdl "ark:gunzip -c fsts.$1.gz|" "$(feats $1)" \\
    "ark,t:|gzip -c >ali.$1.gz"
}
accumulate() { gmm-acc-stats-ali $pass.mdl "$(feats $1)" "ark:gunzip -c ali.$1.gz|" $1.acc; }

gmm-init-mono "--train-feats=$(feats 0) subset-feats --n=10 ark:- ark:- |" topo 39 0.mdl tree
size=$(gmm-info --print-args=false 0.mdl | awk '/gaussians/ {print $NF}')
step=$(((1000 - size) / 30))
each start
gmm-est --min-gaussian-occupancy=3 --mix-up=$size --power=0.25 0.mdl "gmm-sum-accs - *.acc|" 1.mdl
for pass in $(seq 39); do
  beam=$((pass == 1 ? 6 : 10))
  case $pass in [1-9]|10|12|14|16|18|20|23|26|29|32|35|38) each realign ;; esac
  each accumulate
  gmm-est --mix-up=$size --power=0.25 $pass.mdl "gmm-sum-accs - *.acc|" $((pass + 1)).mdl
  size=$((pass <= 30 ? size + step : size))
done
"""
SILENCE = 1


def topology(phones):
    def entry(members, states):
        lines = [
            f"<State> {s} <PdfClass> {s} <Transition> {s} 0.75 <Transition> {s + 1} 0.25 </State>"
            for s in range(states)
        ]
        listed = f"<ForPhones> {' '.join(map(str, members))} </ForPhones>"
        return ["<TopologyEntry>", listed, *lines, f"<State> {states} </State> </TopologyEntry>"]

    return ["<Topology>", *entry(phones.values(), 3), *entry([SILENCE], 5), "</Topology>"]


def lexicon_fst(lexicon, words, phones):
    """State 0 is the start and 1 lies between words. From 2, a silence must be passed."""
    half = math.log(2)
    arcs = [f"0 1 0 0 {half}", f"0 2 0 0 {half}", f"2 1 {SILENCE} 0"]
    for word, label in words.items():
        for pronunciation in lexicon[word]:
            state, output = 1, label
            for phone in pronunciation[:-1]:
                arcs.append(f"{state} {len(arcs)} {phones[phone]} {output}")
                state, output = len(arcs) - 1, 0
            last = phones[pronunciation[-1]]
            arcs += [f"{state} {target} {last} {output} {half}" for target in (1, 2)]
    return [*arcs, "1"]


def write_kaldi_inputs(corpus, folder, jobs):
    clips = {recording.clips[0]: recording.location for recording in corpus.recordings}
    clips = dict(sorted(clips.items()))
    texts = {clip.name: corpus.words[clip.name] for clip in clips}
    spoken = sorted({word for text in texts.values() for word in text})
    words = {word: number for number, word in enumerate(spoken, 1)}
    used = sorted({phone for word in words for run in corpus.lexicon[word] for phone in run})
    phones = {phone: number for number, phone in enumerate(used, SILENCE + 1)}
    speakers = {}
    for clip in clips:
        speakers.setdefault(clip.speaker, []).append(clip.name)
    files = {
        "topo": topology(phones),
        "L.txt": lexicon_fst(corpus.lexicon, words, phones),
        "utt2spk": [f"{clip.name} {clip.speaker}" for clip in clips],
        "spk2utt": [" ".join([speaker, *names]) for speaker, names in speakers.items()],
    }
    for place, (clip, source) in enumerate(clips.items()):
        job = place * jobs // len(clips)
        numbers = " ".join(str(words[word]) for word in texts[clip.name])
        files.setdefault(f"wav.{job}", []).append(f"{clip.name} {os.path.abspath(source)}")
        files.setdefault(f"text.{job}", []).append(f"{clip.name} {numbers}")
    for name, lines in files.items():
        Path(folder, name).write_text("".join(f"{line}\n" for line in lines))


def seconds(command, **options):
    start = time.perf_counter()
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("lexicon")
    arguments = parser.parse_args()
    corpus = gmmrs.Corpus(arguments.corpus, arguments.lexicon)
    jobs = gmmrs.get_num_threads()
    environment = os.environ | {
        "JOBS": " ".join(map(str, range(jobs))),
        "RATE": str(soundfile.info(corpus.recordings[0].location).samplerate),
        "OPENBLAS_NUM_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        write_kaldi_inputs(corpus, folder, jobs)
        shell = ["bash", "-e", "-o", "pipefail", "-c"]
        features = seconds([*shell, FEATURES], cwd=folder, env=environment)
        kaldi = seconds([*shell, TRAINING], cwd=folder, env=environment)
        align = ["align", arguments.corpus, "--lexicon", arguments.lexicon, "-o", f"{folder}/ctm"]
        ours = seconds([sys.executable, "-m", "gmmrs", *align])
    print(f"{len(corpus.recordings)} utterances, {jobs} threads, {gmmrs.simd_level()}")
    print(f"Kaldi {kaldi:.2f} s, after {features:.2f} s of features")
    print(f"gmmrs {ours:.2f} s, which is {ours / kaldi:.2f} of Kaldi's training")


if __name__ == "__main__":
    main()
