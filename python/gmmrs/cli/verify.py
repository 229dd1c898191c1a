"""`gmmrs enroll` and `gmmrs verify`."""

from typing import Any

import click

import gmmrs

from ..formats.lists import read_trials, read_utt2spk
from .common import check_output, data_options, load_as, load_gmm
from .output import output_option, write_table


@click.command()
@click.argument("ubm")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--utt2spk",
    metavar="FILE",
    help="Lines of UTTERANCE SPEAKER.  [default: the speakers of a corpus; else each file]",
)
@click.option("--relevance", default=16.0, show_default=True, help="The relevance factor.")
@click.option(
    "--update",
    default="mw",
    metavar="PARTS",
    show_default=True,
    help="Which of the means and weights are adapted.",
)
@click.option("-o", "--output", metavar="VERIFIER", required=True, help="The file to write.")
@data_options
def enroll(
    ubm: str,
    data: tuple[str, ...],
    utt2spk: str | None,
    relevance: float,
    update: str,
    output: str,
    reading: dict[str, Any],
) -> None:
    """Adapt UBM to each speaker in DATA.

    DATA is features, or audio if UBM was trained on audio. In a folder of audio, each subfolder is
    a speaker.

    \b
    Examples:
      gmmrs enroll ubm.gmm speakers/ -o speakers.gmm
      gmmrs enroll ubm.gmm scp:enroll.scp --utt2spk utt2spk -o speakers.gmm
      gmmrs enroll ubm.gmm alice.wav bob.wav -o speakers.gmm
    """
    check_output(output, [ubm, *data, utt2spk])
    utterances = gmmrs.Dataset(data, **reading)
    owners = read_utt2spk(utt2spk) if utt2spk else None
    verifier = gmmrs.Verifier.enroll(load_gmm(ubm), utterances, relevance, update, utt2spk=owners)
    verifier.save(output)


@click.command()
@click.argument("verifier")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--trials",
    metavar="FILE",
    help="Lines of SPEAKER UTTERANCE [target|nontarget].  [default: every pair]",
)
@click.option(
    "--top", type=click.IntRange(1), help="The components to score for each frame.  [default: 5]"
)
@click.option("--exact", is_flag=True, help="Score every component.")
@output_option
@data_options
def verify(
    verifier: str,
    data: tuple[str, ...],
    trials: str | None,
    top: int | None,
    exact: bool,
    output: str | None,
    reading: dict[str, Any],
) -> None:
    """Print SPEAKER UTTERANCE SCORE for each trial.

    A score is the mean log-likelihood ratio per frame. If the trials have labels of both kinds,
    the equal error rate follows on standard error.

    \b
    Examples:
      gmmrs verify speakers.gmm call.wav
      gmmrs verify speakers.gmm scp:test.scp --trials trials -o scores
    """
    if exact and top:
        raise click.UsageError("give --top or --exact, not both")
    if output:
        check_output(output, [verifier, *data, trials])
    top = None if exact else top or 5
    model = load_as(gmmrs.Verifier, verifier)
    utterances = gmmrs.Dataset(data, **reading)
    if trials is None:
        by_utterance = (
            ([f"{speaker} {name}" for speaker in model.speakers], scores)
            for batch in model.score_batches(utterances, top)
            for name, scores in zip(*batch, strict=True)
        )
        write_table(by_utterance, [], output, "text")
        return
    pairs, is_target = read_trials(trials)
    scores = model.score_trials(utterances, pairs, top)
    write_table([([*map(" ".join, pairs)], scores)], [], output, "text")
    if is_target and any(is_target) and not all(is_target):
        click.echo(f"equal error rate {gmmrs.equal_error_rate(scores, is_target):.2%}", err=True)
