//! One thread's means of adding rows to [`Moments`]: the choice of kernel, and its scratch space.

use super::listed::{self, Deviations, Share};
use super::moments::Moments;
use super::strips::{Block, StripSums};
use crate::base::pairs::{Pair, counts_to_starts, groups};
use crate::base::stage::Stage;
use crate::base::subset::Subset;
use crate::kernel::scores::{Exponentials, Posteriors, spans};
use crate::kernel::tuning;
use crate::simd::bits::{list_lanes, positions_where};
use crate::simd::{
    Buffer, Lanes, MOST_LANES, Real, STRIP, cast, lanes, load, padded, room, room_for_lanes, store,
    vector_len, zeros,
};
use crate::{Data, Layout, Rows, vectorised};

/// When a component's share of a strip is summed whole, and not as a list of rows.
#[derive(Clone, Copy, Debug)]
pub struct Summing {
    /// It must have so many of the strip's rows.
    pub crowded: u32,
    /// The components that do must have so many more between them, to pay for the transposing.
    pub surplus: u32,
}

impl Summing {
    /// The cheapest choice for sums in `A`.
    pub fn new<A>(layout: Layout, d: usize) -> Self {
        let vectors = (STRIP / vector_len::<A>()) as f64;
        let listed = tuning::listed_sum_cost::<A>(layout, d);
        Self {
            crowded: (vectors * tuning::strip_sum_cost(layout, d) / listed).ceil() as u32,
            surplus: (vectors * tuning::TRANSPOSING * d as f64 / listed) as u32,
        }
    }
}

/// Sums one block of rows at a time in `A`, so that only float64 ever holds a long sum.
pub struct Accumulator<'a, A> {
    rows: Rows<'a>,
    layout: Layout,
    /// (K, D)
    centres: &'a [A],
    pub summing: Summing,
    block: Subset<'a>,
    stage: Stage<A>,
    origin: Buffer<A>,
    by_row: Buffer<A>,
    by_strip: Buffer<A>,
    batch: Buffer<A>,
    in_use: Vec<u32>,
    waiting: Waiting<A>,
    strips: StripSums<A>,
    /// Each slot's total γ in the last block.
    occupancy: Vec<f64>,
}

/// The listed shares of a block, in the order in which they came.
#[derive(Default)]
struct Waiting<A> {
    entries: Vec<Entry<A>>,
    /// How many entries each slot has.
    counts: Vec<u32>,
    sorted: Vec<Share<A>>,
}

/// A slot and its [`Share`], which as a field would be padded by half in float64.
#[derive(Clone, Copy, Default)]
struct Entry<A> {
    slot: u32,
    row: u32,
    gamma: A,
}

impl<'a, A: Real> Accumulator<'a, A> {
    pub fn new(rows: Rows<'a>, layout: Layout, centres: &'a [A]) -> Self {
        Self {
            rows,
            layout,
            centres,
            summing: Summing::new::<A>(layout, rows.width()),
            block: (0..0).into(),
            stage: Stage::default(),
            origin: zeros(padded::<A>(rows.width())),
            by_row: zeros(0),
            by_strip: zeros(0),
            batch: zeros(0),
            in_use: Vec::new(),
            waiting: Waiting::default(),
            strips: StripSums::default(),
            occupancy: Vec::new(),
        }
    }

    /// The rows in a block that stays in the cache.
    pub fn block_rows(d: usize) -> usize {
        let rows = tuning::BLOCK_BYTES / (d * size_of::<A>());
        rows.clamp(tuning::LEAST_BLOCK_ROWS, tuning::MOST_BLOCK_ROWS).next_multiple_of(STRIP)
    }

    /// Begins a block of rows, whose shares go to so many slots.
    pub fn start_block(&mut self, block: Subset<'a>, slots: usize) {
        self.block = block;
        self.waiting.entries.clear();
        self.waiting.counts.clear();
        self.waiting.counts.resize(slots, 0);
    }

    /// Takes the posteriors of the block's rows from `first_row` on, and returns their part of the
    /// log-likelihood. A table must be that of a whole strip of the block, or of its last rows.
    pub fn add<T: Real>(&mut self, data: Data, first_row: usize, posteriors: Posteriors<T>) -> f64 {
        let Posteriors { log_likelihoods, sums, exponentials } = posteriors;
        let rows = self.block.part(first_row..first_row + sums.len());
        let weights = data.weights();
        let weight = |position: usize| weights.map_or(1.0, |all| all[rows.get(position)]);
        match exponentials {
            Exponentials::Table { values, kept } => {
                let mut scales = [A::zero(); STRIP];
                vectorised!(_ => for (scale, sum) in scales.iter_mut().zip(sums) {
                    *scale = A::of(sum.wide()).recip();
                });
                if weights.is_some() {
                    for (lane, scale) in scales[..sums.len()].iter_mut().enumerate() {
                        *scale *= A::of(weight(lane));
                    }
                }
                self.add_table(first_row, values, &scales, kept);
            }
            Exponentials::Lists { ends, components, values } => {
                let scale = |row: usize| A::of(weight(row) / sums[row].wide());
                self.waiting.add_lists(first_row, ends, components, values, scale);
            }
        }
        vectorised!(_ => match weights {
            Some(_) => crate::linalg::sum(sums.len(), |i| weight(i) * log_likelihoods[i].wide()),
            None => crate::linalg::sum(log_likelihoods.len(), |i| log_likelihoods[i].wide()),
        })
    }

    /// Takes one share of a row of the block.
    #[inline(always)]
    pub fn add_pair(&mut self, pair: Pair, gamma: A) {
        self.waiting.entries.push(Entry { slot: pair.component, row: pair.row, gamma });
        self.waiting.counts[pair.component as usize] += 1;
    }

    /// In the lanes that `kept` marks, γ is `table` times `scales`.
    fn add_table<T: Real>(
        &mut self,
        first_row: usize,
        table: &[Lanes<T>],
        scales: &Lanes<A>,
        kept: &[u64],
    ) {
        let rows = STRIP.min(self.block.len() - first_row);
        let Summing { crowded, surplus } = self.summing;
        let is_transposed = vectorised!(simd => {
            let counts = kept.iter().map(|bits| bits.count_ones());
            let found: u32 = counts.map(|count| (count + 1).saturating_sub(crowded)).sum();
            let is_transposed = found > surplus;
            // Two lists, since a branch for each component could not be foreseen.
            let least = if is_transposed { crowded } else { u32::MAX };
            for &slot in positions_where(kept, |bits| bits.count_ones() >= least, &mut self.in_use) {
                let values = &table[slot as usize];
                let gammas = self.strips.queue(slot as usize, first_row / STRIP);
                for v in 0..STRIP / lanes::<A, _>(simd) {
                    let len = lanes::<A, _>(simd);
                    let mut exponentials = [A::zero(); MOST_LANES];
                    cast(&values[v * len..][..len], &mut exponentials[..len]);
                    store(load(simd, &exponentials, 0) * load(simd, scales, v), gammas, v);
                }
                if rows < STRIP {
                    gammas[rows..].fill(A::zero());
                }
            }
            let is_listed = |bits: u64| (bits != 0) & (bits.count_ones() < least);
            for &slot in positions_where(kept, is_listed, &mut self.in_use) {
                let values = &table[slot as usize];
                let bits = kept[slot as usize];
                list_lanes(bits, &mut self.waiting.entries, |lane| {
                    let gamma = A::of(values[lane].wide()) * scales[lane];
                    Entry { slot, row: (first_row + lane) as u32, gamma }
                });
                self.waiting.counts[slot as usize] += bits.count_ones();
            }
            is_transposed
        });
        if is_transposed {
            let d = self.rows.width();
            let index = first_row / STRIP;
            let strip = &mut room_for_lanes(&mut self.by_strip, (index + 1) * d)[index * d..];
            self.stage.load_strip(
                &self.rows,
                self.block.part(first_row..first_row + rows),
                &self.origin,
                strip,
            );
        }
    }

    /// Moves what the block has taken into `moments`, where its slots stand for `components`.
    /// Returns the total γ of each slot.
    pub fn finish_block(&mut self, components: Subset, moments: &mut Moments) -> &[f64] {
        let d = self.rows.width();
        self.occupancy.clear();
        self.occupancy.resize(components.len(), 0.0);
        let block =
            Block { strips: self.by_strip.as_chunks().0, components, centres: self.centres, d };
        self.strips.drain(self.layout, block, moments, &mut self.occupancy);
        if self.waiting.entries.is_empty() {
            return &self.occupancy;
        }
        let rows = room(&mut self.by_row, self.block.len() * self.origin.len());
        self.stage.load_padded(&self.rows, self.block, &self.origin, rows);
        self.waiting.sort();
        vectorised!(simd => for (slot, shares) in groups(&self.waiting.sorted, &self.waiting.counts) {
            let k = components.get(slot);
            let deviations = Deviations { rows, centre: &self.centres[k * d..], d };
            let sums = moments.component(k);
            self.occupancy[slot] += match self.layout {
                Layout::Diagonal => listed::add_diagonal(simd, deviations, shares, sums),
                Layout::Full => listed::add_full(simd, deviations, shares, sums, &mut self.batch),
            };
        });
        &self.occupancy
    }

    /// How many shares wait as listed rows.
    #[cfg(test)]
    pub(super) fn listed(&self) -> usize {
        self.waiting.entries.len()
    }
}

impl<A: Real> Waiting<A> {
    /// Takes each value that is not zero, times `scale` of its row.
    fn add_lists<T: Real>(
        &mut self,
        first_row: usize,
        ends: &[usize],
        components: &[u32],
        values: &[T],
        scale: impl Fn(usize) -> A,
    ) {
        let mut end = self.entries.len();
        self.entries.resize(end + values.len(), Entry::default());
        let entries = &mut self.entries[..];
        let counts = &mut self.counts[..];
        for (index, span) in spans(ends).enumerate() {
            let row = (first_row + index) as u32;
            let scale = scale(index);
            for (&slot, &value) in components[span.clone()].iter().zip(&values[span]) {
                // Without a branch, which could not be foreseen.
                let counts_at_all = value > T::zero();
                entries[end] = Entry { slot, row, gamma: A::of(value.wide()) * scale };
                counts[slot as usize] += u32::from(counts_at_all);
                end += usize::from(counts_at_all);
            }
        }
        self.entries.truncate(end);
    }

    /// Groups the shares by slot in `sorted`, and turns `counts` into the ends of the groups.
    fn sort(&mut self) {
        counts_to_starts(&mut self.counts);
        self.sorted.resize(self.sorted.len().max(self.entries.len()), Share::default());
        let sorted = &mut self.sorted[..];
        let ends = &mut self.counts[..];
        for entry in &self.entries {
            let end = &mut ends[entry.slot as usize];
            sorted[*end as usize] = Share { row: entry.row, gamma: entry.gamma };
            *end += 1;
        }
    }
}
