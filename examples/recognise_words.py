"""A GMM-HMM on generated speech: train on sentences, then recognise words and align a sentence.

Run it with: python examples/recognise_words.py
"""

import numpy as np

from gmmrs import GmmHmm

rng = np.random.default_rng(0)
# A word is three sounds in a row, each held for a while.
sounds = {word: rng.normal(size=(3, 13)) for word in ["yes", "no", "stop", "go"]}


def say(words):
    held = np.repeat(
        np.vstack([sounds[word] for word in words]), rng.integers(4, 12, 3 * len(words)), 0
    )
    return held + rng.normal(size=held.shape)


sentences = [list(rng.choice(list(sounds), 3)) for _ in range(200)]
hmm = GmmHmm.train([say(words) for words in sentences], sentences, states=3, components=2)

truth = rng.choice(list(sounds), 100)
print(f"{sum(truth == hmm.classify([say([word]) for word in truth]))} of 100 words recognised")

path = hmm.align(say(["go", "stop"]), ["go", "stop"])
print(f"in 'go stop', 'stop' starts at frame {np.argmax(path // hmm.states == 1)} of {len(path)}")
