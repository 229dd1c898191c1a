//! The truncated E-step, whose cost hardly grows with K (Forster and Lücke 2018).
//!
//! Rows are grouped by their last best component. Each group is scored under a shortlist of that
//! component's neighbours, in whole strips, and its sums touch only those.

use std::ops::Range;

use super::candidates::{Candidates, TYPICAL_SHORTLIST};
use super::centres::Centres;
use super::groups::Groups;
use super::neighbours::{Flow, Graph, Shortlist};
use super::{Stats, rounding};
use crate::base::pieces::{chunk_rows, even_size};
use crate::base::stage::while_fetching;
use crate::base::subset::Subset;
use crate::kernel::{Accumulator, Moments, Scorer, tuning};
use crate::simd::STRIP;
use crate::{Data, Error, Gmm, Real, Result, Rows, parallel, unless_invalid};

/// A component this many nats behind a row's best gets no share of it.
const DEPTH: f64 = 7.0;
/// Rows of a group that are summed at once.
const BLOCK_ROWS: usize = 8 * STRIP;
/// Fewer rows would spend too long on merging their sums, and more would take those out of the cache.
const LEAST_CHUNK_ROWS: usize = 2 * BLOCK_ROWS;
const MOST_CHUNK_ROWS: usize = 4 * BLOCK_ROWS;
/// Components that typically get a share of a row, for planning the work.
const TYPICAL_SHARES: f64 = 4.0;

impl Gmm {
    /// The statistics of the rows, each shared among its candidates only, which it then renews.
    ///
    /// The total is a lower bound on the log-likelihood. The rows must be those that `candidates`
    /// has labels for. Float64 rows are rounded to float32 where that is harmless.
    pub fn accumulate_near(&self, data: Data, candidates: &mut Candidates) -> Result<Stats> {
        data.rows.check_shape(self.n_features())?;
        candidates.check_model(self)?;
        let labelled = candidates.labels.len();
        let count = data.rows.count();
        crate::ensure!(labelled == count, "there are candidates for {labelled} of {count} rows");
        data.check_labels(self.n_components())?;
        let outcome = match self.pass_near(data, candidates) {
            // Either the row is at fault, or none of its candidates has any weight left.
            Err(Error::Row { .. }) => {
                *candidates = Candidates::new(self, data.rows)?;
                self.pass_near(data, candidates)?
            }
            outcome => outcome?,
        };
        candidates.labels = outcome.labels;
        candidates.graph.renew(self.layout(), &outcome.flows)?;
        Ok(outcome.stats)
    }

    /// One pass, in the cheapest arithmetic that is accurate.
    fn pass_near(&self, data: Data, candidates: &mut Candidates) -> Result<Outcome> {
        for (label, &pin) in candidates.labels.iter_mut().zip(data.labels().unwrap_or_default()) {
            *label = u32::try_from(pin).unwrap_or(*label);
        }
        let everyone = (0..data.rows.count()).into();
        let groups = Groups::new(&candidates.labels, everyone, &candidates.graph.tour());
        let pass = Pass { model: self, data, graph: &candidates.graph, groups: &groups };
        let rows_allow = matches!(data.rows, Rows::F32(_)) || rounding::may_round_rows(self);
        if rows_allow && self.gaussians().allows_single() {
            if rounding::may_sum_in_single(self, data, rounding::ROUGH)
                && let Some(outcome) = unless_invalid(pass.run::<f32, f32>())?
                && rounding::kept_their_digits(&outcome.stats, rounding::ROUGH)?
            {
                return Ok(outcome);
            }
            if let Some(outcome) = unless_invalid(pass.run::<f32, f64>())? {
                return Ok(outcome);
            }
        }
        pass.run::<f64, f64>()
    }
}

struct Outcome {
    stats: Stats,
    labels: Vec<u32>,
    flows: Vec<Flow>,
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    model: &'a Gmm,
    data: Data<'a>,
    graph: &'a Graph,
    groups: &'a Groups,
}

/// What a chunk of grouped rows gives. Its size follows the components that they touch, and not K.
struct Partial {
    moments: Moments,
    log_likelihood: f64,
    labels: Vec<u32>,
    flows: Vec<Flow>,
}

impl Pass<'_> {
    /// Scores in `T`, and sums each block in `A`.
    fn run<T: Real, A: Real>(self) -> Result<Outcome> {
        let layout = self.model.layout();
        let (k, d) = self.model.means().dim();
        let count = self.data.rows.count();
        let (total_weight, _) = self.data.totals();
        let centres = Centres::<A>::near(&self.model.gaussians().means);
        let scoring = TYPICAL_SHORTLIST.min(k as f64) * self.model.gaussians().cycles::<T>();
        let cycles_per_row = scoring + TYPICAL_SHARES * tuning::adding_cycles(layout, d);
        let chunk = chunk_rows(count, cycles_per_row, 0).clamp(LEAST_CHUNK_ROWS, MOST_CHUNK_ROWS);

        let mut moments = Moments::zeros(layout, k, d);
        let mut log_likelihood = 0.0;
        let mut labels = vec![0; count];
        let mut flows = Vec::new();
        let mut grouped_rows = self.groups.rows.iter();
        parallel::in_order(
            count.div_ceil(chunk),
            (cycles_per_row * count as f64) as usize,
            || Worker::<T, A>::new(self, centres.values(), total_weight),
            |worker, index| worker.sum_chunk(index * chunk..count.min((index + 1) * chunk)),
            |partial| {
                moments.add(&partial.moments);
                log_likelihood += partial.log_likelihood;
                for (&label, &row) in partial.labels.iter().zip(&mut grouped_rows) {
                    labels[row as usize] = label;
                }
                flows.extend(partial.flows);
            },
        )?;
        let stats =
            Stats::of_pass(layout, centres.into_wide(), moments, log_likelihood, self.data)?;
        Ok(Outcome { stats, labels, flows })
    }
}

/// One thread's scratch space, and what it has found so far in its chunk.
struct Worker<'a, T, A> {
    pass: Pass<'a>,
    /// Flows are shares of this, which keeps them within float32.
    total_weight: f64,
    /// Where the next strip starts among the grouped rows.
    position: usize,
    scorer: Scorer<'a, T>,
    accumulator: Accumulator<'a, A>,
    shortlist: Shortlist,
    moments: Moments,
    labels: Vec<u32>,
    flows: Vec<Flow>,
}

impl<'a, T: Real, A: Real> Worker<'a, T, A> {
    fn new(pass: Pass<'a>, centres: &'a [A], total_weight: f64) -> Self {
        let Pass { model, data, .. } = pass;
        Self {
            pass,
            total_weight,
            position: 0,
            scorer: Scorer::new(model.gaussians(), data.rows),
            accumulator: Accumulator::new(data.rows, model.layout(), centres),
            shortlist: Shortlist::default(),
            moments: Moments::sparse(model.layout(), model.n_components(), model.n_features()),
            labels: Vec::new(),
            flows: Vec::new(),
        }
    }

    fn sum_chunk(&mut self, positions: Range<usize>) -> Result<Partial> {
        self.position = positions.start;
        self.labels.reserve(positions.len());
        let mut log_likelihood = 0.0;
        for (label, members) in self.pass.groups.within(positions) {
            let size = even_size(members.len(), BLOCK_ROWS).next_multiple_of(STRIP);
            for block in members.chunks(size) {
                log_likelihood += self.sum_block(label, block)?;
            }
        }
        Ok(Partial {
            moments: self.moments.take(),
            log_likelihood,
            labels: std::mem::take(&mut self.labels),
            flows: std::mem::take(&mut self.flows),
        })
    }

    /// Sums and labels anew some rows of one label, and returns their part of the bound.
    fn sum_block(&mut self, label: usize, block: &'a [u32]) -> Result<f64> {
        let data = self.pass.data;
        // Each block of a large group tries strangers of its own.
        self.pass.graph.shortlist(label, block[0] as usize, &mut self.shortlist);
        self.accumulator.start_block(Subset::Listed(block), self.shortlist.len());
        let mut log_likelihood = 0.0;
        for (index, strip) in block.chunks(STRIP).enumerate() {
            self.position += strip.len();
            let later = &self.pass.groups.rows[self.position..];
            let next = Subset::Listed(&later[..later.len().min(STRIP)]);
            let table = while_fetching(&data.rows, next, || {
                self.scorer.table_among(strip, &self.shortlist)
            })?;
            if data.labels().is_some() {
                // A pinned row is in its own component's group, which heads the shortlist.
                table.pin(strip.iter().map(|&row| data.label(row as usize).and(Some(0))));
            }
            self.labels.extend(table.best_slots().map(|slot| self.shortlist[slot as usize]));
            log_likelihood += self.accumulator.add(data, index * STRIP, table.normalise(-DEPTH));
        }
        let occupancy =
            self.accumulator.finish_block(Subset::Listed(&self.shortlist), &mut self.moments);
        for (&to, &mass) in self.shortlist.iter().zip(occupancy) {
            if mass > 0.0 {
                self.flows.push(Flow {
                    from: label as u32,
                    to,
                    mass: (mass / self.total_weight) as f32,
                });
            }
        }
        Ok(log_likelihood)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same_stats, draw, random_model};
    use crate::{Layout, Structure};

    /// The statistics after a few passes, and the nats a row by which they fall short.
    fn settle(model: &Gmm, data: Data, candidates: &mut Candidates) -> (Stats, f64) {
        for _ in 0..6 {
            model.accumulate_near(data, candidates).unwrap();
        }
        let stats = model.accumulate_near(data, candidates).unwrap();
        let lost = model.total_log_likelihood(data).unwrap() - stats.totals.log_likelihood;
        let lost = lost / stats.totals.weight;
        (stats, lost)
    }

    #[test]
    fn comes_close_to_the_exact_pass_from_below() {
        for (layout, d) in [(Layout::Diagonal, 2), (Layout::Diagonal, 19), (Layout::Full, 7)] {
            let model = random_model(layout, 90, d, 60.0 / d.pow(2).min(30) as f64);
            let wide = draw(&model, 9001);
            let narrow = wide.mapv(|x| x as f32);
            let weights: Vec<f64> = (0..9001).map(|row| (row % 4) as f64 * 1e40).collect();
            let weighted = Data::new(wide.view().into(), Some(&weights)).unwrap();
            for data in [Rows::from(narrow.view()).into(), weighted] {
                let mut candidates = Candidates::new(&model, data.rows).unwrap();
                let (stats, lost) = settle(&model, data, &mut candidates);
                assert!((-1e-5..0.01).contains(&lost), "{lost} nats lost");
                assert_same_stats(&stats, &model.accumulate(data, None).unwrap(), 0.2);
                let occupancy: f64 = stats.occupancy().iter().sum();
                assert!((occupancy / stats.totals.weight - 1.0).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn far_offsets_and_strided_rows_cost_no_accuracy() {
        let near = random_model(Layout::Diagonal, 20, 3, 40.0);
        for scale in [1.0, 1e9] {
            let means = near.means() * scale + 1e9;
            let (weights, variances) = (near.weights().to_vec(), near.covariances().clone());
            let model = Gmm::new(Structure::Diagonal, weights, means, variances).unwrap();
            let by_column = draw(&model, 2000).reversed_axes().as_standard_layout().into_owned();
            let data = Data::from(Rows::from(by_column.t()));
            let mut candidates = Candidates::new(&model, data.rows).unwrap();
            let (stats, _) = settle(&model, data, &mut candidates);
            assert_same_stats(&stats, &model.accumulate(data, None).unwrap(), 1e-2);
        }
    }

    #[test]
    fn candidates_follow_splits_drops_and_new_rows() {
        let model = random_model(Layout::Diagonal, 1200, 3, 25.0);
        let x = draw(&model, 40_000);
        let rows = Rows::from(x.view());
        let mut candidates = Candidates::new(&model, rows.slice(0..30_000)).unwrap();
        candidates.extend(&model, rows).unwrap();
        let (_, lost) = settle(&model, rows.into(), &mut candidates);
        assert!(lost < 0.03, "{lost} nats lost after a search");

        let parents: Vec<usize> = (1..1200).rev().chain(1..50).collect();
        let components: Vec<_> = parents.iter().map(|&parent| model.component(parent)).collect();
        let next = Gmm::from_components(Structure::Diagonal, &components).unwrap();
        candidates.inherit(&parents);
        assert_eq!(candidates.neighbours(1199)[0].component, 1198, "twins overlap most");
        let (_, lost) = settle(&next, rows.into(), &mut candidates);
        assert!(lost < 0.03, "{lost} nats lost after a split");
    }

    #[test]
    fn threads_change_no_bit() {
        let model = random_model(Layout::Diagonal, 300, 21, 1.5);
        let x = draw(&model, 20_000).mapv(|x| x as f32);
        let data = Data::from(Rows::from(x.view()));
        let [alone, shared] = [true, false].map(|alone| {
            parallel::work_alone(alone);
            let mut candidates = Candidates::new(&model, data.rows).unwrap();
            let (stats, _) = settle(&model, data, &mut candidates);
            (stats.second().clone(), stats.totals.log_likelihood, candidates.labels)
        });
        assert!(alone == shared);
    }

    #[test]
    fn labelled_rows_stay_with_their_components() {
        let model = random_model(Layout::Full, 12, 3, 3.0);
        let x = draw(&model, 3000);
        let labels: Vec<i64> = (0..3000).map(|row| (row % 24 - 12).max(-1)).collect();
        let data = Data::from(Rows::from(x.view())).with_labels(Some(&labels)).unwrap();
        let mut candidates = Candidates::new(&model, data.rows).unwrap();
        let (stats, lost) = settle(&model, data, &mut candidates);
        assert!((-1e-5..0.01).contains(&lost), "{lost} nats lost");
        assert_same_stats(&stats, &model.accumulate(data, None).unwrap(), 0.05);
    }

    #[test]
    fn names_the_first_faulty_row() {
        let model = random_model(Layout::Diagonal, 30, 4, 5.0);
        let mut x = draw(&model, 500);
        let mut candidates = Candidates::new(&model, x.view().into()).unwrap();
        x.slice_mut(ndarray::s![77.., 2]).fill(f64::NAN);
        let error = model.accumulate_near(Rows::from(x.view()).into(), &mut candidates);
        assert!(matches!(error, Err(Error::Row { row: 77, .. })));
    }
}
