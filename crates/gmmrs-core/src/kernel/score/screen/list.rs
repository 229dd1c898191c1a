//! From a row's estimates to the list of the components that it needs.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::estimate::{estimate, round_features};
use super::scratch::{SWEEP, Screening};
use super::weights::{Screen, WORD};
use crate::base::pairs::Pair;
use crate::kernel::score::need::Need;
use crate::kernel::scores::{Lists, Unlisted};
use crate::simd::bits::list_lanes;
use crate::simd::math::rough_exp;
use crate::simd::{Buffer, Real, lanes, load, padded, room, store};
use crate::vectorised;

/// An estimate counts as this many margins higher than it is. As m e^m ≤ e^5m / 4e for any margin
/// m, one that stays `depth` below the best is wrong by less than e^−depth / 10 of the sum.
const CAUTION: f32 = 5.0;
/// The errors of very many estimates could add up. A row's are trusted only while they weigh no more
/// than so many at the floor, or, if they are listed, while the list is no longer than this.
const MOST_ESTIMATED: f32 = 100.0;
const MOST_LISTED_ESTIMATES: usize = 500;
/// Halvings in the search for a row's n-th best estimate, which leave under 1% of the range.
const BISECTIONS: usize = 7;

impl Screen {
    /// Lists the components that `need` asks for, for each of the centred and padded `rows`.
    ///
    /// The scores that must be exact are left to the caller, as `scratch.wanted`. Returns false
    /// instead if a row is huge or not finite.
    pub fn list<T: Real>(
        &self,
        rows: &[T],
        need: Need,
        scratch: &mut Screening,
        lists: &mut Lists<T>,
    ) -> bool {
        let width = padded::<T>(self.features);
        lists.clear();
        scratch.wanted.clear();
        scratch.places.clear();
        vectorised!(simd => {
            for rows in rows.chunks(SWEEP * width) {
                if !round_features(simd, self, rows, scratch) {
                    return false;
                }
                estimate(simd, self, scratch);
                if !list_sweep(simd, self, rows.len() / width, need, scratch, lists) {
                    return false;
                }
            }
            if !need.lists_estimates {
                lists.set_components(0, &scratch.wanted);
            }
            true
        })
    }
}

/// Appends the lists of a sweep's rows. Returns false if too few components have any weight.
#[simd]
fn list_sweep<T: Real, S: Simd>(
    simd: S,
    screen: &Screen,
    rows: usize,
    need: Need,
    scratch: &mut Screening,
    lists: &mut Lists<T>,
) -> bool {
    let slots = screen.constants.len();
    let sweep = scratch.estimates.chunks_exact(slots).take(rows);
    let margins = scratch.units.map(|unit| unit * screen.margin());
    let mut assured = [0.0; SWEEP];
    for (row, estimates) in sweep.clone().enumerate() {
        assured[row] = assured_score(
            simd,
            estimates,
            &screen.units,
            margins[row],
            need.best,
            &mut scratch.maxima,
        );
        if assured[row] == f32::NEG_INFINITY {
            return false;
        }
    }
    scratch.marks.resize(slots / WORD, 0);
    let Screening { marks, wanted, places, .. } = scratch;
    for (row, estimates) in sweep.enumerate() {
        let to_depth = |depth: f64| Search {
            estimates,
            units: &screen.units,
            slack: CAUTION * margins[row],
            floor: assured[row] - depth as f32,
        };
        let mut exact = to_depth(need.exact_depth);
        if need.lists_estimates || need.exact_depth == need.depth {
            to_depth(need.depth).mark::<S, false>(simd, marks);
        } else {
            let mut sum = exact.mark::<S, true>(simd, marks);
            if sum > MOST_ESTIMATED {
                exact = to_depth(need.depth);
                sum = exact.mark::<S, true>(simd, marks);
            }
            lists
                .unlisted
                .push(Unlisted { reference: T::of(exact.floor.into()), sum: T::of(sum.into()) });
        }
        let known = wanted.len();
        let row = lists.ends.len() as u32;
        for (index, &bits) in marks.iter().enumerate() {
            list_lanes(bits, wanted, |bit| Pair { row, component: (index * WORD + bit) as u32 });
        }
        let span = lists.entries()..lists.entries() + wanted.len() - known;
        lists.ends.push(span.end);
        if need.lists_estimates {
            lists.set_components(span.start, &wanted[known..]);
            places.extend(span.start as u32..span.end as u32);
            if span.len() <= MOST_LISTED_ESTIMATES {
                let count = exact.narrow(
                    &mut lists.values[span],
                    &mut wanted[known..],
                    &mut places[known..],
                );
                wanted.truncate(known + count);
                places.truncate(known + count);
            }
        }
    }
    true
}

/// A search among one row's estimates for those that may reach `floor`.
struct Search<'a> {
    estimates: &'a [f32],
    units: &'a [f32],
    /// How much higher an estimate counts, in its component's units.
    slack: f32,
    floor: f32,
}

impl Search<'_> {
    /// Sets their bits. With `SUM`, it returns Σ exp(estimate − floor) over the others.
    #[inline(always)]
    fn mark<S: Simd, const SUM: bool>(&self, simd: S, marks: &mut [u64]) -> f32 {
        let len = lanes::<f32, S>(simd);
        let words =
            self.estimates.as_chunks::<WORD>().0.iter().zip(self.units.as_chunks::<WORD>().0);
        let mut sums = [S::f32s::splat(simd, 0.0); 2];
        for ((estimates, units), mark) in words.zip(marks) {
            let mut bits = 0;
            for v in 0..WORD / len {
                let gaps = load(simd, estimates, v) - self.floor;
                let reaches = load(simd, units, v).mul_add(self.slack, gaps).simd_ge(0.0);
                bits |= reaches.to_bitmask() << (v * len);
                if SUM {
                    sums[v % 2] = reaches.select(sums[v % 2], sums[v % 2] + rough_exp(simd, gaps));
                }
            }
            *mark = bits;
        }
        (sums[0] + sums[1]).reduce_sum()
    }

    /// Sets `values` to the estimates of `pairs`. Moves those that may reach the floor to the front,
    /// with their `places`, and returns how many they are.
    #[inline(always)]
    fn narrow<T: Real>(&self, values: &mut [T], pairs: &mut [Pair], places: &mut [u32]) -> usize {
        let units = &self.units[..self.estimates.len()];
        let pairs = &mut pairs[..values.len()];
        let places = &mut places[..values.len()];
        let first_place = places[0];
        let mut count = 0;
        for (position, value) in values.iter_mut().enumerate() {
            let k = pairs[position].component;
            let estimate = self.estimates[k as usize];
            *value = T::of(estimate.into());
            // Without a branch, which could not be foreseen.
            pairs[count].component = k;
            places[count] = first_place + position as u32;
            count += usize::from(units[k as usize] * self.slack + estimate >= self.floor);
        }
        count
    }
}

/// A score that at least `n` components surely reach, and not many more.
#[inline(always)]
fn assured_score<S: Simd>(
    simd: S,
    estimates: &[f32],
    units: &[f32],
    margin: f32,
    n: usize,
    maxima: &mut Buffer<f32>,
) -> f32 {
    let len = lanes::<f32, S>(simd);
    let lowest = |estimates: &[f32], units: &[f32], v: usize| {
        load(simd, units, v).mul_add(-margin, load(simd, estimates, v))
    };
    if n == 1 {
        let mut best = [S::f32s::splat(simd, f32::NEG_INFINITY); 2];
        for (estimates, units) in estimates.chunks_exact(2 * len).zip(units.chunks_exact(2 * len)) {
            for v in 0..2 {
                best[v] = lowest(estimates, units, v).max(best[v]);
            }
        }
        return best[0].max(best[1]).reduce_max();
    }
    // It is found by bisection among the maxima of about 4n groups of components.
    let maxima = room(maxima, (4 * n).next_multiple_of(len));
    maxima.fill(f32::NEG_INFINITY);
    for (estimates, units) in estimates.chunks(maxima.len()).zip(units.chunks(maxima.len())) {
        for v in 0..estimates.len() / len {
            store::<f32, S>(lowest(estimates, units, v).max(load(simd, maxima, v)), maxima, v);
        }
    }
    let mut least = S::f32s::splat(simd, f32::INFINITY);
    let mut most = S::f32s::splat(simd, f32::NEG_INFINITY);
    for vector in maxima.chunks_exact(len) {
        least = least.min(load(simd, vector, 0));
        most = most.max(load(simd, vector, 0));
    }
    let mut reached = least.reduce_min();
    let mut step = most.reduce_max() - reached;
    if !step.is_finite() {
        return reached;
    }
    for _ in 0..BISECTIONS {
        step *= 0.5;
        let mut count = 0;
        for vector in maxima.chunks_exact(len) {
            count += load(simd, vector, 0).simd_ge(reached + step).to_bitmask().count_ones();
        }
        reached = std::hint::select_unpredictable(count as usize >= n, reached + step, reached);
    }
    reached
}
