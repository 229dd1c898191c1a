//! What a fit did.

use crate::estimate::Report;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// The mean log-likelihood of the first model.
    pub start_log_likelihood: Option<f64>,
    /// The same of the model after each iteration.
    pub log_likelihood: Vec<f64>,
    /// The same on the validation rows.
    pub valid_log_likelihood: Vec<f64>,
    /// Of a variational fit: its bound after each iteration, up to a constant,
    pub lower_bound: Vec<f64>,
    /// and the rows behind each component's posterior.
    pub occupancy: Vec<f64>,
    pub converged: bool,
    /// The repairs of the last update, which are the ones that the model still shows.
    pub report: Report,
    /// Split-and-merge moves that were kept.
    pub moves: usize,
    /// Components that were moved for having too few rows.
    pub reseeded: usize,
    /// Which of the restarts this is.
    pub restart: usize,
    /// How many rows the data counts for.
    pub rows: f64,
    /// How many of them differ, if they are so few that the sample shows it.
    pub distinct_rows: Option<usize>,
    /// Every candidate, if there was a choice.
    pub table: Vec<Entry>,
}

/// One candidate of a choice.
#[derive(Clone, Debug)]
pub struct Entry {
    pub covariance: String,
    pub n_components: usize,
    pub bic: f64,
    /// Only if it is the criterion, since it takes a pass of its own.
    pub icl: Option<f64>,
}

impl History {
    pub fn iterations(&self) -> usize {
        self.log_likelihood.len()
    }

    /// The mean log-likelihood of the latest `count` models at most, the first model included.
    pub fn latest(&self, count: usize) -> Vec<f64> {
        let all = self.start_log_likelihood.iter().chain(&self.log_likelihood);
        let mut latest: Vec<f64> = all.rev().take(count).copied().collect();
        latest.reverse();
        latest
    }

    /// What restarts are ranked by: the bound, or else the likelihood before the last update,
    /// which alone may narrow a component onto ties.
    pub(super) fn merit(&self) -> Option<f64> {
        self.lower_bound.last().or(self.latest(2).first()).copied()
    }

    /// Records the present model's mean log-likelihood, which new rows may have changed.
    pub(super) fn set_present(&mut self, log_likelihood: f64) {
        match self.log_likelihood.last_mut() {
            Some(last) => *last = log_likelihood,
            None => self.start_log_likelihood = Some(log_likelihood),
        }
    }
}
