//! Escaping local optima, and growing, by split-and-merge moves on the sample.
//!
//! A round splits every component in two, runs a little EM, and merges back down. Where a half
//! finds a better partner than its twin, a component has moved to where it is needed more. That
//! also re-seeds starved components, which cost nothing to merge away.

use rand::RngExt;

use super::regroup::{COLLAPSE_GAIN, optimism, regroup, rows_needed};
use super::{Em, Starter};
use crate::kernel::cut;
use crate::linalg::{self, difference};
use crate::model::check_size;
use crate::{Gmm, Random, Result, Selection, parallel, unless_invalid, with_rows};

/// EM iterations on the halves, and on a model of the wanted size.
const SPLIT_ITERATIONS: usize = 6;
const SETTLE_ITERATIONS: usize = 8;
const MOST_ROUNDS: usize = 12;
/// A round is fruitful if it gains this much log-likelihood for each parameter of the model.
const FRUITFUL: f64 = 0.2;

/// Where to cut a component's rows.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    /// Through the mean, facing a random row: separates clusters of like size.
    Halve,
    /// Midway between the mean and the least likely row: frees a small cluster from a large one.
    Peel,
}

/// A model after some EM on the sample.
pub struct Settled {
    pub model: Gmm,
    /// Σ over the sample's rows, whose weights are taken to average 1.
    log_likelihood: f64,
    /// How much of that comes from fitting noise and from collapsed variances.
    spurious: f64,
}

impl Starter<'_> {
    /// Runs EM on the sample, which costs little and takes the large first steps.
    pub fn settle(&mut self, start: Gmm) -> Result<Settled> {
        let (model, history) =
            Em::brief(&self.data, SETTLE_ITERATIONS).run(start, &mut self.rule)?;
        let count = self.data.rows.count() as f64;
        let rows = |k: usize| count * model.weights()[k];
        let noise = (0..model.n_components())
            .map(|k| optimism(&self.structure, model.n_features(), rows(k)));
        let collapse = history
            .report
            .floored
            .iter()
            .map(|&(k, raised)| COLLAPSE_GAIN * raised as f64 * rows(k));
        let log_likelihood = count * history.log_likelihood.last().expect("EM ran");
        Ok(Settled { spurious: noise.chain(collapse).sum(), log_likelihood, model })
    }

    /// Tries rounds of moves until neither cut is fruitful, and counts the moves that were kept.
    pub fn search(&mut self, mut best: Settled, random: &mut Random) -> Result<(Gmm, usize)> {
        let (k, mut moves, mut fruitless) = (best.model.n_components(), 0, 0);
        let rounds = if k > 1 && self.can_split(k) { MOST_ROUNDS } else { 0 };
        for how in [Cut::Halve, Cut::Peel].into_iter().cycle().take(rounds) {
            fruitless += 1;
            // With the floors turned off, a half may collapse; that only loses the round.
            if let Some(Some((trial, moved))) =
                unless_invalid(self.round(&best.model, how, random))?
            {
                let gain = trial.log_likelihood - best.log_likelihood;
                let gain = gain.min(gain - (trial.spurious - best.spurious));

                if gain > 0.0 {
                    (best, moves) = (trial, moves + moved);
                }
                if gain > FRUITFUL * best.model.n_parameters() as f64 {
                    fruitless = 0;
                }
            }
            if fruitless == 2 {
                break;
            }
        }
        Ok((best.model, moves))
    }

    /// Grows a model to `target` components, keeping the splits that gain the most.
    pub fn grow(&mut self, mut model: Gmm, target: usize, random: &mut Random) -> Result<Gmm> {
        while model.n_components() < target {
            let k = model.n_components();
            let halves = if self.can_split(k) {
                unless_invalid(self.split(&model, Cut::Halve, random))?
            } else {
                None
            };
            model = match halves {
                Some(halves) if 2 * k <= target => halves,
                Some(halves) => regroup(&halves, self.data, target)?.0,
                None => return self.kmeans(target, random),
            };
        }
        Ok(model)
    }

    /// Whether the halves of `k` components have enough rows to be told from noise.
    fn can_split(&self, k: usize) -> bool {
        let d = self.data.rows.width();
        self.data.rows.count() >= 3 * k * rows_needed(&self.structure, d)
            && check_size(self.structure.layout(), 2 * k, d).is_ok()
    }

    /// The model after one round and the number of splits that survived, unless none did.
    fn round(
        &mut self,
        model: &Gmm,
        how: Cut,
        random: &mut Random,
    ) -> Result<Option<(Settled, usize)>> {
        let (k, halves) = (model.n_components(), self.split(model, how, random)?);
        let (merged, groups) = regroup(&halves, self.data, k)?;
        let reunited = |members: &Vec<usize>| {
            members.iter().filter(|&&i| i % 2 == 0 && members.contains(&(i + 1))).count()
        };
        let moves = k - groups.iter().map(reunited).sum::<usize>();
        (moves > 0).then(|| Ok((self.settle(merged)?, moves))).transpose()
    }

    /// A model in which components 2i and 2i + 1 have the rows of component i.
    fn split(&mut self, model: &Gmm, how: Cut, random: &mut Random) -> Result<Gmm> {
        let (rows, (k, d)) = (self.data.rows, model.means().dim());
        let mut labels = vec![0; rows.count()];
        model.predict(rows, &mut labels)?;
        let mut ranks = vec![0.0f64; rows.count()];
        match how {
            Cut::Halve => ranks.fill_with(|| random.random()),
            Cut::Peel => model.component_log_likelihood_selected(
                rows,
                Selection::uniform(&labels, 1)?,
                &mut ranks,
            )?,
        }
        let mut faced = vec![None; k];
        for (row, &label) in labels.iter().enumerate() {
            let held = &mut faced[label as usize];
            *held = held.filter(|&other: &usize| ranks[other] <= ranks[row]).or(Some(row));
        }
        // For each component, the plane's normal in the columns' own units and its offset.
        let variances = self.scales.variances();
        let plane = |i: usize| {
            let towards =
                faced[i].map_or(vec![0.0; d], |row| difference(&rows.row(row), model.mean(i)));
            let normal: Vec<f64> = towards.iter().zip(&variances).map(|(t, v)| t / v).collect();
            let reach = linalg::sum(d, |j| towards[j] * normal[j]);
            (normal, if how == Cut::Peel { 0.5 * reach } else { 0.0 })
        };
        let planes: Vec<_> = (0..k).map(plane).collect();
        let pieces = cut(0..rows.count(), 1024).zip(labels.chunks_mut(1024));
        parallel::for_each(
            pieces,
            2 * rows.count() * d,
            || (),
            |(), (range, labels)| {
                for (row, label) in range.zip(labels) {
                    let (mean, (normal, offset)) =
                        (model.mean(*label as usize), &planes[*label as usize]);
                    let terms = mean.iter().zip(normal);
                    let height: f64 = with_rows!(&rows, view => {
                        view.row(row).iter().zip(terms).map(|(x, (m, n))| (crate::Real::wide(*x) - m) * n).sum()
                    });
                    *label = 2 * *label + i64::from(height > *offset);
                }
                Ok(())
            },
        )?;
        let start =
            self.clusters(linalg::stack((0..2 * k).map(|i| model.mean(i / 2)), d), &labels)?;
        Ok(Em::brief(&self.data, SPLIT_ITERATIONS).run(start, &mut self.rule)?.0)
    }
}
