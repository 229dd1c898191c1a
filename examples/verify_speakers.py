"""Speaker verification on generated speech: train a UBM, enrol speakers, and score trials.

Run it with: python examples/verify_speakers.py
"""

import numpy as np

from gmmrs import DiagGmm, Trainer, Verifier, equal_error_rate

rng = np.random.default_rng(0)
sounds = rng.normal(0, 2, (32, 13))


def new_voice():
    """Everybody makes the same 32 sounds, each in a slightly different way."""
    accent = rng.normal(0, 0.15, sounds.shape)
    return DiagGmm(np.full(32, 1 / 32), sounds + accent, np.ones_like(sounds))


def record(voice, frames):
    return voice.sample(frames, seed=rng.integers(1 << 32)).astype("float32")


ubm = Trainer(32, seed=0).fit([record(new_voice(), 300) for _ in range(100)])

voices = {f"speaker{i}": new_voice() for i in range(20)}
verifier = Verifier.enroll(ubm, {name: record(voice, 1000) for name, voice in voices.items()})

truth = rng.choice(verifier.speakers, 200)
scores = verifier.score([record(voices[name], 300) for name in truth], top=5)
is_target = truth[:, None] == verifier.speakers
print(f"equal error rate {equal_error_rate(scores, is_target):.1%}")

claim = verifier.score_trials([record(voices["speaker3"], 300)], [("speaker3", 0), ("speaker4", 0)])
print(f"speaker3 scores {claim[0]:+.2f} as speaker3 and {claim[1]:+.2f} as speaker4")
