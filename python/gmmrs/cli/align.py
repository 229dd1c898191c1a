"""`gmmrs align`."""

import os
from typing import Any

import click

import gmmrs

from .._base.atomic import check_writable
from .common import check_output, load_as, was_given
from .output import write_lines


@click.command()
@click.argument("corpus")
@click.option("--lexicon", metavar="FILE", required=True, help="Lines of WORD PHONE...")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A CTM file, or a folder for TextGrids.  [default: standard output]",
)
@click.option(
    "--format",
    type=click.Choice(["ctm", "textgrid"], case_sensitive=False),
    help="[default: textgrid if PATH is a folder, or ends in / or .TextGrid; else ctm]",
)
@click.option("--phones", is_flag=True, help="List phones in the CTM. A TextGrid has both.")
@click.option("--model", metavar="FILE", help="Align with this saved model, and train none.")
@click.option("--save-model", metavar="FILE", help="Save the model that is trained.")
@click.option("--states", default=3, show_default=True, help="The states of each phone.")
@click.option("--components", default=8, show_default=True, help="The most Gaussians in a state.")
@click.option("--iterations", default=4, show_default=True, help="Alignments at each size.")
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--skip-unknown", is_flag=True, help="Skip utterances with words that the lexicon lacks."
)
@click.option(
    "--keep-misfits", is_flag=True, help="Keep utterances that do not sound like their transcripts."
)
@click.option("--allow-commands", is_flag=True, help="Run the shell commands in a wav.scp.")
@click.option(
    "--progress/--no-progress", default=None, help="Show progress.  [default: on a terminal]"
)
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary.")
def align(
    corpus: str,
    lexicon: str,
    output: str | None,
    format: str | None,
    phones: bool,
    model: str | None,
    save_model: str | None,
    skip_unknown: bool,
    keep_misfits: bool,
    allow_commands: bool,
    progress: bool | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Find the times of the words and phones in CORPUS.

    CORPUS is a folder of audio, with a .lab or .txt transcript beside each file and a subfolder for
    each speaker, or a Kaldi data directory. Models of the phones are trained on it, unless --model
    gives some. An utterance that cannot be aligned is named and skipped.

    \b
    Examples:
      gmmrs align corpus --lexicon lexicon.txt -o words.ctm
      gmmrs align corpus --lexicon lexicon.txt -o textgrids/ --save-model phones.gmm
      gmmrs align talk.wav --lexicon lexicon.txt --model phones.gmm -o talk.TextGrid
    """
    from ..speech.label_files import ctm

    _check_options(model, save_model, output, settings)
    as_textgrids = _wants_textgrids(output, format)
    progress = False if quiet else progress
    aligner = load_as(gmmrs.Aligner, model, "model from align --save-model") if model else None
    speech = gmmrs.Corpus(corpus, lexicon, skip_unknown=skip_unknown, allow_commands=allow_commands)
    inputs = [lexicon, model, corpus]
    if output and as_textgrids:
        _check_textgrids(output, len(speech.recordings))
    elif output and output != "-":
        check_output(output, inputs)
    if save_model:
        check_output(save_model, inputs)

    if aligner is None:
        aligner = gmmrs.Aligner.train(speech, progress=progress, **settings)
    if save_model:
        aligner.save(save_model)
    alignments = aligner.align(speech, keep_misfits=keep_misfits, progress=progress)
    if output and as_textgrids:
        gmmrs.write_textgrids(alignments, output)
    else:
        write_lines(ctm(alignments, phones=phones), output)
    if not quiet:
        words = sum(len(alignment.words) for alignment in alignments)
        skipped = f"; skipped {len(speech.skipped)}" if speech.skipped else ""
        click.echo(f"aligned {words} words in {len(alignments)} utterances{skipped}", err=True)


def _check_options(
    model: str | None, save_model: str | None, output: str | None, settings: dict[str, Any]
) -> None:
    for name in [*settings, "save_model"]:
        if model and was_given(name):
            option = name.replace("_", "-")
            raise click.UsageError(f"--{option} is for training, and --model trains nothing")
    if save_model and output and os.path.realpath(save_model) == os.path.realpath(output):
        raise click.UsageError("--save-model and -o need different files")


def _wants_textgrids(output: str | None, format: str | None) -> bool:
    if output in (None, "-"):
        if format == "textgrid":
            raise click.UsageError("TextGrids need a folder: give one with -o")
        return False
    if format:
        return format == "textgrid"
    return os.path.isdir(output) or output.lower().endswith((os.sep, ".textgrid"))


def _check_textgrids(output: str, recordings: int) -> None:
    """Refuses, before any work is done, a place where the TextGrids cannot go."""
    from ..speech.label_files import check_textgrid_path, names_a_textgrid

    check_textgrid_path(output, recordings)
    if names_a_textgrid(output):
        check_writable(output)
    else:
        os.makedirs(output, exist_ok=True)
        check_writable(os.path.join(output, "any.TextGrid"))
