"""`gmmrs sample`."""

from collections.abc import Iterator
from typing import Any

import click

from .common import check_output, load_gmm
from .output import BATCH_VALUES, output_options, write_table

# Odd, and far from any seed that people type, so that no two blocks of any runs share a seed.
_SEED_STEP = 0x1E3779B97F4A7C15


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
    from .._base.arrays import as_seed

    if output:
        check_output(output, [model])
    gmm, first_seed = load_gmm(model), as_seed(seed)
    step = max(1, BATCH_VALUES // gmm.n_features)

    def blocks() -> Iterator[tuple[None, Any]]:
        for index, start in enumerate(range(0, max(n_rows, 1), step)):
            block_seed = (first_seed + index * _SEED_STEP) % 2**63
            yield None, gmm.sample(min(step, n_rows - start), block_seed)

    header = gmm.feature_names or [f"x{column}" for column in range(gmm.n_features)]
    write_table(blocks(), header, output, format)
