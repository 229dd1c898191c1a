"""The programs for acoustic models."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ..._base.arrays import Doubles, Floats
from ..._base.records import Saveable
from ...formats.kaldi.mixtures import read_am_sums
from ...formats.kaldi.reader import Reader
from ...formats.kaldi.values import ALIGNMENT, MATRIX, POSTERIOR
from ...io.kaldi.accumulators import to_am_stats, to_sums
from ...io.kaldi.models import read_mdl, read_pdfs
from ...io.kaldi.topology import read_transitions
from ...models.update import UpdateRule
from ...speech.acoustic import AmAccumulator, AmDiagGmm
from ...speech.acoustic_stats import Occupancies
from ...speech.transitions import TransitionModel
from . import updates
from .features import Features, Frames, Table, as_ragged, batch_bytes_for
from .files import read, read_total, table, write
from .job import Job, per_frame

# Scores in one batch, which are written while they are still in the cache.
_BATCH_SCORES = 1 << 21
# Each batch reads the whole model and its statistics once, so accumulation takes larger ones.
# Three are in memory at a time.
_ACCUMULATION_BYTES = 6 << 20


class _Updated(NamedTuple):
    model: AmDiagGmm
    occupancy: Doubles
    """That of each pdf."""


def _transitions(model: AmDiagGmm) -> TransitionModel:
    return cast(TransitionModel, model.transitions)


def info(job: Job, mdl: str) -> None:
    model = read(mdl, read_mdl)
    transitions = _transitions(model)
    print(f"number of phones {transitions.n_phones}")
    print(f"number of pdfs {transitions.n_pdfs}")
    print(f"number of transition-ids {transitions.n_transition_ids}")
    print(f"number of transition-states {len(transitions.states)}")
    print(f"feature dimension {model.n_features}")
    print(f"number of gaussians {model.n_gaussians}")


def copy(job: Job, mdl: str, output: str) -> None:
    parse: Callable[[Reader], Saveable]
    if job.copy_am:
        parse = read_mdl if job.copy_tm else read_pdfs
    elif job.copy_tm:
        parse = read_transitions
    else:
        raise ValueError("with --copy-tm and --copy-am both false, there is nothing to copy")
    _write_model(job, output, read(mdl, parse))


def _write_model(job: Job, output: str, model: Saveable) -> None:
    write(output, model, job.binary)
    job.log(f"Written model to {output}")


def compute_likes(job: Job, mdl: str, feats: str, output: str) -> None:
    model = read(mdl, read_mdl)
    most_frames = 1 + _BATCH_SCORES // model.n_pdfs
    batch_bytes = min(batch_bytes_for(output), most_frames * 4 * model.n_features)
    features = Features(job, feats, model.n_features, batch_bytes=batch_bytes)

    def score(frames: Frames) -> Floats:
        return model.log_likelihood(frames.rows)

    no_scores: Floats = np.zeros((0, 0))
    with table(output, MATRIX) as write_scores:
        for frames, scores in features.map(score, no_scores):
            for key, own in frames.cut(scores):
                write_scores(key, own)
    job.log(f"gmm-compute-likes: computed likelihoods for {features.done} utterances.")


def accumulate_alignments(job: Job, mdl: str, feats: str, alignments: str, output: str) -> int:
    return _accumulate(job, mdl, feats, {"alignment": Table(alignments, ALIGNMENT)}, "wmvt", output)


def accumulate_posteriors(job: Job, mdl: str, feats: str, posteriors: str, output: str) -> int:
    parts = updates.accumulated(job.update_flags)
    return _accumulate(job, mdl, feats, {"posterior": Table(posteriors, POSTERIOR)}, parts, output)


def _accumulate(
    job: Job, mdl: str, feats: str, sides: dict[str, Table], parts: str, output: str
) -> int:
    model = read(mdl, read_mdl)
    features = Features(job, feats, model.n_features, sides, batch_bytes=_ACCUMULATION_BYTES)
    total = AmAccumulator(model, transition_ids=True)

    def add(frames: Frames) -> None:
        if "alignment" in frames.sides:
            total.add(frames.rows, frames.sides["alignment"])
        else:
            lists = frames.sides["posterior"]
            total.add(frames.rows, as_ragged(lists), lists.weights)

    features.each(add)
    stats = total.finish()
    write(output, to_sums(stats, parts), job.binary)
    mean = per_frame(stats.log_likelihood, stats.weight)
    job.log(f"Done {features.done} files, {features.skipped} with errors.")
    job.log(f"Overall avg like per frame (Gaussian only) = {mean:g} over {stats.weight:g} frames.")
    job.log("Written accs.")
    return features.status


def sum_accs(job: Job, output: str, *inputs: str) -> None:
    total = read_total(inputs, read_am_sums)
    write(output, total, job.binary)
    mean = per_frame(total.log_likelihood, total.weight)
    job.log(f"Summed {len(inputs)} stats, total count {total.weight:g}, avg like/frame {mean:g}")
    job.log(f"Total count of stats is {total.occupancy.sum():g}")
    job.log(f"Written stats to {output}")


def estimate(job: Job, mdl: str, acc: str, output: str) -> None:
    rule = updates.ml_rule(job, updates.flags(job.update_flags))
    limits = {"floor": job.transition_floor, "min_count": job.transition_min_count}
    model, occupancy = _update(job, mdl, acc, rule, limits)
    _write_updated(job, output, _Updated(_mix(job, model, occupancy), occupancy))


def estimate_map(job: Job, mdl: str, acc: str, output: str) -> None:
    rule = updates.map_rule(job, updates.flags(job.update_flags))
    _write_updated(job, output, _update(job, mdl, acc, rule, {"tau": job.transition_tau}))


def mixup(job: Job, mdl: str, occs: str, output: str) -> None:
    model = read(mdl, read_mdl)
    if job.mix_up or job.mix_down:
        model = _mix(job, model, read(occs, Reader.vector))
    _write_model(job, output, model)


def _update(
    job: Job, mdl: str, acc: str, rule: UpdateRule, transition_rule: dict[str, Any]
) -> _Updated:
    parts = updates.flags(job.update_flags)
    model = read(mdl, read_mdl)
    floor = updates.variance_floor(job, parts)
    stats = read(acc, lambda reader: to_am_stats(read_am_sums(reader), floor))
    updates.require(stats.gaussians, parts)
    transitions = _transitions(model)
    if "t" in parts:
        transitions = _update_transitions(
            job, transitions, stats.transition_counts, transition_rule
        )
    if stats.n_features != model.n_features and rule.prior is None:
        job.warn(f"The model's dimension changes to the accumulator's, {stats.n_features}")
        zeros = np.zeros((model.n_gaussians, stats.n_features))
        model = AmDiagGmm.from_pooled(model.sizes, model.gaussians.weights, zeros, zeros + 1)

    updated, repairs = model.update(stats, rule)
    updates.report(job, stats.gaussians, repairs)
    frames = stats.occupancy.sum()
    gain = per_frame(model.objective_gain(updated, stats, repairs), frames)
    mean = per_frame(stats.log_likelihood, stats.weight)
    job.log(
        f"GMM update: Overall {gain:g} objective function improvement per frame "
        f"over {frames:g} frames"
    )
    job.log(f"GMM update: Overall avg like per frame = {mean:g} over {stats.weight:g} frames.")
    return _Updated(updated.with_transitions(transitions), stats.occupancy)


def _update_transitions(
    job: Job, before: TransitionModel, counts: Doubles, rule: dict[str, Any]
) -> TransitionModel:
    after = before.update(counts, share_for_pdfs=job.share_for_pdfs, **rule)
    gain = per_frame(float(counts @ (after.log_probs - before.log_probs)), counts.sum())
    job.log(
        f"Transition model update: Overall {gain:g} log-like improvement per frame "
        f"over {counts.sum():g} frames."
    )
    return after


def _mix(job: Job, model: AmDiagGmm, occupancy: ArrayLike) -> AmDiagGmm:
    rule = {"power": job.power, "min_count": job.min_count}
    settings = f"power = {job.power:g} and min_count = {job.min_count:g}"
    if job.mix_down:
        before = model.n_gaussians
        model = model.mix_down(job.mix_down, occupancy, **rule)
        job.log(
            f"Merged {model.n_pdfs} states with target = {job.mix_down}, {settings}, "
            f"merged from {before} to {model.n_gaussians}"
        )
    if job.mix_up:
        before = model.n_gaussians
        # The size as the seed keeps each pass of a recipe from splitting in the same directions.
        model = model.mix_up(job.mix_up, occupancy, perturb=job.perturb_factor, seed=before, **rule)
        if model.n_gaussians < job.mix_up:
            job.warn(f"Could not split up to {job.mix_up} due to min-count = {job.min_count:g}")
        job.log(
            f"Split {model.n_pdfs} states with target = {job.mix_up}, {settings}, "
            f"split #Gauss from {before} to {model.n_gaussians}"
        )
    return model


def _write_updated(job: Job, output: str, updated: _Updated) -> None:
    if job.write_occs:
        write(job.write_occs, Occupancies(updated.occupancy), binary=False)
    _write_model(job, output, updated.model)
