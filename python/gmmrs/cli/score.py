"""`gmmrs score` and `gmmrs predict`."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

import gmmrs

from .common import check_output, data_options, load_gmm
from .output import BLOCK_VALUES, output_options, write_table

if TYPE_CHECKING:
    from ..data.blocks import Batch


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("--per-utterance", is_flag=True, help="Print each utterance's name and mean instead.")
@output_options
@data_options
def score(model: str, data: tuple[str, ...], per_utterance: bool, **options: Any) -> None:
    """Print the log-likelihood of each row of DATA.

    \b
    Examples:
      gmmrs score ubm.gmm test.npy
      gmmrs score ubm.gmm scp:feats.scp --per-utterance -o scores.csv
    """
    gmm, batches = _open(model, data, options)
    if per_utterance:
        header = ["utterance", "mean_log_likelihood"]
        write_table(_means(gmm.log_likelihood, batches), header, **options)
    else:
        write_table(_by_row(gmm.log_likelihood, batches), ["log_likelihood"], **options)


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("--posteriors", is_flag=True, help="Print every component's probability instead.")
@output_options
@data_options
def predict(model: str, data: tuple[str, ...], posteriors: bool, **options: Any) -> None:
    """Print the most probable component of each row of DATA, counted from 0.

    \b
    Examples:
      gmmrs predict points.gmm points.csv -o labels.csv
      gmmrs predict ubm.gmm test.npy --posteriors -o posteriors.npy
    """
    gmm, batches = _open(model, data, options)
    if posteriors:
        header = [f"component_{k}" for k in range(gmm.n_components)]
        write_table(_by_row(gmm.posteriors, batches, len(header)), header, **options)
    else:
        write_table(_by_row(gmm.predict, batches), ["component"], **options)


def _open(
    model: str, data: tuple[str, ...], options: dict[str, Any]
) -> tuple["gmmrs.Gmm", Iterable["Batch"]]:
    if options["output"]:
        check_output(options["output"], [model, *data])
    gmm = load_gmm(model)
    return gmm, gmmrs.Dataset(data, **options.pop("reading"))._batches(gmm)


def _by_row(
    method: Callable[[Any], Any], batches: Iterable["Batch"], width: int = 1
) -> Iterator[tuple[None, Any]]:
    step = max(1, BLOCK_VALUES // width)
    for batch in batches:
        for start in range(0, len(batch.rows), step):
            with batch.locating(start):
                yield None, method(batch.rows[start : start + step])


def _means(
    method: Callable[[Any], Any], batches: Iterable["Batch"]
) -> Iterator[tuple[list[str], Any]]:
    """The mean score of each utterance, which may span several batches."""
    import numpy as np

    keys: list[str] = []
    sums: list[float] = []
    counts: list[int] = []
    for batch in batches:
        lengths = [length for _, length in batch.spans]
        if 0 in lengths:
            place = batch.spans[lengths.index(0)][0].place
            raise ValueError(f"{place}: there are no rows, and so no mean; leave it out")
        with batch.locating():
            scores = method(batch.rows)
        totals = np.add.reduceat(scores, np.cumsum([0, *lengths[:-1]]), dtype=np.float64).tolist()
        for (origin, length), total in zip(batch.spans, totals, strict=True):
            if origin.start == 0:
                keys.append(origin.key)
                sums.append(0.0)
                counts.append(0)
            sums[-1] += total
            counts[-1] += length
        # The last utterance may go on.
        yield keys[:-1], np.divide(sums[:-1], counts[:-1])
        del keys[:-1], sums[:-1], counts[:-1]
    yield keys, np.divide(sums, counts)
