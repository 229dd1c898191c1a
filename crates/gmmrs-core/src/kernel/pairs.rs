//! Scores of chosen (row, component) pairs, with the features in the lanes.
//!
//! This serves a few rows, which would leave a strip nearly empty, and lists of components. It
//! subtracts each component's own mean, so it also serves models too spread out for one centre.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::gaussians::Gaussians;
use super::{list_lanes, positions_in_use};
use crate::simd::{
    Buffer, Real, STRIP, Vector, lanes, load, padded, splat, store, with_constant, zeros,
};
use crate::{Layout, linalg, vectorised};

#[derive(Clone, Copy, Debug, Default)]
pub struct Pair {
    pub row: u32,
    pub component: u32,
}

/// Scratch space for turning a strip's marks, one bit a lane for each component, into pairs.
#[derive(Default)]
pub struct Marks {
    pub words: Vec<u64>,
    in_use: Vec<u32>,
}

impl Marks {
    /// Sets `pairs` to the marked ones among the first `rows` lanes, by component.
    pub fn list(&mut self, rows: usize, pairs: &mut Vec<Pair>) {
        pairs.clear();
        vectorised!(_ => for &component in positions_in_use(&self.words, &mut self.in_use) {
            let bits = self.words[component as usize] & u64::MAX >> (STRIP - rows);
            list_lanes(bits, pairs, |lane| Pair { row: lane as u32, component });
        });
    }
}

/// Means and whitening factors, padded to whole vectors.
pub struct PairKernel<T> {
    layout: Layout,
    features: usize,
    width: usize,
    /// For each component, its mean and then its factor. A diagonal factor is one padded row. A
    /// full one is cut into bands of one widest vector of rows, each stored by column.
    values: Buffer<T>,
    stride: usize,
}

impl<T: Real> PairKernel<T> {
    pub fn new(gaussians: &Gaussians, centre: &[T]) -> Self {
        let (layout, (count, d)) = (gaussians.layout, gaussians.means.dim());
        let (width, band) = (padded::<T>(d), padded::<T>(1));
        let bands = || (0..d).step_by(band).map(|first| first..d.min(first + band));
        let stride = width
            + match layout {
                Layout::Diagonal => width,
                Layout::Full => bands().map(|rows| rows.end * band).sum(),
            };
        let mut values = zeros(count * stride);
        for (k, values) in values.chunks_exact_mut(stride).enumerate() {
            let (mean, mut packed) = values.split_at_mut(width);
            let factor = linalg::row(&gaussians.factors, k);
            for j in 0..d {
                mean[j] = T::of(gaussians.means[[k, j]] - centre[j].wide());
            }
            match layout {
                Layout::Diagonal => (0..d).for_each(|j| packed[j] = T::of(factor[j])),
                Layout::Full => {
                    for rows in bands() {
                        for i in rows.clone() {
                            (0..=i).for_each(|j| {
                                packed[j * band + i % band] = T::of(factor[i * d + j])
                            });
                        }
                        packed = &mut packed[rows.end * band..];
                    }
                }
            }
        }
        Self { layout, features: d, width, values, stride }
    }

    /// `scores[i] = constants[k] − ‖W_k (x − μ_k)‖²` for each pair; `rows` are centred and padded.
    pub fn score(&self, rows: &[T], pairs: &[Pair], constants: &[T], scores: &mut [T]) {
        vectorised!(simd => match self.layout {
            Layout::Full => score_full(simd, self, rows, pairs, scores),
            Layout::Diagonal => {
                // Zero stands for a width that is not worth unrolling.
                let vectors = self.features.div_ceil(lanes::<T, _>(simd));
                with_constant!(if vectors > 10 { 0 } else { vectors }, N in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10] => {
                    score_diagonal::<T, _, N>(simd, self, rows, pairs, scores)
                })
            }
        });
        for (score, pair) in scores.iter_mut().zip(pairs) {
            *score = constants[pair.component as usize] - *score;
        }
    }
}

#[simd]
fn score_diagonal<T: Real, S: Simd, const N: usize>(
    simd: S,
    kernel: &PairKernel<T>,
    rows: &[T],
    pairs: &[Pair],
    distances: &mut [T],
) {
    let (len, width) = (lanes::<T, S>(simd), kernel.width);
    let vectors = if N == 0 { kernel.features.div_ceil(len) } else { N };
    for (pairs, distances) in pairs.chunks(len).zip(distances.chunks_mut(len)) {
        let mut sums = [splat(simd, T::zero()); 16];
        for (sum, pair) in sums.iter_mut().zip(pairs) {
            let x = &rows[pair.row as usize * width..][..vectors * len];
            let values = &kernel.values[pair.component as usize * 2 * width..];
            let (mean, scale) = (&values[..vectors * len], &values[width..][..vectors * len]);
            let mut own = splat(simd, T::zero());
            for ((x, mean), scale) in
                x.chunks_exact(len).zip(mean.chunks_exact(len)).zip(scale.chunks_exact(len))
            {
                let t = (load(simd, x, 0) - load(simd, mean, 0)) * load(simd, scale, 0);
                own = t.mul_add(t, own);
            }
            *sum = own;
        }
        let totals = sum_each::<T, S>(sums);
        match distances.get_mut(..len) {
            Some(whole) => store(totals, whole, 0),
            None => distances.copy_from_slice(&totals.as_slice()[..pairs.len()]),
        }
    }
}

/// Lane i of the result is the sum of vector i: far cheaper than `LEN` separate reductions.
#[inline(always)]
pub fn sum_each<T: Real, S: Simd>(mut vectors: [Vector<T, S>; 16]) -> Vector<T, S> {
    macro_rules! halve {
        ($($count:literal)+) => {$(
            if Vector::<T, S>::LEN > $count {
                for i in 0..$count {
                    let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
                    vectors[i] = even + odd;
                }
            }
        )+};
    }
    halve!(8 4 2 1);
    vectors[0]
}

#[simd]
fn score_full<T: Real, S: Simd>(
    simd: S,
    kernel: &PairKernel<T>,
    rows: &[T],
    pairs: &[Pair],
    distances: &mut [T],
) {
    let (len, band, d) = (lanes::<T, S>(simd), padded::<T>(1), kernel.features);
    let zero = splat(simd, T::zero());
    let mut centred = zeros::<T>(kernel.width);
    for (distance, pair) in distances.iter_mut().zip(pairs) {
        let x = &rows[pair.row as usize * kernel.width..];
        let values = &kernel.values[pair.component as usize * kernel.stride..];
        let (mean, mut factor) = values.split_at(kernel.width);
        for v in 0..kernel.width / len {
            store(load(simd, x, v) - load(simd, mean, v), &mut centred, v);
        }
        let mut sum = zero;
        for first in (0..d).step_by(band) {
            let (columns, own);
            columns = &centred[..d.min(first + band)];
            (own, factor) = factor.split_at(columns.len() * band);
            for v in 0..(columns.len() - first).div_ceil(len) {
                // Four partial sums, because one would wait on each multiply-add in turn.
                let mut y = [zero; 4];
                let (fours, rest) = columns.as_chunks::<4>();
                for (x, weights) in fours.iter().zip(own.chunks_exact(4 * band)) {
                    for c in 0..4 {
                        y[c] = load(simd, &weights[c * band..], v).mul_add(x[c], y[c]);
                    }
                }
                for (&x, weights) in
                    rest.iter().zip(own[fours.len() * 4 * band..].chunks_exact(band))
                {
                    y[0] = load(simd, weights, v).mul_add(x, y[0]);
                }
                let y = (y[0] + y[1]) + (y[2] + y[3]);
                sum = y.mul_add(y, sum);
            }
        }
        *distance = sum.reduce_sum();
    }
}

/// The positions of some pairs, grouped by component with a counting sort.
#[derive(Default)]
pub struct ByComponent {
    ends: Vec<u32>,
    pub order: Vec<u32>,
}

impl ByComponent {
    pub fn sort(&mut self, pairs: &[Pair], components: usize) {
        self.ends.clear();
        self.ends.resize(components, 0);
        pairs.iter().for_each(|pair| self.ends[pair.component as usize] += 1);
        let mut total = 0;
        for slot in &mut self.ends {
            total += std::mem::replace(slot, total);
        }
        self.order.resize(pairs.len(), 0);
        for (position, pair) in pairs.iter().enumerate() {
            let end = &mut self.ends[pair.component as usize];
            self.order[*end as usize] = position as u32;
            *end += 1;
        }
    }

    /// Each component that has pairs, with their positions in rising order.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &[u32])> {
        let mut start = 0;
        self.ends.iter().enumerate().filter_map(move |(k, &end)| {
            let group = &self.order[std::mem::replace(&mut start, end as usize)..end as usize];
            (!group.is_empty()).then_some((k, group))
        })
    }
}
