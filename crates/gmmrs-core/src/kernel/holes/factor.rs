//! L D Lᵀ of the part of a group's Gram matrices that lies among one row's holes.

use fearless_simd::prelude::*;

use super::group::Group;
use crate::simd::math::ln;
use crate::simd::{Buffer, Real, Vector, lanes, load, room, splat, store, zeros};

/// So many reciprocal pivots multiply within range: each is under 1e3 in float32.
const PIVOTS_PER_LOGARITHM: usize = 8;

/// Each entry is one vector. Triangles are stored by row, in squares of `holes` a side.
pub struct Factor<T> {
    pub holes: usize,
    /// L, whose diagonal of ones is implied.
    lower: Buffer<T>,
    /// The diagonal of D⁻¹.
    reciprocals: Buffer<T>,
    /// L⁻¹ with each column in its hole's own units, once [`Self::invert`] has run.
    inverse: Buffer<T>,
    /// The lower triangle of the holes' conditional covariance, likewise.
    covariance: Buffer<T>,
    work: Buffer<T>,
}

impl<T: Real> Default for Factor<T> {
    fn default() -> Self {
        Self {
            holes: 0,
            lower: zeros(0),
            reciprocals: zeros(0),
            inverse: zeros(0),
            covariance: zeros(0),
            work: zeros(0),
        }
    }
}

/// The sum of the products of two even runs of vectors.
#[inline(always)]
pub fn dot<T: Real, S: Simd>(simd: S, left: &[T], right: &[T]) -> Vector<T, S> {
    let pair = 2 * lanes::<T, S>(simd);
    let mut sums = [splat(simd, T::zero()); 2];
    for (left, right) in left.chunks_exact(pair).zip(right.chunks_exact(pair)) {
        for v in 0..2 {
            sums[v] = load(simd, left, v).mul_add(load(simd, right, v), sums[v]);
        }
    }
    sums[0] + sums[1]
}

impl<T: Real> Factor<T> {
    #[inline(always)]
    pub fn factorise<S: Simd>(&mut self, simd: S, group: &Group<T>, holes: &[u32]) {
        let len = lanes::<T, S>(simd);
        let m = holes.len();
        self.holes = m;
        room(&mut self.lower, m * m * len);
        room(&mut self.reciprocals, m * len);
        if let Some(columns) = &group.columns {
            return self.orthogonalise(simd, columns, group.width, holes);
        }
        room(&mut self.work, m * len);
        let one = splat(simd, T::one());
        let lower = &mut self.lower[..];
        let reciprocals = &mut self.reciprocals[..];
        // The row of L D that is in hand.
        let scaled = &mut self.work[..];
        for (a, &column) in holes.iter().enumerate() {
            let gram = &group.gram[column as usize * group.width * len..];
            let mut pivot = one;
            for b in 0..a {
                let mut entry = load(simd, gram, holes[b] as usize);
                for c in 0..b {
                    entry = (-load(simd, scaled, c)).mul_add(load(simd, lower, b * m + c), entry);
                }
                store(entry, scaled, b);
                let multiplier = entry * load(simd, reciprocals, b);
                store(multiplier, lower, a * m + b);
                pivot = (-entry).mul_add(multiplier, pivot);
            }
            store(if a == 0 { one } else { one / pivot }, reciprocals, a);
        }
    }

    /// The same factors by modified Gram-Schmidt on W, which loses half as many digits.
    #[inline(always)]
    fn orthogonalise<S: Simd>(&mut self, simd: S, columns: &[T], width: usize, holes: &[u32]) {
        let size = width * lanes::<T, S>(simd);
        room(&mut self.work, holes.len() * size);
        for (a, &column) in holes.iter().enumerate() {
            let (earlier, rest) = self.work.split_at_mut(a * size);
            let own = &mut rest[..size];
            own.copy_from_slice(&columns[column as usize * size..][..size]);
            for (b, other) in earlier.chunks_exact(size).enumerate() {
                let along = dot(simd, own, other) * load(simd, &self.reciprocals, b);
                store(along, &mut self.lower, a * holes.len() + b);
                for i in 0..width {
                    store((-along).mul_add(load(simd, other, i), load(simd, own, i)), own, i);
                }
            }
            store(splat(simd, T::one()) / dot(simd, own, own), &mut self.reciprocals, a);
        }
    }

    /// The score of a row that is at the mean in all its other columns.
    #[inline(always)]
    pub fn constant<S: Simd>(&self, simd: S, group: &Group<T>, holes: &[u32]) -> Vector<T, S> {
        let mut constant = load(simd, &group.constant, 0);
        for &column in holes {
            constant += load(simd, &group.hole_constants, column as usize);
        }
        // The first pivot is 1.
        let mut first = 1;
        while first < holes.len() {
            let mut product = load(simd, &self.reciprocals, first);
            for a in first + 1..holes.len().min(first + PIVOTS_PER_LOGARITHM) {
                product *= load(simd, &self.reciprocals, a);
            }
            constant = ln::<T, S>(simd, product).mul_add(T::of(0.5), constant);
            first += PIVOTS_PER_LOGARITHM;
        }
        constant
    }

    /// Multiplies a vector for each hole by the inverse of L D Lᵀ.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, values: &mut [T]) {
        let m = self.holes;
        let lower = &self.lower[..];
        for a in 1..m {
            let mut value = load(simd, values, a);
            for b in 0..a {
                value = (-load(simd, lower, a * m + b)).mul_add(load(simd, values, b), value);
            }
            store(value, values, a);
        }
        for a in (0..m).rev() {
            let mut value = load(simd, values, a) * load(simd, &self.reciprocals, a);
            for b in a + 1..m {
                value = (-load(simd, lower, b * m + a)).mul_add(load(simd, values, b), value);
            }
            store(value, values, a);
        }
    }

    /// An entry of what [`Self::invert`] found, for `b` up to `a`.
    #[inline(always)]
    pub fn covariance<S: Simd>(&self, simd: S, a: usize, b: usize) -> Vector<T, S> {
        load(simd, &self.covariance, a * self.holes + b)
    }

    /// Finds the holes' conditional covariance, which is ½ L⁻ᵀ D⁻¹ L⁻¹.
    #[inline(always)]
    pub fn invert<S: Simd>(&mut self, simd: S, group: &Group<T>, holes: &[u32]) {
        let m = self.holes;
        room(&mut self.inverse, m * m * lanes::<T, S>(simd));
        room(&mut self.covariance, m * m * lanes::<T, S>(simd));
        let zero = splat(simd, T::zero());
        let lower = &self.lower[..];
        let inverse = &mut self.inverse[..];
        for a in 0..m {
            store(load(simd, &group.units, holes[a] as usize), inverse, a * m + a);
            for b in 0..a {
                let mut entry = zero;
                for c in b..a {
                    entry =
                        load(simd, lower, a * m + c).mul_add(load(simd, inverse, c * m + b), entry);
                }
                store(-entry, inverse, a * m + b);
            }
        }
        for a in 0..m {
            for b in 0..=a {
                let mut entry = zero;
                for c in a..m {
                    let scaled = load(simd, inverse, c * m + a) * load(simd, &self.reciprocals, c);
                    entry = scaled.mul_add(load(simd, inverse, c * m + b), entry);
                }
                store(entry * T::of(0.5), &mut self.covariance, a * m + b);
            }
        }
    }
}

/// The conditional covariance of one row's holes under one component.
#[derive(Clone, Copy)]
pub struct Spread<'a, T> {
    pub factor: &'a Factor<T>,
    pub lane: usize,
    pub lanes: usize,
}

impl<T: Real> Spread<'_, T> {
    pub fn holes(self) -> usize {
        self.factor.holes
    }

    pub fn variance(self, hole: usize) -> f64 {
        self.entry(&self.factor.covariance, hole * (self.holes() + 1))
    }

    /// Multiplies by a square root of the covariance.
    pub fn colour(self, noise: &mut [f64]) {
        let m = self.holes();
        for (c, value) in noise.iter_mut().enumerate() {
            *value *= (0.5 * self.entry(&self.factor.reciprocals, c)).sqrt();
        }
        for a in 0..m {
            noise[a] = (a..m).map(|c| self.entry(&self.factor.inverse, c * m + a) * noise[c]).sum();
        }
    }

    #[inline(always)]
    fn entry(self, vectors: &[T], index: usize) -> f64 {
        vectors[index * self.lanes + self.lane].wide()
    }
}
