"""A copy on disk of rows that are slow or impossible to read again."""

import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from .batches import Batch, read_ahead


class Spool:
    """Batches in a file that has no name, so that it goes with the process however that ends."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile(prefix="gmmrs-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._index = []
        for batch in batches:
            self._index.append((batch.rows.shape, batch.rows.dtype, batch.spans))
            try:
                self._file.write(np.ascontiguousarray(batch.rows).data)
                self._file.flush()
            except OSError as error:
                advice = "for a copy of the rows; set TMPDIR to a folder with room"
                raise OSError(
                    error.errno, f"{error.strerror} {advice}", tempfile.gettempdir()
                ) from None

    def batches(self) -> Iterator[Batch]:
        return read_ahead(self._read())

    def _read(self) -> Iterator[Batch]:
        self._file.seek(0)
        for shape, dtype, spans in self._index:
            rows = np.empty(shape, dtype)
            self._file.readinto(rows.data)
            yield Batch(rows, spans)
