"""SPTK's command lines: GNU getopt, and options that take a list of numbers."""

import getopt
import math
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

_INTEGER = re.compile(r"\s*[+-]?[0-9]+")
_DECIMAL = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"\s*[+-]?0x([0-9a-f]+\.?[0-9a-f]*)(p[+-]?[0-9]{1,3})?", re.IGNORECASE)


class Number(NamedTuple):
    """Reads a word as a number of at least `least`."""

    whole: bool
    least: float = -math.inf
    add: int = 0

    def spells(self, word: str) -> bool:
        patterns = [_INTEGER] if self.whole else [_DECIMAL, _HEXADECIMAL]
        return any(pattern.fullmatch(word) for pattern in patterns)

    def __call__(self, word: str) -> Any:
        if not self.spells(word):
            raise ValueError(f"must be {'an integer' if self.whole else 'a number'}, not {word!r}")
        value = float.fromhex(word) if "x" in word.lower() else float(word)
        if not (-(2**31) <= value < 2**31 if self.whole else math.isfinite(value)):
            raise ValueError(f"is out of range: {word}")
        if value < self.least:
            least = "above 0" if 0 < self.least < 1 else f"at least {self.least}"
            raise ValueError(f"must be {least}, not {word}")
        return int(value) + self.add if self.whole else value


class Option(NamedTuple):
    name: str
    """The setting that it gives. Several options may give one."""
    help: str
    read: Number | type[str] | None = None
    """`None` for a switch."""
    default: Any = None
    extra_words: float = 0
    """How many more numbers it takes, if they follow. Its value is then a list."""


class Program(NamedTuple):
    summary: str
    operands: str
    """An optional one is in brackets."""
    options: Mapping[str, Option]


def usage(name: str, program: Program) -> str:
    lines = [
        f"{name} - {program.summary}",
        "",
        f"usage: {name} [options] {program.operands} > stdout",
        "",
    ]
    for flag, option in program.options.items():
        default = f" [{option.default}]" if option.default else ""
        value = " x ..." if option.extra_words else " x"
        shown = f"-{flag}" if option.read is None else f"-{flag}{value}"
        lines.append(f"  {shown:10} {option.help}{default}")
    return "\n".join([*lines, f"  {'-h':10} show this help"])


def parse(program: Program, arguments: list[str]) -> SimpleNamespace | None:
    """The settings, with `given` holding each (flag, value) in order. `None` asks for help."""
    options = program.options
    letters = "".join(f + ":" * bool(o.read) for f, o in options.items() if len(f) == 1)
    words = [f"{flag}=" for flag in options if len(flag) > 1]
    found, operands = getopt.gnu_getopt(_joined(options, arguments), letters + "h", words)
    if ("-h", "") in found:
        return None
    given = [
        (flag.lstrip("-"), _value(flag, options[flag.lstrip("-")], text)) for flag, text in found
    ]
    names = program.operands.split()
    if not len(names) - 1 <= len(operands) <= len(names):
        raise ValueError(f"expected the operands {program.operands}, but found {len(operands)}")
    settings = {option.name: option.default for option in reversed(list(options.values()))}
    settings |= {options[flag].name: value for flag, value in given}
    settings |= {
        name.strip("[]"): word for name, word in zip(names, [*operands, None], strict=False)
    }
    return SimpleNamespace(given=given, **settings)


def _value(flag: str, option: Option, text: str) -> Any:
    try:
        if option.read is None:
            return True
        values = [option.read(word) for word in text.split("\0")]
        return values if option.extra_words else values[0]
    except (ValueError, OverflowError) as error:
        raise ValueError(f"the argument for the {flag} option {error}") from None


def _joined(options: Mapping[str, Option], arguments: list[str]) -> list[str]:
    """The arguments as getopt takes them: each list in one word, and long options with `--`."""
    done: list[str] = []
    waiting = arguments[::-1]
    while waiting and waiting[-1] != "--":
        word = waiting.pop()
        long = re.fullmatch(r"--?(\w\w+)(=.*)?", word)
        if long and long[1] in options:
            done.append("--" + word.lstrip("-"))
            option = options[long[1]]
            attached = long[2]
        elif word.startswith("--"):
            # getopt would take an abbreviation, which SPTK does not.
            raise getopt.GetoptError(f"option {word} not recognized")
        else:
            done.append(word)
            valued = [f for f in word[1:] if word[0] == "-" and f in options and options[f].read]
            if not valued:
                continue
            option = options[valued[0]]
            attached = word.partition(valued[0])[2]
        if waiting and not attached:
            done.append(waiting.pop())
        left = option.extra_words
        while (
            left and waiting and isinstance(option.read, Number) and option.read.spells(waiting[-1])
        ):
            done[-1] += "\0" + waiting.pop()
            left -= 1
    return done + waiting[::-1]
