//! Every utterance against every speaker, with the speakers in the lanes.
//!
//! The speakers' terms are far larger than the cache. So the frames of a block are grouped by
//! component, and one component's terms for a *panel* of speakers serve its whole group.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::terms::{FrameTerms, stride};
use super::{PANEL, Verifier};
use crate::base::pairs::ByComponent;
use crate::base::pieces::{cut, even_size};
use crate::simd::softmax::log_sum_lanes;
use crate::simd::{Buffer, Lanes, STRIP, lanes, load, splat, store, with_constant, zeros};
use crate::speech::Utterances;
use crate::{Gmm, Real, Result, Rows, parallel, vectorised};

/// Frames scored at once. With two vectors of speakers, their twelve sums fit AVX2's registers.
const TILE: usize = 6;
/// The most (frame, component) pairs in a block, whose exponents stay in the last-level cache.
const BLOCK_PAIRS: usize = 16384;
/// The bytes of frames' terms that exist at once. Each panel is fetched once for all of them.
const ROUND_BYTES: usize = 1 << 24;

/// The terms of a block of frames, grouped by component.
struct SortedFrames<T> {
    frames: Range<usize>,
    terms: FrameTerms<T>,
    groups: ByComponent,
    /// Where each pair is in the order of the groups.
    places: Vec<u32>,
}

/// For one panel, the sums of the ratios over an utterance's share of a block.
struct Total {
    utterance: usize,
    ratios: Lanes<f64>,
}

impl Verifier {
    pub(super) fn matrix<T: Real>(
        &self,
        utterances: Utterances,
        top: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let unbuilt = self.panels.iter().filter(|panel| T::pick(panel).get().is_none()).count();
        let panel_terms = self.ubm.n_components() * (self.ubm.n_features() + 2);
        crate::memory::check_room(unbuilt * panel_terms * size_of::<Lanes<T>>())?;
        let frame_bytes = top * stride::<T>(&self.ubm) * size_of::<T>();
        let round_frames = (ROUND_BYTES / frame_bytes).max(1);
        out.fill(0.0);
        for frames in cut(0..utterances.rows.count(), round_frames) {
            self.add_round::<T>(utterances, frames, top, out)?;
        }
        Ok(())
    }

    /// Adds the share of some `frames` to the scores of their utterances.
    fn add_round<T: Real>(
        &self,
        utterances: Utterances,
        frames: Range<usize>,
        top: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let ubm = &self.ubm;
        let speakers = self.n_speakers();
        let even = even_size(frames.len(), BLOCK_PAIRS.div_ceil(top));
        let block_frames = even.next_multiple_of(STRIP.min(even));
        let ranges: Vec<_> = cut(frames.clone(), block_frames).collect();
        let blocks = parallel::map(ranges.len(), ubm.scoring_cycles(frames.len()), |index| {
            SortedFrames::<T>::new(ubm, utterances.rows, ranges[index].clone(), top)
        })?;
        let score = |exponents: &mut Buffer<T>, index: usize| {
            let panel = index / blocks.len();
            let block = &blocks[index % blocks.len()];
            let used = PANEL.min(speakers - panel * PANEL);
            exponents.resize(exponents.len().max(block.places.len() * PANEL), T::zero());
            let exponents = exponents.as_chunks_mut().0;
            block.multiply(self.panel(panel), used, ubm, exponents);
            Ok((panel, block.totals(exponents, used, utterances)))
        };
        let add = |(panel, totals): (usize, Vec<Total>)| {
            for Total { utterance, ratios } in totals {
                let scores = &mut out[utterance * speakers..][panel * PANEL..speakers];
                let count = utterances.range(utterance).len() as f64;
                for (score, ratio) in scores.iter_mut().zip(ratios) {
                    *score += ratio / count;
                }
            }
        };
        let cycles = self.panels.len() * frames.len() * top * (ubm.n_features() + 20);
        parallel::in_order(self.panels.len() * blocks.len(), cycles, || zeros(0), score, add)
    }

    /// The terms of one panel of speakers: (K, D + 2).
    fn panel<T: Real>(&self, index: usize) -> &[Lanes<T>] {
        let size = self.ubm.n_features() + 2;
        let values = T::pick(&self.panels[index]).get_or_init(|| {
            let mut values = zeros::<T>(self.ubm.n_components() * size * PANEL);
            let panel = values.as_chunks_mut::<PANEL>().0;
            for (lane, speaker) in (index * PANEL..self.n_speakers()).take(PANEL).enumerate() {
                self.speaker_terms(speaker, |k, terms| {
                    for (slot, &term) in panel[k * size..].iter_mut().zip(terms) {
                        slot[lane] = T::of(term);
                    }
                });
            }
            Box::new(values)
        });
        values.as_chunks().0
    }
}

impl<T: Real> SortedFrames<T> {
    fn new(ubm: &Gmm, rows: Rows, frames: Range<usize>, top: usize) -> Result<Self> {
        let terms = FrameTerms::new(ubm, rows, frames.clone(), top)?;
        let mut groups = ByComponent::default();
        groups.sort(&terms.pairs, ubm.n_components());
        let mut places = vec![0; terms.pairs.len()];
        for (place, &position) in (0..).zip(&groups.order) {
            places[position as usize] = place;
        }
        Ok(Self { frames, terms, groups, places })
    }

    /// Sets `exponents`, in the order of the groups, for the first `used` speakers of a panel.
    fn multiply(&self, panel: &[Lanes<T>], used: usize, ubm: &Gmm, mut exponents: &mut [Lanes<T>]) {
        let size = ubm.n_features() + 2;
        let stride = stride::<T>(ubm);
        let terms_of = |pair: u32| &self.terms.values[pair as usize * stride..];
        vectorised!(simd => for (k, group) in self.groups.groups() {
            let speakers = &panel[k * size..][..size];
            // Tiles of even sizes, because one of a frame or two would wait on its own sums.
            for tile in group.chunks(even_size(group.len(), TILE)) {
                let out = exponents.split_off_mut(..tile.len()).expect("one for each pair");
                with_constant!(tile.len(), N in [1, 2, 3, 4, 5, 6] => {
                    let terms = std::array::from_fn(|i| terms_of(tile[i]));
                    multiply_tile::<T, _, N>(simd, terms, speakers, used, out)
                });
            }
        });
    }

    fn totals(&self, exponents: &[Lanes<T>], used: usize, utterances: Utterances) -> Vec<Total> {
        let top = self.places.len() / self.frames.len();
        let mut table = zeros::<T>(top * PANEL);
        let table = table.as_chunks_mut().0;
        let mut frames = self.places.chunks_exact(top);
        let mut totals = Vec::new();
        for (utterance, own) in utterances.within(self.frames.clone()) {
            let mut ratios = [0.0; PANEL];
            vectorised!(_ => for places in frames.by_ref().take(own.len()) {
                for (slot, &place) in table.iter_mut().zip(places) {
                    *slot = exponents[place as usize];
                }
                let frame_ratios = log_sum_lanes(table, used);
                for lane in 0..PANEL {
                    ratios[lane] += frame_ratios[lane].wide();
                }
            });
            totals.push(Total { utterance, ratios });
        }
        totals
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
    let frames = frames.map(|terms| &terms[..speakers.len()]);
    let out = &mut out[..N];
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
