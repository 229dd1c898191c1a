//! The E-step: the only code of training that reads rows.

use std::ops::Range;

use ndarray::Array2;

use super::{Stats, Totals};
use crate::kernel::moments::{Accumulator, Moments, Share};
use crate::kernel::pairs::{ByComponent, Pair};
use crate::kernel::scorer::Scorer;
use crate::kernel::simd::{Buffer, Lanes, STRIP, zeros};
use crate::kernel::{chunk_rows, cut, set_bits, softmax};
use crate::model::SelectionScorer;
use crate::{Data, Gmm, Layout, Real, Result, Selection, in_precision, parallel, vectorised};

/// Posteriors held before they are accumulated: more rows amortise the work for each component,
/// until they no longer fit the second-level cache.
const BLOCK_BYTES: usize = 1 << 18;
const MAX_BLOCK_STRIPS: usize = 8;

/// What is summed, and how the rows are cut up for it.
struct Job<'a> {
    data: Data<'a>,
    layout: Layout,
    centres: &'a Array2<f64>,
    block_rows: usize,
    cycles_per_row: f64,
}

impl<'a> Job<'a> {
    /// Sums chunks of rows on all threads, and merges them in order.
    ///
    /// `add_block` adds the rows of the accumulator's block and returns their log-likelihood.
    fn run<W>(
        &self,
        scratch: impl Fn() -> W + Sync,
        add_block: impl Fn(&mut W, Range<usize>, &mut Accumulator, &mut Moments) -> Result<f64> + Sync,
    ) -> Result<Stats> {
        let (count, (k, d)) = (self.data.rows.count(), self.centres.dim());
        let chunk = chunk_rows(count, self.cycles_per_row, 2 * k * (d + self.layout.size(d)));
        let sum_chunk = |(own, accumulator): &mut (W, Accumulator), index: usize| {
            let (mut moments, mut log_likelihood) = (Moments::zeros(self.layout, k, d), 0.0);
            for block in cut(index * chunk..count.min((index + 1) * chunk), self.block_rows) {
                accumulator.start_block(block.clone());
                log_likelihood += add_block(own, block, accumulator, &mut moments)?;
                parallel::poll_interrupt()?;
            }
            Ok((moments, log_likelihood))
        };
        let (mut total, mut log_likelihood) = (None::<Moments>, 0.0);
        let merge = |(moments, sum): (Moments, f64)| {
            log_likelihood += sum;
            match &mut total {
                Some(total) => total.add(&moments),
                None => total = Some(moments),
            }
        };
        let scratch = || (scratch(), Accumulator::new(self.data.rows, self.centres));
        let cycles = (self.cycles_per_row * count as f64) as usize;
        parallel::in_order(count.div_ceil(chunk), cycles, scratch, sum_chunk, merge)?;

        let (total, (weight, rows)) = (total.expect("there are rows"), self.data.totals());
        let (first, second) = total.unpadded(d);
        let totals = Totals { log_likelihood, weight, rows };
        Stats::new(self.layout, total.occupancy, [self.centres.clone(), first, second], totals)
    }
}

/// Scratch space for the posteriors of a block of rows under every component.
struct DenseBlock<'a, T> {
    scorer: Scorer<'a, T>,
    components: usize,
    /// For each strip and component, exp(score − best score) and the lanes where that counts.
    tables: Buffer<T>,
    kept: Vec<u64>,
    /// For each row, what turns the table's values into weight × posterior.
    scales: Buffer<f64>,
    gammas: Buffer<f64>,
    shares: Vec<Share>,
}

impl<'a, T: Real> DenseBlock<'a, T> {
    fn new(model: &'a Gmm, data: Data<'a>, strips: usize) -> Self {
        let components = model.n_components();
        Self {
            scorer: Scorer::new(model.gaussians(), data.rows),
            components,
            tables: zeros(strips * components * STRIP),
            kept: vec![0; strips * components],
            scales: zeros(strips * STRIP),
            gammas: zeros(strips * STRIP),
            shares: Vec::new(),
        }
    }

    /// Finds the block's posteriors and returns its log-likelihood.
    fn score(&mut self, data: Data, block: Range<usize>) -> Result<f64> {
        let tables = self.tables.as_chunks_mut().0.chunks_exact_mut(self.components);
        let strips = tables
            .zip(self.kept.chunks_exact_mut(self.components))
            .zip(self.scales.as_chunks_mut::<STRIP>().0);
        let mut log_likelihood = 0.0;
        for (rows, ((table, kept), scales)) in cut(block, STRIP).zip(strips) {
            let top = self.scorer.score_strip(rows.clone(), table)?;
            let sums = softmax::exponentiate(table, &top, rows.len(), T::NEGLIGIBLE, kept);
            let scores = softmax::log_total(&top, &sums);
            vectorised!(_ => {
                log_likelihood += data.weighted_sum(rows.clone(), &scores);
                (0..STRIP).for_each(|lane| scales[lane] = sums[lane].recip().wide());
                if let Some(weights) = data.weights() {
                    scales.iter_mut().zip(&weights[rows.clone()]).for_each(|(scale, w)| *scale *= w);
                }
            });
        }
        Ok(log_likelihood)
    }

    /// Adds each component's share of the block in whichever way is cheaper for it.
    fn accumulate(&mut self, rows: usize, accumulator: &mut Accumulator, moments: &mut Moments) {
        let (strips, stride) = (rows.div_ceil(STRIP), self.components);
        let (tables, scales): (&[Lanes<T>], &[Lanes<f64>]) =
            (self.tables.as_chunks().0, self.scales.as_chunks().0);
        vectorised!(_ => for k in 0..self.components {
            let kept = |strip: usize| self.kept[strip * stride + k];
            let count: u32 = (0..strips).map(|strip| kept(strip).count_ones()).sum();
            if count == 0 {
                continue;
            }
            if accumulator.prefers_dense(moments, count as usize) {
                let gammas = &mut self.gammas.as_chunks_mut::<STRIP>().0[..strips];
                for (strip, gammas) in gammas.iter_mut().enumerate() {
                    let (values, scales) = (&tables[strip * stride + k], &scales[strip]);
                    (0..STRIP).for_each(|lane| gammas[lane] = values[lane].wide() * scales[lane]);
                }
                gammas.as_flattened_mut()[rows..].fill(0.0);
                accumulator.add_dense(moments, k, gammas);
            } else {
                self.shares.clear();
                for strip in 0..strips {
                    let (values, scales) = (&tables[strip * stride + k], &scales[strip]);
                    for lane in set_bits(kept(strip)) {
                        let gamma = values[lane].wide() * scales[lane];
                        self.shares.push(Share { row: (strip * STRIP + lane) as u32, gamma });
                    }
                }
                accumulator.add_sparse(moments, k, &self.shares);
            }
        });
    }
}

/// Scratch space for adding (row, component) pairs.
#[derive(Default)]
struct PairAdder {
    groups: ByComponent,
    shares: Vec<Share>,
}

impl PairAdder {
    /// Adds each pair, weighted by `gamma` of its position and its row in the block.
    fn add(
        &mut self,
        pairs: &[Pair],
        gamma: impl Fn(usize, usize) -> f64,
        accumulator: &mut Accumulator,
        moments: &mut Moments,
    ) {
        self.groups.sort(pairs, moments.occupancy.len());
        for (k, positions) in self.groups.groups() {
            self.shares.clear();
            self.shares.extend(positions.iter().map(|&position| {
                let row = pairs[position as usize].row;
                Share { row, gamma: gamma(position as usize, row as usize) }
            }));
            accumulator.add_sparse(moments, k, &self.shares);
        }
    }
}

/// A rough count of CPU cycles to add one row to one component.
fn adding_cycles(layout: Layout, d: usize) -> f64 {
    8.0 + (d + layout.size(d)) as f64 / 8.0
}

impl Gmm {
    /// The statistics of the rows under this model.
    pub fn accumulate(&self, data: Data) -> Result<Stats> {
        let (k, layout) = (self.n_components(), self.layout());
        in_precision!(self.gaussians(), data.rows, T => {
            let strips = (BLOCK_BYTES / (k * size_of::<Lanes<T>>())).clamp(1, MAX_BLOCK_STRIPS);
            let strips = strips.min(data.rows.count().div_ceil(STRIP));
            let cycles_per_row = k as f64 * self.gaussians().cycles::<T>() + adding_cycles(layout, self.n_features());
            let job = Job { data, layout, centres: self.means(), block_rows: strips * STRIP, cycles_per_row };
            job.run(|| DenseBlock::<T>::new(self, data, strips), |dense, block, accumulator, moments| {
                let log_likelihood = dense.score(data, block.clone())?;
                dense.accumulate(block.len(), accumulator, moments);
                Ok(log_likelihood)
            })
        })
    }

    /// The statistics of the rows, each shared among its listed components only.
    pub fn accumulate_selected(&self, data: Data, selection: Selection) -> Result<Stats> {
        in_precision!(self.gaussians(), data.rows, T => {
            selection.check_rows(data.rows.count())?;
            let block_rows = selection.block_rows(data.rows.count());
            let cycles_per_row = 2.0 * self.selected_cycles::<T>(data.rows, selection);
            let job = Job { data, layout: self.layout(), centres: self.means(), block_rows, cycles_per_row };
            let scratch = || (SelectionScorer::<T>::new(self, data.rows, selection), PairAdder::default());
            job.run(scratch, |(scorer, adder), block, accumulator, moments| {
                scorer.normalise(block.clone())?;
                scorer.drop_negligible();
                let gamma = |position: usize, row| scorer.values[position].wide() * data.weight(block.start + row);
                adder.add(&scorer.pairs, gamma, accumulator, moments);
                Ok(data.weighted_sum(block, &scorer.totals))
            })
        })
    }
}

impl Stats {
    /// Statistics about `centres` from posteriors that are already known, one for each entry of
    /// the selection. Without them each entry counts in full, as labels do.
    pub fn from_posteriors(
        layout: Layout,
        centres: &Array2<f64>,
        data: Data,
        selection: Selection,
        posteriors: Option<&[f64]>,
    ) -> Result<Self> {
        let (count, (k, d)) = (data.rows.count(), centres.dim());
        data.rows.check_shape(d)?;
        selection.check_rows(count)?;
        selection.check_posteriors(posteriors)?;
        let cycles_per_row =
            adding_cycles(layout, d) * (1.0 + selection.entries() as f64 / count as f64);
        let job =
            Job { data, layout, centres, block_rows: selection.block_rows(count), cycles_per_row };
        let stats = job.run(
            <(Vec<Pair>, PairAdder)>::default,
            |(pairs, adder), block, accumulator, moments| {
                selection.pairs(block.clone(), (k, "component"), pairs)?;
                let posteriors = posteriors.map(|all| &all[selection.offset(block.start)..]);
                let gamma = |position: usize, row| {
                    posteriors.map_or(1.0, |p| p[position]) * data.weight(block.start + row)
                };
                adder.add(pairs, gamma, accumulator, moments);
                Ok(0.0)
            },
        );
        // No score has looked at the rows, so a fault in them shows only in the sums.
        stats.or_else(|error| data.rows.check_finite().and(Err(error)))
    }
}
