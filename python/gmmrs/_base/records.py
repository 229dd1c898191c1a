"""Objects as plain values, which is how they are saved, pickled and passed to the core."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, get_args, get_origin

from . import upward

PathLike: TypeAlias = str | os.PathLike[str]

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Makes pickles name the class as `gmmrs.Name`, which outlives any move of its file."""
    cls.__module__ = "gmmrs"
    return cls


class Record(NamedTuple):
    """An object as plain values: fields that JSON can hold, and named arrays."""

    fields: dict[str, Any]
    arrays: dict[str, Any]


class Saveable:
    """Gives `save` and pickling to a class that converts to and from a `Record`.

    The class must also be listed in `formats.native.KINDS`, and be exported by `gmmrs`.
    """

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("gmmrs."):
            public(cls)

    def _to_record(self) -> Record:
        raise NotImplementedError

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        raise NotImplementedError

    def save(self, path: PathLike, format: str = "gmmrs", **options: Any) -> None:
        """Writes a file that `load` reads. A failure leaves an existing file as it was."""
        upward.save(self, path, format, options)

    def __getstate__(self) -> dict[str, Any]:
        record = self._to_record()
        # As in a file, so that the fields name no class.
        return {"fields": json.dumps(record.fields), "arrays": record.arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        record = Record(json.loads(state["fields"]), state["arrays"])
        vars(self).update(vars(self._from_record(record)))


class NamedFields:
    """The base of a dataclass that may gain fields: those that an old pickle lacks get defaults."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(**state)  # type: ignore[misc]


def to_plain(value: Any) -> Any:
    """A dataclass as a dict by name, for JSON. A dict becomes pairs, to keep its keys' type."""
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return [(to_plain(key), to_plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value


def from_plain(kind: Any, value: Any) -> Any:
    """The inverse of `to_plain`, led by the type `kind`. Fields left out get their defaults.

    `kind` is built from dataclasses, `list`, `dict`, `X | None`, and `bool`, `int`, `float` and
    `str`. Its annotations must be types, and not postponed as strings.
    """
    if is_dataclass(kind):
        kinds = {field.name: field.type for field in fields(kind)}
        given = {name: from_plain(kinds[name], item) for name, item in value.items()}
        return kind(**given)  # type: ignore[operator]
    inner = get_args(kind)
    if get_origin(kind) is list:
        return [from_plain(inner[0], item) for item in value]
    if get_origin(kind) is dict:
        return {from_plain(inner[0], key): from_plain(inner[1], item) for key, item in value}
    if type(None) in inner:
        return None if value is None else from_plain(inner[0], value)
    return kind(value)
