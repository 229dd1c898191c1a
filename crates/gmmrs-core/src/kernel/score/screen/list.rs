//! From a row's estimates to the list of the components that it needs.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::estimate::{estimate, round_features};
use super::found::{EXACT, tag};
use super::scratch::{SWEEP, Screening};
use super::weights::{Screen, WORD};
use crate::kernel::score::need::Need;
use crate::kernel::scores::{Lists, Unlisted};
use crate::simd::bits::positions_in_use;
use crate::simd::math::rough_exp;
use crate::simd::{Buffer, Real, Vector, lanes, load, padded, room, store};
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
    /// Lists the components that `need` asks for, for up to a strip of centred and padded `rows`.
    ///
    /// The scores that must be exact are left to the caller, as `scratch.found`. Returns false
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
            if need.lists_estimates {
                scratch.found.want_tagged(simd, lists);
            } else {
                scratch.found.want_all(lists);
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
    let Screening { marks, marked_words, found, .. } = scratch;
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
        let count: usize = marks.iter().map(|bits| bits.count_ones() as usize).sum();
        let words = positions_in_use(marks, marked_words);
        let row = lists.ends.len();
        let out = found.room(lists.entries(), count);
        if need.lists_estimates {
            let all = to_depth(need.depth);
            let exact_floor = if count <= MOST_LISTED_ESTIMATES { exact.floor } else { all.floor };
            all.collect::<S, true>(simd, row, words, exact_floor, out);
        } else {
            exact.collect::<S, false>(simd, row, words, exact.floor, out);
        }
        lists.ends.push(lists.entries() + count);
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
                let own = load(simd, estimates, v);
                let reaches = self.heights::<S>(own, load(simd, units, v)).simd_ge(0.0);
                bits |= reaches.to_bitmask() << (v * len);
                if SUM {
                    let added = sums[v % 2] + rough_exp(simd, own - self.floor);
                    sums[v % 2] = reaches.select(sums[v % 2], added);
                }
            }
            *mark = bits;
        }
        (sums[0] + sums[1]).reduce_sum()
    }

    /// Writes their tags, from the `words` that have any. With `ESTIMATES` it writes those too, and
    /// tags the entries that may reach `exact_floor`.
    #[inline(always)]
    fn collect<S: Simd, const ESTIMATES: bool>(
        &self,
        simd: S,
        row: usize,
        words: &[u32],
        exact_floor: f32,
        (tags, values): (&mut [i32], &mut [f32]),
    ) {
        let len = lanes::<f32, S>(simd);
        let lane_numbers = S::i32s::from_fn(simd, |lane| lane as i32);
        let values = &mut values[..tags.len()];
        let mut count = 0;
        for &word in words {
            let first = word as usize * WORD;
            let estimates = &self.estimates[first..][..WORD];
            let units = &self.units[first..][..WORD];
            for v in 0..WORD / len {
                let heights = self.heights::<S>(load(simd, estimates, v), load(simd, units, v));
                let reaches = heights.simd_ge(0.0);
                let mut own = lane_numbers + tag(row, first + v * len);
                if ESTIMATES {
                    own = heights.simd_ge(exact_floor - self.floor).select(own | EXACT, own);
                    let kept = load::<f32, S>(simd, estimates, v).compress(reaches);
                    kept.store_slice(&mut values[count..count + len]);
                }
                own.compress(reaches).store_slice(&mut tags[count..count + len]);
                count += reaches.to_bitmask().count_ones() as usize;
            }
        }
    }

    /// How far above the floor the scores may be.
    #[inline(always)]
    fn heights<S: Simd>(&self, estimates: Vector<f32, S>, units: Vector<f32, S>) -> Vector<f32, S> {
        units.mul_add(self.slack, estimates - self.floor)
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
