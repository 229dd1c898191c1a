//! Scores of a strip under Gaussians with diagonal covariances.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, splat, store};

/// Vectors of rows scored at once. With two components that is eight sums, enough to hide the
/// latency of two FMA units, and it still fits the sixteen registers of AVX2.
pub const VECTORS: usize = 4;

/// `table[k] = constants[k] − Σ_j (a_kj x_j + b_kj)²`, with `[a, b]` in `terms` by component.
///
/// Squaring the difference costs the same two operations as the expanded form `p x² + q x`, and
/// does not cancel.
#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    terms: &[[T; 2]],
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let difference = |x: Vector<T, S>, terms: &[T; 2]| x.mul_add(terms[0], terms[1]);
    sum_squares(simd, strip, terms, table, difference, |k, sum| splat(simd, constants[k]) - sum);
}

/// `table[k] = constants[k] − scales[k] Σ_j (x_j − m_kj)²`: half the multiplications of [`score`].
#[simd]
pub fn score_spherical<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    means: &[T],
    scales: &[T],
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let finish = |k: usize, sum: Vector<T, S>| sum.mul_add(-scales[k], constants[k]);
    sum_squares(simd, strip, means, table, |x, &mean| x - mean, finish);
}

#[inline(always)]
fn sum_squares<T: Real, S: Simd, P>(
    simd: S,
    strip: &[Lanes<T>],
    terms: &[P],
    table: &mut [Lanes<T>],
    // By value, two float32 would pass through an integer register, which costs a third of the speed.
    difference: impl Fn(Vector<T, S>, &P) -> Vector<T, S>,
    finish: impl Fn(usize, Vector<T, S>) -> Vector<T, S>,
) {
    let (d, last) = (strip.len(), table.len() - 1);
    for k in (0..=last).step_by(2) {
        // An odd last component is paired with itself.
        let pair = [k, last.min(k + 1)];
        let terms = [&terms[pair[0] * d..][..d], &terms[pair[1] * d..][..d]];
        for group in 0..STRIP / (VECTORS * lanes::<T, S>(simd)) {
            let mut sums = [[splat(simd, T::zero()); VECTORS]; 2];
            for j in 0..d {
                for v in 0..VECTORS {
                    let x = load(simd, &strip[j], group * VECTORS + v);
                    for c in 0..2 {
                        let t = difference(x, &terms[c][j]);
                        sums[c][v] = t.mul_add(t, sums[c][v]);
                    }
                }
            }
            for c in 0..2 {
                for v in 0..VECTORS {
                    store(finish(pair[c], sums[c][v]), &mut table[pair[c]], group * VECTORS + v);
                }
            }
        }
    }
}
