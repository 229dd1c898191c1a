//! The few best components of each row.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::pairs::Pair;
use crate::kernel::scores::{Scores, Table};
use crate::kernel::tuning::{MOST_COUNTED, most_ranked_whole};
use crate::simd::bits::{lanes_in_use, list_lanes, positions_in_use};
use crate::simd::softmax::maximum;
use crate::simd::{Lanes, Real, STRIP, VECTORS, lanes, load, splat, store};
use crate::vectorised;

/// One thread's means of ranking: best first, and then lowest index.
pub struct Ranking<T> {
    n: usize,
    depth: Option<f64>,
    /// For each component, the lanes in which it is a candidate.
    marks: Vec<u64>,
    marked: Vec<u32>,
    pairs: Vec<Pair>,
    /// For each lane, the components that reach its threshold.
    candidates: Vec<Vec<u32>>,
    sorter: Sorter<T>,
}

/// Puts one row's candidates in order.
#[derive(Default)]
struct Sorter<T> {
    scores: Vec<T>,
    ranks: Vec<T>,
    order: Vec<usize>,
}

impl<T: Real> Ranking<T> {
    /// With a `depth`, components that are further below the best give way to −1.
    pub fn new(n: usize, depth: Option<f64>) -> Self {
        Self {
            n,
            depth,
            marks: Vec::new(),
            marked: Vec::new(),
            pairs: Vec::new(),
            candidates: vec![Vec::new(); STRIP],
            sorter: Sorter::default(),
        }
    }

    /// Writes the n best components of each row.
    pub fn rank(&mut self, scores: Scores<T>, out: &mut [i64]) {
        if self.depth.is_some() {
            out.fill(-1);
        }
        let lists = match scores {
            Scores::Table(table) => return self.rank_table(table, out),
            Scores::Lists(lists) => lists,
        };
        let depth = T::of(self.depth.unwrap_or(f64::INFINITY));
        let rows = lists.spans().zip(lists.top()).zip(out.chunks_exact_mut(self.n));
        vectorised!(simd => for ((span, &top), out) in rows {
            let scores = &lists.values()[span.clone()];
            self.sorter.scores.clear();
            self.sorter.scores.extend_from_slice(scores);
            let deep_enough = scores.iter().filter(|&&score| score >= top - depth).count();
            self.sorter.write(simd, &lists.components()[span], &mut out[..deep_enough.min(self.n)]);
        });
    }

    fn rank_table(&mut self, table: &Table<T>, out: &mut [i64]) {
        let rows = table.rows();
        let scores = table.view();
        let floors = match self.depth {
            Some(depth) => table.top.map(|best| best - T::of(depth)),
            None if scores.len() <= most_ranked_whole(self.n).min(STRIP) => {
                return rank_all(scores, self.n, out);
            }
            None => threshold(table, self.n),
        };
        self.marks.resize(scores.len(), 0);
        self.pairs.clear();
        for list in &mut self.candidates {
            list.clear();
        }
        vectorised!(simd => {
            let len = lanes::<T, _>(simd);
            for (scores, mark) in scores.iter().zip(&mut self.marks) {
                // A score of NaN is not below, so that every row has enough candidates.
                let mut below = 0;
                for v in 0..STRIP / len {
                    let is_below = load(simd, scores, v).simd_lt(load(simd, &floors, v));
                    below |= is_below.to_bitmask() << (v * len);
                }
                *mark = !below & lanes_in_use(rows);
            }
            for &component in positions_in_use(&self.marks, &mut self.marked) {
                let pair = |lane| Pair { row: lane as u32, component };
                list_lanes(self.marks[component as usize], &mut self.pairs, pair);
            }
            for pair in &self.pairs {
                self.candidates[pair.row as usize].push(pair.component);
            }
            let rows = self.candidates.iter().zip(out.chunks_exact_mut(self.n));
            for (lane, (list, out)) in rows.enumerate() {
                self.sorter.scores.clear();
                self.sorter.scores.extend(list.iter().map(|&k| scores[k as usize][lane]));
                self.sorter.write(simd, list, out);
            }
        });
    }
}

impl<T: Real> Sorter<T> {
    /// Fills `out` with the best of `components`, which rise and whose scores have been set.
    #[inline(always)]
    fn write<S: Simd>(&mut self, simd: S, components: &[u32], out: &mut [i64]) {
        if components.len() <= MOST_COUNTED && count_ranks(simd, &mut self.scores, &mut self.ranks)
        {
            for (&k, rank) in components.iter().zip(&self.ranks) {
                if let Some(slot) = out.get_mut(rank.wide() as u32 as usize) {
                    *slot = k.into();
                }
            }
            return;
        }
        // The sort is stable, which decides ties.
        self.order.clear();
        self.order.extend(0..components.len());
        self.order.sort_by(|&a, &b| self.scores[b].wide().total_cmp(&self.scores[a].wide()));
        for (slot, &position) in out.iter_mut().zip(&self.order) {
            *slot = components[position].into();
        }
    }
}

/// Ranks a few components by comparing each with every other, which needs no threshold.
fn rank_all<T: Real>(table: &[Lanes<T>], n: usize, out: &mut [i64]) {
    // For each lane, the component at each rank.
    let mut order = [[0u8; STRIP]; STRIP];
    vectorised!(simd => for (k, own) in table.iter().enumerate() {
        let zero = splat(simd, T::zero());
        let one = splat(simd, T::one());
        let mut ranks = [T::zero(); STRIP];
        for first in (0..STRIP / lanes::<T, _>(simd)).step_by(VECTORS) {
            let mut ahead = [zero; VECTORS];
            for other in &table[..k] {
                for v in 0..VECTORS {
                    let is_ahead = load(simd, other, first + v).simd_ge(load(simd, own, first + v));
                    ahead[v] += is_ahead.select(one, zero);
                }
            }
            for other in &table[k + 1..] {
                for v in 0..VECTORS {
                    let is_ahead = load(simd, other, first + v).simd_gt(load(simd, own, first + v));
                    ahead[v] += is_ahead.select(one, zero);
                }
            }
            for v in 0..VECTORS {
                store(ahead[v], &mut ranks, first + v);
            }
        }
        for (order, rank) in order.iter_mut().zip(ranks) {
            // Adding 2²³ leaves a small integer in the low bits, and is cheaper than a cast.
            order[(rank.wide() as f32 + 8_388_608.0).to_bits() as usize % STRIP] = k as u8;
        }
    });
    for (out, order) in out.chunks_exact_mut(n).zip(&order) {
        for (slot, &k) in out.iter_mut().zip(order) {
            *slot = k.into();
        }
    }
}

/// Sets `ranks` to how many scores are higher than each, and returns whether no two are equal.
#[simd]
fn count_ranks<T: Real, S: Simd>(simd: S, scores: &mut Vec<T>, ranks: &mut Vec<T>) -> bool {
    let count = scores.len();
    let tile = VECTORS * lanes::<T, S>(simd);
    let zero = splat(simd, T::zero());
    let one = splat(simd, T::one());
    scores.resize(count.next_multiple_of(tile), T::infinity());
    ranks.resize(scores.len(), T::zero());
    let mut total = zero;
    for (own, ranks) in scores.chunks_exact(tile).zip(ranks.chunks_exact_mut(tile)) {
        let mut higher = [zero; VECTORS];
        for &other in &scores[..count] {
            for v in 0..VECTORS {
                higher[v] += load(simd, own, v).simd_lt(other).select(one, zero);
            }
        }
        for v in 0..VECTORS {
            store(higher[v], ranks, v);
            total += higher[v];
        }
    }
    total.reduce_sum().wide() == (count * (count - 1) / 2) as f64
}

/// A score that at least `n` components reach in each lane, and not many more.
///
/// It is found among the maxima of about 4n groups of components, by bisecting the logarithm of
/// its gap from the best. That starts at 64, and first moves by a factor of 256.
fn threshold<T: Real>(table: &Table<T>, n: usize) -> Lanes<T> {
    let best = table.top;
    let scores = table.view();
    if n == 1 {
        return best;
    }
    let mut found = [T::neg_infinity(); STRIP];
    if scores.len() <= n + n / 4 {
        return found;
    }
    let size = scores.len() / (4 * n);
    let maxima: Vec<Lanes<T>>;
    let groups = if size > 1 {
        maxima = scores.chunks(size).map(|group| maximum(group, table.rows())).collect();
        &maxima
    } else {
        scores
    };
    vectorised!(simd => for first in (0..STRIP / lanes::<T, _>(simd)).step_by(VECTORS) {
        let zero = splat(simd, T::zero());
        let one = splat(simd, T::one());
        let mut gaps = [splat(simd, T::of(64.0)); VECTORS];
        let mut step = 256.0f64;
        for _ in 0..10 {
            let mut trials = gaps;
            for v in 0..VECTORS {
                trials[v] = load(simd, &best, first + v) - gaps[v];
            }
            let mut counts = [zero; VECTORS];
            for scores in groups {
                for v in 0..VECTORS {
                    counts[v] += load(simd, scores, first + v).simd_ge(trials[v]).select(one, zero);
                }
            }
            for v in 0..VECTORS {
                let enough = counts[v].simd_ge(T::of(n as f64));
                let reached = enough.select(trials[v], load(simd, &found, first + v));
                store(reached, &mut found, first + v);
                gaps[v] = enough.select(gaps[v] * T::of(step.recip()), gaps[v] * T::of(step));
            }
            step = step.sqrt();
        }
    });
    found
}
