"""Recordings with their transcripts and a lexicon: what an `Aligner` works on."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from .._base.arrays import Floats
from .._base.errors import describe
from .._base.records import PathLike, public
from ..data.mfcc import Cepstra, Mfcc, subtract_mean, with_deltas
from ..data.recordings import Clip, list_recordings, lone_transcripts
from ..formats.lexicon import as_lexicon, read_lexicon, words_of
from .progress import progress_bar


class Utterance(NamedTuple):
    name: str
    speaker: str
    recording: str
    words: list[str]
    cepstra: Cepstra
    """Less the speaker's mean."""

    def features(self) -> Floats:
        return with_deltas(self.cepstra.frames)


@public
class Corpus:
    """Recordings, their transcripts and a lexicon. The audio is read once, when first needed.

    An utterance that cannot be used is warned of, and listed with the reason in `skipped`.

    Args:
        path: A folder of audio with a `.lab` or `.txt` transcript beside each file and a subfolder
            for each speaker, or a Kaldi data directory.
        lexicon: A file with a word and its phones on each line, or a dict from each word to its
            phones between spaces or to a list of those.
        skip_unknown: Whether to skip utterances with words that the lexicon lacks, and not stop.
        allow_commands: Whether to run the shell commands in a Kaldi `wav.scp`.
    """

    def __init__(
        self,
        path: PathLike,
        lexicon: PathLike | Mapping[str, str | Iterable[str]],
        *,
        skip_unknown: bool = False,
        allow_commands: bool = False,
    ) -> None:
        if isinstance(lexicon, Mapping):
            self.lexicon = as_lexicon(lexicon)
        else:
            self.lexicon = read_lexicon(lexicon)
        self.recordings = list_recordings([os.fspath(path)], allow_commands)
        self.skipped: dict[str, str] = {}
        self.words: dict[str, list[str]] = {}
        """Each utterance's words, as the lexicon spells them."""
        self._heard: dict[Mfcc, list[Utterance]] = {}
        faults = {}
        for recording in self.recordings:
            for clip in recording.clips:
                try:
                    self.words[clip.name] = self._read_words(clip)
                except (ValueError, OSError) as error:
                    faults[clip.name] = describe(error)
        if not self.words:
            name, fault = next(iter(faults.items()))
            raise ValueError(f"{path}: no utterance has a usable transcript; {name}: {fault}")
        self._check_words(skip_unknown)
        for name, fault in faults.items():
            self.skip(name, fault)
        for file in lone_transcripts(os.fspath(path)):
            self.skip(str(file), "there is no sound file of its name, in a format that can be read")

    def skip(self, name: str, reason: str) -> None:
        """Notes that an utterance is left out, and warns of it once."""
        if name not in self.skipped:
            self.skipped[name] = reason
            warnings.warn(f"skipped {name}: {reason}", stacklevel=2)

    def utterances(self, settings: Mfcc, progress: bool | None = None) -> list[Utterance]:
        """Those that have both words and sound."""
        if settings not in self._heard:
            self._heard[settings] = self._listen(settings, progress)
        return self._heard[settings]

    def _read_words(self, clip: Clip) -> list[str]:
        text = clip.transcript
        if text is None:
            raise ValueError("it has no transcript (a .lab or .txt file, or a line of `text`)")
        if isinstance(text, Path):
            text = text.read_text(encoding="utf-8-sig", errors="replace")
            if "\0" in text or "\ufffd" in text:
                raise ValueError(f"{clip.transcript} is not UTF-8 text; save it as that")
        words = words_of(text, self.lexicon)
        if not words:
            raise ValueError("its transcript has no words")
        return words

    def _check_words(self, skip_unknown: bool) -> None:
        if not any(word in self.lexicon for words in self.words.values() for word in words):
            word, [phones, *_] = next(iter(self.lexicon.items()))
            spoken = dict.fromkeys(word for words in self.words.values() for word in words)
            raise ValueError(
                f"the lexicon, whose first entry reads as the word {word!r} with the phones "
                f"{' '.join(phones)!r}, has none of the words: {', '.join(spoken)}"
            )
        counts: Counter[str] = Counter()
        first_uses: dict[str, str] = {}
        for name, words in list(self.words.items()):
            unknown = [word for word in words if word not in self.lexicon]
            counts.update(unknown)
            for word in unknown:
                first_uses.setdefault(word, name)
            if unknown and skip_unknown:
                del self.words[name]
                self.skip(name, f"the lexicon lacks {', '.join(dict.fromkeys(unknown))}")
        if counts and not skip_unknown:
            listed = [
                f"{word} ({first_uses[word]}{f' and {count - 1} more' if count > 1 else ''})"
                for word, count in counts.most_common()
            ]
            raise ValueError(
                f"the lexicon lacks these words: {', '.join(listed)}. Add them, or give "
                "--skip-unknown (skip_unknown=True in Python) to skip their utterances"
            )

    def _listen(self, settings: Mfcc, progress: bool | None) -> list[Utterance]:
        wanted = []
        owners = {}
        for recording in self.recordings:
            if clips := [clip for clip in recording.clips if clip.name in self.words]:
                wanted.append(recording._replace(clips=clips))
                owners.update({clip.name: recording.name for clip in clips})
        utterances = []
        with progress_bar("features", "utterances", len(owners), progress) as advance:
            for (name, speaker, *_), cepstra in settings.read(wanted):
                if isinstance(cepstra, ValueError):
                    self.skip(name, str(cepstra))
                else:
                    words = self.words[name]
                    utterances.append(Utterance(name, speaker, owners[name], words, cepstra))
                advance(1)
        _subtract_speakers_means(utterances)
        return utterances


def _subtract_speakers_means(utterances: Iterable[Utterance]) -> None:
    by_speaker: dict[str, list[Cepstra]] = {}
    for utterance in utterances:
        by_speaker.setdefault(utterance.speaker, []).append(utterance.cepstra)
    for own in by_speaker.values():
        subtract_mean(own)
