//! The scores of some rows, as a table or as lists, and the posteriors that they become.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::base::pairs::Pair;
use crate::simd::softmax;
use crate::simd::{
    Buffer, Lanes, MOST_LANES, Real, STRIP, lanes, load, math, room, room_for_lanes, splat, store,
    zeros,
};
use crate::vectorised;

/// The scores of up to 64 rows under some components, each of which has a *slot*.
pub struct Table<T> {
    rows: usize,
    slots: usize,
    values: Buffer<T>,
    /// Each row's best score.
    pub(super) top: Lanes<T>,
    sums: Lanes<T>,
    totals: Lanes<T>,
    kept: Vec<u64>,
}

/// For each of some rows, a list of components and their scores.
///
/// The lists lie end to end, and unused entries may follow them.
pub struct Lists<T> {
    /// Where each row's list ends.
    pub(super) ends: Vec<usize>,
    pub(super) components: Buffer<u32>,
    pub(super) values: Buffer<T>,
    /// If it is not empty: for each row, what the other components add to its likelihood.
    pub(super) unlisted: Vec<Unlisted<T>>,
    /// Each row's best score.
    top: Buffer<T>,
    sums: Buffer<T>,
    totals: Buffer<T>,
    exponentials: Buffer<T>,
}

/// Σ exp(score − reference) over some scores. The reference is below their row's best.
pub(super) struct Unlisted<T> {
    pub reference: T,
    pub sum: T,
}

/// The scores that were asked for. A component that is left out, or is at −∞, does not matter.
pub enum Scores<'a, T> {
    Table(&'a mut Table<T>),
    Lists(&'a mut Lists<T>),
}

/// A row's posteriors are its exponentials divided by their sum.
pub struct Posteriors<'a, T> {
    pub log_likelihoods: &'a [T],
    pub sums: &'a [T],
    pub exponentials: Exponentials<'a, T>,
}

/// exp(score − the row's best score), or zero where that is too small to count.
pub enum Exponentials<'a, T> {
    /// Bit i of `kept[slot]` says whether lane i counts.
    Table {
        values: &'a [Lanes<T>],
        kept: &'a [u64],
    },
    Lists {
        ends: &'a [usize],
        components: &'a [u32],
        values: &'a [T],
    },
}

impl<'a, T: Real> Scores<'a, T> {
    /// ln Σ exp(score) of each row.
    pub fn log_likelihoods(self) -> &'a [T] {
        match self {
            Self::Table(table) => table.log_likelihoods(),
            Self::Lists(lists) => lists.normalise(T::NEGLIGIBLE).log_likelihoods,
        }
    }

    /// The posteriors, without those that are too small to change a sum.
    pub fn normalise(self) -> Posteriors<'a, T> {
        match self {
            Self::Table(table) => table.normalise(T::NEGLIGIBLE),
            Self::Lists(lists) => lists.normalise(T::NEGLIGIBLE),
        }
    }

    /// Sets `out` to each row's best component, the lowest on a tie.
    pub fn best(&self, out: &mut [i64]) {
        match self {
            Self::Table(table) => {
                for (label, slot) in out.iter_mut().zip(table.best_slots()) {
                    *label = slot.into();
                }
            }
            Self::Lists(lists) => {
                for ((label, span), top) in out.iter_mut().zip(lists.spans()).zip(lists.top()) {
                    let rank = lists.values[span.clone()].iter().position(|score| score == top);
                    *label = lists.components[span.start + rank.expect("the top is listed")].into();
                }
            }
        }
    }
}

impl<T: Real> Default for Table<T> {
    fn default() -> Self {
        let blank = [T::zero(); STRIP];
        Self {
            rows: 0,
            slots: 0,
            values: zeros(0),
            top: blank,
            sums: blank,
            totals: blank,
            kept: Vec::new(),
        }
    }
}

impl<T: Real> Table<T> {
    /// Gives the table a shape, and returns its entries for filling.
    pub(super) fn start(&mut self, rows: usize, slots: usize) -> &mut [Lanes<T>] {
        self.rows = rows;
        self.slots = slots;
        room_for_lanes(&mut self.values, slots)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One entry for each slot.
    pub fn values(&mut self) -> &mut [Lanes<T>] {
        &mut self.values.as_chunks_mut().0[..self.slots]
    }

    pub(super) fn values_and_top(&mut self) -> (&mut [Lanes<T>], &Lanes<T>) {
        (&mut self.values.as_chunks_mut().0[..self.slots], &self.top)
    }

    /// Must follow any change to the scores.
    pub(super) fn find_top(&mut self) {
        vectorised!(_ => self.top = softmax::maximum(self.view(), self.rows));
    }

    pub(super) fn view(&self) -> &[Lanes<T>] {
        &self.values.as_chunks().0[..self.slots]
    }

    /// Rules out all but one slot for each row that names one.
    pub fn pin(&mut self, slots: impl Iterator<Item = Option<usize>>) {
        let values = &mut self.values.as_chunks_mut().0[..self.slots];
        softmax::pin(values, slots, &mut self.top);
    }

    /// The lowest slot at which each row has its best score.
    pub fn best_slots(&self) -> impl Iterator<Item = u32> + use<T> {
        let found = softmax::position(self.view(), &self.top, self.rows);
        found.into_iter().take(self.rows).map(|slot| slot.wide() as i32 as u32)
    }

    fn log_likelihoods(&mut self) -> &[T] {
        let sums = softmax::sum_exp(self.view(), &self.top, self.rows);
        // Even copying a strip's values is worth the wide vectors.
        vectorised!(_ => self.totals = softmax::log_total(&self.top, &sums));
        &self.totals[..self.rows]
    }

    /// The posteriors among the scores that are at most −`cutoff` below their row's best.
    pub fn normalise(&mut self, cutoff: f64) -> Posteriors<'_, T> {
        self.kept.resize(self.slots, 0);
        let values = &mut self.values.as_chunks_mut().0[..self.slots];
        vectorised!(_ => {
            self.sums = softmax::exponentiate(values, &self.top, self.rows, cutoff, &mut self.kept);
            self.totals = softmax::log_total(&self.top, &self.sums);
        });
        Posteriors {
            log_likelihoods: &self.totals[..self.rows],
            sums: &self.sums[..self.rows],
            exponentials: Exponentials::Table { values, kept: &self.kept },
        }
    }

    /// Replaces the scores with the posteriors, or with zero below `cutoff`.
    pub fn become_posteriors(&mut self, cutoff: f64) {
        self.normalise(cutoff);
        let values = &mut self.values.as_chunks_mut().0[..self.slots];
        softmax::normalise(values, &self.sums, self.rows);
    }
}

impl<T: Real> Default for Lists<T> {
    fn default() -> Self {
        Self {
            ends: Vec::new(),
            components: Buffer::new(64),
            values: zeros(0),
            unlisted: Vec::new(),
            top: zeros(0),
            sums: zeros(0),
            totals: zeros(0),
            exponentials: zeros(0),
        }
    }
}

impl<T: Real> Lists<T> {
    /// Where each row's list lies among all entries.
    #[inline(always)]
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + use<'_, T> {
        spans(&self.ends)
    }

    /// The entries in all the lists.
    pub fn entries(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn values(&self) -> &[T] {
        &self.values[..self.entries()]
    }

    pub fn components(&self) -> &[u32] {
        &self.components[..self.entries()]
    }

    pub(super) fn clear(&mut self) {
        self.ends.clear();
        self.unlisted.clear();
    }

    /// Takes the components of `pairs` as the entries. Their scores are yet to be set.
    #[inline(always)]
    pub(super) fn set_components(&mut self, pairs: &[Pair]) {
        self.make_room(pairs.len());
        for (slot, pair) in self.components.iter_mut().zip(pairs) {
            *slot = pair.component;
        }
    }

    /// Makes room for so many entries, and for a vector more.
    #[inline]
    pub(super) fn make_room(&mut self, entries: usize) {
        room(&mut self.components, entries + MOST_LANES);
        room(&mut self.values, entries + MOST_LANES);
    }

    /// Each row's best score, or −∞ if its list is empty.
    pub fn top(&self) -> &[T] {
        &self.top[..self.ends.len()]
    }

    /// Must follow any change to the scores.
    pub(super) fn find_top(&mut self) {
        let top = room(&mut self.top, self.ends.len().next_multiple_of(MOST_LANES));
        vectorised!(simd => for (top, span) in top.iter_mut().zip(spans(&self.ends)) {
            *top = softmax::list_maximum(simd, &self.values[span.start..], span.len());
        });
    }

    /// The posteriors among the scores that are at most −`cutoff` below their row's best.
    pub fn normalise(&mut self, cutoff: f64) -> Posteriors<'_, T> {
        let rows = self.ends.len();
        let entries = self.entries();
        let exponentials = room(&mut self.exponentials, entries + MOST_LANES);
        let sums = room(&mut self.sums, rows.next_multiple_of(MOST_LANES));
        let totals = room(&mut self.totals, sums.len());
        vectorised!(simd => {
            for (row, span) in spans(&self.ends).enumerate() {
                let list = (&self.values[span.start..], span.len());
                // A list's last vector spills into the next list, which then overwrites it.
                sums[row] = softmax::list_sum_exp(
                    simd,
                    list,
                    self.top[row],
                    cutoff,
                    #[inline(always)]
                    |start, vector| store(vector, &mut exponentials[span.start + start..], 0),
                );
            }
            let len = lanes::<T, _>(simd);
            for (v, unlisted) in self.unlisted.chunks(len).enumerate() {
                let mut references = load(simd, &self.top, v);
                let mut others = splat(simd, T::zero());
                for (lane, own) in unlisted.iter().enumerate() {
                    references.as_mut_slice()[lane] = own.reference;
                    others.as_mut_slice()[lane] = own.sum;
                }
                let [scales] = math::exp::<T, _, 1>(simd, [references - load(simd, &self.top, v)]);
                store(others.mul_add(scales, load(simd, sums, v)), sums, v);
            }
            for v in 0..rows.div_ceil(len) {
                let log_sums = math::ln::<T, _>(simd, load(simd, sums, v));
                store(load(simd, &self.top, v) + log_sums, totals, v);
            }
        });
        Posteriors {
            log_likelihoods: &totals[..rows],
            sums: &sums[..rows],
            exponentials: Exponentials::Lists {
                ends: &self.ends,
                components: &self.components[..entries],
                values: &exponentials[..entries],
            },
        }
    }

    /// Sets `out` to the posterior of each entry within its row's list.
    pub fn write_posteriors<O: Real>(&mut self, out: &mut [O]) {
        self.normalise(T::EXP_FLOOR);
        vectorised!(_ => for (span, sum) in self.spans().zip(self.sums.iter()) {
            let scale = sum.recip();
            for (slot, &value) in out[span.clone()].iter_mut().zip(&self.exponentials[span]) {
                *slot = O::of((value * scale).wide());
            }
        });
    }
}

/// The ranges that end at `ends`.
#[inline(always)]
pub fn spans(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    ends.iter().map(move |&end| std::mem::replace(&mut start, end)..end)
}
