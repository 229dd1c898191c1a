//! One thread's means of adding rows to [`Moments`]: the choice of kernel, and its scratch space.

use std::ops::Range;

use ndarray::Array2;

use super::dense_sums::{self, DenseSums};
use super::moments::{Moments, Sums};
use super::sparse_sums::{self, Share};
use super::transpose::Stage;
use super::{list_lanes, positions_in_use};
use crate::base::subset::Subset;
use crate::linalg::{row, sum};
use crate::simd::{Buffer, Lanes, Real, STRIP, padded, zeros};
use crate::{Layout, Rows, vectorised};

/// Sums one block of rows at a time in `A`, so that only float64 ever holds a long sum.
pub struct Accumulator<'a, A> {
    rows: Rows<'a>,
    layout: Layout,
    /// Values that `A` holds exactly.
    centres: &'a Array2<f64>,
    block: Subset<'a>,
    stage: Stage<A>,
    origin: Buffer<A>,
    centre: Buffer<A>,
    /// The block's padded rows, and whether they have been loaded.
    by_row: (Buffer<A>, bool),
    batch: Buffer<A>,
    /// Each component's rows that wait for the end of the block.
    shares: Vec<Vec<Share<A>>>,
    chosen: Vec<u32>,
    by_strip: Buffer<A>,
    dense: DenseSums<A>,
}

impl<'a, A: Real> Accumulator<'a, A> {
    pub fn new(rows: Rows<'a>, layout: Layout, centres: &'a Array2<f64>) -> Self {
        let width = padded::<A>(rows.width());
        Self {
            rows,
            layout,
            centres,
            block: (0..0).into(),
            stage: Stage::default(),
            origin: zeros(width),
            centre: zeros(width),
            by_row: (zeros(0), false),
            batch: zeros(0),
            shares: Vec::new(),
            chosen: Vec::new(),
            by_strip: zeros(0),
            dense: DenseSums::default(),
        }
    }

    pub fn start_block(&mut self, block: Subset<'a>) {
        (self.block, self.by_row.1) = (block, false);
    }

    /// Takes a strip of the block. In the lanes that `kept` marks, γ is `table` times `scales`.
    pub fn add_strip<T: Real>(
        &mut self,
        rows: Range<usize>,
        table: &[Lanes<T>],
        scales: &Lanes<A>,
        kept: &[u64],
    ) {
        let (d, first_row) = (self.rows.width(), rows.start - self.block.get(0));
        let (crowded, queued) = (dense_sums::least_rows::<A>(self.layout, d), self.dense.count());
        self.shares.resize_with(table.len(), Vec::new);
        vectorised!(_ => for &k in positions_in_use(kept, &mut self.chosen) {
            let (values, k) = (&table[k as usize], k as usize);
            let gamma = |lane: usize| A::of(values[lane].wide()) * scales[lane];
            if kept[k].count_ones() >= crowded {
                let gammas = self.dense.queue(k, first_row / STRIP);
                (0..STRIP).for_each(|lane| gammas[lane] = gamma(lane));
                if rows.len() < STRIP {
                    gammas[rows.len()..].fill(A::zero());
                }
            } else {
                let share = |lane| Share { row: (first_row + lane) as u32, gamma: gamma(lane) };
                list_lanes(kept[k], &mut self.shares[k], share);
            }
        });
        if self.dense.count() > queued {
            self.by_strip.resize(self.by_strip.len().max((first_row + STRIP) * d), A::zero());
            let strip = &mut self.by_strip.as_chunks_mut().0[first_row / STRIP * d..][..d];
            self.stage.load_strip(&self.rows, rows, &self.origin, strip);
        }
    }

    /// Moves what [`Self::add_strip`] has taken into `moments`.
    pub fn finish_block(&mut self, moments: &mut Moments) {
        self.dense.drain(self.layout, self.by_strip.as_chunks().0, self.centres, moments);
        let mut lists = std::mem::take(&mut self.shares);
        for (k, shares) in lists.iter_mut().enumerate().filter(|(_, shares)| !shares.is_empty()) {
            self.add_shares(moments.component(k), k, shares);
            shares.clear();
        }
        self.shares = lists;
    }

    /// Adds some rows of the block to the `sums` of component `k`, and gives their total γ.
    pub fn add_shares(&mut self, sums: Sums, k: usize, shares: &[Share<A>]) -> f64 {
        let (d, (rows, loaded)) = (self.rows.width(), &mut self.by_row);
        if !std::mem::replace(loaded, true) {
            rows.resize(rows.len().max(self.block.len() * self.origin.len()), A::zero());
            self.stage.load_padded(&self.rows, self.block, &self.origin, rows);
        }
        vectorised!(simd => {
            self.centre.iter_mut().zip(row(self.centres, k)).for_each(|(slot, &c)| *slot = A::of(c));
            let occupancy = sum(shares.len(), |i| shares[i].gamma.wide());
            *sums.occupancy += occupancy;
            match self.layout {
                Layout::Diagonal => sparse_sums::add_diagonal(simd, rows, d, &self.centre, shares, sums),
                Layout::Full => sparse_sums::add_full(simd, rows, d, &self.centre, shares, sums, &mut self.batch),
            }
            occupancy
        })
    }
}
