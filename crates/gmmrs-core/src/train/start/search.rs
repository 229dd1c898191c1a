//! Escaping local optima on the sample: several starts, and then split-and-merge moves.
//!
//! A round of moves splits every component in two, runs a little EM, and merges back down. Where a
//! half finds a better partner than its twin, a component has moved to where it is needed more. That
//! also re-seeds idle components, which cost less than nothing to merge away.

use super::regroup::{Group, regroup};
use super::split::Cut;
use super::{Draft, Starter, views};
use crate::model::check_size;
use crate::{Gmm, Layout, Result, Structure, unless_invalid};

/// EM iterations on the halves, and on a model of the wanted size.
const SPLIT_ITERATIONS: usize = 6;
pub const SETTLE_ITERATIONS: usize = 8;
const MOST_ROUNDS: usize = 16;
/// A round is fruitful if it gains this much log-likelihood for each parameter of the model.
const FRUITFUL: f64 = 0.2;
/// Gains of fewer nats than this are rounding, which a change of units could turn into losses.
const LEAST_GAIN: f64 = 1e-2;
/// Starts end once so many have reached the best optimum, to within so many nats.
const AGREEING_STARTS: usize = 3;
const SAME_OPTIMUM: f64 = 0.5;
/// Multiplications in one pass of each start, added up: about a millisecond's worth.
const SPARE_WORK: usize = 40_000_000;
const MOST_STARTS: usize = 12;
/// Halves need so many rows each to be told from noise.
const ROWS_PER_HALF: f64 = 3.0;

/// How hard a search tries.
#[derive(Clone, Copy)]
pub struct Effort {
    pub starts: usize,
    /// It ends after so many rounds in a row that were not fruitful.
    pub patience: usize,
}

/// The kinds of start, in the order in which they are tried.
#[derive(Clone, Copy)]
enum Kind {
    KMeans,
    Grown,
    /// k-means in the few directions that have the lightest tails.
    Flattest,
    /// k-means in whitened coordinates.
    Whitened,
}

impl Starter<'_> {
    /// As many starts as cost next to nothing, and at least one of each of the first two kinds.
    pub fn affordable_effort(&self, k: usize) -> Effort {
        let d = self.n_features();
        let pass = self.data().rows.count() * k * (8 + d + self.structure.layout().size(d) / 2);
        let starts = (SPARE_WORK / pass).clamp(2, MOST_STARTS);
        Effort { starts, patience: 2 + starts / 4 }
    }

    /// The best model of `k` components that several starts and a search find.
    pub fn explore(&mut self, k: usize, effort: Effort) -> Result<Draft> {
        let d = self.n_features();
        if k == 1 {
            let labels = vec![0; self.data().rows.count()];
            let centre = crate::linalg::stack([&self.survey.scales.centres], d);
            return Ok(self.clusters(centre, &labels)?.into());
        }
        // With fewer rows than columns, a full covariance holds on to whichever rows it was given.
        let sharers = if self.structure.is_tied() { 2 } else { k };
        if self.structure.layout() == Layout::Full && self.batch.rows < (sharers * d) as f64 {
            let wanted = std::mem::replace(&mut self.structure, Structure::Diagonal);
            let uncorrelated = self.explore(k, effort)?;
            self.structure = wanted;
            let labels = uncorrelated.labels(self.data())?;
            return Ok(self.clusters(uncorrelated.model.means().clone(), &labels)?.into());
        }
        let best = self.best_start(k, effort.starts)?;
        self.search(best, effort.patience)
    }

    fn best_start(&mut self, k: usize, starts: usize) -> Result<Draft> {
        let kinds: &[Kind] = match self.structure.layout() {
            Layout::Diagonal => &[Kind::KMeans, Kind::Grown, Kind::KMeans],
            Layout::Full => &[Kind::KMeans, Kind::Grown, Kind::Flattest, Kind::Whitened],
        };
        let mut best: Option<Draft> = None;
        let mut failure = None;
        let mut agreeing = 0;
        for (tried, &kind) in kinds.iter().cycle().take(starts).enumerate() {
            let start = self.start_of_kind(kind, k, tried / kinds.len());
            let draft = match start.and_then(|start| self.improve(start, SETTLE_ITERATIONS)) {
                Ok(draft) => draft,
                // With the floors turned off, one start may collapse where another does not.
                Err(error @ crate::Error::Collapsed(_)) => {
                    failure = Some(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            let gain = best.as_ref().map_or(f64::INFINITY, |best| draft.merit() - best.merit());
            let gain = gain * self.batch.rows;
            agreeing =
                if gain > SAME_OPTIMUM { 1 } else { agreeing + usize::from(gain > -SAME_OPTIMUM) };
            if gain > LEAST_GAIN {
                best = Some(draft);
            }
            if agreeing >= AGREEING_STARTS && tried + 1 >= kinds.len() - 1 {
                break;
            }
        }
        best.ok_or_else(|| failure.expect("a start without a draft has failed"))
    }

    /// `earlier` starts of this kind have been tried.
    fn start_of_kind(&mut self, kind: Kind, k: usize, earlier: usize) -> Result<Draft> {
        let directions = match kind {
            Kind::KMeans => return Ok(self.kmeans(k)?.into()),
            Kind::Grown => return self.grown_by_splitting(k),
            // K clusters differ in K − 1 directions at most.
            Kind::Flattest => (k - 1).min(1 << earlier),
            Kind::Whitened => self.n_features(),
        };
        let model = match views::flattest(self.data(), &self.survey.scales, directions) {
            Some(points) => self.kmeans_of(&points, k)?,
            None => self.kmeans(k)?,
        };
        Ok(model.into())
    }

    /// Tries rounds of moves until `patience` of them in a row are not fruitful.
    pub fn search(&mut self, mut best: Draft, patience: usize) -> Result<Draft> {
        let k = best.model.n_components();
        let cuts: &[Cut] = match self.structure.layout() {
            Layout::Diagonal => &[Cut::Natural, Cut::Peel, Cut::Halve],
            Layout::Full => &[Cut::Natural, Cut::Peel, Cut::Across, Cut::Halve],
        };
        let judge = self.judge(&best.model, k);
        let rounds = if self.can_move(k) { MOST_ROUNDS } else { 0 };
        let mut fruitless = 0;
        for &how in cuts.iter().cycle().take(rounds) {
            if fruitless >= patience {
                break;
            }
            fruitless += 1;
            // With the floors turned off, a half may collapse; that only loses the round.
            let Some((trial, moves)) = unless_invalid(self.round(&best, how))?.flatten() else {
                continue;
            };
            let idle_before = judge.count_idle(&best.model);
            let reseeded = idle_before.saturating_sub(judge.count_idle(&trial.model));
            let mut gain = trial.merit() - best.merit();
            if reseeded == 0 {
                // A model must not be given up for one that merely has less to be optimistic about.
                gain = gain.min(trial.log_likelihood - best.log_likelihood);
            }
            gain *= self.batch.rows;
            if gain > LEAST_GAIN {
                best = trial;
                self.moves += moves;
                self.reseeded += reseeded;
                if reseeded > 0 || gain > FRUITFUL * best.model.n_parameters() as f64 {
                    fruitless = 0;
                }
            }
        }
        Ok(best)
    }

    fn can_move(&self, k: usize) -> bool {
        let free = k - self.rule.frozen.len();
        let fits = check_size(self.structure.layout(), 2 * k, self.n_features()).is_ok();
        free > 1 && fits && self.batch.rows >= 2.0 * ROWS_PER_HALF * k as f64
    }

    /// The draft after one round, and the number of splits that survived, unless none did.
    fn round(&mut self, draft: &Draft, how: Cut) -> Result<Option<(Draft, usize)>> {
        let k = draft.model.n_components();
        let frozen = self.rule.frozen.clone();
        let all: Vec<usize> = (0..k).collect();
        let free: Vec<usize> = (0..k).filter(|k| !frozen.contains(k)).collect();
        let doubled = self.halves(draft, how)?.apply(draft, &all, &free)?;
        let doubled = self.improve(doubled, SPLIT_ITERATIONS)?;
        let judge = self.judge(&draft.model, k);
        let groups = regroup(&doubled, self.data(), &judge, k, &frozen)?;

        let is_reunited = |group: &Group, second_half: usize| {
            second_half >= k && group.members.contains(&free[second_half - k])
        };
        let reunions =
            |group: &Group| group.members.iter().filter(|&&i| is_reunited(group, i)).count();
        let moves = free.len() - groups.iter().map(reunions).sum::<usize>();
        if moves == 0 {
            return Ok(None);
        }
        let merged = self.assembled(&doubled, groups, &draft.model)?;
        Ok(Some((self.improve(merged, SETTLE_ITERATIONS)?, moves)))
    }

    /// The draft of some groups of `doubled`, with the frozen components of `before` in their places.
    fn assembled(&self, doubled: &Draft, groups: Vec<Group>, before: &Gmm) -> Result<Draft> {
        let frozen = &self.rule.frozen;
        let (fixed, mut groups): (Vec<Group>, Vec<Group>) =
            groups.into_iter().partition(|group| frozen.contains(&group.members[0]));
        for group in fixed {
            groups.insert(group.members[0], group);
        }
        let weight = |member: &&usize| doubled.model.weights()[**member].to_bits();
        let heaviest = |group: &Group| *group.members.iter().max_by_key(weight).expect("a member");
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
        Ok(doubled.succeeded_by(model, &parents))
    }
}
