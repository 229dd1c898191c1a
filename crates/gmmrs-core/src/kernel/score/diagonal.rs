//! Scores of a strip under Gaussians with diagonal covariances.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::subset::Subset;
use crate::kernel::precision::RUN;
use crate::simd::{Lanes, Real, STRIP, VECTORS, Vector, lanes, load, splat, store};

/// The part of a strip's scores that is wanted: the first `rows` lanes, under some components.
#[derive(Clone, Copy)]
pub struct Wanted<'a, T> {
    pub rows: usize,
    pub components: Subset<'a>,
    /// For every component of the model, what its squared distance is subtracted from.
    pub constants: &'a [T],
}

/// `constants[k] − Σ_j (a_kj x_j + b_kj)²`, with `[a, b]` in `terms` by component.
///
/// Squaring the difference costs the same two operations as the expanded form `p x² + q x`, and
/// does not cancel.
#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted<T>,
    terms: &[[T; 2]],
    table: &mut [Lanes<T>],
) {
    let difference = |x: Vector<T, S>, [a, b]: &[T; 2]| x.mul_add(*a, *b);
    let subtract = |_, from: Vector<T, S>, sum| from - sum;
    Squares { strip, wanted, terms, difference, subtract }.fill(simd, table);
}

/// `constants[k] − scales[k] Σ_j (x_j − m_kj)²`: half the multiplications of [`score`].
#[simd]
pub fn score_scaled<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted<T>,
    means: &[T],
    scales: &[T],
    table: &mut [Lanes<T>],
) {
    let difference = |x: Vector<T, S>, mean: &T| x - *mean;
    let subtract = |k: usize, from, sum: Vector<T, S>| sum.mul_add(-scales[k], from);
    Squares { strip, wanted, terms: means, difference, subtract }.fill(simd, table);
}

/// `subtract(k, constants[k], Σ_j difference(x_j, terms[k][j])²)`
struct Squares<'a, T, P, D, F> {
    strip: &'a [Lanes<T>],
    wanted: Wanted<'a, T>,
    terms: &'a [P],
    // It takes the terms by reference. By value, two float32 would pass through an integer
    // register, which costs a third of the speed.
    difference: D,
    subtract: F,
}

impl<T: Real, P, D, F> Squares<'_, T, P, D, F> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, table: &mut [Lanes<T>])
    where
        D: Fn(Vector<T, S>, &P) -> Vector<T, S>,
        F: Fn(usize, Vector<T, S>, Vector<T, S>) -> Vector<T, S>,
    {
        let d = self.strip.len();
        let vectors = self.wanted.rows.div_ceil(lanes::<T, S>(simd));
        let whole = vectors - vectors % VECTORS;
        // A run of columns stays in the first-level cache for all the components.
        for start in (0..d).step_by(RUN) {
            let run = start..d.min(start + RUN);
            if whole > 0 {
                self.tiles::<S, VECTORS, 2>(simd, run.clone(), 0..whole, table);
            }
            match vectors - whole {
                1 => self.tiles::<S, 1, 4>(simd, run, whole..vectors, table),
                2 => self.tiles::<S, 2, 2>(simd, run, whole..vectors, table),
                3 => self.tiles::<S, 3, 2>(simd, run, whole..vectors, table),
                _ => {}
            }
        }
    }

    /// Subtracts a run of columns for some vectors of rows, `V` vectors and `C` components at a time.
    #[inline(always)]
    fn tiles<S: Simd, const V: usize, const C: usize>(
        &self,
        simd: S,
        run: Range<usize>,
        vectors: Range<usize>,
        table: &mut [Lanes<T>],
    ) where
        D: Fn(Vector<T, S>, &P) -> Vector<T, S>,
        F: Fn(usize, Vector<T, S>, Vector<T, S>) -> Vector<T, S>,
    {
        let Wanted { components, constants, .. } = self.wanted;
        let d = self.strip.len();
        let columns = &self.strip[run.clone()];
        let slots = components.len();
        for first_slot in (0..slots).step_by(C) {
            // A short last tile repeats its last component, and stores it once.
            let terms_of = |c: usize| {
                let k = components.get((first_slot + c % C).min(slots - 1));
                &self.terms[k * d + run.start..][..columns.len()]
            };
            // Filled in a loop, they would keep their bounds checks.
            let terms = [terms_of(0), terms_of(1), terms_of(2), terms_of(3)];
            for first in vectors.clone().step_by(V) {
                // This spares the loop below its bounds checks.
                let first = first.min(STRIP / lanes::<T, S>(simd) - V);
                let mut sums = [[splat(simd, T::zero()); V]; C];
                for j in 0..columns.len() {
                    for v in 0..V {
                        let x = load(simd, &columns[j], first + v);
                        for c in 0..C {
                            let t = (self.difference)(x, &terms[c][j]);
                            sums[c][v] = t.mul_add(t, sums[c][v]);
                        }
                    }
                }
                for c in 0..C {
                    if first_slot + c == slots {
                        break;
                    }
                    let k = components.get(first_slot + c);
                    let scores = &mut table[first_slot + c];
                    let mut from = [splat(simd, constants[k]); V];
                    if run.start > 0 {
                        for v in 0..V {
                            from[v] = load(simd, scores, first + v);
                        }
                    }
                    for v in 0..V {
                        store((self.subtract)(k, from[v], sums[c][v]), scores, first + v);
                    }
                }
            }
        }
    }
}
