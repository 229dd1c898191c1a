"""Saving a fit after each iteration, and going on from there."""

import os
from pathlib import Path

import numpy as np

from .._base.arrays import Doubles
from .._base.atomic import check_writable, replacing
from .._base.errors import about
from .._base.records import PathLike, Record
from ..formats import native
from ..models.gmm import Gmm
from .passes import Source
from .settings import Settings


class Checkpoint:
    """A model file of the latest iteration, which also holds a fit's earlier sizes and restarts."""

    def __init__(
        self, path: PathLike, settings: Settings, source: Source, held_out: Source | None
    ) -> None:
        check_writable(path)
        self._path = path
        self._max_iter = settings.max_iter
        self._fit = {
            "settings": settings.fingerprint(),
            "data": source.fingerprint(),
            "column names": list(source.feature_names or ()),
            "held-out data": held_out and held_out.fingerprint(),
        }
        self.momentum: Doubles = np.empty(0)
        """The memory of the latest attempt's accelerator."""
        # An empty file, such as mktemp makes, holds nothing to lose.
        self.attempts = self._read() if os.path.exists(path) and os.path.getsize(path) else []
        """The latest model of each size and restart so far."""

    def save(self, gmm: Gmm, momentum: Doubles) -> None:
        if self.attempts and gmm.history and gmm.history.n_iter > 1:
            self.attempts.pop()
        self.attempts.append(gmm)
        *earlier, (fields, arrays) = (attempt._to_record() for attempt in self.attempts)
        fields["checkpoint"] = {**self._fit, "earlier": [record.fields for record in earlier]}
        arrays["momentum"] = momentum
        for index, record in enumerate(earlier):
            arrays |= {f"{index}/{name}": array for name, array in record.arrays.items()}
        with replacing(self._path) as file:
            file.write(native.encode_record(type(gmm).__name__, Record(fields, arrays)))

    def _read(self) -> list[Gmm]:
        with about(f"the checkpoint {os.fspath(self._path)}"), native.malformed("checkpoint"):
            _, latest = native.decode_record(Path(self._path).read_bytes())
            if "checkpoint" not in latest.fields:
                raise ValueError("it is another kind of file; remove it, or give another name")
            saved = latest.fields["checkpoint"]
            for part, value in self._fit.items():
                if saved[part] != value:
                    raise ValueError(f"it is from a fit with other {part}; remove it to start anew")
            records = [
                Record(fields, {name: latest.arrays[f"{index}/{name}"] for name in Gmm._ARRAYS})
                for index, fields in enumerate(saved["earlier"])
            ]
            self.momentum = np.array(latest.arrays["momentum"])
            attempts = [Gmm._from_record(record) for record in [*records, latest]]
            # The limit on iterations may change, but only to one that the fit has not yet passed.
            if any(gmm.history and gmm.history.n_iter > self._max_iter for gmm in attempts):
                raise ValueError("its fit is past max_iter already; remove it to start anew")
            return attempts
