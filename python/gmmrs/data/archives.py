"""Kaldi's feature archives."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from ..formats.kaldi.archives import read_features
from .batches import Batch, Origin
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
        for key, matrix in read_features(self.specifier, allow_commands=self.allow_commands):
            rows, names, kept = pick(matrix, choice)
            yield Origin(key, f"{self.specifier}: utterance {key}").batch(rows, 0, names, kept)
