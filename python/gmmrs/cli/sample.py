"""`gmmrs sample`."""

import click

from .common import batch_seeds, check_output, column_names, load_gmm
from .output import BATCH_VALUES, output_options, write_table


@click.command()
@click.argument("model")
@click.option("-n", "--n-rows", type=click.IntRange(0), required=True, help="How many rows.")
@click.option("--seed", type=int, help="[default: different rows each time]")
@output_options
def sample(model: str, n_rows: int, seed: int | None, output: str | None, format: str) -> None:
    """Draw rows from MODEL.

    \b
    Example:
      gmmrs sample ubm.gmm -n 1000 --seed 0 -o rows.npy
    """
    if output:
        check_output(output, [model])
    gmm = load_gmm(model)
    step = max(1, BATCH_VALUES // gmm.n_features)
    sizes = (min(step, n_rows - start) for start in range(0, max(n_rows, 1), step))
    seeds = batch_seeds(seed)
    batches = ((None, gmm.sample(size, next(seeds))) for size in sizes)
    write_table(batches, column_names(gmm), output, format)
