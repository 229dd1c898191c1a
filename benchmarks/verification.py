"""Speaker verification beside vectorised NumPy that takes the same top-N shortcut.

python benchmarks/verification.py [--speakers 1000] [-k 512] [--utterances 40] [--frames 300]
"""

import argparse
import time
import timeit
from functools import partial

import numpy as np

import gmmrs


class NumpyVerifier:
    """float32 throughout, with everything that depends on the models alone done beforehand."""

    # Scores of (frame, component, speaker) held at once. Larger blocks leave the cache.
    BLOCK_VALUES = 1 << 24

    def __init__(self, verifier):
        self.ubm, self.speakers = verifier.ubm, verifier.speakers
        self.positions = {name: position for position, name in enumerate(self.speakers)}
        means, precisions = self.ubm.means, 1 / self.ubm.variances
        terms = np.log(2 * np.pi * self.ubm.variances) + means**2 * precisions
        self.constants = (np.log(self.ubm.weights) - terms.sum(1) / 2).astype("float32")
        self.weights = np.hstack([means * precisions, -precisions / 2]).T.astype("float32")
        # A speaker's score less the UBM's is linear in [x, 1].
        slopes = (verifier.means - means) * precisions
        offsets = -(slopes * (verifier.means + means)).sum(2, keepdims=True) / 2
        offsets += np.log(verifier.weights / self.ubm.weights)[..., None]
        self.by_speaker = np.concatenate([slopes, offsets], axis=2).astype("float32")
        self.by_component = np.ascontiguousarray(self.by_speaker.transpose(1, 2, 0))

    def select(self, x, top):
        """[x, 1], and the best components with their log posteriors, as (top, frames)."""
        if not np.isfinite(x).all():
            raise ValueError("a frame is not finite")
        scores = np.hstack([x, x * x]) @ self.weights
        scores += self.constants
        rows, best = np.arange(len(x)), np.empty((top, len(x)), int)
        kept = np.empty(best.shape, "float32")
        # For so few components, this beats argpartition.
        for rank in range(top):
            best[rank] = scores.argmax(1)
            kept[rank] = scores[rows, best[rank]]
            scores[rows, best[rank]] = -np.inf
        return np.hstack([x, np.ones((len(x), 1), x.dtype)]), best, kept - log_sum_exp(kept.copy())

    def ratios(self, x, top):
        x, best, log_posteriors = self.select(x, top)
        order = np.argsort(best.ravel(), kind="stable")
        components, starts = np.unique(best.ravel()[order], return_index=True)
        frames, grouped = x[order % len(x)], np.empty((best.size, len(self.speakers)), "float32")
        for k, start, end in zip(components, starts, [*starts[1:], best.size], strict=True):
            np.matmul(frames[start:end], self.by_component[k], out=grouped[start:end])
        places, ratios = np.argsort(order).reshape(best.shape), np.empty_like(grouped[: len(x)])
        for start in range(0, len(x), 32):
            scores = grouped[places[:, start : start + 32]]
            scores += log_posteriors[:, start : start + 32, None]
            ratios[start : start + 32] = log_sum_exp(scores)
        return ratios

    def score(self, utterances, top=5):
        x, step = np.concatenate(utterances), self.BLOCK_VALUES // (top * len(self.speakers))
        blocks = [self.ratios(x[start : start + step], top) for start in range(0, len(x), step)]
        ends = np.cumsum([len(frames) for frames in utterances])
        return np.array([own.mean(0) for own in np.split(np.concatenate(blocks), ends[:-1])])

    def score_trials(self, utterances, trials, top=5):
        selections, scores = [self.select(x, top) for x in utterances], []
        for speaker, utterance in trials:
            x, best, log_posteriors = selections[utterance]
            terms = self.by_speaker[self.positions[speaker]].take(best, axis=0)
            scores.append(log_sum_exp(np.einsum("rtd,td->rt", terms, x) + log_posteriors).mean())
        return np.array(scores)

    def score_exactly(self, utterances):
        """For a few speakers."""
        scores = []
        for x in utterances:
            joint = self.weights.T @ np.hstack([x, x * x]).T + self.constants[:, None]
            x = np.hstack([x, np.ones((len(x), 1), x.dtype)]).T
            totals = [log_sum_exp(terms @ x + joint).mean() for terms in self.by_speaker]
            scores.append(np.array(totals) - log_sum_exp(joint).mean())
        return np.array(scores)


def log_sum_exp(scores):
    """Over the first axis, overwriting the scores."""
    top = scores.max(0)
    scores -= top
    return np.log(np.exp(scores, out=scores).sum(0)) + top


def generate(speakers, k, d=39):
    """A verifier whose components overlap about as those of speech do."""
    rng = np.random.default_rng(0)
    means, variances = rng.normal(0, 0.6, (k, d)), rng.uniform(0.5, 1.5, (k, d))
    ubm = gmmrs.DiagGmm(rng.dirichlet(np.full(k, 5)), means, variances)
    return gmmrs.Verifier(ubm, range(speakers), rng.normal(means, 0.1, (speakers, k, d)))


def compare(name, ours, theirs):
    difference = np.abs(ours() - theirs()).max()
    assert difference < 1e-3, f"{name}: the scores differ by {difference}"
    # NumPy goes last, because its BLAS threads go on spinning after a call.
    time.sleep(0.3)
    own, other = (min(timeit.repeat(run, number=1, repeat=3)) for run in (ours, theirs))
    print(f"{name:28} gmmrs {1e3 * own:8.2f} ms   NumPy {1e3 * other:8.2f} ms   {other / own:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=1000)
    parser.add_argument("-k", type=int, default=512)
    parser.add_argument("--utterances", type=int, default=40)
    parser.add_argument("--frames", type=int, default=300)
    settings = parser.parse_args()
    verifier = generate(settings.speakers, settings.k)
    few = gmmrs.Verifier(verifier.ubm, verifier.speakers[:10], verifier.means[:10])
    peer, count = NumpyVerifier(verifier), settings.utterances
    utterances = [verifier.ubm.sample(settings.frames, i).astype("float32") for i in range(count)]
    claims = np.random.default_rng(0).choice(verifier.speakers, (count, 20))
    trials = [(speaker, i) for i, speakers in enumerate(claims) for speaker in speakers]
    for name, method, arguments in [
        ("all pairs", "score", [utterances]),
        ("one utterance, all speakers", "score", [utterances[:1]]),
        ("20 trials an utterance", "score_trials", [utterances, trials]),
        ("one trial", "score_trials", [utterances[:1], trials[:1]]),
    ]:
        compare(name, *(partial(getattr(each, method), *arguments) for each in (verifier, peer)))
    exact = partial(few.score, utterances, None)
    compare("exact, 10 speakers", exact, partial(NumpyVerifier(few).score_exactly, utterances))


if __name__ == "__main__":
    main()
