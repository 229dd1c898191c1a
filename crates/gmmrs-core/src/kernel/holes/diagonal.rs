//! Diagonal covariances, under which a hole is a term left out of a sum.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::model::Model;
use super::strip::{Gammas, Strip, set_bits};
use crate::Layout;
use crate::kernel::sum::{Moments, Summing, Sums};
use crate::simd::{Lanes, Real, STRIP, add_wide, lanes, load, splat, store};

#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    model: Model,
    strip: &Strip<T>,
    densities: bool,
    table: &mut [Lanes<T>],
) {
    let columns = strip.by_column.as_chunks().0;
    // The tiles fill the 32 registers of AVX-512, or the 16 of AVX2, where masks take some too.
    match (densities, lanes::<T, S>(simd) * size_of::<T>()) {
        (true, 64) => score_tiles::<T, S, 4, 2, true>(simd, model, columns, table),
        (true, _) => score_tiles::<T, S, 2, 2, true>(simd, model, columns, table),
        (false, _) => score_tiles::<T, S, 2, 2, false>(simd, model, columns, table),
    }
}

/// Scores `V` vectors of rows under `C` components at a time.
#[inline(always)]
fn score_tiles<T: Real, S: Simd, const V: usize, const C: usize, const DENSITIES: bool>(
    simd: S,
    model: Model,
    columns: &[Lanes<T>],
    table: &mut [Lanes<T>],
) {
    let d = columns.len();
    let all_terms = &model.terms::<T>().cells;
    let zero = splat(simd, T::zero());
    let last = table.len() - 1;
    for first_component in (0..=last).step_by(C) {
        // A short last tile repeats its last component.
        let component = |c: usize| last.min(first_component + c);
        let mut terms = [&all_terms[..d]; C];
        for c in 0..C {
            terms[c] = &all_terms[component(c) * d..][..d];
        }
        for tile in 0..STRIP / lanes::<T, S>(simd) / V {
            let mut sums = [[zero; V]; C];
            for j in 0..d {
                for v in 0..V {
                    let x = load(simd, &columns[j], tile * V + v);
                    let present = x.simd_eq(x);
                    for c in 0..C {
                        let term = &terms[c][j];
                        let t = (x - term.mean) * term.scale;
                        let loss = if DENSITIES { t.mul_add(t, term.constant) } else { t * t };
                        sums[c][v] += present.select(loss, zero);
                    }
                }
            }
            for c in 0..C {
                let k = component(c);
                let start = if DENSITIES { model.marginals().log_weights[k] } else { 0.0 };
                for v in 0..V {
                    store(splat(simd, T::of(start)) - sums[c][v], &mut table[k], tile * V + v);
                }
            }
        }
    }
}

/// A hole adds nothing to the first moment about the mean, and its variance to the second.
#[simd]
pub fn add<T: Real, S: Simd>(
    simd: S,
    model: Model,
    strip: &mut Strip<T>,
    gammas: &Gammas<T>,
    moments: &mut Moments,
) {
    let packed = model.terms::<T>();
    let width = strip.centre.len();
    let crowded = Summing::new::<T>(Layout::Diagonal, strip.rows.width()).crowded;
    let mut has_rows = false;
    for (k, &kept) in gammas.kept.iter().enumerate().filter(|(_, kept)| **kept != 0) {
        let component = Component {
            k,
            means: &packed.means[k * width..][..width],
            variances: &packed.variances[k * width..][..width],
        };
        if kept.count_ones() >= crowded {
            component.add_all(simd, strip, gammas, moments.component(k));
            continue;
        }
        if !std::mem::replace(&mut has_rows, true) {
            strip.load_rows();
        }
        component.add_kept(simd, strip, gammas, moments.component(k));
    }
}

struct Component<'a, T> {
    k: usize,
    means: &'a [T],
    variances: &'a [T],
}

impl<T: Real> Component<'_, T> {
    /// Adds the whole strip, with the rows in the lanes.
    #[inline(always)]
    fn add_all<S: Simd>(&self, simd: S, strip: &Strip<T>, gammas: &Gammas<T>, sums: Sums) {
        let zero = splat(simd, T::zero());
        let vectors = STRIP / lanes::<T, S>(simd);
        let mut own = [T::zero(); STRIP];
        for (lane, gamma) in own.iter_mut().enumerate() {
            let kept = lane < strip.range.len();
            *gamma = if kept { gammas.of(self.k, lane) } else { T::zero() };
        }
        let total = (0..vectors).fold(zero, |total, v| total + load(simd, &own, v));
        *sums.occupancy += total.reduce_sum().wide();
        for (j, column) in strip.by_column.as_chunks::<STRIP>().0.iter().enumerate() {
            let variance = splat(simd, self.variances[j]);
            let mut first = zero;
            let mut second = zero;
            for v in 0..vectors {
                let x = load(simd, column, v);
                let present = x.simd_eq(x);
                let deviation = present.select(x - self.means[j], zero);
                let gamma = load(simd, &own, v);
                first = deviation.mul_add(gamma, first);
                second = present.select(deviation * deviation, variance).mul_add(gamma, second);
            }
            sums.first[j] += first.reduce_sum().wide();
            sums.second[j] += second.reduce_sum().wide();
        }
    }

    /// Adds the rows that count, with the columns in the lanes.
    #[inline(always)]
    fn add_kept<S: Simd>(&self, simd: S, strip: &Strip<T>, gammas: &Gammas<T>, sums: Sums) {
        let zero = splat(simd, T::zero());
        let mut own = [T::zero(); STRIP];
        let mut starts = [0; STRIP];
        let mut count = 0;
        for lane in set_bits(gammas.kept[self.k]) {
            own[count % STRIP] = gammas.of(self.k, lane);
            starts[count % STRIP] = lane * self.means.len();
            *sums.occupancy += own[count % STRIP].wide();
            count += 1;
        }
        for v in 0..strip.rows.width().div_ceil(lanes::<T, S>(simd)) {
            let mean = load(simd, self.means, v);
            let variance = load(simd, self.variances, v);
            let mut first = zero;
            let mut second = zero;
            for (&start, &gamma) in starts[..count].iter().zip(&own) {
                let x = load(simd, &strip.by_row[start..], v);
                let present = x.simd_eq(x);
                let deviation = present.select(x - mean, zero);
                first = deviation.mul_add(gamma, first);
                second = present.select(deviation * deviation, variance).mul_add(gamma, second);
            }
            add_wide::<T, S>(first, sums.first, v);
            add_wide::<T, S>(second, sums.second, v);
        }
    }
}
