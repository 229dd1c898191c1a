//! Each utterance against its own few speakers, with the terms in the lanes.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::terms::{FrameTerms, stride};
use super::{Trial, Verifier, in_groups};
use crate::base::pieces::cut;
use crate::linalg::{add_scaled, sum};
use crate::simd::softmax::log_sum_lanes;
use crate::simd::{Buffer, Lanes, STRIP, lanes, load, splat, store, sum_each, zeros};
use crate::speech::Utterances;
use crate::{Real, Result, Rows, parallel, vectorised};

/// Pairs whose terms stay in the second-level cache while each speaker is scored on them.
const BLOCK_PAIRS: usize = 2048;

impl Verifier {
    pub(super) fn trials<T: Real>(
        &self,
        utterances: Utterances,
        trials: &[Trial],
        top: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let score_utterance = |utterance, speakers: &[usize]| {
            let frames = utterances.range(utterance);
            let count = frames.len() as f64;
            let totals =
                utterances.on(frames, |rows| self.total_ratios::<T>(rows, speakers, top))?;
            Ok(totals.iter().map(|total| total / count).collect())
        };
        let by_utterance = |trial: Trial| (trial.utterance, trial.speaker);
        let cycles = self.ubm.scoring_cycles(utterances.rows.count()) + 2000 * trials.len();
        in_groups(trials, by_utterance, cycles, score_utterance, out)
    }

    /// The sum of the frames' ratios for each of the `speakers`.
    pub(super) fn total_ratios<T: Real>(
        &self,
        frames: Rows,
        speakers: &[usize],
        top: usize,
    ) -> Result<Vec<f64>> {
        let count = frames.count();
        let block_frames = (BLOCK_PAIRS / top).next_multiple_of(STRIP).max(STRIP);
        let blocks: Vec<_> = cut(0..count, block_frames).collect();
        let score = |table: &mut Buffer<T>, index: usize| {
            let terms = FrameTerms::new(&self.ubm, frames, blocks[index].clone(), top)?;
            let total = |&speaker: &usize| self.total(&terms, speaker, table.as_chunks_mut().0);
            Ok(speakers.iter().map(total).collect::<Vec<_>>())
        };
        let mut totals = vec![0.0; speakers.len()];
        let add = |block: Vec<f64>| add_scaled(&mut totals, 1.0, &block);
        let cycles = self.ubm.scoring_cycles(count) + 8 * top * count * speakers.len();
        parallel::in_order(blocks.len(), cycles, || zeros(top * STRIP), score, add)?;
        Ok(totals)
    }

    /// The sum of the frames' ratios. `table` has an entry for each component of a frame.
    fn total<T: Real>(&self, terms: &FrameTerms<T>, speaker: usize, table: &mut [Lanes<T>]) -> f64 {
        let speaker = self.speaker::<T>(speaker);
        let stride = stride::<T>(&self.ubm);
        let mut total = 0.0;
        for frames in cut(0..terms.pairs.len() / table.len(), STRIP) {
            let count = frames.len();
            vectorised!(simd => exponents(simd, terms, frames, speaker, stride, table));
            let ratios = log_sum_lanes(table, count);
            total += sum(count, |lane| ratios[lane].wide());
        }
        total
    }

    /// The terms of one speaker: (K, stride).
    fn speaker<T: Real>(&self, index: usize) -> &[T] {
        T::pick(&self.speakers[index]).get_or_init(|| {
            let stride = stride::<T>(&self.ubm);
            let mut values = zeros::<T>(self.ubm.n_components() * stride);
            self.speaker_terms(index, |k, terms| {
                for (slot, &term) in values[k * stride..].iter_mut().zip(terms) {
                    *slot = T::of(term);
                }
            });
            Box::new(values)
        })
    }
}

/// Sets `table[rank]` to the dot products for that component of each of up to 64 `frames`.
#[simd]
fn exponents<T: Real, S: Simd>(
    simd: S,
    terms: &FrameTerms<T>,
    frames: Range<usize>,
    speaker: &[T],
    stride: usize,
    table: &mut [Lanes<T>],
) {
    let len = lanes::<T, S>(simd);
    let top = table.len();
    let pairs = &terms.pairs[..];
    let values = &terms.values[..];
    for (v, frames) in cut(frames, len).enumerate() {
        for (rank, out) in table.iter_mut().enumerate() {
            let mut dots = [splat(simd, T::zero()); 16];
            for (dot, frame) in dots.iter_mut().zip(frames.clone()) {
                let position = frame * top + rank;
                let own = &values[position * stride..][..stride];
                let other = &speaker[pairs[position].component as usize * stride..][..stride];
                let mut sum = splat(simd, T::zero());
                for (own, other) in own.chunks_exact(len).zip(other.chunks_exact(len)) {
                    sum = load(simd, own, 0).mul_add(load(simd, other, 0), sum);
                }
                *dot = sum;
            }
            store(sum_each::<T, S>(dots), out, v);
        }
    }
}
