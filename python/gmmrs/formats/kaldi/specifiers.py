"""Table specifiers, such as `ark,s,cs:gunzip -c ali.gz |` and `ark,scp:feats.ark,feats.scp`."""

import re
from typing import NamedTuple

_READ_OPTIONS = frozenset(
    ["ark", "scp", "s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg", "t", "b"]
)
_WRITE_OPTIONS = frozenset(["ark", "scp", "t", "b", "f", "nf", "p"])
_SPECIFIER = re.compile(r"(?:[a-z]{1,3},\s*)*(?:ark|scp)(?:,\s*[a-z]+)*:")


class Specifier(NamedTuple):
    options: frozenset[str]
    name: str

    @property
    def outputs(self) -> list[str]:
        """The archive that is written, and then its index if it has one."""
        return self.name.split(",", 1) if {"ark", "scp"} <= self.options else [self.name]


def is_specifier(text: str) -> bool:
    """Whether `text` names a Kaldi table rather than a file."""
    return _SPECIFIER.match(text) is not None


def for_reading(text: str) -> Specifier:
    specifier = _parse(text, _READ_OPTIONS)
    if {"ark", "scp"} <= specifier.options:
        raise ValueError(f"'{text}': a table is read from either 'ark' or 'scp', not both")
    return specifier


def for_writing(text: str) -> Specifier:
    specifier = _parse(text, _WRITE_OPTIONS)
    if {"ark", "scp"} <= specifier.options and (
        "," not in specifier.name or text.index("scp") < text.index("ark")
    ):
        raise ValueError(f"'{text}': write an archive and its index as 'ark,scp:ARCHIVE,INDEX'")
    return specifier


def _parse(text: str, known: frozenset[str]) -> Specifier:
    if not is_specifier(text):
        raise ValueError(
            f"'{text}' is not a table specifier; it should start with 'ark:' or 'scp:'"
        )
    prefix, _, name = text.partition(":")
    options: set[str] = set()
    for option in map(str.strip, prefix.split(",")):
        if option not in known:
            raise ValueError(f"'{text}' has the unknown option '{option}'")
        options.discard("t" if option == "b" else option.removeprefix("n"))
        options.add(option)
    return Specifier(frozenset(options), name.strip())
