import itertools
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp

import gmmrs
import oracle
from gmmrs import AmDiagGmm, GmmHmm, OneOf

STATES = 2
TRUTH = GmmHmm(
    "abc",
    AmDiagGmm(oracle.random_gmm(seed, 2, 8) for seed in range(3 * STATES)),
    np.linspace(0.3, 0.9, 3 * STATES).reshape(3, STATES),
)


def pdfs_of(transcript):
    return [STATES * "abc".index(unit) + s for unit in transcript for s in range(STATES)]


def spoken(transcript, rng):
    """Frames, and the state that each came from."""
    lengths = rng.integers(4, 12, STATES * len(transcript))
    pairs = zip(pdfs_of(transcript), lengths, strict=True)
    frames = [TRUTH.model[pdf].sample(n, rng.integers(1 << 30)) for pdf, n in pairs]
    return np.vstack(frames), np.repeat(range(len(lengths)), lengths)


@pytest.mark.parametrize(("transcript", "frames"), [("b", 2), ("b", 9), ("aca", 6), ("aca", 11)])
def test_against_every_path(transcript, frames):
    x, pdfs = TRUTH.model[2].sample(frames, 0), np.array(pdfs_of(transcript))
    scores = np.column_stack([oracle.log_likelihood(pdf, x) for pdf in TRUTH.model])
    stay, paths = TRUTH.self_loops.ravel()[pdfs], {}
    for cuts in itertools.combinations(range(1, frames), len(pdfs) - 1):
        lengths = np.diff([0, *cuts, frames])
        path = np.repeat(range(len(pdfs)), lengths)
        moves = np.log(stay ** (lengths - 1) * (1 - stay)).sum()
        paths[tuple(path)] = scores[range(frames), pdfs[path]].sum() + moves
    assert tuple(TRUTH.align(x, list(transcript))) == max(paths, key=paths.get)
    assert TRUTH.log_likelihood(x, list(transcript)) == pytest.approx(logsumexp([*paths.values()]))


UNEVEN = GmmHmm("abc", TRUTH.model, [[0.3], [0.4, 0.8, 0.5], [0.9, 0.6]])
UNEVEN_PDFS = {"a": [0], "b": [1, 2, 3], "c": [4, 5]}


def every_path(places, x):
    """The log-likelihood of each path through `UNEVEN`, by its states along the transcript."""
    scores = np.column_stack([oracle.log_likelihood(pdf, x) for pdf in UNEVEN.model])
    stay, numbers = np.concatenate(UNEVEN.self_loops), itertools.count()
    runs = [
        [[(next(numbers), pdf) for unit in run for pdf in UNEVEN_PDFS[unit]] for run in place.runs]
        for place in places
    ]
    prior = -sum(np.log(len(place.runs)) for place in places)
    for chosen in filter(any, itertools.product(*runs)):
        states, pdfs = np.array(list(itertools.chain(*chosen))).T
        for cuts in itertools.combinations(range(1, len(x)), len(pdfs) - 1):
            lengths = np.diff([0, *cuts, len(x)])
            moves = np.log(stay[pdfs] ** (lengths - 1) * (1 - stay[pdfs])).sum()
            emitted = scores[range(len(x)), np.repeat(pdfs, lengths)].sum()
            yield tuple(np.repeat(states, lengths)), emitted + moves + prior


@pytest.mark.parametrize("seed", range(25))
def test_graphs_against_every_path(seed):
    rng = np.random.default_rng(seed)

    def run(least):
        return list(rng.choice(list("abc"), rng.integers(least, 3), p=[0.6, 0.1, 0.3]))

    def place():
        runs = [run(1), *(run(0) for _ in range(rng.integers(3)))]
        return OneOf(*(runs[index] for index in rng.permutation(len(runs))))

    places = [place() for _ in range(rng.integers(1, 4))]
    x = UNEVEN.model[seed % 6].sample(rng.integers(1, 10), seed)
    if not (paths := dict(every_path(places, x))):
        with pytest.raises(ValueError, match="frames are too few"):
            UNEVEN.align(x, places)
        return
    assert paths[tuple(UNEVEN.align(x, places))] == pytest.approx(max(paths.values()))
    assert UNEVEN.log_likelihood(x, places) == pytest.approx(logsumexp([*paths.values()]))


def test_units_of_unequal_length(tmp_path):
    x = UNEVEN.model[0].sample(2, 0)
    a, b, c = UNEVEN.score([x])[0]
    assert [a, c] == pytest.approx([UNEVEN.log_likelihood(x, unit) for unit in "ac"])
    assert b == -np.inf
    UNEVEN.save(tmp_path / "hmm.gmm")
    assert gmmrs.load(tmp_path / "hmm.gmm").states == {"a": 1, "b": 3, "c": 2}


def test_a_transcript_too_long_to_search_whole():
    rng = np.random.default_rng(0)
    units = rng.integers(3, size=10_000)
    is_spoken = rng.random(len(units)) < 0.7
    transcript = [
        OneOf("abc"[unit], []) if not said else "abc"[unit]
        for unit, said in zip(units, is_spoken, strict=True)
    ]
    pdfs = (STATES * units[is_spoken, None] + range(STATES)).ravel()
    truth = np.repeat(pdfs, rng.integers(2, 8, len(pdfs)))
    x = np.stack([pdf.sample(len(truth), 0) for pdf in TRUTH.model])[truth, range(len(truth))]
    assert len(x) * STATES * len(units) > 1 << 30
    path = TRUTH.align(x, transcript)
    assert np.mean(STATES * units[path // STATES] + path % STATES == truth) > 0.95


def test_training_learns_which_alternative_was_spoken():
    rng = np.random.default_rng(0)
    said = [["a", *rng.choice([*"bc"], rng.integers(2)), "b", "c"] for _ in range(100)]
    utterances = [spoken(units, rng)[0] for units in said]
    transcripts = [["a", OneOf("b", "c", []), "b", "c"]] * len(said)
    hmm = GmmHmm.train(utterances, transcripts, {"a": 2, "b": 2, "c": 3}, 2)
    found = [[segment.unit for segment in own] for own in hmm.segments(utterances, transcripts)]
    assert np.mean([a == b for a, b in zip(found, said, strict=True)]) > 0.9


def test_training_on_sequences_finds_the_boundaries(threads):
    rng = np.random.default_rng(0)
    transcripts = [list(rng.choice(list("abc"), 3)) for _ in range(150)]
    utterances, paths = zip(*(spoken(t, rng) for t in transcripts), strict=True)
    hmm = GmmHmm.train(utterances, transcripts, STATES, 2)
    found = [hmm.align(x, t) for x, t in zip(utterances, transcripts, strict=True)]
    assert np.mean(np.concatenate(found) == np.concatenate(paths)) > 0.9
    assert hmm.model.sizes.tolist() == [2] * 6
    np.testing.assert_allclose(hmm.self_loops, 1 - 1 / 7.5, atol=0.03)
    assert np.diff(hmm.history[:4]).min() > -1e-6
    assert hmm.classify([spoken(unit, rng)[0] for unit in "cabb"]) == list("cabb")
    threads(1)
    assert GmmHmm.train(utterances, transcripts, STATES, 2).history == hmm.history


def test_scarce_and_degenerate_data():
    x = np.random.default_rng(0).normal(size=(10, 3)) * [1e-6, 0, 1e6]
    hmm = GmmHmm.train([x[:5], x[5:]], [[np.int64(7)], 3], components=64)
    assert hmm.model.n_gaussians == 10
    assert hmm.classify([x[:5], x[5:]]) == [7, 3]


def test_faults_name_the_utterance():
    utterances = {"long": np.ones((9, 8)), "tiny": np.ones((1, 8))}
    with pytest.raises(ValueError, match="utterance tiny has 1 frames for 5 states"):
        GmmHmm.train(utterances, {"long": ["a"], "tiny": ["a"]})
    with pytest.raises(ValueError, match="utterance tiny"):
        TRUTH.classify(utterances)
    with pytest.raises(ValueError, match="no transcript for the utterances tiny"):
        GmmHmm.train(utterances, {"long": ["a"]})
    with pytest.raises(ValueError, match="utterance 1: row 0, column 0 is NaN"):
        GmmHmm.train([np.ones((9, 8)), np.full((9, 8), np.nan)], ["a", "b"])
    with pytest.raises(ValueError, match="no unit named 'z'"):
        TRUTH.align(utterances["long"], ["z"])
    with pytest.raises(ValueError, match="no number for the units b"):
        GmmHmm.train(utterances, ["a", "b"], {"a": 1})
    with pytest.raises(ValueError, match="an alternative that has a unit"):
        OneOf([], "")


def test_commands_and_files(cli, tmp_path):
    rng = np.random.default_rng(0)
    words = {f"u{i}": unit for i, unit in enumerate("abc" * 10)}
    np.savez(tmp_path / "all.npz", **{key: spoken(unit, rng)[0] for key, unit in words.items()})
    (tmp_path / "text").write_text(text := "".join(f"{k} {u}\n" for k, u in words.items()))
    cli("hmm", "train", "all.npz", "--text", "text", "--states", 2, "-o", "m.gmm")
    assert cli("hmm", "classify", "m.gmm", "all.npz").stdout == text
    x = np.load(tmp_path / "all.npz")["u0"]
    assert cli("hmm", "align", "m.gmm", "all.npz", "--text", "text").stdout.startswith(
        f"u0 0 {len(x)} a\n"
    )
    hmm = pickle.loads(pickle.dumps(gmmrs.load(tmp_path / "m.gmm")))
    line = cli("hmm", "align", "m.gmm", "all.npz", "--text", "text", "--per-frame").stdout.split(
        "\n"
    )[0]
    assert line.split()[1:] == [*map(str, hmm.align(x, "a"))]


@pytest.mark.parametrize(("last", "least"), [(49, 297), (5, 264)])
def test_real_digits(speech, last, least):
    recordings, index, digit = speech["recordings"], speech["index"], speech["digit"]
    train, test = np.flatnonzero((index >= 5) & (index <= last)), np.flatnonzero(index < 5)
    hmm = GmmHmm.train([recordings[i] for i in train], digit[train, None])
    assert (hmm.classify([recordings[i] for i in test]) == digit[test]).sum() >= least
