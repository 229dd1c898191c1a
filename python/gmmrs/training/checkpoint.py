"""Saving a fit after each iteration, and going on from there."""

import os
import zlib
from pathlib import Path

from .._base.atomic import check_writable, replacing
from .._base.errors import about
from .._base.records import PathLike, Record
from ..formats import native
from ..models.gmm import Gmm
from .passes import Source

# Rows whose values tell one data set from another.
_WITNESSES = 256


class Checkpoint:
    """A model file of the latest iteration, which also holds a fit's earlier sizes and restarts."""

    def __init__(self, path: PathLike, settings: str, source: Source) -> None:
        check_writable(path)
        parts = [part.tobytes() for part in source.sample(_WITNESSES, 0) if part is not None]
        data = zlib.crc32(b"".join(parts), source.n_rows % 2**32)
        self._path, self._fit = path, {"settings": zlib.crc32(settings.encode()), "data": data}
        # An empty file, such as mktemp makes, holds nothing to lose.
        self.attempts = self._read() if os.path.exists(path) and os.path.getsize(path) else []
        """The latest model of each size and restart so far."""

    def save(self, gmm: Gmm) -> None:
        if gmm.history and gmm.history.n_iter > 1:
            self.attempts.pop()
        self.attempts.append(gmm)
        *earlier, (fields, arrays) = (attempt._to_record() for attempt in self.attempts)
        fields["checkpoint"] = {**self._fit, "earlier": [record.fields for record in earlier]}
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
            return [Gmm._from_record(record) for record in [*records, latest]]
