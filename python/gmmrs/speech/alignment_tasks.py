"""Turning the utterances of a corpus into transcripts of phones, ready to be aligned."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..data.mfcc import Mfcc
from ..formats.lexicon import Lexicon, Pronunciation
from .corpus import Corpus, Utterance
from .transcripts import OneOf

SILENCE = "<sil>"
_PAUSE = OneOf([SILENCE], [])
# Five and a half hours. Monophones gain nothing from more, and these features take 300 MB.
_TRAINING_FRAMES = 2_000_000


class Task(NamedTuple):
    utterance: Utterance
    transcript: list[OneOf]
    """The words at the odd places, and an optional pause at each of the others."""

    @property
    def n_frames(self) -> int:
        return len(self.utterance.cepstra.frames)

    def part(self, words: slice, frames: slice) -> "Task":
        """Some of the words and frames, to train on. Their times are not kept."""
        whole = self.utterance.cepstra
        cepstra = whole._replace(frames=whole.frames[frames], is_blank=whole.is_blank[frames])
        utterance = self.utterance._replace(words=self.utterance.words[words], cepstra=cepstra)
        return Task(utterance, self.transcript[2 * words.start : 2 * words.stop + 1])


def tasks_of(
    corpus: Corpus, features: Mfcc, states: dict[str, int], progress: bool | None
) -> list[Task]:
    """The utterances that phones of these `states` can align. The others are skipped."""
    utterances = corpus.utterances(features, progress)
    lexicon = _spelt_as(states, corpus.lexicon, {w for each in utterances for w in each.words})
    choices: dict[str, OneOf] = {}
    least_frames: dict[str, int] = {}
    for word, pronunciations in lexicon.items():
        if runs := [run for run in pronunciations if all(phone in states for phone in run)]:
            choices[word] = OneOf(*runs)
            least_frames[word] = min(sum(states[phone] for phone in run) for run in runs)

    tasks = []
    for utterance in utterances:
        name, _, _, words, cepstra = utterance
        if unheard := [word for word in words if word not in choices]:
            phone = next(phone for phone in lexicon[unheard[0]][0] if phone not in states)
            corpus.skip(name, f"the model was not trained on the phone {phone} of {unheard[0]!r}")
            continue
        needed = sum(least_frames[word] for word in words) * cepstra.step
        sounding = int((~cepstra.is_blank).sum()) * cepstra.step
        if needed > sounding:
            corpus.skip(
                name, f"it has {sounding:.2f} s of sound, but its words need {needed:.2f} s"
            )
            continue
        spoken = [place for word in words for place in (choices[word], _PAUSE)]
        tasks.append(Task(utterance, [_PAUSE, *spoken]))
    if not tasks:
        raise ValueError("every utterance was skipped")
    return tasks


def _spelt_as(units: Collection[str], lexicon: Lexicon, words: Iterable[str]) -> Lexicon:
    """The entries of some words. A lexicon in the other letter case takes that of the `units`."""
    entries = {word: lexicon[word] for word in words}
    if any(phone in units for runs in entries.values() for run in runs for phone in run):
        return entries
    spellings = {unit.lower(): unit for unit in units}

    def respelt(run: Pronunciation) -> Pronunciation:
        return tuple(spellings.get(phone.lower(), phone) for phone in run)

    return {word: list(map(respelt, runs)) for word, runs in entries.items()}


def training_share(tasks: list[Task]) -> list[Task]:
    """Utterances from all over the corpus, of about `_TRAINING_FRAMES` at most."""
    share = _TRAINING_FRAMES / sum(task.n_frames for task in tasks)
    count = min(max(round(share * len(tasks)), 1), len(tasks))
    return [tasks[index * len(tasks) // count] for index in range(count)]
