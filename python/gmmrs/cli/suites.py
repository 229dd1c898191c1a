"""`gmmrs shims`, and the help of `gmmrs sptk` and `gmmrs kaldi`, whose programs `main` runs."""

import shlex
import sys
from pathlib import Path

import click

from .._base.atomic import replacing
from ..compat import SUITES, suite

_MARK = b"#!/bin/sh\n# Written by gmmrs shims.\n"


def _list_programs(name: str, program: str | None) -> None:
    if program is not None:
        raise click.UsageError(f"there is no program {program!r}; `gmmrs {name}` lists them")
    programs = suite(name).PROGRAMS
    width = max(map(len, programs))
    click.echo("\n".join(f"{key:{width}}  {each.summary}" for key, each in programs.items()))


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.argument("program", required=False)
def sptk(program: str | None) -> None:
    """Run one of SPTK's programs, or list them.

    \b
    Example:
      gmmrs sptk gmm -l 10 -k 8 < data.d > model.gmm
    """
    _list_programs("sptk", program)


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.argument("program", required=False)
def kaldi(program: str | None) -> None:
    """Run one of Kaldi's programs, or list them.

    \b
    Example:
      gmmrs kaldi gmm-global-acc-stats 0.dubm scp:feats.scp 0.acc
    """
    _list_programs("kaldi", program)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--only", type=click.Choice(SUITES), help="[default: both]")
def shims(folder: Path, only: str | None) -> None:
    """Write executables with SPTK's and Kaldi's names to DIR.

    \b
    Example:
      gmmrs shims ~/gmmrs-bin && export PATH=~/gmmrs-bin:$PATH
    """
    homes = {
        folder / p: name for name in ([only] if only else SUITES) for p in suite(name).PROGRAMS
    }
    for path in homes:
        if path.is_symlink() or (path.exists() and not _is_shim(path)):
            raise ValueError(
                f"{path} was not written by gmmrs shims; remove it, or use another DIR"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path, name in homes.items():
        # -P keeps modules in a recipe's folder from being imported in place of ours.
        command = shlex.join([sys.executable, "-P", "-m", "gmmrs", name, path.name])
        with replacing(path, sync=False) as file:
            file.write(_MARK + f'exec {command} "$@"\n'.encode(errors="surrogateescape"))
        path.chmod(0o755)
    click.echo(f"wrote {len(homes)} programs; put {folder.resolve()} first on PATH", err=True)


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK
