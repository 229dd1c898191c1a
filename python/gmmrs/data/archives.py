"""Kaldi's feature archives."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from ..formats.kaldi.archives import read_batches
from .batches import Batch, Span
from .columns import Choice
from .frames import pick


@dataclass(frozen=True)
class Archive:
    specifier: str
    allow_commands: bool

    @property
    def rereadable(self) -> bool:
        # A command is run once: it may be slow, and need not give the same rows again.
        return not self.allow_commands and os.path.isfile(self.specifier.partition(":")[2])

    def batches(self, choice: Choice) -> Iterator[Batch]:
        place = f"{self.specifier}: utterance"
        for found in read_batches(self.specifier, allow_commands=self.allow_commands):
            rows, names, kept = pick(found.rows, choice)
            span = Span(found.keys, found.lengths, place, place_needs_key=True)
            yield Batch(rows, [span], names, kept)
