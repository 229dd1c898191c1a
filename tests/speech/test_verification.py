import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import gmmrs
import oracle
from gmmrs import DiagGmm, FullGmm, Trainer, Verifier, equal_error_rate, utterance_stats


def speaker_model(ubm, weights, means):
    if isinstance(ubm, FullGmm):
        return FullGmm(weights, means, ubm.covariances)
    return DiagGmm(weights, means, ubm.variances)


def random_verifier(speakers, k=12, d=5, covariance="diag"):
    ubm = oracle.random_gmm(k, k, d, covariance)
    rng = np.random.default_rng(speakers)
    means = ubm.means + rng.normal(0, 0.4, (speakers, k, d))
    weights = rng.dirichlet(np.ones(k), speakers)
    return Verifier(ubm, [f"s{i}" for i in range(speakers)], means, weights)


def utterances_of(ubm, lengths, dtype="float64"):
    return [ubm.sample(length, seed).astype(dtype) for seed, length in enumerate(lengths)]


def expected_scores(verifier, utterances, top):
    x, starts = np.vstack(utterances), np.cumsum([0, *map(len, utterances)])
    background = oracle.joint(verifier.ubm, x)
    best = np.argsort(-background, axis=1)[:, :top]

    def total(joint):
        return logsumexp(np.take_along_axis(joint, best, 1), axis=1)

    speakers = zip(verifier.weights, verifier.means, strict=True)
    models = [speaker_model(verifier.ubm, *speaker) for speaker in speakers]
    ratios = np.array([total(oracle.joint(model, x)) for model in models]) - total(background)
    return (np.add.reduceat(ratios, starts[:-1], axis=1) / np.diff(starts)).T


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("top", [1, 5, None, 99])
@pytest.mark.parametrize(
    ("speakers", "d", "covariance"),
    [(1, 1, "diag"), (3, 39, "diag"), (33, 15, "diag"), (5, 4, "tied"), (25, 6, "full")],
)
def test_scores_follow_the_formula(speakers, d, covariance, top, dtype):
    verifier = random_verifier(speakers, 12, d, covariance)
    utterances = utterances_of(verifier.ubm, [1, 70, 1500, 13], dtype)
    expected = expected_scores(verifier, utterances, top)
    close = {"atol": 1e-4 if dtype == "float32" else 1e-10, "rtol": 0}
    np.testing.assert_allclose(verifier.score(utterances, top), expected, **close)
    rows, columns = np.random.default_rng(0).integers([[4], [speakers]], size=(2, 20))
    trials = [(f"s{column}", row) for row, column in zip(rows, columns, strict=True)]
    found = verifier.score_trials(utterances, trials, top)
    np.testing.assert_allclose(found, expected[rows, columns], **close)


def test_an_utterance_longer_than_the_working_space():
    verifier = random_verifier(2, 6, 3)
    utterances = utterances_of(verifier.ubm, [5, 120_000, 9])
    expected = expected_scores(verifier, utterances, 5)
    np.testing.assert_allclose(verifier.score(utterances), expected, atol=1e-10)


@pytest.mark.parametrize("top", [2, None])
@pytest.mark.parametrize("speakers", [2, 30])
@pytest.mark.parametrize("far", [1e3, 1e22])
def test_far_frames_have_finite_scores(far, speakers, top):
    verifier = random_verifier(speakers)
    frames = np.full((20, 5), far, "float32")
    scores = verifier.score([frames], top)
    assert np.isfinite(scores).all()
    if far < 1e6:
        np.testing.assert_allclose(scores, expected_scores(verifier, [frames], top), atol=1.0)


@pytest.mark.parametrize("top", [5, None])
@pytest.mark.parametrize("speakers", [3, 30])
@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("clipped", [200, 32767, -(2**23)])
def test_clipped_frames_cost_float32_no_digits(clipped, covariance, speakers, top):
    verifier = random_verifier(speakers, covariance=covariance)
    utterances = utterances_of(verifier.ubm, [40, 300, 1, 90], "float32")
    utterances[1][[5, 299], 3] = utterances[2][0, 0] = clipped
    expected = expected_scores(verifier, [x.astype(float) for x in utterances], top)
    close = {"atol": 1e-3, "rtol": 1e-5}
    np.testing.assert_allclose(verifier.score(utterances, top), expected, **close)
    found = verifier.score_trials(utterances, [("s2", 2), ("s0", 1), ("s1", 3)], top)
    np.testing.assert_allclose(found, expected[[2, 1, 3], [2, 0, 1]], **close)


def test_a_component_of_no_weight_is_ignored():
    ubm = DiagGmm([0.0, 1.0, 0.0], [[0.0], [1.0], [2.0]], np.ones((3, 1)))
    verifier = Verifier(ubm, range(30), np.tile(ubm.means + 1, (30, 1, 1)))
    for top in (2, None):
        np.testing.assert_allclose(verifier.score([[[2.0]]], top), 0.5)
        np.testing.assert_allclose(verifier.score_trials([[[2.0]]], [(7, 0)], top), 0.5)


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("relevance", [0, 16])
def test_enrolment_is_map_adaptation(covariance, relevance):
    ubm = oracle.random_gmm(0, 8, 4, covariance)
    a, b, c = utterances_of(ubm, [50, 30, 90])
    verifier = Verifier.enroll(ubm, {"zoe": [a, c], "al": b}, relevance)
    assert verifier.speakers == ("zoe", "al")
    for name, frames in [("zoe", np.vstack([a, c])), ("al", b)]:
        gamma = oracle.posteriors(ubm, frames)
        means = (gamma.T @ frames + relevance * ubm.means) / (gamma.sum(0) + relevance)[:, None]
        np.testing.assert_allclose(verifier.model(name).means, means, atol=1e-9)
        own = gamma.sum(0) / (gamma.sum(0) + relevance)
        weights = own * gamma.mean(0) + (1 - own) * ubm.weights
        np.testing.assert_allclose(verifier.model(name).weights, weights / weights.sum(), atol=1e-9)
    for update in ("m", "w", "mw"):
        enrolled = Verifier.enroll(ubm, {"al": b}, relevance, update).model("al")
        adapted = ubm.adapt(b, relevance, update)
        np.testing.assert_allclose(enrolled.means, adapted.means, atol=1e-9)
        np.testing.assert_allclose(enrolled.weights, adapted.weights, atol=1e-9)
    owners = {"a": "zoe", "b": "al", "c": "zoe"}
    listed = Verifier.enroll(ubm, {"b": b, "x": b, "a": a, "c": c}, relevance, utt2spk=owners)
    assert listed.speakers == verifier.speakers
    np.testing.assert_allclose(listed.means, verifier.means, atol=1e-12)


def test_without_relevance_an_unused_component_still_scores():
    ubm = DiagGmm([0.5, 0.5], [[0.0], [100.0]], np.ones((2, 1)))
    verifier = Verifier.enroll(ubm, {"a": [[0.0], [1.0]]}, 0)
    assert -50 < verifier.score([[[100.0]]], 1).item() < -10


@pytest.mark.parametrize("top", [None, 3])
def test_utterance_statistics(top):
    ubm = oracle.random_gmm(1, 9, 4)
    utterances = utterances_of(ubm, [1, 200, 64])
    raw, centred = (utterance_stats(ubm, utterances, top=top, centred=c) for c in (False, True))
    for index, x in enumerate(utterances):
        gamma = oracle.posteriors(ubm, x)
        gamma[gamma < np.sort(gamma)[:, -(top or 9), None]] = 0
        gamma /= gamma.sum(1, keepdims=True)
        np.testing.assert_allclose(raw.occupancy[index], gamma.sum(0), atol=1e-10)
        np.testing.assert_allclose(raw.first[index], gamma.T @ x, atol=1e-10)
    shift = raw.occupancy[:, :, None] * ubm.means
    np.testing.assert_allclose(centred.first, raw.first - shift, atol=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_equal_error_rate_against_every_threshold(seed):
    rng = np.random.default_rng(seed)
    is_target = np.r_[True, False, rng.random(rng.integers(60)) < 0.3]
    scores = np.round(rng.normal(size=len(is_target)) + is_target, seed % 3)
    rates = [
        (np.mean(scores[is_target] < t), np.mean(scores[~is_target] >= t))
        for t in [*scores, np.inf]
    ]
    least = min(abs(miss - alarm) for miss, alarm in rates)
    closest = [(miss + alarm) / 2 for miss, alarm in rates if abs(miss - alarm) < least + 1e-12]
    assert np.isclose(equal_error_rate(scores, is_target), closest).any()


def test_equal_error_rate_at_its_ends():
    assert equal_error_rate([[2, 0], [1, 3]], np.eye(2)) == 0
    assert equal_error_rate([0, 1], [True, False]) == 1
    assert equal_error_rate([4, 4, 4], [True, False, False]) == 0.5


def test_bad_input_is_named():
    verifier = random_verifier(30)
    ubm, (good, bad) = verifier.ubm, utterances_of(verifier.ubm, [80, 80])
    bad[17, 2] = np.nan
    both, place = {"a": good, "b": bad}, "utterance b: row 17, column 2 is NaN"
    for message, call in [
        (place, lambda: verifier.score(both)),
        (place, lambda: verifier.score(both, None)),
        (place, lambda: verifier.score_trials(both, [("s0", "a"), ("s1", "b")])),
        (place, lambda: verifier.score_trials(both, [("s0", "a"), ("s1", "b")], None)),
        (place, lambda: utterance_stats(ubm, both)),
        ("speaker b: row 17, column 2", lambda: Verifier.enroll(ubm, both)),
        ("speaker a.*no rows", lambda: Verifier.enroll(ubm, {"a": good[:0]})),
        ("one or more speakers", lambda: Verifier.enroll(ubm, {})),
        ("relevance", lambda: Verifier.enroll(ubm, {"a": good}, -1)),
        ("share the UBM's variances", lambda: Verifier.enroll(ubm, {"a": good}, update="mv")),
        ("weights of speaker 0", lambda: Verifier(ubm, ["a"], [ubm.means], [-ubm.weights])),
        ("in utt2spk: c", lambda: Verifier.enroll(ubm, both, utt2spk={"a": "x", "c": "x"})),
        ("utterance 1 has no frames", lambda: verifier.score([good, good[:0]])),
        ("utterance 0.* 4 columns.* 5", lambda: verifier.score([good[:, :4]])),
        ("top must be at least 1", lambda: verifier.score([good], 0)),
        ("no speaker named 'x'", lambda: verifier.score_trials(both, [("x", "a")])),
        ("in the trials: z", lambda: verifier.score_trials(both, [("s0", "z")])),
        ("two .* named a", lambda: verifier.score_trials([("a", good)] * 2, [("s0", "a")])),
        ("speaker 0 are not finite", lambda: Verifier(ubm, ["a"], [ubm.means * np.nan])),
        ("both target and non-target", lambda: equal_error_rate([1, 2], [True, True])),
        (r"\[1\] is NaN", lambda: equal_error_rate([1, np.nan], [True, False])),
        ("True and False", lambda: equal_error_rate([1, 2], ["target", "nontarget"])),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_threads_change_no_bit():
    verifier = random_verifier(70, 64, 13)
    utterances = utterances_of(verifier.ubm, [900, 2500, 40], "float32")
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(verifier.score, [utterances] * 4))
    before = gmmrs.get_num_threads()
    gmmrs.set_num_threads(1)
    try:
        alone = verifier.score(utterances)
    finally:
        gmmrs.set_num_threads(before)
    assert all(np.array_equal(scores, alone) for scores in shared)


@pytest.mark.parametrize("covariance", oracle.COVARIANCES)
def test_saving_and_pickling(covariance, tmp_path):
    verifier = random_verifier(3, covariance=covariance)
    utterances = utterances_of(verifier.ubm, [30])
    verifier.save(tmp_path / "speakers.gmm")
    for copy in (gmmrs.load(tmp_path / "speakers.gmm"), pickle.loads(pickle.dumps(verifier))):
        assert (copy.speakers, copy.ubm.covariance) == (verifier.speakers, covariance)
        assert np.array_equal(copy.score(utterances), verifier.score(utterances))


def test_a_saved_file_still_opens():
    verifier = gmmrs.load(Path(__file__).parents[1] / "fixtures" / "version-1" / "Verifier.gmm")
    assert verifier.speakers == ("a", "b")
    assert verifier.ubm.weights.tolist() == [0.25, 0.75]
    assert verifier.ubm.means.tolist() == [[0], [4]]
    assert verifier.ubm.variances.tolist() == [[1], [2]]
    assert verifier.means.tolist() == [[[1], [4]], [[0], [3]]]
    assert verifier.weights.tolist() == [[0.25, 0.75]] * 2


def test_real_speakers(speech):
    recordings, index, speaker = speech["recordings"], speech["index"], speech["speaker"]

    def chosen(mask):
        return [recordings[i] for i in np.flatnonzero(mask)]

    ubm = Trainer(64).fit(np.vstack(chosen(index >= 5)))
    verifier = Verifier.enroll(ubm, {s: chosen((index == 5) & (speaker == s)) for s in range(6)})
    is_target = speaker[index < 5, None] == np.arange(6)
    for top in (5, None):
        assert equal_error_rate(verifier.score(chosen(index < 5), top), is_target) <= 0.05
