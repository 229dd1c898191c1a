//! Scores of a few rows under a diagonal model, with the components in the lanes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::VECTORS;
use super::gaussians::Gaussians;
use crate::simd::{Buffer, Lanes, Real, STRIP, lanes, load, splat, store, with_constant, zeros};
use crate::vectorised;

/// The terms a and b of [`super::diagonal::score`], for each 64 components and each column.
pub struct FewKernel<T>(Buffer<T>);

impl<T: Real> FewKernel<T> {
    pub fn new(gaussians: &Gaussians) -> Self {
        let (count, d) = gaussians.means.dim();
        let mut values = zeros(2 * d * count.next_multiple_of(STRIP));
        let terms = values.as_chunks_mut::<STRIP>().0.as_chunks_mut::<2>().0;
        for ((k, j), &a) in gaussians.factors.indexed_iter() {
            let [slopes, offsets] = &mut terms[k / STRIP * d + j];
            slopes[k % STRIP] = T::of(a);
            offsets[k % STRIP] = T::of(a * (gaussians.centre[j] - gaussians.means[[k, j]]));
        }
        Self(values)
    }

    /// Sets each row of `scores`, padded to whole strips, from a centred row of `d` or more values.
    pub fn score(&self, rows: &[T], d: usize, constants: &[T], scores: &mut [T]) {
        let terms = self.0.as_chunks::<STRIP>().0.as_chunks::<2>().0;
        let (stride, groups) = (constants.len().next_multiple_of(STRIP), terms.chunks_exact(d));
        let width = rows.len() / (scores.len() / stride);
        vectorised!(simd => {
            // Each group's terms serve all the rows while they are in the first-level cache.
            for (group, terms) in groups.enumerate() {
                for (rows, scores) in rows.chunks(2 * width).zip(scores.chunks_mut(2 * stride)) {
                    with_constant!(rows.len() / width, N in [1, 2] => {
                        distances::<T, _, N>(simd, terms, rows, &mut scores[group * STRIP..], stride)
                    });
                }
            }
            for scores in scores.chunks_exact_mut(stride) {
                scores.iter_mut().zip(constants).for_each(|(score, &constant)| *score = constant - *score);
            }
        });
    }
}

#[simd]
fn distances<T: Real, S: Simd, const N: usize>(
    simd: S,
    terms: &[[Lanes<T>; 2]],
    rows: &[T],
    out: &mut [T],
    stride: usize,
) {
    let rows: [&[T]; N] = std::array::from_fn(|i| &rows[i * rows.len() / N..][..terms.len()]);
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
            for v in 0..VECTORS {
                store(sums[i][v], &mut out[i * stride..], first + v);
            }
        }
    }
}
