"""`gmmrs hmm`."""

from collections.abc import Iterator
from typing import Any

import click

import gmmrs

from .._base.errors import about
from ..formats.lists import read_transcripts
from .common import check_output, data_options, load_as, model_output_option
from .output import output_option, write_lines

_text = click.option("--text", metavar="FILE", required=True, help="Lines of UTTERANCE UNIT...")


@click.group()
def hmm() -> None:
    """Train and use left-to-right GMM-HMMs.

    \b
    Examples:
      gmmrs hmm train scp:train.scp --text text -o digits.gmm
      gmmrs hmm classify digits.gmm scp:test.scp
      gmmrs hmm align digits.gmm scp:train.scp --text text
    """


@hmm.command()
@click.argument("data", nargs=-1, required=True)
@_text
@model_output_option
@click.option("--states", default=5, show_default=True, help="The states of each unit.")
@click.option("--components", default=4, show_default=True, help="The most Gaussians in a state.")
@click.option("--iterations", default=4, show_default=True, help="Alignments at each size.")
@click.option("--seed", default=0, show_default=True)
@data_options
def train(
    data: tuple[str, ...], text: str, output: str, reading: dict[str, Any], **settings: Any
) -> None:
    """Train a model for each unit in the transcripts of DATA."""
    check_output(output, [*data, text])
    utterances = gmmrs.Dataset(data, **reading)
    gmmrs.GmmHmm.train(utterances, read_transcripts(text), **settings).save(output)


@hmm.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@output_option
@data_options
def classify(
    model: str, data: tuple[str, ...], output: str | None, reading: dict[str, Any]
) -> None:
    """Print UTTERANCE UNIT, with the most likely unit of each utterance in DATA."""
    if output:
        check_output(output, [model, *data])
    recogniser = load_as(gmmrs.GmmHmm, model)
    lines = (
        f"{name} {recogniser.units[best]}"
        for names, scores in recogniser.score_batches(gmmrs.Dataset(data, **reading))
        for name, best in zip(names, scores.argmax(axis=1), strict=True)
    )
    write_lines(lines, output)


@hmm.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@_text
@click.option("--per-frame", is_flag=True, help="Print UTTERANCE and each frame's state instead.")
@output_option
@data_options
def align(
    model: str,
    data: tuple[str, ...],
    text: str,
    per_frame: bool,
    output: str | None,
    reading: dict[str, Any],
) -> None:
    """Print UTTERANCE FIRST-FRAME FRAMES UNIT for each unit of each transcript."""
    if output:
        check_output(output, [model, *data, text])
    aligner = load_as(gmmrs.GmmHmm, model)
    transcripts = read_transcripts(text)

    def lines() -> Iterator[str]:
        for name, frames in gmmrs.Dataset(data, **reading).utterances(aligner):
            with about(f"utterance {name}"):
                if name not in transcripts:
                    raise ValueError(f"{text} has no transcript for it")
                if per_frame:
                    path = aligner.align(frames, transcripts[name])
                    yield " ".join([name, *map(str, path.tolist())])
                    continue
            [segments] = aligner.segments({name: frames}, [transcripts[name]])
            for unit, _, start, end in segments:
                yield f"{name} {start} {end - start} {unit}"

    write_lines(lines(), output)
