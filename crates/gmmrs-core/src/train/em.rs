//! The one EM loop.

use super::stopping::Stopping;
use super::{Accelerator, History, Passes};
use crate::estimate::{Report, UpdateRule};
use crate::{Gmm, Result, Stats, ensure};

/// A likelihood that falls by less than this share of itself has only been rounded.
const ROUNDING: f64 = 1e-12;

/// A model, and all that the loop needs to go on from it.
#[derive(Clone)]
pub struct Fit {
    pub model: Gmm,
    pub history: History,
    pub accelerator: Accelerator,
}

impl From<Gmm> for Fit {
    fn from(model: Gmm) -> Self {
        Self { model, history: History::default(), accelerator: Accelerator::default() }
    }
}

/// Sees the fit after each iteration, and returns whether to stop.
pub type Observer<'a> = &'a mut dyn FnMut(&Fit) -> Result<bool>;

/// The M-step of some kind of fit.
pub trait Step {
    /// The next model. The last of a fit is not used to assign rows.
    fn next(&mut self, model: &Gmm, stats: &Stats, is_last: bool) -> Result<(Gmm, Report)>;

    /// Adds what only this kind of step knows to the history, such as an objective of its own.
    fn record(&self, _history: &mut History) {}

    /// The rule that a longer step has to obey, if the likelihood can judge such a step.
    fn rule_for_leaps(&self) -> Option<&UpdateRule> {
        None
    }
}

impl Step for UpdateRule {
    fn next(&mut self, model: &Gmm, stats: &Stats, is_last: bool) -> Result<(Gmm, Report)> {
        if let Some(regulariser) = &mut self.regulariser {
            regulariser.is_last = is_last;
        }
        self.apply_in_fit(model, stats)
    }

    fn rule_for_leaps(&self) -> Option<&UpdateRule> {
        // The likelihood is not what a MAP update raises.
        self.prior.is_none().then_some(self)
    }
}

/// What a run of EM is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// More EM follows, so the last model is not scored.
    Interim,
    /// The last model is the result.
    Final,
    /// The same, with a step that may lower the likelihood. Such a step is not taken, unless it is
    /// the first and loses more than `spike` for each row.
    FinalRegularised { spike: f64 },
}

#[derive(Clone, Copy)]
pub struct Em<'a> {
    pub passes: &'a dyn Passes,
    pub valid: Option<&'a dyn Passes>,
    pub max_iter: usize,
    pub stopping: Stopping,
    pub accelerate: bool,
    pub purpose: Purpose,
}

impl Em<'_> {
    /// Goes on from `fit` until it converges, runs out of iterations or is stopped.
    pub fn run(&self, mut fit: Fit, step: &mut dyn Step, observer: Observer) -> Result<Fit> {
        if fit.history.converged || fit.history.iterations() >= self.max_iter {
            return Ok(fit);
        }
        let mut stats = self.passes.accumulate(&fit.model)?;
        ensure!(stats.totals.weight > 0.0, "the data has no rows with a weight above zero");
        fit.history.set_present(stats.totals.mean_log_likelihood());
        loop {
            let is_result = self.judge(&mut fit) && self.purpose != Purpose::Interim;
            let (next, report) = step.next(&fit.model, &stats, is_result)?;
            fit.history.report = report;
            step.record(&mut fit.history);
            // An objective that comes with the step may change the verdict.
            let is_last = self.judge(&mut fit);
            if is_last && self.purpose == Purpose::Interim {
                return Ok(Fit { model: next, ..fit });
            }

            let reached = stats.totals.mean_log_likelihood();
            if is_last {
                let (next, score) = self.last_step(&fit, next, reached)?;
                self.take(&mut fit, next, score, reached)?;
            } else {
                let (next, next_stats) = self.longest_step(&mut fit, next, step, reached)?;
                if self.take(&mut fit, next, next_stats.totals.mean_log_likelihood(), reached)? {
                    stats = next_stats;
                }
            }
            if observer(&fit)? || is_last {
                return Ok(fit);
            }
        }
    }

    /// Notes whether the fit has converged, and returns whether this iteration is its last.
    fn judge(&self, fit: &mut Fit) -> bool {
        fit.history.converged = self.stopping.is_met(&fit.history, &fit.model);
        fit.history.converged || fit.history.iterations() + 1 >= self.max_iter
    }

    /// A leap beyond `next` if that is no less likely than the present model, or else `next`.
    fn longest_step(
        &self,
        fit: &mut Fit,
        next: Gmm,
        step: &dyn Step,
        reached: f64,
    ) -> Result<(Gmm, Stats)> {
        if let Some(rule) = step.rule_for_leaps().filter(|_| self.accelerate)
            && let Some(leap) = fit.accelerator.propose(&fit.model, &next, rule)?
        {
            let stats = self.passes.accumulate(&leap)?;
            if stats.totals.mean_log_likelihood() >= reached {
                return Ok((leap, stats));
            }
            fit.accelerator.reject();
        }
        let stats = self.passes.accumulate(&next)?;
        Ok((next, stats))
    }

    /// `next` and its score, or only its weights and means if its covariances cost likelihood.
    fn last_step(&self, fit: &Fit, next: Gmm, reached: f64) -> Result<(Gmm, f64)> {
        let score = self.passes.score(&next)?.mean_log_likelihood();
        if self.accepts(fit, score, reached) || reached - score < ROUNDING * reached.abs() {
            return Ok((next, score));
        }
        let weights = next.weights().to_vec();
        let covariances = fit.model.covariances().clone();
        let moved =
            Gmm::fitted(next.structure().clone(), weights, next.means().clone(), covariances)?;
        let score = self.passes.score(&moved)?.mean_log_likelihood();
        Ok((moved, score))
    }

    fn accepts(&self, fit: &Fit, score: f64, reached: f64) -> bool {
        let Purpose::FinalRegularised { spike } = self.purpose else { return true };
        score >= reached || (fit.history.iterations() == 0 && reached - score > spike)
    }

    /// Ends an iteration, and returns whether its model was taken.
    fn take(&self, fit: &mut Fit, next: Gmm, score: f64, reached: f64) -> Result<bool> {
        let is_taken = self.accepts(fit, score, reached);
        if is_taken {
            fit.model = next;
        }
        fit.history.log_likelihood.push(if is_taken { score } else { reached });
        if let Some(valid) = self.valid {
            fit.history.valid_log_likelihood.push(valid.score(&fit.model)?.mean_log_likelihood());
        }
        Ok(is_taken)
    }
}
