"""The table of subcommands. Each is imported only when it is run or listed."""

import sys
import warnings
from importlib import import_module

import click

import gmmrs

# Each command's name, in the order of the help, and the module that defines it under that name.
COMMANDS = {
    "demo": "demo",
    "train": "train",
    "adapt": "adapt",
    "score": "score",
    "predict": "score",
    "impute": "impute",
    "sample": "sample",
    "align": "align",
    "enroll": "verify",
    "verify": "verify",
    "hmm": "hmm",
    "info": "info",
    "plot": "plot",
    "convert": "convert",
    "sptk": "suites",
    "kaldi": "suites",
    "shims": "suites",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f".{COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gmmrs.__version__, message="gmmrs %(version)s")
def group() -> None:
    """Fast Gaussian mixture models.

    \b
    Examples:
      gmmrs demo
      gmmrs train train.npy -k 256 -o ubm.gmm
      gmmrs score ubm.gmm test.npy
    """


def run(arguments: list[str]) -> int:
    """Runs a subcommand, and leaves all but usage errors to the caller."""
    warnings.showwarning = _show_warning
    try:
        with group.make_context("gmmrs", arguments or ["--help"]) as context:
            group.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        print(f"gmmrs: error: {error.format_message()}", file=sys.stderr)
        return error.exit_code
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"gmmrs: warning: {message}", file=sys.stderr)
