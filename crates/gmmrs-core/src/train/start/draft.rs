//! A model in the making, and the short runs of EM that improve it.

use std::cell::RefCell;

use super::Starter;
use super::judge::Judge;
use crate::estimate::UpdateRule;
use crate::model::Component;
use crate::stats::{Candidates, Totals};
use crate::train::em::Purpose;
use crate::train::stopping::Stopping;
use crate::train::{Em, Fit, Passes};
use crate::{Data, Gmm, Layout, Result, Stats};

/// From so many diagonal and full components on, a pass over each row's candidates is faster than a
/// dense one, by a fifth or more, on speech and on image patches.
const LEAST_LISTED_DIAGONAL: usize = 100;
const LEAST_LISTED_FULL: usize = 48;

/// What a row gains from a column in which its component is one tied value: ½ for being at the mean,
/// and about as much again from the floor's being narrower than the column.
const TIE_GAIN: f64 = 1.0;

/// How far from its parent a twin starts, in standard deviations.
const TWIN_DISTANCE: f64 = 1.0;

/// When a short run of EM ends.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub iterations: usize,
    pub stopping: Stopping,
}

pub struct Draft {
    pub model: Gmm,
    /// The likely components of the rows at work, once the model is large enough to want them.
    pub(super) candidates: Option<Candidates>,
    /// The mean log-likelihood of the rows at work, one update ago, less what ties earn.
    pub log_likelihood: f64,
    /// How much of that unseen rows would not confirm, or is the price of idle components.
    pub(super) spurious: f64,
    /// Whether more than one update would only confirm the components that the rows have.
    pub(super) is_settled: bool,
}

impl From<Gmm> for Draft {
    fn from(model: Gmm) -> Self {
        let log_likelihood = f64::NEG_INFINITY;
        Self { model, candidates: None, log_likelihood, spurious: 0.0, is_settled: false }
    }
}

impl Draft {
    /// What the mean log-likelihood of unseen rows would be, up to a constant.
    pub(super) fn merit(&self) -> f64 {
        self.log_likelihood - self.spurious
    }

    /// The draft whose component i comes from this one's `parents[i]`.
    pub(super) fn succeeded_by(&self, model: Gmm, parents: &[usize]) -> Self {
        let mut candidates = self.candidates.clone();
        if let Some(candidates) = &mut candidates {
            candidates.inherit(parents);
        }
        Self { candidates, ..model.into() }
    }

    /// The draft of these components: successors of its own, and then a child of each of `parents`.
    pub(super) fn with_children(
        &self,
        components: Vec<Component>,
        parents: &[usize],
    ) -> Result<Self> {
        let model = Gmm::constrained(self.model.structure().clone(), components)?;
        let lineage: Vec<usize> =
            (0..self.model.n_components()).chain(parents.iter().copied()).collect();
        Ok(self.succeeded_by(model, &lineage))
    }

    /// The draft in which the `count` heaviest components have a twin, with no look at rows.
    pub(super) fn with_heaviest_halved(&self, count: usize) -> Result<Self> {
        let mut components = self.model.components();
        let mut heaviest: Vec<usize> = (0..components.len()).collect();
        heaviest.sort_by(|&a, &b| components[b].weight.total_cmp(&components[a].weight));
        heaviest.truncate(count);
        let layout = self.model.layout();
        let d = self.model.n_features();
        for &k in &heaviest {
            components[k].weight /= 2.0;
            let mut twin = components[k].clone();
            let deviations = layout.variances(&twin.covariance, d).map(f64::sqrt);
            for (mean, deviation) in twin.mean.iter_mut().zip(deviations) {
                *mean += TWIN_DISTANCE * deviation / (d as f64).sqrt();
            }
            components.push(twin);
        }
        self.with_children(components, &heaviest)
    }

    /// Drops the rows' candidates, for other rows to come. The components keep their neighbours.
    pub(super) fn forget_rows(&mut self) {
        if let Some(candidates) = &mut self.candidates {
            candidates.truncate(0);
        }
    }

    /// The statistics of rows that the draft has not met.
    pub(super) fn accumulate_afresh(&mut self, data: Data) -> Result<Stats> {
        self.forget_rows();
        self.list_candidates(data, self.model.n_components())?;
        match &mut self.candidates {
            Some(candidates) => self.model.accumulate_near(data, candidates),
            None => data.accumulate(&self.model),
        }
    }

    /// The most probable component of each row at work.
    pub(super) fn labels(&self, data: Data) -> Result<Vec<i64>> {
        if let Some(candidates) = &self.candidates {
            return Ok(candidates.labels().iter().map(|&label| label.into()).collect());
        }
        let mut labels = vec![0; data.rows.count()];
        self.model.predict(data.rows, &mut labels)?;
        Ok(labels)
    }

    /// Gives every row its candidates, if a model of `size` components is to have any.
    pub(super) fn list_candidates(&mut self, data: Data, size: usize) -> Result<()> {
        match &mut self.candidates {
            // The truncated pass knows no holes.
            _ if data.missing() => self.candidates = None,
            Some(candidates) => candidates.extend(&self.model, data.rows)?,
            None if is_listed(self.model.layout(), size) => {
                self.candidates = Some(Candidates::new(&self.model, data.rows)?);
            }
            None => {}
        }
        Ok(())
    }

    /// Runs EM on `data`, and judges the result.
    pub(super) fn improved(
        mut self,
        data: Data,
        rows: f64,
        rule: &mut UpdateRule,
        Limit { iterations, stopping }: Limit,
        progress: super::Progress,
    ) -> Result<Self> {
        self.list_candidates(data, self.model.n_components())?;
        let passes = Truncated { data, candidates: self.candidates.map(RefCell::new) };
        let em = Em {
            passes: &passes,
            valid: None,
            max_iter: iterations,
            stopping,
            accelerate: true,
            purpose: Purpose::Interim,
        };
        let mut report = |fit: &Fit| {
            progress(fit.model.n_components(), fit.history.latest(1)[0])?;
            Ok(false)
        };
        let Fit { model, history, .. } = em.run(self.model.into(), rule, &mut report)?;
        let judge = Judge::new(&model, model.n_components(), rows, rule.regulariser.is_some());
        Ok(Self {
            candidates: passes.candidates.map(RefCell::into_inner),
            log_likelihood: history.latest(1)[0] - TIE_GAIN * history.report.tied_columns,
            spurious: judge.spurious(&model, &history.report),
            is_settled: false,
            model,
        })
    }
}

pub(super) fn is_listed(layout: Layout, size: usize) -> bool {
    size >= if layout == Layout::Full { LEAST_LISTED_FULL } else { LEAST_LISTED_DIAGONAL }
}

/// Passes in which each row meets only its candidates, if it has any.
struct Truncated<'a> {
    data: Data<'a>,
    candidates: Option<RefCell<Candidates>>,
}

impl Passes for Truncated<'_> {
    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        match &self.candidates {
            Some(candidates) => model.accumulate_near(self.data, &mut candidates.borrow_mut()),
            None => self.data.accumulate(model),
        }
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        self.data.score(model)
    }
}

impl Starter<'_> {
    /// Runs at most so many iterations of EM on the rows at work.
    pub fn improve(&mut self, draft: Draft, iterations: usize) -> Result<Draft> {
        let data = self.batch.observed();
        let limit = Limit { iterations, stopping: Stopping::Negligible { rows: self.batch.rows } };
        draft.improved(data, self.batch.rows, &mut self.rule, limit, self.progress)
    }

    /// The judge of models like this one that are to have `size` components.
    pub(super) fn judge(&self, model: &Gmm, size: usize) -> Judge {
        Judge::new(model, size, self.batch.rows, self.rule.regulariser.is_some())
    }
}
