"""Executables with the other projects' names, which run our programs or hand over to theirs."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from .._base.atomic import replacing
from . import SUITES, suite
from .kaldi.catalogue import BRIEF

_SHELL = "#!/bin/sh"
_MARK = "# Written by gmmrs shims."

# Shell built-ins alone, since the point is to start nothing but the real program.
_HAND_OVER = """\
hand_over() {{
  set -f; IFS=:
  for gmmrs_folder in $PATH; do
    gmmrs_real=${{gmmrs_folder:-.}}/{name}
    [ -f "$gmmrs_real" ] && [ -x "$gmmrs_real" ] || continue
    is_shim <"$gmmrs_real" || exec "$gmmrs_real" "$@"
  done
}}
is_shim() {{
  read -r gmmrs_line && [ "$gmmrs_line" = '{shell}' ] &&
    read -r gmmrs_line && [ "$gmmrs_line" = '{mark}' ]
}}
{unless}hand_over "$@"
"""
# Kaldi would round to float32 the models and sums that we had to write in doubles.
# In text, those have more digits than a float32 ever needs.
_DOUBLES = "<(GCONSTS|OCCUPANCY)> DV|[1-9][0-9.]{13}"
_UNLESS_DOUBLES = f"""LC_ALL=C grep -Eqs -D skip '{_DOUBLES}' -- "$@" </dev/null || """


def write_shims(folder: Path, only: Sequence[str] = (), force: bool = False) -> list[str]:
    """Writes a shim for each program in `only`, which names suites or programs, or for all.

    That of a brief program hands over to the real one on PATH, unless the program is named in
    `only` or all are `force`d. Returns the names of the shims.
    """
    homes = {name: home for home in SUITES for name in suite(home).PROGRAMS}
    if unknown := [name for name in only if name not in homes and name not in SUITES]:
        raise ValueError(
            f"there is no program {unknown[0]!r}; `gmmrs kaldi` and `gmmrs sptk` list them"
        )
    names = [name for name, home in homes.items() if not only or name in only or home in only]
    for path in (folder / name for name in names):
        if path.is_symlink() or (path.exists() and not _is_shim(path)):
            raise ValueError(
                f"{path} was not written by gmmrs shims; remove it, or use another DIR"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        hands_over = name in BRIEF and not force and name not in only
        with replacing(folder / name, sync=False) as file:
            file.write(_script(homes[name], name, hands_over).encode(errors="surrogateescape"))
        (folder / name).chmod(0o755)
    return names


def _script(home: str, name: str, hands_over: bool) -> str:
    script = f"{_SHELL}\n{_MARK}\n"
    if hands_over:
        # With the default shims, only Kaldi writes acoustic models, so their calls need no search.
        unless = _UNLESS_DOUBLES if "-global-" in name else ""
        script += _HAND_OVER.format(name=name, shell=_SHELL, mark=_MARK, unless=unless)
    # -P keeps modules in a recipe's folder from being imported in place of ours.
    command = shlex.join([sys.executable, "-P", "-m", "gmmrs", home, name])
    return f'{script}exec {command} "$@"\n'


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    head = f"{_SHELL}\n{_MARK}\n".encode()
    with path.open("rb") as file:
        return file.read(len(head)) == head
