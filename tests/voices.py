"""A made-up language whose phones are hums and hisses, so that its word times are known."""

import numpy as np
import soundfile

# The two tones of each phone, in hertz. S is noise.
TONES = {"A": (700, 1200), "I": (300, 2300), "U": (320, 800), "M": (250, 1600), "R": (500, 3000)}
LEXICON = {
    "ma": ["M A"],
    "sir": ["S I R"],
    "rum": ["R U M"],
    "i'm": ["A I M"],
    "us": ["U S"],
    "air": ["A R", "I U R"],
}
LEXICON_TEXT = "".join(f"{word} {phones}\n" for word in LEXICON for phones in LEXICON[word])


def say(words, rng, rate=8000, pitch=1.0, pace=1.0):
    """The samples, and each word's (start, end, phones)."""
    parts, truth = [], []

    def pause():
        parts.append(rng.normal(0, 3e-4, int(rng.uniform(0.15, 0.3) * rate)))

    def now():
        return sum(map(len, parts)) / rate

    for word in words:
        if not parts or rng.random() < 0.5:
            pause()
        start, phones = now(), str(rng.choice(LEXICON[word])).split()
        for phone in phones:
            times = np.arange(int(rng.uniform(0.07, 0.15) / pace * rate)) / rate
            hum = sum(np.sin(2 * np.pi * tone * pitch * times) for tone in TONES.get(phone, ()))
            parts.append(0.1 * hum + rng.normal(0, 3e-3 if phone in TONES else 0.05, len(times)))
        truth.append((start, now(), phones))
    pause()
    return np.concatenate(parts), truth


def write_corpus(folder, utterances=12, rate=8000, seed=0):
    """Writes `corpus/SPEAKER/NAME.{wav,lab}` and `lexicon.txt`. Returns the truth by name."""
    rng, truth = np.random.default_rng(seed), {}
    for speaker, pitch in [("ann", 1.04), ("bob", 0.96)]:
        (folder / "corpus" / speaker).mkdir(parents=True)
        for number in range(utterances):
            name, words = f"{speaker}{number:02d}", rng.choice(list(LEXICON), 4)
            samples, truth[name] = say(words, rng, rate, pitch)
            soundfile.write(folder / "corpus" / speaker / f"{name}.wav", samples, rate)
            (folder / "corpus" / speaker / f"{name}.lab").write_text(" ".join(words) + "\n")
    (folder / "lexicon.txt").write_text(LEXICON_TEXT)
    return truth
