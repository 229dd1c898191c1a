"""Kaldi's command lines: `--name=value` options, and then the operands."""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

_BOOLEANS = {"": True, "true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_STANDARD = {"help": False, "verbose": 0, "print-args": True, "config": ""}

# The options that name a file or a table, with their roles.
_FILE_OPTIONS = {
    "config": "config",
    "gselect": "gselect",
    "weights": "weights",
    "write_likes": "likes-out",
    "write_occs": "occs-out",
}


class Role(NamedTuple):
    """A file or a table, and what it is to the program."""

    name: str
    holds: str
    is_output: bool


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

    def roles(self, operands: list[str], options: Mapping[str, Any]) -> list[Role]:
        labels = self.operands.split()
        labels += labels[-1:] * (len(operands) - len(labels))
        named = list(zip(operands, labels, strict=True))
        named += [(options[key], label) for key, label in _FILE_OPTIONS.items() if options.get(key)]
        return [Role(name, label.split("-")[0], label.endswith("-out")) for name, label in named]


def usage(name: str, program: Program) -> str:
    options = {**program.options, **_STANDARD}
    lines = [f"  --{option}={str(default).lower()}" for option, default in options.items()]
    head = f"Usage: {name} [options] {program.operands}"
    return "\n".join([program.summary, head, "", "Options, with their defaults:", *lines])


def parse(program: Program, arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Every option's value, under a name with underscores, and the operands."""
    words = list(takewhile(lambda word: word.startswith("--") and word != "--", arguments))
    operands = arguments[len(words) :]
    if operands[:1] == ["--"]:
        del operands[0]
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
    name = name.strip().lower().replace("_", "-")
    text = text.strip()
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
