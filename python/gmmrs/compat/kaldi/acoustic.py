"""The programs for acoustic models."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ...formats.kaldi.reader import Reader
from ...formats.kaldi.values import ALIGNMENT, MATRIX, POSTERIOR
from ...io.kaldi.accumulators import read_am_stats
from ...io.kaldi.models import read_mdl, read_pdfs
from ...io.kaldi.topology import read_transitions
from ...models.stats import Stats
from ...models.update import UpdateRule
from ...speech.acoustic import AmDiagGmm
from ...speech.acoustic_stats import AmStats, Occupancies
from ...speech.transitions import TransitionModel
from . import updates
from .files import Features, Frames, as_ragged, read, write, write_sum
from .job import Job
from .scoring import write_each

# Scores in one batch, which are written while they are still in the cache.
_BATCH_SCORES = 1 << 21
# Frames for each pdf in one batch, so that gathering them fills the kernel's strips.
_BATCH_FRAMES_PER_PDF = 128
_MOST_BATCH_VALUES = 1 << 24


def _transitions(model: AmDiagGmm) -> TransitionModel:
    return cast(TransitionModel, model.transitions)


def info(job: Job, mdl: str) -> None:
    model = read(mdl, read_mdl)
    transitions = _transitions(model)
    print(f"number of phones {transitions.states[:, 0].max()}")
    print(f"number of pdfs {transitions.n_pdfs}")
    print(f"number of transition-ids {transitions.n_transition_ids}")
    print(f"number of transition-states {len(transitions.states)}")
    print(f"feature dimension {model.n_features}")
    print(f"number of gaussians {model.n_gaussians}")


def copy(job: Job, mdl: str, output: str) -> None:
    if not (job.copy_tm or job.copy_am):
        raise ValueError("with --copy-tm and --copy-am both false, there is nothing to copy")
    parse: Any = read_transitions if not job.copy_am else read_mdl if job.copy_tm else read_pdfs
    write(output, read(mdl, parse), job.binary)
    job.log(f"Written model to {output}")


def compute_likes(job: Job, mdl: str, feats: str, output: str) -> None:
    model = read(mdl, read_mdl)
    features = Features(job, feats, model.n_features)
    features.most_rows = min(features.most_rows, 1 + _BATCH_SCORES // model.n_pdfs)
    write_each(features, output, MATRIX, lambda frames: model.log_likelihood(frames.rows))


def accumulate_alignments(job: Job, mdl: str, feats: str, alignments: str, output: str) -> int:
    return _accumulate(job, mdl, feats, output, "wmvt", alignment=(alignments, ALIGNMENT))


def accumulate_posteriors(job: Job, mdl: str, feats: str, posteriors: str, output: str) -> int:
    parts = updates.accumulated(job.update_flags)
    return _accumulate(job, mdl, feats, output, parts, posterior=(posteriors, POSTERIOR))


def _accumulate(job: Job, mdl: str, feats: str, output: str, parts: str, **side: Any) -> int:
    model = read(mdl, read_mdl)
    features = Features(job, feats, model.n_features, **side)
    wanted = min(_BATCH_FRAMES_PER_PDF * model.n_pdfs, _MOST_BATCH_VALUES // model.n_features)
    features.most_rows = max(features.most_rows, wanted)

    def of_batch(frames: Frames) -> AmStats:
        if (lists := frames.sides.get("posterior")) is None:
            return model.accumulate(frames.rows, frames.sides["alignment"], transition_ids=True)
        return model.accumulate(frames.rows, as_ragged(lists), lists.weights, transition_ids=True)

    batches = (stats for _, stats in features.map(of_batch))
    if first := next(batches, None):
        total = sum(batches, first)
    else:
        nothing = Stats.empty(model.gaussians)._with_parts("wmvt")
        total = AmStats(nothing, model.sizes, np.zeros_like(_transitions(model).log_probs))
    write(
        output,
        AmStats(total.gaussians._with_parts(parts), total.sizes, total.transition_counts),
        job.binary,
    )
    job.log(f"Overall avg like per frame (Gaussian only) = {_per_frame(total)}")
    return features.finish()


def _per_frame(stats: AmStats) -> str:
    return f"{stats.log_likelihood / (stats.weight or 1):g} over {stats.weight:g} frames."


def sum_accs(job: Job, output: str, *inputs: str) -> None:
    write_sum(job, output, inputs, read_am_stats)


def estimate(job: Job, mdl: str, acc: str, output: str) -> None:
    rule = updates.ml_rule(job, updates.flags(job.update_flags))
    limits = {"floor": job.transition_floor, "min_count": job.transition_min_count}
    model, stats = _update(job, mdl, acc, rule, **limits)
    _write_updated(job, output, _mix(job, model, stats.occupancy), stats)


def estimate_map(job: Job, mdl: str, acc: str, output: str) -> None:
    rule = updates.map_rule(job, updates.flags(job.update_flags))
    _write_updated(job, output, *_update(job, mdl, acc, rule, tau=job.transition_tau))


def mixup(job: Job, mdl: str, occs: str, output: str) -> None:
    model = read(mdl, read_mdl)
    if job.mix_up or job.mix_down:
        model = _mix(job, model, read(occs, Reader.vector))
    write(output, model, job.binary)
    job.log(f"Written model to {output}")


def _update(
    job: Job, mdl: str, acc: str, rule: UpdateRule, **settings: Any
) -> tuple[AmDiagGmm, AmStats]:
    model, stats, parts = (
        read(mdl, read_mdl),
        read(acc, read_am_stats),
        updates.flags(job.update_flags),
    )
    stats.gaussians._require(parts)
    transitions, counts = _transitions(model), stats.transition_counts
    if "t" in parts:
        old = transitions.log_probs
        transitions = transitions.update(counts, share_for_pdfs=job.share_for_pdfs, **settings)
        gain = counts @ (transitions.log_probs - old) / (counts.sum() or 1)
        job.log(
            f"Transition model update: Overall {gain:g} log-like improvement per frame "
            f"over {counts.sum():g} frames."
        )
    if (width := stats.gaussians._native.shape[1]) != model.n_features and rule.prior is None:
        job.log(f"The model's dimension changes to the accumulator's, {width}", "WARNING")
        zeros = np.zeros((model.n_gaussians, width))
        model = AmDiagGmm._from_pooled(model.sizes, model.gaussians.weights, zeros, zeros + 1)
    updated, repairs = model.update(stats, rule)
    updates.report(job, model.gaussians, updated.gaussians, stats.gaussians, repairs)
    job.log(f"GMM update: Overall avg like per frame = {_per_frame(stats)}")
    return updated.with_transitions(transitions), stats


def _mix(job: Job, model: AmDiagGmm, occupancy: ArrayLike) -> AmDiagGmm:
    rule = {"power": job.power, "min_count": job.min_count}
    settings = f"power = {job.power:g} and min_count = {job.min_count:g}"
    if job.mix_down:
        before, model = model.n_gaussians, model.mix_down(job.mix_down, occupancy, **rule)
        job.log(
            f"Merged {model.n_pdfs} states with target = {job.mix_down}, {settings}, "
            f"merged from {before} to {model.n_gaussians}"
        )
    if job.mix_up:
        before = model.n_gaussians
        # The size as the seed keeps each pass of a recipe from splitting in the same directions.
        model = model.mix_up(job.mix_up, occupancy, perturb=job.perturb_factor, seed=before, **rule)
        if model.n_gaussians < job.mix_up:
            job.log(
                f"Could not split up to {job.mix_up} due to min-count = {job.min_count:g}",
                "WARNING",
            )
        job.log(
            f"Split {model.n_pdfs} states with target = {job.mix_up}, {settings}, "
            f"split #Gauss from {before} to {model.n_gaussians}"
        )
    return model


def _write_updated(job: Job, output: str, model: AmDiagGmm, stats: AmStats) -> None:
    if job.write_occs:
        write(job.write_occs, Occupancies(stats.occupancy), binary=False)
    write(output, model, job.binary)
    job.log(f"Written model to {output}")
