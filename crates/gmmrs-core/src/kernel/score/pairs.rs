//! Scores of chosen (row, component) pairs, with the features in the lanes.
//!
//! This serves a few rows, which would leave a strip nearly empty, and lists of components. It
//! subtracts each component's own mean, so it also serves models too spread out for one centre.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::pairs::Pair;
use crate::base::pieces::cut;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::RUN;
use crate::linalg::row;
use crate::simd::{
    Buffer, MOST_LANES, Real, Vector, cast, lanes, load, padded, splat, store, sum_each,
    with_constant, zeros,
};
use crate::{Layout, vectorised};

/// The loop over a diagonal model's columns is unrolled for rows of up to so many vectors.
const MOST_UNROLLED: usize = 10;

/// Means and whitening factors, padded to whole vectors.
pub struct PairKernel<T> {
    layout: Layout,
    features: usize,
    width: usize,
    /// For each component, its centred mean and then its factor, which is one padded row if it is
    /// diagonal. A full one has a row of offsets b, and then its bands.
    values: Buffer<T>,
    stride: usize,
}

/// The rows of a full factor that fill one widest vector.
pub struct Band<'a, T> {
    /// Their part of b, in y = W x + b.
    pub offsets: &'a [T],
    /// Their entries by column, up to the diagonal, and then zeros up to an even number of columns.
    pub columns: &'a [T],
}

impl<T: Real> PairKernel<T> {
    pub fn new(parameters: &Parameters, centre: &[T]) -> Self {
        let layout = parameters.layout;
        let d = parameters.features();
        let width = padded::<T>(d);
        let height = padded::<T>(1);
        let bands: usize =
            cut(0..d, height).map(|rows| rows.end.next_multiple_of(2) * height).sum();
        let stride = 2 * width + if layout == Layout::Full { bands } else { 0 };
        let mut values = zeros(parameters.count() * stride);
        let mut offsets = vec![0.0; d];
        vectorised!(_ => for (k, values) in values.chunks_exact_mut(stride).enumerate() {
            let means = row(&parameters.means, k);
            for ((slot, mean), centre) in values.iter_mut().zip(means).zip(centre) {
                *slot = T::of(mean - centre.wide());
            }
            let factor = row(&parameters.factors, k);
            if layout == Layout::Diagonal {
                cast(factor, &mut values[width..]);
                continue;
            }
            parameters.offsets(k, k, &mut offsets);
            cast(&offsets, &mut values[width..]);
            for (i, weights) in factor.chunks_exact(d).enumerate() {
                let band = &mut values[2 * width + Self::band_start(i / height) + i % height..];
                for (slot, &w) in band.iter_mut().step_by(height).zip(&weights[..=i]) {
                    *slot = T::of(w);
                }
            }
        });
        Self { layout, features: d, width, values, stride }
    }

    /// The length of a padded row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Where a band starts among a factor's bands.
    #[inline(always)]
    fn band_start(index: usize) -> usize {
        padded::<T>(1).pow(2) * index * (index + 1) / 2
    }

    #[inline(always)]
    pub fn band(&self, k: usize, index: usize) -> Band<'_, T> {
        let height = padded::<T>(1);
        let values = &self.values[k * self.stride..];
        let columns = self.features.next_multiple_of(2).min((index + 1) * height);
        Band {
            offsets: &values[self.width + index * height..][..height],
            columns: &values[2 * self.width + Self::band_start(index)..][..columns * height],
        }
    }

    /// `scores[i] = constants[k] − ‖W_k (x − μ_k)‖²` for each pair; `rows` are centred and padded.
    pub fn score(&self, rows: &[T], pairs: &[Pair], constants: &[T], scores: &mut [T]) {
        vectorised!(simd => match self.layout {
            Layout::Full => full_distances(simd, self, rows, pairs, scores),
            Layout::Diagonal => {
                let vectors = self.features.div_ceil(lanes::<T, _>(simd));
                let unrolled = if vectors > MOST_UNROLLED { 0 } else { vectors };
                with_constant!(unrolled, N in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10] => {
                    diagonal_distances::<T, _, N>(simd, self, rows, pairs, scores)
                })
            }
        });
        for (score, pair) in scores.iter_mut().zip(pairs) {
            *score = constants[pair.component as usize] - *score;
        }
    }
}

/// For rows of `N` vectors, or of any width if `N` is zero.
#[simd]
fn diagonal_distances<T: Real, S: Simd, const N: usize>(
    simd: S,
    kernel: &PairKernel<T>,
    rows: &[T],
    pairs: &[Pair],
    distances: &mut [T],
) {
    let len = lanes::<T, S>(simd);
    let used = if N == 0 { kernel.features.next_multiple_of(len) } else { N * len };
    let width = padded::<T>(used);
    let zero = splat(simd, T::zero());
    let mut sums = [zero; MOST_LANES];
    for (pairs, distances) in pairs.chunks(len).zip(distances.chunks_mut(len)) {
        for (sum, pair) in sums.iter_mut().zip(pairs) {
            let x = &rows[pair.row as usize * width..][..used];
            let values = &kernel.values[pair.component as usize * 2 * width..][..2 * width];
            let (mean, scale) = values.split_at(width);
            if N > 0 {
                *sum = scaled_squares(simd, x, mean, scale);
                continue;
            }
            *sum = zero;
            for run in cut(0..used, RUN * len) {
                *sum += scaled_squares(simd, &x[run.clone()], &mean[run.clone()], &scale[run]);
            }
        }
        let totals = sum_each::<T, S>(sums);
        match distances.get_mut(..len) {
            Some(whole) => store(totals, whole, 0),
            None => distances.copy_from_slice(&totals.as_slice()[..pairs.len()]),
        }
    }
}

/// Σ ((x − mean) scale)² in each lane, over the vectors of `x`.
#[inline(always)]
fn scaled_squares<T: Real, S: Simd>(simd: S, x: &[T], mean: &[T], scale: &[T]) -> Vector<T, S> {
    let len = lanes::<T, S>(simd);
    let parameters = mean.chunks_exact(len).zip(scale.chunks_exact(len));
    let mut sum = splat(simd, T::zero());
    for (x, (mean, scale)) in x.chunks_exact(len).zip(parameters) {
        let t = (load(simd, x, 0) - load(simd, mean, 0)) * load(simd, scale, 0);
        sum = t.mul_add(t, sum);
    }
    sum
}

#[simd]
fn full_distances<T: Real, S: Simd>(
    simd: S,
    kernel: &PairKernel<T>,
    rows: &[T],
    pairs: &[Pair],
    distances: &mut [T],
) {
    let len = lanes::<T, S>(simd);
    let height = padded::<T>(1);
    let mut centred = zeros::<T>(kernel.width);
    for (distance, pair) in distances.iter_mut().zip(pairs) {
        let k = pair.component as usize;
        let x = &rows[pair.row as usize * kernel.width..];
        let mean = &kernel.values[k * kernel.stride..];
        for v in 0..kernel.width / len {
            store(load(simd, x, v) - load(simd, mean, v), &mut centred, v);
        }
        let mut sum = splat(simd, T::zero());
        for (index, entries) in cut(0..kernel.features, height).enumerate() {
            let columns = kernel.band(k, index).columns;
            for v in 0..entries.len().div_ceil(len) {
                let y = multiply_band(simd, columns, &centred[..entries.end], v);
                sum = y.mul_add(y, sum);
            }
        }
        *distance = sum.reduce_sum();
    }
}

/// The `v`th vector of the product of a band's `columns` and `x`.
#[inline(always)]
fn multiply_band<T: Real, S: Simd>(simd: S, columns: &[T], x: &[T], v: usize) -> Vector<T, S> {
    let height = padded::<T>(1);
    // Four partial sums, because one would wait on each multiply-add in turn.
    let mut y = [splat(simd, T::zero()); 4];
    let (fours, rest) = x.as_chunks::<4>();
    for (x, weights) in fours.iter().zip(columns.chunks_exact(4 * height)) {
        for c in 0..4 {
            y[c] = load(simd, &weights[c * height..], v).mul_add(x[c], y[c]);
        }
    }
    for (&x, weights) in rest.iter().zip(columns[fours.len() * 4 * height..].chunks_exact(height)) {
        y[0] = load(simd, weights, v).mul_add(x, y[0]);
    }
    (y[0] + y[1]) + (y[2] + y[3])
}
