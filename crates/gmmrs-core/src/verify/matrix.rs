//! Every utterance against every speaker, with the speakers in the lanes.
//!
//! The speakers' terms are far larger than the cache. So the frames of a block are grouped by
//! component, and one component's terms for a *panel* of speakers serve its whole group.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Verifier;
use super::terms::{FrameTerms, stride};
use crate::kernel::math::exp;
use crate::kernel::pairs::ByComponent;
use crate::kernel::simd::{Buffer, STRIP, lanes, load, splat, store, with_constant, zeros};
use crate::kernel::{cut, softmax};
use crate::{Real, Result, Utterances, parallel, vectorised};

/// Speakers in a panel: two of the widest vectors.
pub const PANEL: usize = 32;
/// Frames scored at once. With two vectors of speakers, their twelve sums fit AVX2's registers.
const TILE: usize = 6;
/// The most frames in a block, whose terms and running sums share the second-level cache.
const BLOCK_FRAMES: usize = 1024;
/// The bytes of frames' terms that exist at once. Each panel is fetched once for all of them.
const ROUND_BYTES: usize = 1 << 24;

type Panel<T> = [T; PANEL];

struct Block<T> {
    frames: Range<usize>,
    terms: FrameTerms<T>,
    groups: ByComponent,
}

/// A running ln Σ exp for each frame of a block and speaker of a panel, as `tops + ln sums`.
struct LogSums<T> {
    tops: Buffer<T>,
    sums: Buffer<T>,
}

impl Verifier {
    pub(super) fn matrix<T: Real>(
        &self,
        utterances: Utterances,
        top: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let (ubm, speakers) = (&self.ubm, self.n_speakers());
        let round = (ROUND_BYTES / (top * stride::<T>(ubm) * size_of::<T>())).max(1);
        out.fill(0.0);
        for frames in cut(0..utterances.rows.count(), round) {
            let size =
                frames.len().div_ceil(frames.len().div_ceil(BLOCK_FRAMES.min(round.div_ceil(8))));
            let ranges: Vec<_> =
                cut(frames.clone(), size.next_multiple_of(STRIP.min(size))).collect();
            let blocks = parallel::map(ranges.len(), ubm.scoring_cycles(frames.len()), |index| {
                let frames = ranges[index].clone();
                let terms = FrameTerms::<T>::new(ubm, utterances, frames.clone(), top)?;
                let mut groups = ByComponent::default();
                groups.sort(&terms.pairs, ubm.n_components());
                Ok(Block { frames, terms, groups })
            })?;
            let score = |sums: &mut LogSums<T>, index: usize| {
                let (panel, block) = (index / blocks.len(), &blocks[index % blocks.len()]);
                sums.fill(block, self.panel(panel), ubm.n_features() + 2, stride::<T>(ubm));
                Ok((panel, sums.totals(utterances, block.frames.clone())))
            };
            let add = |(panel, totals): (usize, Vec<(usize, Panel<f64>)>)| {
                for (utterance, totals) in totals {
                    let scores = &mut out[utterance * speakers..][panel * PANEL..speakers];
                    let count = utterances.range(utterance).len() as f64;
                    scores.iter_mut().zip(totals).for_each(|(score, sum)| *score += sum / count);
                }
            };
            let cycles = self.panels.len() * frames.len() * top * (ubm.n_features() + 20);
            let scratch = || LogSums { tops: zeros(0), sums: zeros(0) };
            parallel::in_order(self.panels.len() * blocks.len(), cycles, scratch, score, add)?;
        }
        Ok(())
    }

    /// The terms of one panel of speakers: (K, D + 2).
    fn panel<T: Real>(&self, index: usize) -> &[Panel<T>] {
        let (k, size) = (self.ubm.n_components(), self.ubm.n_features() + 2);
        let values = T::pick(&self.panels[index]).get_or_init(|| {
            let mut values = zeros::<T>(k * size * PANEL);
            let panel = values.as_chunks_mut::<PANEL>().0;
            for (lane, speaker) in (index * PANEL..self.n_speakers()).take(PANEL).enumerate() {
                self.speaker_terms(speaker, |k, terms| {
                    let slots = panel[k * size..].iter_mut();
                    slots.zip(terms).for_each(|(slot, &term)| slot[lane] = T::of(term));
                });
            }
            Box::new(values)
        });
        values.as_chunks().0
    }
}

impl<T: Real> LogSums<T> {
    /// Scores a block under a panel, which has `size` terms for each component.
    fn fill(&mut self, block: &Block<T>, panel: &[Panel<T>], size: usize, stride: usize) {
        let len = (block.frames.len() * PANEL).next_multiple_of(STRIP);
        for (values, start) in [(&mut self.tops, T::neg_infinity()), (&mut self.sums, T::zero())] {
            values.resize(len, start);
            values.fill(start);
        }
        vectorised!(simd => for (k, group) in block.groups.groups() {
            let speakers = &panel[k * size..][..size];
            // Tiles of even sizes, because one of a frame or two would wait on its own sums.
            for tile in group.chunks(group.len().div_ceil(group.len().div_ceil(TILE))) {
                with_constant!(tile.len(), N in [1, 2, 3, 4, 5, 6] => {
                    add_tile::<T, _, N>(simd, &block.terms, stride, tile, speakers, self)
                });
            }
        });
    }

    /// The sums of the ratios over each utterance's share of `frames`.
    fn totals(&mut self, utterances: Utterances, frames: Range<usize>) -> Vec<(usize, Panel<f64>)> {
        for (tops, sums) in self.tops.as_chunks_mut().0.iter_mut().zip(self.sums.as_chunks().0) {
            *tops = softmax::log_total(tops, sums);
        }
        let ratios = self.tops.as_chunks::<PANEL>().0;
        let total = |(utterance, own): (usize, Range<usize>)| {
            let mut total = [0.0; PANEL];
            vectorised!(_ => for ratios in &ratios[own.start - frames.start..own.end - frames.start] {
                (0..PANEL).for_each(|lane| total[lane] += ratios[lane].wide());
            });
            (utterance, total)
        };
        utterances.within(frames.clone()).map(total).collect()
    }
}

/// Adds one component, for the `N` pairs at `positions`, to the sums of their frames.
#[simd]
fn add_tile<T: Real, S: Simd, const N: usize>(
    simd: S,
    frames: &FrameTerms<T>,
    stride: usize,
    positions: &[u32],
    speakers: &[Panel<T>],
    running: &mut LogSums<T>,
) {
    let (size, one) = (speakers.len(), splat(simd, T::one()));
    let terms: [&[T]; N] =
        std::array::from_fn(|i| &frames.values[positions[i] as usize * stride..][..size]);
    let tops = running.tops.as_chunks_mut::<PANEL>().0;
    let sums = running.sums.as_chunks_mut::<PANEL>().0;
    for first in (0..PANEL / lanes::<T, S>(simd)).step_by(2) {
        let mut dots = [[splat(simd, T::zero()); 2]; N];
        for j in 0..size {
            let speaker = [load(simd, &speakers[j], first), load(simd, &speakers[j], first + 1)];
            for i in 0..N {
                for v in 0..2 {
                    dots[i][v] = speaker[v].mul_add(terms[i][j], dots[i][v]);
                }
            }
        }
        for i in 0..N {
            let row = frames.pairs[positions[i] as usize].row as usize;
            for (v, dot) in (first..).zip(dots[i]) {
                let (top, sum) = (load(simd, &tops[row], v), load(simd, &sums[row], v));
                let lesser = exp::<T, S>(simd, dot.min(top) - dot.max(top));
                let sum = dot.simd_gt(top).select(sum.mul_add(lesser, one), sum + lesser);
                store(sum, &mut sums[row], v);
                store(dot.max(top), &mut tops[row], v);
            }
        }
    }
}
