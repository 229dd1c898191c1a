//! The truncated E-step, whose cost hardly grows with K (Forster and Lücke 2018).
//!
//! Rows are grouped by their last best component. Each group is scored under a shortlist of that
//! component's neighbours, in whole strips, and its sums touch only those.

use std::ops::Range;

use ndarray::Array2;

use super::accumulate::adding_cycles;
use super::candidates::{Candidates, Groups, TYPICAL_SHORTLIST, table_for};
use super::neighbours::{Flow, Graph};
use super::{Stats, Totals, rounding};
use crate::base::subset::Subset;
use crate::kernel::accumulator::Accumulator;
use crate::kernel::moments::Moments;
use crate::kernel::precision::Precision;
use crate::kernel::scorer::Scorer;
use crate::kernel::sparse_sums::Share;
use crate::kernel::{chunk_rows, even_size, list_lanes, softmax};
use crate::simd::{Buffer, STRIP, zeros};
use crate::{Data, Error, Gmm, Real, Result, Rows, parallel, unless_invalid, vectorised};

/// A component this many nats behind a row's best gets no share of it.
const DEPTH: f64 = 7.0;
/// Rows of a group that are summed at once.
const BLOCK_ROWS: usize = 8 * STRIP;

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
        let groups = Groups::new(&candidates.labels, everyone, self.n_components());
        let pass = Pass { model: self, data, graph: &candidates.graph, groups: &groups };
        let model_allows = matches!(self.gaussians().precision, Precision::Single { .. });
        if model_allows && (matches!(data.rows, Rows::F32(_)) || rounding::may_round_rows(self)) {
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
    /// The component that each entry of `moments` belongs to.
    touched: Vec<u32>,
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
        let (weight, rows) = self.data.totals();
        let centres = self.model.means().mapv(|centre| A::of(centre).wide());
        let cycles_per_row = TYPICAL_SHORTLIST.min(k as f64) * self.model.gaussians().cycles::<T>()
            + 4.0 * adding_cycles(layout, d);
        let chunk = chunk_rows(count, cycles_per_row, 0).clamp(2 * BLOCK_ROWS, 4 * BLOCK_ROWS);

        let mut moments = Moments::zeros(layout, k, d);
        let mut log_likelihood = 0.0;
        let mut labels = vec![0; count];
        let mut flows = Vec::new();
        let mut grouped_rows = self.groups.rows.iter();
        parallel::in_order(
            count.div_ceil(chunk),
            (cycles_per_row * count as f64) as usize,
            || Worker::<T, A>::new(self, &centres, weight),
            |worker, index| worker.sum_chunk(index * chunk..count.min((index + 1) * chunk)),
            |partial| {
                moments.add(&partial.moments, Subset::Listed(&partial.touched));
                log_likelihood += partial.log_likelihood;
                for (&label, &row) in partial.labels.iter().zip(&mut grouped_rows) {
                    labels[row as usize] = label;
                }
                flows.extend(partial.flows);
            },
        )?;
        let (occupancy, first, second) = moments.finish();
        let totals = Totals { log_likelihood, weight, rows };
        let stats = Stats::new(layout, occupancy, [centres, first, second], totals)?;
        Ok(Outcome { stats, labels, flows })
    }
}

/// One thread's scratch space.
struct Worker<'a, T, A> {
    pass: Pass<'a>,
    /// Flows are shares of this, which keeps them within float32.
    total_weight: f64,
    scorer: Scorer<'a, T>,
    accumulator: Accumulator<'a, A>,
    shortlist: Vec<u32>,
    table: Buffer<T>,
    kept: Vec<u64>,
    /// For each component on the shortlist, the rows of the block that it has a share of.
    shares: Vec<Vec<Share<A>>>,
    /// Where each component is in the chunk's moments, if it is there yet.
    places: Vec<Option<u32>>,
}

impl<'a, T: Real, A: Real> Worker<'a, T, A> {
    fn new(pass: Pass<'a>, centres: &'a Array2<f64>, total_weight: f64) -> Self {
        let Pass { model, data, .. } = pass;
        Self {
            pass,
            total_weight,
            scorer: Scorer::new(model.gaussians(), data.rows),
            accumulator: Accumulator::new(data.rows, model.layout(), centres),
            shortlist: Vec::new(),
            table: zeros(0),
            kept: Vec::new(),
            shares: Vec::new(),
            places: vec![None; model.n_components()],
        }
    }

    fn sum_chunk(&mut self, positions: Range<usize>) -> Result<Partial> {
        let Pass { model, graph, groups, .. } = self.pass;
        let mut partial = Partial {
            touched: Vec::new(),
            moments: Moments::zeros(model.layout(), 0, model.n_features()),
            log_likelihood: 0.0,
            labels: Vec::with_capacity(positions.len()),
            flows: Vec::new(),
        };
        for (label, members) in groups.within(positions) {
            let size = even_size(members.len(), BLOCK_ROWS).next_multiple_of(STRIP);
            for block in members.chunks(size) {
                // Each block of a large group tries strangers of its own.
                graph.shortlist(label, block[0] as usize, &mut self.shortlist);
                self.kept.resize(self.shortlist.len(), 0);
                self.shares.resize_with(self.shares.len().max(self.shortlist.len()), Vec::new);
                for (index, strip) in block.chunks(STRIP).enumerate() {
                    self.share_strip(strip, index * STRIP, &mut partial)?;
                }
                self.sum_block(label, block, &mut partial);
            }
        }
        for &component in &partial.touched {
            self.places[component as usize] = None;
        }
        Ok(partial)
    }

    /// Labels a strip of rows, which starts at `first_row` of its block, and lists their shares.
    fn share_strip(&mut self, rows: &[u32], first_row: usize, partial: &mut Partial) -> Result<()> {
        let table = table_for(&self.shortlist, &mut self.table);
        let mut top = self.scorer.score_among(Subset::Listed(rows), &self.shortlist, table)?;
        let data = self.pass.data;
        if data.labels().is_some() {
            // A pinned row is in its own component's group, which heads the shortlist.
            softmax::pin(
                table,
                rows.iter().map(|&row| data.label(row as usize).and(Some(0))),
                &mut top,
            );
        }
        let best = softmax::position(table, &top, rows.len());
        let sums = softmax::exponentiate(table, &top, rows.len(), -DEPTH, &mut self.kept);
        let scores = softmax::log_total(&top, &sums);
        vectorised!(_ => {
            let label_of = |slot: &T| self.shortlist[slot.wide() as u32 as usize];
            partial.labels.extend(best[..rows.len()].iter().map(label_of));
            let mut weights = [1.0; STRIP];
            if let Some(all) = data.weights() {
                for (weight, &row) in weights.iter_mut().zip(rows) {
                    *weight = all[row as usize];
                }
            }
            let term = |lane: usize| weights[lane] * scores[lane].wide();
            partial.log_likelihood += crate::linalg::sum(rows.len(), term);
            let mut scales = [A::zero(); STRIP];
            for lane in 0..STRIP {
                scales[lane] = A::of(weights[lane]) / A::of(sums[lane].wide());
            }
            for ((values, &kept), shares) in table.iter().zip(&self.kept).zip(&mut self.shares) {
                list_lanes(kept, shares, |lane| Share {
                    row: (first_row + lane) as u32,
                    gamma: A::of(values[lane].wide()) * scales[lane],
                });
            }
        });
        Ok(())
    }

    /// Moves the listed shares of a block of rows, all of one label, into the chunk's sums.
    fn sum_block(&mut self, label: usize, block: &'a [u32], partial: &mut Partial) {
        self.accumulator.start_block(Subset::Listed(block));
        for (&component, shares) in self.shortlist.iter().zip(&mut self.shares) {
            if shares.is_empty() {
                continue;
            }
            let place = *self.places[component as usize].get_or_insert_with(|| {
                partial.touched.push(component);
                partial.moments.push() as u32
            });
            let sums = partial.moments.component(place as usize);
            let occupancy = self.accumulator.add_shares(sums, component as usize, shares);
            shares.clear();
            if occupancy > 0.0 {
                let mass = (occupancy / self.total_weight) as f32;
                partial.flows.push(Flow { from: label as u32, to: component, mass });
            }
        }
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
