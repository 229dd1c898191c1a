//! Escaping local optima by split-and-merge moves.
//!
//! A round splits some components in two, runs a little EM, and merges back down. Where a half finds
//! a better partner than its twin, a component has moved to where it is needed more. That also
//! re-seeds idle components, which cost less than nothing to merge away.

use super::regroup::{Group, regroup};
use super::split::{Cut, Halves};
use super::{Draft, Starter};
use crate::model::check_size;
use crate::train::stopping::negligible_gain;
use crate::{Gmm, Layout, Result, unless_invalid};

/// EM iterations that show what a start or a move is worth.
pub const SETTLE_ITERATIONS: usize = 8;
/// Gains of fewer nats than this are rounding, which a change of units could turn into losses.
pub(super) const LEAST_GAIN: f64 = 1e-2;
/// A round is fruitful if it gains this much log-likelihood for each parameter that it split.
const FRUITFUL: f64 = 0.01;
/// The same for a round that splits only what is clearly two clusters: well beyond fitting noise.
const CLEARLY_FRUITFUL: f64 = 3.0;
/// A bound on the time, for a search that keeps finding small gains.
const MOST_ROUNDS: usize = 16;
/// Halves need so many rows each to be told from noise.
const ROWS_PER_HALF: f64 = 3.0;

/// The EM iterations of a round, on the halves and then on the merged model.
#[derive(Clone, Copy)]
struct Iterations {
    split: usize,
    merged: usize,
}

/// Halves of everything need time to find their places. Two clear clusters do not.
const THOROUGH: Iterations = Iterations { split: 6, merged: SETTLE_ITERATIONS };
const BRIEF: Iterations = Iterations { split: 2, merged: 2 };

impl Starter<'_> {
    /// Splits every component in each round, until `patience` rounds in a row are not fruitful.
    pub fn search(&mut self, mut best: Draft, patience: usize) -> Result<Draft> {
        let cuts: &[Cut] = match self.structure.layout() {
            Layout::Diagonal => &[Cut::Natural, Cut::Peel, Cut::Halve],
            Layout::Full => &[Cut::Natural, Cut::Peel, Cut::Across, Cut::Halve],
        };
        let k = best.model.n_components();
        let free: Vec<usize> = (0..k).filter(|k| !self.rule.frozen.contains(k)).collect();
        let mut fruitless = 0;
        for &how in cuts.iter().cycle().take(self.most_rounds(k)) {
            if fruitless >= patience {
                break;
            }
            fruitless += 1;
            // With the floors turned off, a half may collapse; that only loses the round.
            let Some(halves) = unless_invalid(self.halves(&best, how))? else { continue };
            if self.round(&mut best, &halves, &free, THOROUGH)? > FRUITFUL {
                fruitless = 0;
            }
        }
        Ok(best)
    }

    /// Splits only what is clearly two clusters, and as many more as there are idle components.
    pub(super) fn mend(&mut self, mut best: Draft) -> Result<Draft> {
        let k = best.model.n_components();
        let judge = self.judge(&best.model, k);
        let moves_before = self.moves;
        let mut fruitless = 0;
        let cuts = [Cut::Halve, Cut::Peel];
        for how in cuts.into_iter().cycle().take(self.most_rounds(k)) {
            // A cut may miss a pair, so data that has shown some deserves a second look.
            let looks = if self.moves > moves_before { 2 } else { 1 };
            if fruitless >= looks * cuts.len() {
                break;
            }
            fruitless += 1;
            let Some(halves) = unless_invalid(self.halves(&best, how))? else { continue };
            let promising = self.by_promise(&best, &halves, k)?.into_iter();
            let (mut chosen, others): (Vec<usize>, Vec<usize>) =
                promising.partition(|&k| halves.clear_gain(k, &judge) > 0.0);
            // A round costs six passes, which a few weak pairs among hundreds do not repay.
            let promised: f64 = chosen.iter().map(|&k| halves.clear_gain(k, &judge)).sum();
            if promised < negligible_gain(&best.model, self.batch.rows) {
                chosen.clear();
            }
            chosen.extend(others.into_iter().take(judge.count_idle(&best.model)));
            if !chosen.is_empty()
                && self.round(&mut best, &halves, &chosen, BRIEF)? > CLEARLY_FRUITFUL
            {
                fruitless = 0;
            }
        }
        Ok(best)
    }

    fn most_rounds(&self, k: usize) -> usize {
        let free = k - self.rule.frozen.len();
        let fits = check_size(self.structure.layout(), 2 * k, self.n_features()).is_ok();
        let has_rows = self.batch.rows >= 2.0 * ROWS_PER_HALF * k as f64;
        if free > 1 && fits && has_rows { MOST_ROUNDS } else { 0 }
    }

    /// Keeps the result of a round if it is better, and returns its gain for each parameter split.
    fn round(
        &mut self,
        best: &mut Draft,
        halves: &Halves,
        chosen: &[usize],
        iterations: Iterations,
    ) -> Result<f64> {
        let trial = unless_invalid(self.trial(best, halves, chosen, iterations))?;
        let Some((trial, moves)) = trial.flatten() else { return Ok(0.0) };
        let k = best.model.n_components();
        let judge = self.judge(&best.model, k);
        let reseeded = judge.count_idle(&best.model).saturating_sub(judge.count_idle(&trial.model));
        let mut gain = trial.merit() - best.merit();
        if reseeded == 0 && self.rule.regulariser.is_none() {
            // A collapse that the data forces must not be traded for a worse fit that avoids it.
            gain = gain.min(trial.log_likelihood - best.log_likelihood);
        }
        gain *= self.batch.rows;
        if gain <= LEAST_GAIN {
            return Ok(0.0);
        }
        *best = trial;
        self.moves += moves;
        self.reseeded += reseeded;
        let parameters = best.model.n_parameters() as f64 * chosen.len() as f64 / k as f64;
        Ok(if reseeded > 0 { f64::INFINITY } else { gain / parameters })
    }

    /// The draft after a round, and the number of splits that survived, unless none did.
    fn trial(
        &mut self,
        draft: &Draft,
        halves: &Halves,
        chosen: &[usize],
        iterations: Iterations,
    ) -> Result<Option<(Draft, usize)>> {
        let k = draft.model.n_components();
        let enlarged = self.improve(halves.apply(draft, chosen)?, iterations.split)?;
        let judge = self.judge(&draft.model, k);
        let groups = regroup(&enlarged, self.data(), &judge, k, &self.rule.frozen)?;
        let mut moves = chosen.len();
        for Group { members, .. } in &groups {
            let is_with_twin = |&&half: &&usize| half >= k && members.contains(&chosen[half - k]);
            moves -= members.iter().filter(is_with_twin).count();
        }
        if moves == 0 {
            return Ok(None);
        }
        let merged = self.assembled(&enlarged, groups, &draft.model)?;
        Ok(Some((self.improve(merged, iterations.merged)?, moves)))
    }

    /// The draft with its cheapest neighbours merged, until `size` components remain.
    pub(super) fn merged_to(&self, draft: &Draft, size: usize) -> Result<Draft> {
        let judge = self.judge(&draft.model, size);
        self.assembled(draft, regroup(draft, self.data(), &judge, size, &[])?, &draft.model)
    }

    /// The draft of the groups of `enlarged`, with the frozen components of `before` in their places.
    pub(super) fn assembled(
        &self,
        enlarged: &Draft,
        groups: Vec<Group>,
        before: &Gmm,
    ) -> Result<Draft> {
        let frozen = &self.rule.frozen;
        let (fixed, mut groups): (Vec<Group>, Vec<Group>) =
            groups.into_iter().partition(|group| frozen.contains(&group.members[0]));
        for group in fixed {
            groups.insert(group.members[0], group);
        }
        let weights = enlarged.model.weights();
        let heaviest = |group: &Group| {
            let members = group.members.iter().copied();
            members.max_by(|&a, &b| weights[a].total_cmp(&weights[b])).expect("a group has members")
        };
        let parents: Vec<usize> = groups.iter().map(heaviest).collect();
        let components = groups.into_iter().map(|group| group.component).collect();
        let mut model = Gmm::constrained(self.structure.clone(), components)?;
        if !frozen.is_empty() {
            let weights = model.weights().to_vec();
            model = self.rule.admit(
                before,
                weights,
                model.means().clone(),
                model.covariances().clone(),
            )?;
        }
        Ok(enlarged.succeeded_by(model, &parents))
    }
}
