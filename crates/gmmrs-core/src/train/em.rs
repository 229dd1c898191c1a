//! The one EM loop.

use super::accelerate::Accelerator;
use super::{Source, stopping};
use crate::estimate::{Report, UpdateRule};
use crate::{Gmm, Result, ensure};

/// What a fit did.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The mean log-likelihood of the model that each iteration started from.
    pub log_likelihood: Vec<f64>,
    /// The same on the validation rows.
    pub valid_log_likelihood: Vec<f64>,
    pub converged: bool,
    /// The repairs of the last update, which are the ones that the model still shows.
    pub report: Report,
    /// Split-and-merge moves that were kept.
    pub moves: usize,
    /// The BIC of each number of components that was tried.
    pub bic: Vec<(usize, f64)>,
}

/// Sees the history and the new model after each iteration, and returns whether to stop.
pub type Observer<'a> = &'a mut dyn FnMut(&History, &Gmm) -> Result<bool>;

#[derive(Clone, Copy)]
pub struct Em<'a> {
    pub source: &'a dyn Source,
    pub valid: Option<&'a dyn Source>,
    pub max_iter: usize,
    /// Stop at a change in mean log-likelihood below this; without it, see [`stopping`].
    pub tol: Option<f64>,
    pub accelerate: bool,
}

impl<'a> Em<'a> {
    /// A short run of the kind that starts and trial moves use.
    pub fn brief(source: &'a dyn Source, max_iter: usize) -> Self {
        Self { source, valid: None, max_iter, tol: None, accelerate: true }
    }

    pub fn run(&self, start: Gmm, rule: &mut UpdateRule) -> Result<(Gmm, History)> {
        self.resume(start, History::default(), rule, &mut |_, _| Ok(false))
    }

    /// Goes on from the model that `history` led to.
    pub fn resume(
        &self,
        start: Gmm,
        mut history: History,
        rule: &mut UpdateRule,
        observer: Observer,
    ) -> Result<(Gmm, History)> {
        if history.converged || history.log_likelihood.len() >= self.max_iter {
            return Ok((start, history));
        }
        // Extrapolation is judged by the likelihood, which is not what a MAP update raises.
        let mut accelerator = (self.accelerate && rule.prior.is_none()).then(Accelerator::default);
        let (mut stats, mut model) = (self.source.accumulate(&start)?, start);
        ensure!(stats.totals.weight > 0.0, "the data has no rows with a weight above zero");
        loop {
            let reached = stats.totals.mean_log_likelihood();
            history.log_likelihood.push(reached);
            if let Some(valid) = self.valid {
                history.valid_log_likelihood.push(valid.score(&model)?.mean_log_likelihood());
            }
            let next;
            (next, history.report) = rule.settle_and_apply(&model, &stats)?;
            let curve = &history.log_likelihood;
            history.converged = match self.tol {
                Some(tol) => stopping::last_step_is_below(curve, tol),
                None => stopping::little_is_left(curve, stopping::limit(&model, stats.totals.rows)),
            };
            if observer(&history, &next)? || history.converged || curve.len() >= self.max_iter {
                return Ok((next, history));
            }
            if let Some(accelerator) = &mut accelerator
                && let Some(leap) = accelerator.propose(&model, &next, rule)?
            {
                let trial = self.source.accumulate(&leap)?;
                if trial.totals.mean_log_likelihood() >= reached {
                    (model, stats) = (leap, trial);
                    continue;
                }
                accelerator.reject();
            }
            (stats, model) = (self.source.accumulate(&next)?, next);
        }
    }
}
