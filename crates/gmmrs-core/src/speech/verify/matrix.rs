//! Every utterance against every speaker, with the speakers in the lanes.
//!
//! The speakers' terms are far larger than the cache. So the frames of a block are grouped by
//! component, and one component's terms for a *panel* of speakers serve its whole group.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Verifier;
use super::terms::{FrameTerms, stride};

use crate::base::pairs::ByComponent;
use crate::base::pieces::{cut, even_size};
use crate::simd::{Buffer, Lanes, STRIP, lanes, load, softmax, splat, store, with_constant, zeros};
use crate::speech::Utterances;
use crate::{Gmm, Real, Result, parallel, vectorised};

/// Speakers in a panel.
pub const PANEL: usize = STRIP;
/// Frames scored at once. With two vectors of speakers, their twelve sums fit AVX2's registers.
const TILE: usize = 6;
/// The most (frame, component) pairs in a block, whose exponents stay in the last-level cache.
const BLOCK_PAIRS: usize = 16384;
/// The bytes of frames' terms that exist at once. Each panel is fetched once for all of them.
const ROUND_BYTES: usize = 1 << 24;

struct Block<T> {
    frames: Range<usize>,
    terms: FrameTerms<T>,
    groups: ByComponent,
    /// Where each pair is in the order of the groups.
    places: Vec<u32>,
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
        let unbuilt = self.panels.iter().filter(|panel| T::pick(panel).get().is_none()).count();
        let panel_bytes = ubm.n_components() * (ubm.n_features() + 2) * size_of::<Lanes<T>>();
        crate::memory::check_room(unbuilt * panel_bytes)?;
        out.fill(0.0);
        for frames in cut(0..utterances.rows.count(), round) {
            let size = even_size(frames.len(), BLOCK_PAIRS.div_ceil(top));
            let ranges: Vec<_> =
                cut(frames.clone(), size.next_multiple_of(STRIP.min(size))).collect();
            let blocks = parallel::map(ranges.len(), ubm.scoring_cycles(frames.len()), |index| {
                let frames = ranges[index].clone();
                let terms = FrameTerms::<T>::new(ubm, utterances.rows, frames.clone(), top)?;
                let mut groups = ByComponent::default();
                groups.sort(&terms.pairs, ubm.n_components());
                let mut places = vec![0; terms.pairs.len()];
                (0..)
                    .zip(&groups.order)
                    .for_each(|(place, &position)| places[position as usize] = place);
                Ok(Block { frames, terms, groups, places })
            })?;
            let score = |exponents: &mut Buffer<T>, index: usize| {
                let (panel, block) = (index / blocks.len(), &blocks[index % blocks.len()]);
                exponents.resize(exponents.len().max(block.places.len() * PANEL), T::zero());
                let (exponents, used) =
                    (exponents.as_chunks_mut().0, PANEL.min(speakers - panel * PANEL));
                block.multiply(self.panel(panel), used, ubm, exponents);
                Ok((panel, block.totals(exponents, used, utterances)))
            };
            let add = |(panel, totals): (usize, Vec<(usize, Lanes<f64>)>)| {
                for (utterance, totals) in totals {
                    let scores = &mut out[utterance * speakers..][panel * PANEL..speakers];
                    let count = utterances.range(utterance).len() as f64;
                    scores.iter_mut().zip(totals).for_each(|(score, sum)| *score += sum / count);
                }
            };
            let cycles = self.panels.len() * frames.len() * top * (ubm.n_features() + 20);
            let scratch = || zeros(0);
            parallel::in_order(self.panels.len() * blocks.len(), cycles, scratch, score, add)?;
        }
        Ok(())
    }

    /// The terms of one panel of speakers: (K, D + 2).
    fn panel<T: Real>(&self, index: usize) -> &[Lanes<T>] {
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

impl<T: Real> Block<T> {
    /// Sets `exponents`, in the order of the groups, for the first `used` speakers of a panel.
    fn multiply(&self, panel: &[Lanes<T>], used: usize, ubm: &Gmm, mut exponents: &mut [Lanes<T>]) {
        let (size, stride) = (ubm.n_features() + 2, stride::<T>(ubm));
        vectorised!(simd => for (k, group) in self.groups.groups() {
            let speakers = &panel[k * size..][..size];
            // Tiles of even sizes, because one of a frame or two would wait on its own sums.
            for tile in group.chunks(even_size(group.len(), TILE)) {
                let out = exponents.split_off_mut(..tile.len()).expect("one for each pair");
                with_constant!(tile.len(), N in [1, 2, 3, 4, 5, 6] => {
                    let terms = std::array::from_fn(|i| &self.terms.values[tile[i] as usize * stride..]);
                    multiply_tile::<T, _, N>(simd, terms, speakers, used, out)
                });
            }
        });
    }

    /// The sums of the ratios over each utterance's share of the block.
    fn totals(
        &self,
        exponents: &[Lanes<T>],
        used: usize,
        utterances: Utterances,
    ) -> Vec<(usize, Lanes<f64>)> {
        let top = self.places.len() / self.frames.len();
        let mut table = zeros::<T>(top * PANEL);
        let (table, mut frames) = (table.as_chunks_mut().0, self.places.chunks_exact(top));
        let total = |(utterance, own): (usize, Range<usize>)| {
            let mut total = [0.0; PANEL];
            vectorised!(_ => for places in frames.by_ref().take(own.len()) {
                table.iter_mut().zip(places).for_each(|(slot, &place)| *slot = exponents[place as usize]);
                let best = softmax::maximum(table, used);
                let ratios = softmax::log_total(&best, &softmax::sum_exp(table, &best, used));
                (0..PANEL).for_each(|lane| total[lane] += ratios[lane].wide());
            });
            (utterance, total)
        };
        utterances.within(self.frames.clone()).map(total).collect()
    }
}

/// The dot products of `N` frames' terms with those of the speakers, for one component.
#[simd]
fn multiply_tile<T: Real, S: Simd, const N: usize>(
    simd: S,
    frames: [&[T]; N],
    speakers: &[Lanes<T>],
    used: usize,
    out: &mut [Lanes<T>],
) {
    let (frames, out) = (frames.map(|terms| &terms[..speakers.len()]), &mut out[..N]);
    for first in (0..used.min(PANEL).div_ceil(lanes::<T, S>(simd))).step_by(2) {
        let mut dots = [[splat(simd, T::zero()); 2]; N];
        for j in 0..speakers.len() {
            let speaker = [load(simd, &speakers[j], first), load(simd, &speakers[j], first + 1)];
            for i in 0..N {
                for v in 0..2 {
                    dots[i][v] = speaker[v].mul_add(frames[i][j], dots[i][v]);
                }
            }
        }
        for i in 0..N {
            for v in 0..2 {
                store(dots[i][v], &mut out[i], first + v);
            }
        }
    }
}
