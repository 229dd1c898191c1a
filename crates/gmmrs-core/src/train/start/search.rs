//! The best of several starts, as many as cost next to nothing.

use super::moves::{LEAST_GAIN, SETTLE_ITERATIONS};
use super::{Draft, Starter};
use crate::train::clustering::views;
use crate::{Layout, Result, Structure};

/// Starts end once so many have reached the best optimum, to within so many nats.
const AGREEING_STARTS: usize = 3;
const SAME_OPTIMUM: f64 = 0.5;
/// Multiplications in one pass of each start, added up: about a millisecond's worth.
const SPARE_WORK: usize = 40_000_000;
const MOST_STARTS: usize = 12;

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
        let starts = (SPARE_WORK / self.pass_cost(k)).clamp(2, MOST_STARTS);
        Effort { starts, patience: 2 + starts / 4 }
    }

    /// The best model of `k` components that several starts and a search find.
    pub fn explore(&mut self, k: usize, effort: Effort) -> Result<Draft> {
        let d = self.n_features();
        if k == 1 {
            return Ok(self.one_gaussian()?.into());
        }
        // With fewer rows than columns, a full covariance holds on to whichever rows it was given.
        let sharers = if self.structure.is_tied() { 2 } else { k };
        if self.structure.layout() == Layout::Full && self.batch.rows < (sharers * d) as f64 {
            let wanted = std::mem::replace(&mut self.structure, Structure::Diagonal);
            let uncorrelated = self.explore(k, effort)?;
            self.structure = wanted;
            let model = uncorrelated.model.with_structure(&self.structure)?;
            return Ok(Draft { is_settled: true, ..model.into() });
        }
        self.refill_by_regression()?;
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
            if gain > SAME_OPTIMUM {
                agreeing = 1;
            } else if gain > -SAME_OPTIMUM {
                agreeing += 1;
            }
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
}
