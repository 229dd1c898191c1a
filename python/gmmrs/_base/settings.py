"""The base of frozen dataclasses that hold settings, and check them when they are built."""

from dataclasses import fields
from typing import Any, SupportsFloat

import numpy as np

from .records import NamedFields


class Checked(NamedFields):
    def _set(self, name: str, value: object) -> None:
        """Replaces a value by its checked form, which `__post_init__` alone may do."""
        object.__setattr__(self, name, value)

    def _convert_numbers(self) -> None:
        """Converts the fields that are annotated, in postponed form, as a float or a bool."""
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if value is None and str(field.type).endswith("| None"):
                continue
            if field.type in ("float", "float | None"):
                self._set(field.name, _as_float(value, field.name))
            elif field.type in ("bool", "bool | None"):
                self._set(field.name, bool(value))


def _as_float(value: Any, name: str) -> float:
    if np.ndim(value) or not isinstance(value, SupportsFloat):
        raise ValueError(f"{name} must be a number, not {value!r}")
    return float(value)
