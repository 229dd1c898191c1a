"""`gmmrs score` and `gmmrs predict`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

import gmmrs

from .common import check_output, data_options, load_gmm, missing_option
from .output import check_keep, keep_option, output_options, write_by_row, write_table

if TYPE_CHECKING:
    from ..data.batches import Batch


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("--per-utterance", is_flag=True, help="Print each utterance's name and mean instead.")
@keep_option
@output_options
@missing_option
@data_options
def score(model: str, data: tuple[str, ...], per_utterance: bool, **options: Any) -> None:
    """Print the log-likelihood of each row of DATA.

    \b
    Examples:
      gmmrs score ubm.gmm test.npy
      gmmrs score ubm.gmm scp:feats.scp --per-utterance -o scores.csv
    """
    if per_utterance and options["keep"]:
        raise click.UsageError("--keep copies a cell of each row, so it rules out --per-utterance")
    gmm, dataset = _open(model, data, options)
    method = partial(gmm.log_likelihood, missing=dataset.missing)
    batches = dataset.batches(gmm)
    if per_utterance:
        header = ["utterance", "mean_log_likelihood"]
        write_table(_means(method, batches), header, **options)
    else:
        write_by_row(method, batches, ["log_likelihood"], **options)


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("--posteriors", is_flag=True, help="Print every component's probability instead.")
@keep_option
@output_options
@missing_option
@data_options
def predict(model: str, data: tuple[str, ...], posteriors: bool, **options: Any) -> None:
    """Print the most probable component of each row of DATA.

    Components are counted from 0.

    \b
    Examples:
      gmmrs predict points.gmm points.csv --keep id -o labels.csv
      gmmrs predict ubm.gmm test.npy --posteriors -o posteriors.npy
    """
    gmm, dataset = _open(model, data, options)
    method: Callable[..., Any] = gmm.predict
    header = ["component"]
    if posteriors:
        method = gmm.posteriors
        header = [f"component_{k}" for k in range(gmm.n_components)]
    write_by_row(partial(method, missing=dataset.missing), dataset.batches(gmm), header, **options)


def _open(
    model: str, data: tuple[str, ...], options: dict[str, Any]
) -> tuple["gmmrs.Gmm", "gmmrs.Dataset"]:
    """Takes the options for reading out of `options`, and leaves those for writing."""
    keep = options.pop("keep")
    check_keep(keep, options["output"], options["format"])
    if options["output"]:
        check_output(options["output"], [model, *data])
    gmm = load_gmm(model)
    return gmm, gmmrs.Dataset(data, keep=keep, **options.pop("reading"))


def _means(
    method: Callable[[Any], Any], batches: Iterable["Batch"]
) -> Iterator[tuple[list[str], Any]]:
    """The mean score of each utterance, which may span several batches."""
    import numpy as np

    keys: list[str] = []
    sums: list[float] = []
    counts: list[int] = []
    for batch in batches:
        for span in batch.spans:
            if 0 in span.lengths:
                place = span.place_of(list(span.lengths).index(0))
                raise ValueError(f"{place}: there are no rows, and so no mean; leave it out")
        with batch.locating():
            scores = method(batch.rows)
        starts = np.cumsum([0, *batch.lengths[:-1]])
        totals = iter(np.add.reduceat(scores, starts, dtype=np.float64).tolist())
        for span in batch.spans:
            if span.start:
                sums[-1] += next(totals)
                counts[-1] += span.lengths[0]
            else:
                keys += span.keys
                sums += islice(totals, len(span.lengths))
                counts += list(span.lengths)
        # The last utterance may go on.
        yield keys[:-1], np.divide(sums[:-1], counts[:-1])
        del keys[:-1], sums[:-1], counts[:-1]
    yield keys, np.divide(sums, counts)
