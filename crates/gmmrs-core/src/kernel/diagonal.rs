//! Scores of a strip under Gaussians with diagonal covariances.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::subset::Subset;
use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, splat, store};

/// Vectors of rows scored at once. With two components that is eight sums, enough to hide the
/// latency of two FMA units, and it still fits the sixteen registers of AVX2.
pub const VECTORS: usize = 4;

/// The part of a strip's scores that is wanted: the first `rows` lanes, under some components.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub rows: usize,
    pub components: Subset<'a>,
}

/// `constants[k] − Σ_j (a_kj x_j + b_kj)²`, with `[a, b]` in `terms` by component.
///
/// Squaring the difference costs the same two operations as the expanded form `p x² + q x`, and
/// does not cancel.
#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted,
    terms: &[[T; 2]],
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let difference = |x: Vector<T, S>, terms: &[T; 2]| x.mul_add(terms[0], terms[1]);
    let finish = |k: usize, sum| splat(simd, constants[k]) - sum;
    Squares { strip, terms, difference, finish }.fill(simd, wanted, table);
}

/// `constants[k] − scales[k] Σ_j (x_j − m_kj)²`: half the multiplications of [`score`].
#[simd]
pub fn score_scaled<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted,
    means: &[T],
    scales: &[T],
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let difference = |x: Vector<T, S>, mean: &T| x - *mean;
    let finish = |k: usize, sum: Vector<T, S>| sum.mul_add(-scales[k], constants[k]);
    Squares { strip, terms: means, difference, finish }.fill(simd, wanted, table);
}

/// [`score_scaled`] for a whole strip, under as many components as `table` has entries.
#[inline(always)]
pub fn score_spherical<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    means: &[T],
    scales: &[T],
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let wanted = Wanted { rows: STRIP, components: (0..table.len()).into() };
    score_scaled(simd, strip, wanted, means, scales, constants, table);
}

/// `finish(k, Σ_j difference(x_j, terms[k][j])²)`
struct Squares<'a, T, P, D, F> {
    strip: &'a [Lanes<T>],
    terms: &'a [P],
    // It takes the terms by reference. By value, two float32 would pass through an integer
    // register, which costs a third of the speed.
    difference: D,
    finish: F,
}

impl<T: Real, P, D, F> Squares<'_, T, P, D, F> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, wanted: Wanted, table: &mut [Lanes<T>])
    where
        D: Fn(Vector<T, S>, &P) -> Vector<T, S>,
        F: Fn(usize, Vector<T, S>) -> Vector<T, S>,
    {
        let vectors = wanted.rows.div_ceil(lanes::<T, S>(simd));
        let whole = vectors - vectors % VECTORS;
        let components = wanted.components;
        self.tiles::<S, VECTORS, 2>(simd, 0..whole, components, table);
        match vectors - whole {
            1 => self.tiles::<S, 1, 4>(simd, whole..vectors, components, table),
            2 => self.tiles::<S, 2, 2>(simd, whole..vectors, components, table),
            3 => self.tiles::<S, 3, 2>(simd, whole..vectors, components, table),
            _ => {}
        }
    }

    /// Scores some vectors of rows, `V` at a time, under `C` components at a time.
    #[inline(always)]
    fn tiles<S: Simd, const V: usize, const C: usize>(
        &self,
        simd: S,
        vectors: std::ops::Range<usize>,
        components: Subset,
        table: &mut [Lanes<T>],
    ) where
        D: Fn(Vector<T, S>, &P) -> Vector<T, S>,
        F: Fn(usize, Vector<T, S>) -> Vector<T, S>,
    {
        if vectors.is_empty() {
            return;
        }
        let d = self.strip.len();
        let last_slot = components.len() - 1;
        for first_slot in (0..=last_slot).step_by(C) {
            // A short last tile repeats its last component.
            let slot = |c: usize| last_slot.min(first_slot + c);
            let mut terms = [&self.terms[..d]; C];
            for c in 0..C {
                terms[c] = &self.terms[components.get(slot(c)) * d..][..d];
            }
            for first in vectors.clone().step_by(V) {
                // This spares the loop below its bounds checks.
                let first = first.min(STRIP / lanes::<T, S>(simd) - V);
                let mut sums = [[splat(simd, T::zero()); V]; C];
                for j in 0..d {
                    for v in 0..V {
                        let x = load(simd, &self.strip[j], first + v);
                        for c in 0..C {
                            let t = (self.difference)(x, &terms[c][j]);
                            sums[c][v] = t.mul_add(t, sums[c][v]);
                        }
                    }
                }
                for c in 0..C {
                    let k = components.get(slot(c));
                    for v in 0..V {
                        store((self.finish)(k, sums[c][v]), &mut table[slot(c)], first + v);
                    }
                }
            }
        }
    }
}
