"""Objects as plain values, which is how they are saved and pickled."""

import os
from typing import Any, NamedTuple, Self, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


class Record(NamedTuple):
    """An object as plain values: fields that JSON can hold, and named arrays."""

    fields: dict[str, Any]
    arrays: dict[str, Any]


class Saveable:
    """Gives `save` and pickling to a class that converts to and from a `Record`.

    The class must also be listed in `formats.native.KINDS`.
    """

    def _to_record(self) -> Record:
        raise NotImplementedError

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        raise NotImplementedError

    def save(self, path: PathLike, format: str = "gmmrs", **options: Any) -> None:
        """Writes a file that `load` reads. A failure leaves an existing file as it was."""
        from ..io import save

        save(self, path, format, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_record, (self._to_record(),)
