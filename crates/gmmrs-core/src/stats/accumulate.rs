//! The exact E-step: score, adjust, normalise and sum.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;

use super::centres::Centres;
use super::{Stats, rounding};
use crate::base::pieces::{chunk_rows, cut};
use crate::kernel::{Accumulator, Moments, Need, Plan, Scorer, tuning};
use crate::model::{SelectionScorer, unless_holes};
use crate::simd::STRIP;
use crate::{Data, Gmm, Layout, Real, Result, Selection, ensure, parallel, unless_invalid};

/// Zeroing and merging one value of a chunk's moments.
const CYCLES_PER_MERGED_VALUE: usize = 4;

/// What is summed, and how the rows are cut up for it.
struct Job<'a> {
    data: Data<'a>,
    layout: Layout,
    means: &'a Arc<Array2<f64>>,
    block_rows: usize,
    cycles_per_row: f64,
}

/// The sums of some rows.
struct Partial {
    moments: Moments,
    log_likelihood: f64,
}

impl Job<'_> {
    /// Sums chunks of rows on all threads, and merges them in order.
    ///
    /// `add_block` gives the accumulator the shares of its block, and returns their log-likelihood.
    fn run<A: Real, W>(
        &self,
        scratch: impl Fn() -> W + Sync,
        add_block: impl Fn(&mut W, Range<usize>, &mut Accumulator<A>) -> Result<f64> + Sync,
    ) -> Result<Stats> {
        let k = self.means.nrows();
        let centres = Centres::<A>::near(self.means);
        let total = self.sum(
            || (scratch(), Accumulator::new(self.data.rows, self.layout, centres.values())),
            |(own, accumulator), block, moments| {
                accumulator.start_block(block.clone().into(), k);
                let log_likelihood = add_block(own, block, accumulator)?;
                accumulator.finish_block((0..k).into(), moments);
                Ok(log_likelihood)
            },
        )?;
        self.stats(centres.into_wide(), total)
    }

    /// Here `add_block` adds to the moments itself.
    fn sum<W>(
        &self,
        scratch: impl Fn() -> W + Sync,
        add_block: impl Fn(&mut W, Range<usize>, &mut Moments) -> Result<f64> + Sync,
    ) -> Result<Partial> {
        let count = self.data.rows.count();
        let (k, d) = self.means.dim();
        let chunk = self.chunk_rows();
        // Each thread has scratch space and sums, and may have others waiting to be merged.
        let threads = parallel::num_threads().min(count.div_ceil(chunk));
        crate::memory::check_room_for(2 + 4 * threads, self.layout, k, d)?;
        let sum_chunk = |own: &mut W, index: usize| {
            let mut partial =
                Partial { moments: Moments::zeros(self.layout, k, d), log_likelihood: 0.0 };
            for block in cut(index * chunk..count.min((index + 1) * chunk), self.block_rows) {
                partial.log_likelihood += add_block(own, block, &mut partial.moments)?;
                parallel::poll_interrupt()?;
            }
            Ok(partial)
        };
        let mut total = None::<Partial>;
        let merge = |partial: Partial| match &mut total {
            Some(total) => {
                total.moments.add(&partial.moments);
                total.log_likelihood += partial.log_likelihood;
            }
            None => total = Some(partial),
        };
        let cycles = (self.cycles_per_row * count as f64) as usize;
        parallel::in_order(count.div_ceil(chunk), cycles, scratch, sum_chunk, merge)?;
        Ok(total.expect("there are rows"))
    }

    fn stats(&self, centres: Arc<Array2<f64>>, total: Partial) -> Result<Stats> {
        Stats::of_pass(self.layout, centres, total.moments, total.log_likelihood, self.data)
    }

    fn chunk_rows(&self) -> usize {
        let (k, d) = self.means.dim();
        let overhead = CYCLES_PER_MERGED_VALUE * k * (d + self.layout.size(d));
        let rows = chunk_rows(self.data.rows.count(), self.cycles_per_row, overhead);
        // Whole blocks, since a short one costs as much for each component as a long one.
        if rows > self.block_rows { rows - rows % self.block_rows } else { rows }
    }
}

impl Gmm {
    /// The statistics of the rows under this model, each shared among its listed components only
    /// if there is a selection. A labelled row goes to its own component, and adds that one's score.
    pub fn accumulate(&self, data: Data, selection: Option<Selection>) -> Result<Stats> {
        data.check_labels(self.n_components())?;
        ensure!(
            selection.is_none() || data.labels().is_none(),
            "give either labels or a selection, not both"
        );
        unless_holes(data, |data| self.accumulate_at_once(data, selection)).unwrap_or_else(|| {
            ensure!(selection.is_none(), "rows with holes cannot be accumulated with a selection");
            self.accumulate_incomplete(data)
        })
    }

    fn accumulate_at_once(&self, data: Data, selection: Option<Selection>) -> Result<Stats> {
        self.gaussians().run(&data.rows, |single| {
            if !single {
                return self.accumulate_in::<f64, f64>(data, selection);
            }
            if rounding::may_sum_in_single(self, data, rounding::EXACT)
                && let Some(stats) =
                    unless_invalid(self.accumulate_in::<f32, f32>(data, selection))?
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
        match selection {
            None if self.gaussians().are_for_holes() => self.accumulate_holed::<A>(data),
            None => self.accumulate_all::<T, A>(data),
            Some(selection) => self.accumulate_selected::<T, A>(data, selection),
        }
    }

    fn accumulate_all<T: Real, A: Real>(&self, data: Data) -> Result<Stats> {
        let gaussians = self.gaussians();
        let scoring = self.n_components() as f64 * gaussians.cycles::<T>();
        let job = Job {
            data,
            layout: self.layout(),
            means: &gaussians.means,
            block_rows: Accumulator::<A>::block_rows(self.n_features()),
            cycles_per_row: scoring + tuning::adding_cycles(self.layout(), self.n_features()),
        };
        let plan = Plan::new::<T>(gaussians, data.rows, Need::sum::<T>());
        job.run::<A, _>(
            || plan.scorer::<T>(),
            |scorer, block, accumulator| {
                let mut log_likelihood = 0.0;
                for strip in cut(block.clone(), STRIP) {
                    let scores = scorer.score_labelled(data, strip.clone())?;
                    log_likelihood +=
                        accumulator.add(data, strip.start - block.start, scores.normalise());
                }
                Ok(log_likelihood)
            },
        )
    }

    /// The kernels for holes score and sum in one precision.
    fn accumulate_holed<T: Real>(&self, data: Data) -> Result<Stats> {
        let gaussians = self.gaussians();
        let scoring = self.n_components() as f64 * gaussians.cycles::<T>();
        let job = Job {
            data,
            layout: self.layout(),
            means: &Arc::new(gaussians.held_means::<T>()),
            block_rows: tuning::MOST_BLOCK_ROWS,
            cycles_per_row: 2.0
                * (scoring + tuning::adding_cycles(self.layout(), self.n_features())),
        };
        let total = job.sum(
            || Scorer::<T>::new(gaussians, data.rows),
            |scorer, block, moments| {
                let mut log_likelihood = 0.0;
                for strip in cut(block, STRIP) {
                    log_likelihood += scorer.score_holed(data, strip)?.add(moments);
                }
                scorer.finish_holed(moments);
                Ok(log_likelihood)
            },
        )?;
        job.stats(job.means.clone(), total)
    }

    fn accumulate_selected<T: Real, A: Real>(
        &self,
        data: Data,
        selection: Selection,
    ) -> Result<Stats> {
        selection.check_rows(data.rows.count())?;
        let job = Job {
            data,
            layout: self.layout(),
            means: &self.gaussians().means,
            block_rows: selection.block_rows(data.rows.count()),
            cycles_per_row: 2.0 * self.selected_cycles::<T>(data.rows, selection),
        };
        job.run::<A, _>(
            || SelectionScorer::<T>::new(self, data.rows, selection),
            |scorer, block, accumulator| {
                let posteriors = scorer.score_for_sum(block)?.normalise(T::NEGLIGIBLE);
                Ok(accumulator.add(data, 0, posteriors))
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
        let count = data.rows.count();
        let (k, d) = centres.dim();
        crate::model::check_size(layout, k, d)?;
        data.rows.check_shape(d)?;
        selection.check_rows(count)?;
        selection.check_posteriors(posteriors)?;
        let entries_per_row = selection.entries() as f64 / count as f64;
        let job = Job {
            data,
            layout,
            means: &Arc::new(centres.as_standard_layout().into_owned()),
            block_rows: selection.block_rows(count),
            cycles_per_row: tuning::adding_cycles(layout, d) * (1.0 + entries_per_row),
        };
        let stats = job.run::<f64, _>(Vec::new, |pairs, block, accumulator| {
            selection.pairs(block.clone(), (k, "component"), pairs)?;
            let first_entry = selection.offset(block.start);
            for (position, &pair) in pairs.iter().enumerate() {
                let posterior = posteriors.map_or(1.0, |all| all[first_entry + position]);
                accumulator
                    .add_pair(pair, posterior * data.weight(block.start + pair.row as usize));
            }
            Ok(0.0)
        });
        // No score has looked at the rows, so a fault in them shows only in the sums.
        stats.or_else(|error| data.rows.check_finite().and(Err(error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same_stats, draw, plain_stats, random_model};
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
    fn statistics_add_in_any_order() {
        for layout in [Layout::Diagonal, Layout::Full] {
            let model = random_model(layout, 6, 5, 2.0);
            let x = draw(&model, 900);
            let data = Data::from(Rows::from(x.view()));
            let whole = model.accumulate(data, None).unwrap();
            let mut parts: Vec<Stats> = Vec::new();
            for (index, range) in [0..1, 1..10, 10..333, 333..900].into_iter().enumerate() {
                let stats = model.accumulate(data.slice(range), None).unwrap();
                parts.push(stats.recentred(model.means() + index as f64).unwrap());
            }
            for order in [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]] {
                let mut total = Stats::empty(layout, Array2::zeros((6, 5)));
                for index in order {
                    total.add(&parts[index]).unwrap();
                }
                assert_same_stats(&total, &whole, 1e-12);
                assert_eq!(total.totals.rows, 900);
            }
        }
    }

    #[test]
    fn counts_equal_repeated_rows() {
        for (layout, k, d) in
            [(Layout::Diagonal, 4, 2), (Layout::Diagonal, 400, 30), (Layout::Full, 12, 40)]
        {
            let model = random_model(layout, k, d, 2.0);
            let x = draw(&model, 2100);
            let counts: Vec<f64> = (0..2100).map(|row| (row % 4) as f64).collect();
            let repeated: Vec<usize> = (0..2100).flat_map(|row| vec![row; row % 4]).collect();
            let rows = Rows::from(x.view());
            let weighted = model.accumulate(Data::new(rows, Some(&counts)).unwrap(), None).unwrap();
            let plain = model.accumulate(rows.select(&repeated).view().into(), None).unwrap();
            assert_same_stats(&weighted, &plain, 1e-10);
            assert!(
                (weighted.totals.log_likelihood / plain.totals.log_likelihood - 1.0).abs() < 1e-12
            );
        }
    }

    /// The three precisions round differently, so the bits of a result show which one ran.
    #[test]
    fn each_precision_runs_where_it_should_and_is_right() {
        let model = random_model(Layout::Full, 6, 5, 2.0);
        let wide = draw(&model, 900);
        let narrow = wide.mapv(|x| x as f32);
        let single = Data::from(Rows::from(narrow.view()));
        let double = Data::from(Rows::from(wide.view()));
        for (data, wanted) in [(single, 0), (single.slice(0..200), 1), (double, 2)] {
            let forced = [
                (model.accumulate_in::<f32, f32>(data, None).unwrap(), 1e-4),
                (model.accumulate_in::<f32, f64>(data, None).unwrap(), 1e-4),
                (model.accumulate_in::<f64, f64>(data, None).unwrap(), 1e-11),
            ];
            let chosen = model.accumulate(data, None).unwrap();
            for (index, (stats, tolerance)) in forced.iter().enumerate() {
                assert_same_stats(stats, &plain_stats(&model, data), *tolerance);
                assert_eq!(stats.second() == chosen.second(), index == wanted);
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
