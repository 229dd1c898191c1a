"""`gmmrs impute`."""

from contextlib import ExitStack
from typing import Any

import click

import gmmrs

from .common import batch_seeds, check_output, column_names, data_options, load_gmm
from .output import check_keep, keep_option, opened, output_options, write_by_row


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--draw", is_flag=True, help="Draw each value at random, for multiple imputation.")
@click.option("--seed", type=int, help="[default: different draws each time]")
# It goes without saying here, but people repeat the options that they trained with.
@click.option("--missing", is_flag=True, hidden=True, expose_value=False)
@keep_option
@output_options
@data_options
def impute(
    model: str,
    data: str,
    reading: dict[str, Any],
    draw: bool,
    seed: int | None,
    keep: list[str] | None,
    output: str | None,
    format: str | None,
) -> None:
    """Fill the missing cells of DATA from MODEL.

    Each gets its expected value, given the rest of its row. A table is copied as it was written,
    with only its holes changed, and so is a Parquet file to one named *.parquet. Any other data,
    or with --format or --keep, gives the model's columns.

    \b
    Example:
      gmmrs train survey.csv --exclude id --missing -k 1:6 --covariance full -o survey.gmm
      gmmrs impute survey.gmm survey.csv -o filled.csv
    """
    if seed is not None and not draw:
        raise click.UsageError("--seed is for --draw")
    if output:
        check_output(output, [model, data])
    gmm = load_gmm(model)
    dataset = gmmrs.Dataset(data, keep=keep, missing=True, **reading)
    seeds = batch_seeds(seed)

    def fill(rows: Any) -> Any:
        return gmm.impute(rows, draw=True, seed=next(seeds)) if draw else gmm.impute(rows)

    if not (format or keep) and dataset.table_format() == _table_format_of(output):
        with ExitStack() as stack:
            file: Any = stack.enter_context(opened(output))
            if output and output.lower().endswith(".gz"):
                import gzip

                file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
            dataset.write_filled(file, fill, gmm)
    else:
        check_keep(keep, output, format)
        write_by_row(fill, dataset.batches(gmm), column_names(gmm), output=output, format=format)


def _table_format_of(output: str | None) -> str:
    suffix = (output or "").rpartition(".")[2].lower()
    return suffix if suffix in ("npy", "npz", "parquet", "xlsx", "ark") else "text"
