//! Scores of a few rows under a diagonal model, with the components in the lanes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::kernel::parameters::Parameters;
use crate::kernel::precision::RUN;
use crate::linalg::row;
use crate::simd::{
    Buffer, Lanes, Real, STRIP, VECTORS, lanes, load, padded, splat, store, with_constant, zeros,
};
use crate::vectorised;

/// The terms a and b of [`super::diagonal::score`], for each 64 components and each column.
pub struct FewKernel<T> {
    terms: Buffer<T>,
    features: usize,
}

impl<T: Real> FewKernel<T> {
    pub fn new(parameters: &Parameters) -> Self {
        let d = parameters.features();
        let mut values = zeros(2 * d * parameters.count().next_multiple_of(STRIP));
        let terms = values.as_chunks_mut::<STRIP>().0.as_chunks_mut::<2>().0;
        let mut offsets = vec![0.0; d];
        for k in 0..parameters.count() {
            parameters.offsets(k, k, &mut offsets);
            let columns = terms[k / STRIP * d..].iter_mut().zip(row(&parameters.factors, k));
            for (([slopes, intercepts], &a), &b) in columns.zip(&offsets) {
                slopes[k % STRIP] = T::of(a);
                intercepts[k % STRIP] = T::of(b);
            }
        }
        Self { terms: values, features: d }
    }

    /// Scores centred and padded `rows`. In `scores`, each row has whole strips of components.
    pub fn score(&self, rows: &[T], constants: &[T], scores: &mut [T]) {
        let terms = self.terms.as_chunks::<STRIP>().0.as_chunks::<2>().0;
        let width = padded::<T>(self.features);
        let stride = constants.len().next_multiple_of(STRIP);
        vectorised!(simd => {
            for scores in scores.chunks_exact_mut(stride) {
                scores[..constants.len()].copy_from_slice(constants);
            }
            // A run of terms serves all the rows while it is in the first-level cache.
            for (group, terms) in terms.chunks_exact(self.features).enumerate() {
                for (run, terms) in terms.chunks(RUN).enumerate() {
                    for (rows, scores) in rows.chunks(2 * width).zip(scores.chunks_mut(2 * stride)) {
                        let count = if rows.len() > width { 2 } else { 1 };
                        let rows = Strided { values: &rows[run * RUN..], stride: width };
                        let scores = Strided { values: &mut scores[group * STRIP..], stride };
                        with_constant!(count, N in [1, 2] => {
                            subtract_squares::<T, _, N>(simd, terms, rows, scores)
                        });
                    }
                }
            }
        });
    }
}

/// Rows that start `stride` values apart.
struct Strided<V> {
    values: V,
    stride: usize,
}

#[simd]
fn subtract_squares<T: Real, S: Simd, const N: usize>(
    simd: S,
    terms: &[[Lanes<T>; 2]],
    rows: Strided<&[T]>,
    scores: Strided<&mut [T]>,
) {
    let rows: [&[T]; N] = std::array::from_fn(|i| &rows.values[i * rows.stride..][..terms.len()]);
    for first in (0..STRIP / lanes::<T, S>(simd)).step_by(VECTORS) {
        let mut sums = [[splat(simd, T::zero()); VECTORS]; N];
        for (j, [a, b]) in terms.iter().enumerate() {
            for v in 0..VECTORS {
                for i in 0..N {
                    let t = load(simd, a, first + v).mul_add(rows[i][j], load(simd, b, first + v));
                    sums[i][v] = t.mul_add(t, sums[i][v]);
                }
            }
        }
        for i in 0..N {
            let own = &mut scores.values[i * scores.stride..][..STRIP];
            for v in 0..VECTORS {
                store(load(simd, own, first + v) - sums[i][v], own, first + v);
            }
        }
    }
}
