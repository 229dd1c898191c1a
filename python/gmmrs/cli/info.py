"""`gmmrs info`."""

import click

import gmmrs


@click.command()
@click.argument("model")
def info(model: str) -> None:
    """Describe a saved model.

    \b
    Example:
      gmmrs info ubm.gmm
    """
    click.echo(repr(gmmrs.load(model)))
