"""Kaldi's command lines: `--name=value` options, and then the operands."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_BOOLEANS = {"": True, "true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_STANDARD = {"help": False, "verbose": 0, "print-args": True, "config": ""}


class Program(NamedTuple):
    summary: str
    function: str
    """Where it is in this package, as module.name."""
    operands: str
    options: Mapping[str, Any]
    """Each option's default, whose type is the option's."""
    full: bool = False

    def takes(self, count: int) -> bool:
        least = len(self.operands.split())
        return count == least or (count > least and self.operands.endswith("..."))


def usage(name: str, program: Program) -> str:
    options = {**program.options, **_STANDARD}
    lines = [f"  --{option}={str(default).lower()}" for option, default in options.items()]
    head = f"Usage: {name} [options] {program.operands}"
    return "\n".join([program.summary, head, "", "Options, with their defaults:", *lines])


def parse(program: Program, arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Every option's value, under a name with underscores, and the operands."""
    count = next(
        (i for i, word in enumerate(arguments) if word[:2] != "--" or word == "--"), len(arguments)
    )
    words, operands = arguments[:count], arguments[count + (arguments[count:][:1] == ["--"]) :]
    defaults = {**program.options, **_STANDARD}
    given = [_setting(word, defaults) for word in words]
    files = [value for name, value in given if name == "config" and value]
    configured = [_setting(word, defaults) for path in files for word in _read_config(path)]
    values = dict([*defaults.items(), *configured, *given])
    return {name.replace("-", "_"): value for name, value in values.items()}, operands


def _read_config(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig") as file:
        return [word for line in file if (word := line.partition("#")[0].strip())]


def _setting(word: str, defaults: Mapping[str, Any]) -> tuple[str, Any]:
    name, equals, text = word[2:].partition("=")
    name, text = name.strip().lower().replace("_", "-"), text.strip()
    if not word.startswith("--") or name not in defaults:
        raise ValueError(f"Invalid option {word}; --help lists the options")
    kind = type(defaults[name])
    try:
        value = _BOOLEANS[text.lower()] if kind is bool else kind(text)
        if (kind is float and not math.isfinite(value)) or (kind is str and not equals):
            raise ValueError
    except (KeyError, ValueError):
        raise ValueError(
            f"Invalid option {word}; it takes a value of type {kind.__name__}"
        ) from None
    return name, value
