"""Audio as data: each utterance's MFCCs, less their mean."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from .batches import Batch, Origin
from .columns import Choice
from .mfcc import Mfcc, subtract_mean, with_deltas
from .recordings import list_recordings


class Audio:
    """Sound files, folders of them and Kaldi data directories.

    The mean is the utterance's own, since the speaker of a trial is not known.
    """

    rereadable = False

    def __init__(self, names: Sequence[str], allow_commands: bool) -> None:
        self._place = names[0]
        self._recordings = list_recordings(names, allow_commands)

    @cached_property
    def settings(self) -> Mfcc:
        """Those for a model that is yet to be trained."""
        return Mfcc.suiting(self._recordings)

    @property
    def speakers(self) -> dict[str, str]:
        """The speaker of each utterance."""
        return {clip.name: clip.speaker for each in self._recordings for clip in each.clips}

    def batches(self, choice: Choice) -> Iterator[Batch]:
        settings = self.settings if choice.width is None else Mfcc.of_columns(choice.names)
        if settings is None:
            raise ValueError(
                f"{self._place} is audio, but the model was not trained on audio by gmmrs, so its "
                "features are not known; give features made as those that it was trained on"
            )
        if choice.columns or choice.exclude or choice.keep:
            raise ValueError(f"{self._place} is audio, which has no columns to choose among")
        columns = settings.columns
        for clip, cepstra in settings.read(self._recordings):
            place = f"utterance {clip.name}"
            if isinstance(cepstra, ValueError):
                raise ValueError(f"{place}: {cepstra}")
            subtract_mean([cepstra])
            yield Origin(clip.name, place).batch(with_deltas(cepstra.frames), 0, columns)
