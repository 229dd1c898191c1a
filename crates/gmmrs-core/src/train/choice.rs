//! The choice among candidate fits: restarts, sizes and structures.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::screening::{Screened, screen};
use super::start::sample_size;
use super::survey::{Survey, WITNESSES};
use super::{Census, Criterion, Entry, Fit, Init, Job, Observer, Trainer};
use crate::model::check_size;
use crate::{Error, Gmm, Result, ensure, parallel};

/// A component with fewer rows than this is empty, and its model wins only if all have one.
const EMPTY_ROWS: f64 = 0.9;
/// A range ends where components would average fewer rows than this. Single rows and close pairs
/// would then leave no spread to measure, and the likelihood would be that of the floors.
const LEAST_MEAN_ROWS: f64 = 3.0;

/// A fit, and its standing among the candidates.
struct Ranked {
    fit: Fit,
    entry: Entry,
    has_empty: bool,
    /// The criterion, without what ties have added to it.
    value: f64,
}

/// The candidates so far.
#[derive(Default)]
struct Contest {
    best: Option<Ranked>,
    table: Vec<Entry>,
    /// Why a candidate was left out, in case all are.
    failure: Option<Error>,
    is_stopped: bool,
}

impl Trainer {
    /// Fits each candidate, and returns the best. Without an observer, several run at once.
    pub fn fit(&self, job: Job, mut observer: Option<Observer>) -> Result<Fit> {
        let d = job.source.n_features();
        self.check(d)?;
        let census = job.source.census()?;
        ensure!(census.rows > 0, "the data has no rows with a weight above zero");
        let mut contest = Contest::default();
        for (sample_size, sizes) in self.sizes_by_sample(census, d)? {
            let seeks_strays = self.makes_start();
            let survey = (seeks_strays || self.regularises())
                .then(|| Survey::of(job.source, sample_size, self.seed, seeks_strays))
                .transpose()?;
            let distinct = survey.as_ref().and_then(|survey| survey.distinct_rows);
            let is_supported =
                |&k: &usize| k == self.sizes[0] || distinct.is_none_or(|rows| k <= rows);
            let sizes: Vec<usize> = sizes.into_iter().filter(is_supported).collect();
            let first = Attempt {
                trainer: self,
                job,
                census,
                survey: survey.as_ref(),
                structure: &self.structures[0],
                size: self.sizes[0],
                restart: 0,
                rival: None,
            };
            contest.hold(first, &sizes, &mut observer)?;
            if contest.is_stopped {
                break;
            }
        }
        contest.winner(self)
    }

    fn check(&self, d: usize) -> Result<()> {
        let largest = self.sizes[self.sizes.len() - 1];
        for structure in &self.structures {
            check_size(structure.layout(), largest, d)?;
            structure.check_width(d)?;
            if let Some(prior) = &self.variational {
                prior.check(structure, d)?;
            }
        }
        if let Init::Model(start) = &self.init
            && start.n_features() != d
        {
            return Err(Error::Width { expected: start.n_features(), found: d });
        }
        self.rule.floors.check(largest, d)
    }

    fn makes_start(&self) -> bool {
        self.search || !matches!(self.init, Init::Model(_))
    }

    fn has_choice(&self) -> bool {
        self.sizes.len() > 1 || self.structures.len() > 1
    }

    /// The sizes that the rows can support, by the size of the sample that each would have alone.
    fn sizes_by_sample(&self, census: Census, d: usize) -> Result<BTreeMap<usize, Vec<usize>>> {
        if !self.makes_start() {
            return Ok(BTreeMap::from([(WITNESSES, self.sizes.clone())]));
        }
        let rows = if census.are_counts() { census.weight as usize } else { census.rows };
        let least = self.sizes[0];
        ensure!(rows >= least, "{rows} rows are too few for {least} components");
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        let supported = (census.effective_rows().round() / LEAST_MEAN_ROWS) as usize;
        let most = supported.clamp(least, rows);
        for &k in self.sizes.iter().filter(|&&k| k <= most) {
            // Structures are screened against each other, so they need the same rows.
            let screened = self.sizes[self.sizes.len() - 1].min(most);
            let size_for = if self.structures.len() > 1 { screened } else { k };
            let wanted = self.structures.iter().map(|s| sample_size(s.layout(), size_for, d)).max();
            let wanted = wanted.expect("there is a structure");
            let size = if census.are_counts() { wanted.min(rows) } else { wanted };
            groups.entry(size).or_default().push(k);
        }
        Ok(groups)
    }
}

impl Contest {
    /// Enters the candidates of these sizes. `like` is an attempt on their survey.
    fn hold(
        &mut self,
        like: Attempt,
        sizes: &[usize],
        observer: &mut Option<Observer>,
    ) -> Result<()> {
        let trainer = like.trainer;
        let can_screen = matches!(trainer.init, Init::KMeans) && like.job.partition.is_none();
        let mut attempts = Vec::new();
        let screened;
        if trainer.structures.len() > 1 && can_screen && trainer.search {
            screened = screen(like, sizes)?;
            for Screened { model, is_finalist, .. } in &screened {
                let attempt =
                    Attempt { structure: model.structure(), size: model.n_components(), ..like };
                if *is_finalist {
                    attempts.push(Attempt { rival: Some(model), ..attempt });
                } else {
                    let log_likelihood = like.job.source.score(model)?.mean_log_likelihood();
                    self.table.push(attempt.entry(model, log_likelihood)?);
                }
            }
        } else {
            for structure in &trainer.structures {
                attempts.extend(sizes.iter().map(|&size| Attempt { structure, size, ..like }));
            }
        }

        if observer.is_none() && like.job.source.in_memory().is_some() && like.job.valid.is_none() {
            // The largest go first, so that the threads end together.
            attempts.reverse();
            let best_of = |index: usize| match attempts[index].best_restart(&mut |_| Ok(false)) {
                Err(error @ Error::Collapsed(_)) => Ok(Err(error)),
                outcome => outcome.map(Ok),
            };
            let cycles = if attempts.len() > 1 { usize::MAX } else { 0 };
            for outcome in parallel::map(attempts.len(), cycles, best_of)?.into_iter().rev() {
                self.enter(outcome)?;
            }
            return Ok(());
        }
        for attempt in attempts {
            let mut watch = |fit: &Fit| {
                self.is_stopped = observer.as_mut().map_or(Ok(false), |observer| observer(fit))?;
                Ok(self.is_stopped)
            };
            let outcome = attempt.best_restart(&mut watch);
            self.enter(outcome)?;
            if self.is_stopped {
                break;
            }
        }
        Ok(())
    }

    fn enter(&mut self, outcome: Result<Ranked>) -> Result<()> {
        match outcome {
            Ok(ranked) => {
                self.table.push(ranked.entry.clone());
                if self.best.as_ref().is_none_or(|best| ranked.beats(best)) {
                    self.best = Some(ranked);
                }
            }
            // With the floors turned off, the rows may not support a candidate.
            Err(error @ Error::Collapsed(_)) => self.failure = Some(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn winner(mut self, trainer: &Trainer) -> Result<Fit> {
        let Some(Ranked { mut fit, .. }) = self.best else {
            return Err(self.failure.expect("a candidate without a fit has failed"));
        };
        if trainer.has_choice() {
            let names: Vec<String> = trainer.structures.iter().map(|s| s.name()).collect();
            let place = |entry: &Entry| names.iter().position(|name| *name == entry.covariance);
            self.table.sort_by_key(|entry| (place(entry), entry.n_components));
            fit.history.table = self.table;
        }
        Ok(fit)
    }
}

impl Ranked {
    fn beats(&self, other: &Self) -> bool {
        (self.has_empty, self.value) < (other.has_empty, other.value)
    }
}

impl Attempt<'_> {
    fn best_restart(&self, observer: Observer) -> Result<Ranked> {
        let mut best: Option<Fit> = None;
        let mut is_stopped = false;
        for restart in 0..self.trainer.restarts {
            let mut watch = |fit: &Fit| {
                is_stopped = observer(fit)?;
                Ok(is_stopped)
            };
            let fit = Attempt { restart, ..*self }.run(&mut watch)?;
            if best.as_ref().is_none_or(|best| fit.history.merit() > best.history.merit()) {
                best = Some(fit);
            }
            if is_stopped {
                break;
            }
        }
        self.ranked(best.expect("there is a restart"))
    }

    fn ranked(&self, fit: Fit) -> Result<Ranked> {
        let rows = self.census.effective_rows();
        let mut curve = fit.history.latest(2);
        if curve.is_empty() {
            let is_needed = self.trainer.has_choice();
            curve.push(if is_needed {
                self.job.source.score(&fit.model)?.mean_log_likelihood()
            } else {
                0.0
            });
        }
        let last = curve[curve.len() - 1];
        let entry = self.entry(&fit.model, last)?;
        // A last step that gains more than a nat after convergence has narrowed onto ties.
        let last_gain = rows * (last - curve[0]);
        let from_ties =
            if self.has_ties() && fit.history.converged { (last_gain - 1.0).max(0.0) } else { 0.0 };
        Ok(Ranked {
            value: entry.icl.unwrap_or(entry.bic) + 2.0 * from_ties,
            has_empty: fit.model.weights().iter().any(|weight| weight * rows < EMPTY_ROWS),
            entry,
            fit,
        })
    }

    /// A model's line in the table, given its mean log-likelihood.
    fn entry(&self, model: &Gmm, log_likelihood: f64) -> Result<Entry> {
        let icl = match self.trainer.criterion {
            Criterion::Icl if self.trainer.has_choice() => {
                let total = self.job.source.classification_log_likelihood(model)?;
                Some(self.bic(model, total / self.census.weight))
            }
            _ => None,
        };
        Ok(Entry {
            covariance: model.structure().name(),
            n_components: model.n_components(),
            bic: self.bic(model, log_likelihood),
            icl,
        })
    }

    /// The BIC of a model of this fit, given its mean log-likelihood.
    pub(super) fn bic(&self, model: &Gmm, log_likelihood: f64) -> f64 {
        let rows = self.census.effective_rows();
        let (k, d) = model.means().dim();
        let frozen = self.trainer.rule.frozen.len();
        let parameters = model.structure().parameters_beside_frozen(k, d, frozen);
        bic(parameters, rows, log_likelihood)
    }
}

/// p ln n − 2 n × the mean log-likelihood.
pub fn bic(parameters: usize, rows: f64, log_likelihood: f64) -> f64 {
    parameters as f64 * rows.ln() - 2.0 * rows * log_likelihood
}
