"""Pronouncing dictionaries, and the words of a transcript as a dictionary spells them."""

import csv
import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import TypeAlias

from .._base.errors import about
from .._base.records import PathLike

Pronunciation: TypeAlias = tuple[str, ...]
Lexicon: TypeAlias = dict[str, list[Pronunciation]]
"""Each word, `normalised`, with its distinct pronunciations."""

# CMUdict's two kinds of comment.
_COMMENT = re.compile(r"^\s*;;;.*|(?:^|\s)#(?:\s.*|$)")
# CMUdict's mark of another pronunciation: word(2).
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
# Kaldi's lexiconp.txt and the Montreal Forced Aligner put these before the phones.
_PROBABILITY = re.compile(r"\d*\.\d+(?:e-?\d+)?|\de-\d+")
# Read as an entry, a spreadsheet's header would give "word" a false pronunciation.
_HEADER = re.compile(r"words? (phones?|phonemes?|pronunciations?|transcriptions?|ipa)", re.I)
_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
# Unicode calls these punctuation, but they are read aloud.
_SPOKEN_MARKS = "#%&@§"


def normalised(word: str) -> str:
    """A word in lower case, with one spelling for each accent and for the apostrophe."""
    return unicodedata.normalize("NFC", word.lower()).translate(_APOSTROPHES)


def read_lexicon(path: PathLike) -> Lexicon:
    """Reads lines of a word and its phones. Probabilities between the two are ignored."""
    # CMUdict has one word in Latin-1. A word that is not UTF-8 merely matches nothing.
    with open(path, encoding="utf-8-sig", errors="replace") as file, about(path):
        try:
            entries = list(_entries(_lines(file)))
        except csv.Error as error:
            raise ValueError(str(error)) from None
    if _HEADER.fullmatch(" ".join([entries[0][0], *entries[0][1]])) and len(entries) > 1:
        del entries[0]
    # A bare 1 may be a phone, as in X-SAMPA, unless every line starts with a probability.
    if all(len(rest) > 1 and _is_number(rest[0]) for _, rest in entries):
        entries = [(word, rest[1:]) for word, rest in entries]
    return _gathered((word, _phones(rest)) for word, rest in entries)


def as_lexicon(pronunciations: Mapping[str, str | Iterable[str | Iterable[str]]]) -> Lexicon:
    """From each word to its phones between spaces, or to a list of pronunciations."""
    entries = []
    for word, given in pronunciations.items():
        for phones in [given] if isinstance(given, str) else given:
            entries.append((word, tuple(phones.split() if isinstance(phones, str) else phones)))
            if not entries[-1][1]:
                raise ValueError(f"the lexicon's word {word!r} has no phones")
    return _gathered(entries)


def words_of(text: str, known: Container[str]) -> list[str]:
    """The words of a transcript, without the punctuation that is no part of a `known` word."""
    return [word for token in normalised(text).split() for word in _words_in(token, known)]


def _words_in(token: str, known: Container[str]) -> list[str]:
    if token in known:
        return [token]
    letters = [place for place, character in enumerate(token) if not _is_mark(character)]
    if not letters:
        return []
    start, end = letters[0], letters[-1] + 1
    # One mark on either side may belong to the word: 'em, mr., [noise].
    before, after = max(start - 1, 0), end + 1
    bare = token[start:end]
    for spelling in (token[before:after], token[before:end], token[start:after], bare):
        if spelling in known:
            return [spelling]
    if token[before:start] + token[end:after] in ("[]", "{}"):
        # A tag such as [laughter] is not that word spoken.
        return [token[before:after]]
    parts = _parts(bare)
    if len(parts) == 1:
        return [bare]
    return [word for part in parts for word in _words_in(part, known)]


def _parts(word: str) -> list[str]:
    """Cuts at hyphens and the like, but not at apostrophes, nor within a number such as 1,000."""
    characters = list(word)
    for place in range(1, len(word) - 1):
        in_a_number = word[place - 1].isdigit() and word[place + 1].isdigit()
        if _is_mark(word[place]) and word[place] != "'" and not in_a_number:
            characters[place] = " "
    return "".join(characters).split()


def _is_mark(character: str) -> bool:
    category = unicodedata.category(character)
    return (category[0] == "P" or category == "Cf") and character not in _SPOKEN_MARKS


def _lines(file: Iterable[str]) -> dict[int, str]:
    """The lines that hold an entry, by their numbers."""
    lines = {}
    for number, line in enumerate(file, 1):
        if "\0" in line:
            raise ValueError("the lexicon is not UTF-8 text; save it as that")
        text = (_COMMENT.sub("", line) if "#" in line or ";" in line else line).strip()
        if text.strip(',;"\t'):
            lines[number] = text
    if not lines:
        raise ValueError("the lexicon has no lines of the form WORD PHONE...")
    return lines


def _entries(lines: Mapping[int, str]) -> Iterator[tuple[str, list[str]]]:
    """Each line's word, and the fields after it."""
    separator = _csv_separator(lines.values())
    for number, text in lines.items():
        word, *cells = _cells(text, separator)
        if not cells:
            raise ValueError(f"line {number} is {text[:80]!r}, not WORD PHONE...")
        if len(cells) > 1:
            columns = [cell for cell in cells if not _is_number(cell)]
            if len(columns) > 1 and any(" " in cell for cell in columns):
                raise ValueError(f"line {number} is {text[:80]!r}; keep one column of phones")
        yield _VARIANT.sub("", word), " ".join(cells).split()


def _csv_separator(lines: Collection[str]) -> str | None:
    """The mark that follows most lines' words, in a lexicon that a spreadsheet saved."""
    for mark in ",;":
        if 2 * sum(mark in line and mark in line.split()[0] for line in lines) > len(lines):
            return mark
    return None


def _cells(text: str, separator: str | None) -> list[str]:
    """The word and what follows, in the line's own columns. None is empty."""
    if separator:
        cells = next(csv.reader([text], delimiter=separator))
    elif "\t" in text:
        # Before a tab, an entry such as "new york" may have spaces of its own.
        cells = text.split("\t")
        # A lone quotation mark may be part of a word, or X-SAMPA's stress.
        if text[0] == text[-1] == '"':
            cells = [cell.strip('"') for cell in cells]
    else:
        return text.split(None, 1)
    return [cell for cell in map(str.strip, cells) if cell] or [text]


def _is_number(field: str) -> bool:
    return field == "1" or _is_probability(field)


def _is_probability(field: str) -> bool:
    return bool(_PROBABILITY.fullmatch(field))


def _phones(fields: list[str]) -> Pronunciation:
    first = 0
    while first < len(fields) - 1 and _is_probability(fields[first]):
        first += 1
    return tuple(fields[first:])


def _gathered(entries: Iterable[tuple[str, Pronunciation]]) -> Lexicon:
    lexicon: Lexicon = {}
    for word, phones in entries:
        known = lexicon.setdefault(normalised(word), [])
        if phones not in known:
            known.append(phones)
    return lexicon
