//! The few best components of each row of a strip.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::pairs::{Marks, Pair};
use super::softmax::maximum;
use crate::simd::{Lanes, Real, STRIP, lanes, load, splat, store};
use crate::vectorised;

/// Up to this many candidates, counting the better ones of each is faster than sorting.
const MOST_COUNTED: usize = 256;

/// Scratch space for [`Ranking::rank`].
pub struct Ranking<T> {
    n: usize,
    depth: Option<f64>,
    marks: Marks,
    pairs: Vec<Pair>,
    /// For each lane, the components that reach its threshold.
    candidates: Vec<Vec<u32>>,
    scores: Vec<T>,
    ranks: Vec<T>,
}

impl<T: Real> Ranking<T> {
    /// With a `depth`, components that are further below the best give way to −1.
    pub fn new(n: usize, depth: Option<f64>) -> Self {
        Self {
            n,
            depth,
            marks: Marks::default(),
            pairs: Vec::new(),
            candidates: vec![Vec::new(); STRIP],
            scores: Vec::new(),
            ranks: Vec::new(),
        }
    }

    /// Writes the n best components of each of `rows` lanes: best first, then lowest index.
    pub fn rank(&mut self, table: &[Lanes<T>], rows: usize, out: &mut [i64]) {
        let threshold = match self.depth {
            Some(depth) => {
                out.fill(-1);
                maximum(table, rows).map(|best| best - T::of(depth))
            }
            None if table.len() <= (12 + 3 * self.n).min(STRIP) => {
                return rank_all(table, self.n, out);
            }
            None => threshold(table, rows, self.n),
        };
        self.candidates.iter_mut().for_each(Vec::clear);
        self.marks.words.resize(table.len(), 0);
        vectorised!(simd => {
            let len = lanes::<T, _>(simd);
            for (scores, word) in table.iter().zip(&mut self.marks.words) {
                let mut below = 0;
                for v in 0..STRIP / len {
                    below |= load(simd, scores, v).simd_lt(load(simd, &threshold, v)).to_bitmask() << (v * len);
                }
                *word = !below;
            }
            self.marks.list(rows, &mut self.pairs);
            self.pairs.iter().for_each(|pair| self.candidates[pair.row as usize].push(pair.component));
            for (lane, (list, out)) in self.candidates.iter_mut().zip(out.chunks_exact_mut(self.n)).enumerate() {
                let score = |k: &u32| table[*k as usize][lane];
                self.scores.clear();
                self.scores.extend(list.iter().map(score));
                if list.len() <= MOST_COUNTED && count_ranks(simd, &mut self.scores, &mut self.ranks) {
                    for (&k, rank) in list.iter().zip(&self.ranks) {
                        if let Some(slot) = out.get_mut(rank.wide() as u32 as usize) {
                            *slot = k.into();
                        }
                    }
                } else {
                    // The sort is stable and the list is in order of index, which settles ties.
                    list.sort_by(|a, b| score(b).wide().total_cmp(&score(a).wide()));
                    out.iter_mut().zip(list).for_each(|(slot, k)| *slot = (*k).into());
                }
            }
        });
    }
}

/// Ranks a few components by comparing each with every other, which needs no threshold.
fn rank_all<T: Real>(table: &[Lanes<T>], n: usize, out: &mut [i64]) {
    // For each lane, the component at each rank.
    let mut order = [[0u8; STRIP]; STRIP];
    vectorised!(simd => for (k, own) in table.iter().enumerate() {
        let (zero, one, mut ranks) = (splat(simd, T::zero()), splat(simd, T::one()), [T::zero(); STRIP]);
        for first in (0..STRIP / lanes::<T, _>(simd)).step_by(4) {
            let mut ahead = [zero; 4];
            for other in &table[..k] {
                for v in 0..4 {
                    ahead[v] += load(simd, other, first + v).simd_ge(load(simd, own, first + v)).select(one, zero);
                }
            }
            for other in &table[k + 1..] {
                for v in 0..4 {
                    ahead[v] += load(simd, other, first + v).simd_gt(load(simd, own, first + v)).select(one, zero);
                }
            }
            for v in 0..4 {
                store(ahead[v], &mut ranks, first + v);
            }
        }
        for (order, rank) in order.iter_mut().zip(ranks) {
            // Adding 2²³ leaves a small integer in the low bits, and is cheaper than a cast.
            order[(rank.wide() as f32 + 8_388_608.0).to_bits() as usize % STRIP] = k as u8;
        }
    });
    for (out, order) in out.chunks_exact_mut(n).zip(&order) {
        out.iter_mut().zip(order).for_each(|(slot, &k)| *slot = k.into());
    }
}

/// Sets `ranks` to how many scores are higher than each, and returns whether no two are equal.
#[simd]
fn count_ranks<T: Real, S: Simd>(simd: S, scores: &mut Vec<T>, ranks: &mut Vec<T>) -> bool {
    let (count, len) = (scores.len(), lanes::<T, S>(simd));
    let (zero, one) = (splat(simd, T::zero()), splat(simd, T::one()));
    scores.resize(count.next_multiple_of(4 * len), T::infinity());
    ranks.resize(scores.len(), T::zero());
    let mut total = zero;
    for (own, ranks) in scores.chunks_exact(4 * len).zip(ranks.chunks_exact_mut(4 * len)) {
        let mut higher = [zero; 4];
        for &other in &scores[..count] {
            for v in 0..4 {
                higher[v] += load(simd, own, v).simd_lt(other).select(one, zero);
            }
        }
        for v in 0..4 {
            store(higher[v], ranks, v);
            total += higher[v];
        }
    }
    total.reduce_sum().wide() == (count * (count - 1) / 2) as f64
}

/// A score that at least `n` components reach in each lane, and not many more.
///
/// It is found among the maxima of about 4n groups of components, by bisecting the logarithm of
/// its gap from the best.
pub fn threshold<T: Real>(table: &[Lanes<T>], rows: usize, n: usize) -> Lanes<T> {
    if n == 1 {
        return maximum(table, rows);
    }
    let mut found = [T::neg_infinity(); STRIP];
    if table.len() <= n + n / 4 {
        return found;
    }
    let size = table.len() / (4 * n);
    let maxima: Option<Vec<_>> =
        (size > 1).then(|| table.chunks(size).map(|group| maximum(group, rows)).collect());
    let groups = maxima.as_deref().unwrap_or(table);
    let best = maximum(groups, rows);
    vectorised!(simd => for first in (0..STRIP / lanes::<T, _>(simd)).step_by(4) {
        let (zero, one) = (splat(simd, T::zero()), splat(simd, T::one()));
        let (mut gaps, mut step) = ([splat(simd, T::of(64.0)); 4], 256.0f64);
        for _ in 0..10 {
            let (mut counts, mut trials) = ([zero; 4], gaps);
            for v in 0..4 {
                trials[v] = load(simd, &best, first + v) - gaps[v];
            }
            for scores in groups {
                for v in 0..4 {
                    counts[v] += load(simd, scores, first + v).simd_ge(trials[v]).select(one, zero);
                }
            }
            for v in 0..4 {
                let enough = counts[v].simd_ge(T::of(n as f64));
                store(enough.select(trials[v], load(simd, &found, first + v)), &mut found, first + v);
                gaps[v] = enough.select(gaps[v] * T::of(step.recip()), gaps[v] * T::of(step));
            }
            step = step.sqrt();
        }
    });
    found
}
