//! The few best components of each row of a strip.

use fearless_simd::prelude::*;

use super::simd::{Lanes, Real, STRIP, lanes, load, store};
use super::softmax::maximum;
use crate::vectorised;

/// Scratch space for [`Ranking::rank`].
pub struct Ranking<T> {
    /// For each lane, the (score, component) that reach its threshold.
    candidates: Vec<Vec<(T, u32)>>,
    leaders: Vec<Lanes<T>>,
}

impl<T: Real> Ranking<T> {
    pub fn new(n: usize) -> Self {
        Self { candidates: vec![Vec::new(); STRIP], leaders: vec![[T::zero(); STRIP]; n] }
    }

    /// Writes the n best components of each of `rows` lanes: best first, then lowest index.
    pub fn rank(&mut self, table: &[Lanes<T>], rows: usize, out: &mut [i64]) {
        let n = self.leaders.len();
        let threshold = self.threshold(table, rows);
        self.candidates.iter_mut().for_each(Vec::clear);
        let in_use = u64::MAX >> (STRIP - rows);
        vectorised!(simd => for (k, scores) in table.iter().enumerate() {
            let len = lanes::<T, _>(simd);
            let mut below = 0;
            for v in 0..STRIP / len {
                below |= load(simd, scores, v).simd_lt(load(simd, &threshold, v)).to_bitmask() << (v * len);
            }
            for lane in super::set_bits(!below & in_use) {
                self.candidates[lane].push((scores[lane], k as u32));
            }
        });
        for (list, out) in self.candidates.iter_mut().zip(out.chunks_exact_mut(n)) {
            // The sort is stable and the list is in order of index, which settles ties.
            list.sort_by(|a, b| b.0.wide().total_cmp(&a.0.wide()));
            out.iter_mut().zip(list).for_each(|(slot, (_, k))| *slot = (*k).into());
        }
    }

    /// A score that at least n components reach in each lane, and not many more: the nth largest
    /// of the maxima of about 3n groups of components.
    fn threshold(&mut self, table: &[Lanes<T>], rows: usize) -> Lanes<T> {
        let n = self.leaders.len();
        self.leaders.fill([T::neg_infinity(); STRIP]);
        if n * n > 16 * table.len() {
            return self.leaders[0];
        }
        for (seen, group) in table.chunks((table.len() / (3 * n)).max(1)).enumerate() {
            let mut entrant = maximum(group, rows);
            vectorised!(simd => for leader in self.leaders.iter_mut().take(seen + 1) {
                for v in 0..STRIP / lanes::<T, _>(simd) {
                    let (held, new) = (load(simd, leader, v), load(simd, &entrant, v));
                    store(held.max(new), leader, v);
                    store(held.min(new), &mut entrant, v);
                }
            });
        }
        self.leaders[n - 1]
    }
}
