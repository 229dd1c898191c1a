//! The E-step: the only code of training that reads rows.

use std::ops::Range;

use ndarray::Array2;

use super::{Stats, Totals, rounding};
use crate::kernel::accumulator::Accumulator;
use crate::kernel::moments::Moments;
use crate::kernel::pairs::{ByComponent, Pair};
use crate::kernel::scorer::Scorer;
use crate::kernel::sparse_sums::Share;
use crate::kernel::{chunk_rows, cut, softmax};
use crate::model::SelectionScorer;
use crate::simd::{Buffer, STRIP, zeros};
use crate::{Data, Gmm, Layout, Real, Result, Selection, parallel, vectorised};

/// More rows amortise the work for each component, until they leave the second-level cache.
const BLOCK_BYTES: usize = 1 << 17;
const BLOCK_ROWS: (usize, usize) = (2 * STRIP, 16 * STRIP);

/// What is summed, and how the rows are cut up for it.
struct Job<'a> {
    data: Data<'a>,
    layout: Layout,
    centres: &'a Array2<f64>,
    block_rows: usize,
    cycles_per_row: f64,
}

impl Job<'_> {
    /// Sums chunks of rows on all threads, and merges them in order.
    ///
    /// `add_block` adds the rows of the accumulator's block and returns their log-likelihood.
    fn run<A: Real, W>(
        &self,
        scratch: impl Fn() -> W + Sync,
        add_block: impl Fn(&mut W, Range<usize>, &mut Accumulator<A>, &mut Moments) -> Result<f64>
        + Sync,
    ) -> Result<Stats> {
        let (count, (k, d)) = (self.data.rows.count(), self.centres.dim());
        let centres = self.centres.mapv(|centre| A::of(centre).wide());
        let chunk = chunk_rows(count, self.cycles_per_row, 4 * k * (d + self.layout.size(d)));
        // Whole blocks, since a short one costs as much for each component as a long one.
        let chunk = chunk - if chunk > self.block_rows { chunk % self.block_rows } else { 0 };
        let sum_chunk = |(own, accumulator): &mut (W, Accumulator<A>), index: usize| {
            let (mut moments, mut log_likelihood) = (Moments::zeros(self.layout, k, d), 0.0);
            for block in cut(index * chunk..count.min((index + 1) * chunk), self.block_rows) {
                accumulator.start_block(block.clone().into());
                log_likelihood += add_block(own, block, accumulator, &mut moments)?;
                parallel::poll_interrupt()?;
            }
            Ok((moments, log_likelihood))
        };
        let (mut total, mut log_likelihood) = (None::<Moments>, 0.0);
        let merge = |(moments, sum): (Moments, f64)| {
            log_likelihood += sum;
            match &mut total {
                Some(total) => total.add(&moments, (0..k).into()),
                None => total = Some(moments),
            }
        };
        let scratch = || (scratch(), Accumulator::new(self.data.rows, self.layout, &centres));
        let cycles = (self.cycles_per_row * count as f64) as usize;
        parallel::in_order(count.div_ceil(chunk), cycles, scratch, sum_chunk, merge)?;
        let (total, (weight, rows)) = (total.expect("there are rows"), self.data.totals());
        let (occupancy, first, second) = total.finish();
        let totals = Totals { log_likelihood, weight, rows };
        Stats::new(self.layout, occupancy, [centres, first, second], totals)
    }
}

/// Scratch space for the posteriors of a strip under every component.
struct Posteriors<'a, T> {
    scorer: Scorer<'a, T>,
    /// exp(score − best score), and the lanes where that counts.
    table: Buffer<T>,
    kept: Vec<u64>,
}

impl<'a, T: Real> Posteriors<'a, T> {
    fn new(model: &'a Gmm, data: Data<'a>) -> Self {
        let (k, scorer) = (model.n_components(), Scorer::new(model.gaussians(), data.rows));
        Self { scorer, table: zeros(k * STRIP), kept: vec![0; k] }
    }

    /// Gives a strip to the accumulator, and returns its log-likelihood.
    fn add<A: Real>(
        &mut self,
        data: Data,
        rows: Range<usize>,
        accumulator: &mut Accumulator<A>,
    ) -> Result<f64> {
        let table = self.table.as_chunks_mut().0;
        let top = self.scorer.score_for_sum(data, rows.clone(), table)?;
        let sums = softmax::exponentiate(table, &top, rows.len(), T::NEGLIGIBLE, &mut self.kept);
        let (scores, mut scales) = (softmax::log_total(&top, &sums), [A::zero(); STRIP]);
        let log_likelihood = vectorised!(_ => {
            (0..STRIP).for_each(|lane| scales[lane] = A::of(sums[lane].recip().wide()));
            if let Some(weights) = data.weights() {
                scales.iter_mut().zip(&weights[rows.clone()]).for_each(|(scale, &w)| *scale *= A::of(w));
            }
            data.weighted_sum(rows.clone(), &scores)
        });
        accumulator.add_strip(rows, table, &scales, &self.kept);
        Ok(log_likelihood)
    }
}

/// Scratch space for adding (row, component) pairs.
#[derive(Default)]
struct PairAdder<A> {
    groups: ByComponent,
    shares: Vec<Share<A>>,
}

impl<A: Real> PairAdder<A> {
    /// Adds each pair, weighted by `gamma` of its position and its row in the block.
    fn add(
        &mut self,
        pairs: &[Pair],
        gamma: impl Fn(usize, usize) -> f64,
        accumulator: &mut Accumulator<A>,
        moments: &mut Moments,
    ) {
        self.groups.sort(pairs, moments.occupancy.len());
        for (k, positions) in self.groups.groups() {
            self.shares.clear();
            self.shares.extend(positions.iter().map(|&position| {
                let row = pairs[position as usize].row;
                Share { row, gamma: A::of(gamma(position as usize, row as usize)) }
            }));
            accumulator.add_shares(moments.component(k), k, &self.shares);
        }
    }
}

/// A rough count of CPU cycles to add one row to one component.
pub(super) fn adding_cycles(layout: Layout, d: usize) -> f64 {
    8.0 + (d + layout.size(d)) as f64 / 8.0
}

impl Gmm {
    /// The statistics of the rows under this model, each shared among its listed components only
    /// if there is a selection. A labelled row goes to its own component, and adds that one's score.
    pub fn accumulate(&self, data: Data, selection: Option<Selection>) -> Result<Stats> {
        data.check_labels(self.n_components())?;
        crate::ensure!(
            selection.is_none() || data.labels().is_none(),
            "give either labels or a selection, not both"
        );
        self.gaussians().run(&data.rows, |single| {
            if !single {
                return self.accumulate_in::<f64, f64>(data, selection);
            }
            if rounding::may_sum_in_single(self, data, rounding::EXACT)
                && let Some(stats) =
                    crate::unless_invalid(self.accumulate_in::<f32, f32>(data, selection))?
                && rounding::kept_their_digits(&stats, rounding::EXACT)?
            {
                return Ok(stats);
            }
            self.accumulate_in::<f32, f64>(data, selection)
        })
    }

    /// Scores in `T`, and sums each block in `A`.
    fn accumulate_in<T: Real, A: Real>(
        &self,
        data: Data,
        selection: Option<Selection>,
    ) -> Result<Stats> {
        let (layout, (k, d), count) = (self.layout(), self.means().dim(), data.rows.count());
        let job = |block_rows, cycles_per_row| Job {
            data,
            layout,
            centres: self.means(),
            block_rows,
            cycles_per_row,
        };
        let Some(selection) = selection else {
            let block_rows = (BLOCK_BYTES / (d * size_of::<A>())).clamp(BLOCK_ROWS.0, BLOCK_ROWS.1);
            let cycles = k as f64 * self.gaussians().cycles::<T>() + adding_cycles(layout, d);
            let scratch = || Posteriors::<T>::new(self, data);
            return job(block_rows.next_multiple_of(STRIP), cycles).run::<A, _>(
                scratch,
                |posteriors, block, accumulator, moments| {
                    let total =
                        cut(block, STRIP).map(|rows| posteriors.add(data, rows, accumulator)).sum();
                    accumulator.finish_block(moments);
                    total
                },
            );
        };
        selection.check_rows(count)?;
        let cycles = 2.0 * self.selected_cycles::<T>(data.rows, selection);
        let scratch =
            || (SelectionScorer::<T>::new(self, data.rows, selection), PairAdder::<A>::default());
        job(selection.block_rows(count), cycles).run(
            scratch,
            |(scorer, adder), block, accumulator, moments| {
                scorer.normalise(block.clone())?;
                scorer.drop_negligible();
                let gamma = |position: usize, row| {
                    scorer.values[position].wide() * data.weight(block.start + row)
                };
                adder.add(&scorer.pairs, gamma, accumulator, moments);
                Ok(data.weighted_sum(block, &scorer.totals))
            },
        )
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
            <(Vec<Pair>, PairAdder<f64>)>::default,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same_stats, draw, random_model};
    use crate::{Error, Rows};

    #[test]
    fn a_labelled_row_belongs_to_its_component_alone() {
        for (layout, k, count) in
            [(Layout::Diagonal, 300, 700), (Layout::Full, 5, 9), (Layout::Full, 40, 700)]
        {
            let model = random_model(layout, k, 20, 3.0);
            let x = draw(&model, count);
            let pinned = count / 3;
            let mut labels: Vec<i64> = (0..count).map(|row| (row % k) as i64).collect();
            labels[pinned..].fill(-1);
            let free = Data::from(Rows::from(x.view()));
            let data = free.with_labels(Some(&labels)).unwrap();

            let lists = Selection::uniform(&labels[..pinned], 1).unwrap();
            let mut expected = model.accumulate(free.slice(0..pinned), Some(lists)).unwrap();
            expected.add(&model.accumulate(free.slice(pinned..count), None).unwrap()).unwrap();
            let found = model.accumulate(data, None).unwrap();
            assert_same_stats(&found, &expected, 1e-9);
            for total in [found.totals.log_likelihood, model.total_log_likelihood(data).unwrap()] {
                assert!((total / expected.totals.log_likelihood - 1.0).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn a_label_must_name_a_component() {
        let model = random_model(Layout::Diagonal, 3, 2, 3.0);
        let x = draw(&model, 3);
        for labels in [[0, 3, 1], [-1, -2, 1]] {
            let data = Data::from(Rows::from(x.view())).with_labels(Some(&labels)).unwrap();
            assert!(matches!(model.accumulate(data, None), Err(Error::Row { row: 1, .. })));
        }
    }
}
