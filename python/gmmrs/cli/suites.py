"""`gmmrs shims`, and the help of `gmmrs sptk` and `gmmrs kaldi`, whose programs `main` runs."""

from pathlib import Path

import click

from ..compat import suite
from ..compat.shims import write_shims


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
@click.option(
    "--only",
    metavar="NAME",
    multiple=True,
    help="kaldi, sptk or one program, which then always runs gmmrs. Repeat it for more.",
)
@click.option("--all", "force", is_flag=True, help="Never hand over to the real Kaldi.")
def shims(folder: Path, only: tuple[str, ...], force: bool) -> None:
    """Write executables with SPTK's and Kaldi's names to DIR.

    Kaldi's brief programs, such as gmm-est, cannot repay Python's start-up. Their shims run the
    real program if there is one on PATH.

    \b
    Examples:
      gmmrs shims ~/gmmrs-bin && export PATH=~/gmmrs-bin:$PATH
      gmmrs shims ~/gmmrs-bin --only gmm-gselect --only gmm-acc-stats-ali
    """
    names = write_shims(folder, [name for each in only for name in each.split(",")], force)
    click.echo(f"wrote {len(names)} programs; put {folder.resolve()} first on PATH", err=True)
