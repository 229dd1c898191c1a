//! One fit of one size and structure: a start, and then EM on all the rows.

use super::em::Purpose;
use super::start::{
    Draft, Polished, Progress, SETTLE_ITERATIONS, Starter, from_partition, matched_to_classes,
};
use super::stopping::Stopping;
use super::survey::Survey;
use super::variational::Variational;
use super::{Census, Em, Fit, History, Init, Observer, Passes, Source, Step, Trainer};
use crate::estimate::{Floors, UpdateRule};
use crate::{Gmm, Result, Structure, random_stream};

/// Iterations on all the rows that choose between the two starts of a fit with labels.
const LABELLED_TRIAL: usize = 3;
/// A given model that beats its own regularised update by more than this is fitted to noise.
const SPIKE_NATS: f64 = 2.0;

/// The rows of a fit, and what else is particular to one call.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub source: &'a dyn Source,
    pub valid: Option<&'a dyn Source>,
    /// The labelled rows alone, if the fit starts from labels or has any.
    pub partition: Option<&'a dyn Source>,
    /// How far an interrupted fit got with each attempt.
    pub saved: &'a [Fit],
    /// The iterations behind a given model, if they are to count as this fit's.
    pub earlier: Option<&'a History>,
    pub progress: Progress<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub trainer: &'a Trainer,
    pub job: Job<'a>,
    pub census: Census,
    /// Plain EM from a given model needs none.
    pub survey: Option<&'a Survey>,
    pub structure: &'a Structure,
    pub size: usize,
    pub restart: usize,
    /// A model of this size and structure that the start has to beat.
    pub rival: Option<&'a Gmm>,
}

/// A first model for EM on all the rows.
struct Start {
    fit: Fit,
    rule: UpdateRule,
    /// Whether cheaper passes over all the rows have converged already.
    is_settled: bool,
}

impl<'a> Attempt<'a> {
    pub fn run(&self, observer: Observer) -> Result<Fit> {
        let Start { mut fit, mut rule, is_settled } = self.start()?;
        if let Some(prior) = &mut rule.prior {
            prior.model.get_or_insert_with(|| fit.model.clone());
        }
        let rows = self.census.effective_rows();
        let stopping = match self.trainer.tol {
            Some(tol) if self.trainer.variational.is_some() => Stopping::BoundTolerance(tol),
            Some(tol) => Stopping::Tolerance(tol),
            None if is_settled => Stopping::Settled,
            None => Stopping::Negligible { rows },
        };
        let em = Em {
            passes: self.job.source,
            valid: self.job.valid.map(|valid| valid as &dyn Passes),
            max_iter: self.trainer.max_iter,
            stopping,
            accelerate: self.trainer.accelerate,
            purpose: self.purpose(&rule),
        };
        fit.history = self.job.earlier.cloned().unwrap_or(fit.history);
        fit.history.rows = rows;
        fit.history.restart = self.restart;
        fit.history.distinct_rows = self.survey.and_then(|survey| survey.distinct_rows);
        let has_steps = fit.history.iterations() < em.max_iter;
        if self.trainer.is_given() && has_steps && rule.regulariser.is_some() {
            // No step could leave a start that owes its likelihood to being under the floors.
            let model = &fit.model;
            let weights = model.weights().to_vec();
            fit.model =
                rule.admit(model, weights, model.means().clone(), model.covariances().clone())?;
        }
        if let Some(saved) = self.saved() {
            if !saved.history.converged && rule.floors.relative.is_none() {
                // The first update fixed the floors for all the others.
                rule.apply_in_fit(&fit.model, &em.passes.accumulate(&fit.model)?)?;
            }
            fit = saved.clone();
        }
        let mut report = |fit: &Fit| {
            (self.job.progress)(fit.model.n_components(), fit.history.latest(1)[0])?;
            observer(fit)
        };
        let mut step = self.step(rule, &mut fit)?;
        em.run(fit, step.as_mut(), &mut report)
    }

    fn purpose(&self, rule: &UpdateRule) -> Purpose {
        // Removing a component or lifting a weight is meant to cost likelihood.
        if rule.regulariser.is_none() || rule.starvation.remove || rule.starvation.lift_weights {
            return Purpose::Final;
        }
        let nats = if self.trainer.is_given() { SPIKE_NATS } else { f64::INFINITY };
        Purpose::FinalRegularised { spike: nats / self.census.effective_rows() }
    }

    /// The fit's M-step. A variational one first turns a start of clusters into a posterior.
    fn step(&self, rule: UpdateRule, fit: &mut Fit) -> Result<Box<dyn Step + 'a>> {
        let Some(prior) = &self.trainer.variational else { return Ok(Box::new(rule)) };
        let mut step = Variational::new(prior);
        if !matches!(self.trainer.init, Init::Model(_)) && self.saved().is_none() {
            fit.model = step.start(&fit.model, self.census.weight)?;
            step.record(&mut fit.history);
        }
        Ok(Box::new(step))
    }

    pub fn has_ties(&self) -> bool {
        self.survey.is_some_and(Survey::has_ties)
    }

    /// A starter whose random numbers depend on the seed, the size and the restart alone.
    pub fn starter(&self) -> Starter<'a> {
        let survey = self.survey.expect("a fit that makes a start has a survey");
        let stream = self.size * crate::model::MAX_COMPONENTS + self.restart;
        let random = random_stream(self.trainer.seed, stream);
        Starter::new(self.trainer, survey, self.structure, self.size, random, self.job.progress)
    }

    fn saved(&self) -> Option<&Fit> {
        let is_given = matches!(self.trainer.init, Init::Model(_));
        let is_own = |fit: &&Fit| {
            let is_alike = fit.model.structure() == self.structure
                && (is_given || fit.model.n_components() == self.size);
            is_alike && fit.history.restart == self.restart
        };
        self.job.saved.iter().find(is_own)
    }

    fn start(&self) -> Result<Start> {
        let trainer = self.trainer;
        let mut rule = trainer.rule.clone();
        if let Some(survey) = self.survey.filter(|_| trainer.regularises()) {
            rule.regulariser = Some(survey.regulariser(self.census.effective_rows()));
        }
        if let Init::Model(model) = &trainer.init
            && !trainer.search
        {
            let fit = model.with_structure(self.structure)?.into();
            return Ok(Start { fit, rule, is_settled: false });
        }

        let mut starter = self.starter();
        if trainer.given.covariances.is_some() {
            starter.disregard_floors();
        }
        let Polished { mut model, mut is_settled } = self.first_model(&mut starter)?;
        if trainer.given.covariances.is_none() {
            rule.floors = Floors { weight: rule.floors.weight, ..starter.floors().clone() };
        }
        if rule.floors.weight.is_some() {
            let mut weights = model.weights().to_vec();
            rule.floors.normalise_weights(&mut weights);
            let covariances = model.covariances().clone();
            model =
                Gmm::fitted(self.structure.clone(), weights, model.means().clone(), covariances)?;
        }
        let has_labels = self.job.partition.is_some();
        if trainer.given.is_any() {
            model = trainer.given.laid_over(&model)?;
        } else if has_labels && !matches!(trainer.init, Init::Partition | Init::Model(_)) {
            model = self.with_classes(&mut starter, &model, &rule)?;
            is_settled = false;
        } else if trainer.search && !has_labels && !matches!(trainer.init, Init::Model(_)) {
            model = sorted(&model)?;
        }
        let mut fit = Fit::from(model);
        fit.history.moves = starter.moves;
        fit.history.reseeded = starter.reseeded;
        Ok(Start { fit, rule, is_settled })
    }

    /// The start that `init` asks for, as far as the sample can improve it.
    fn first_model(&self, starter: &mut Starter) -> Result<Polished> {
        let trainer = self.trainer;
        let k = self.size;
        let improves = trainer.max_iter > 0 && !trainer.given.is_any();
        let searches = improves && trainer.search;
        let mut draft: Draft = match &trainer.init {
            Init::Partition => return Ok(Draft::from(self.classes(starter)?.0).into()),
            Init::KMeans if searches => starter.searched(k)?,
            Init::KMeans => starter.kmeans(k)?.into(),
            Init::Lbg => starter.lbg(k)?.into(),
            Init::Split => starter.grown_by_splitting(k)?,
            Init::RandomRows => starter.random_rows(k)?.into(),
            Init::Rough(start) => starter.rough(*start, k)?.into(),
            Init::Model(model) => model.with_structure(self.structure)?.into(),
        };
        if !improves || !(trainer.search || trainer.accelerate) {
            return Ok(draft.into());
        }
        if !(searches && matches!(trainer.init, Init::KMeans)) {
            draft = starter.improve(draft, SETTLE_ITERATIONS)?;
            if searches {
                draft = starter.search(draft, starter.affordable_effort(k).patience)?;
            }
        }
        if let Some(rival) = self.rival {
            let rival = starter.improve(rival.clone().into(), SETTLE_ITERATIONS)?;
            if rival.log_likelihood > draft.log_likelihood {
                draft = rival;
            }
        }
        if trainer.accelerate { starter.polish(draft, self.job.source) } else { Ok(draft.into()) }
    }

    /// The Gaussian of each label, and its occupancy.
    fn classes(&self, starter: &mut Starter) -> Result<(Gmm, Vec<f64>)> {
        let partition = self.job.partition.expect("there are labels");
        let rows = partition.census()?.effective_rows();
        let (classes, stats) = from_partition(starter, partition, rows, self.size)?;
        Ok((classes, stats.occupancy().to_vec()))
    }

    /// The likelier way to make component k of these clusters class k.
    fn with_classes(
        &self,
        starter: &mut Starter,
        clusters: &Gmm,
        rule: &UpdateRule,
    ) -> Result<Gmm> {
        let (classes, occupancy) = self.classes(starter)?;
        let em = Em {
            passes: self.job.source,
            valid: None,
            max_iter: LABELLED_TRIAL,
            stopping: Stopping::Tolerance(0.0),
            accelerate: false,
            purpose: Purpose::Interim,
        };
        let trial = |start: Gmm| em.run(start.into(), &mut rule.clone(), &mut |_| Ok(false));
        let [renumbered, replaced] = matched_to_classes(clusters, &classes, &occupancy)?;
        let renumbered = trial(renumbered)?;
        let replaced = trial(replaced)?;
        let is_likelier = renumbered.history.latest(1) > replaced.history.latest(1);
        Ok(if is_likelier { renumbered.model } else { replaced.model })
    }
}

/// The components in the order of their means, so that fits which agree are numbered alike.
fn sorted(model: &Gmm) -> Result<Gmm> {
    let mut order: Vec<usize> = (0..model.n_components()).collect();
    order.sort_by(|&a, &b| model.mean(a).partial_cmp(model.mean(b)).expect("means are finite"));
    let weights = order.iter().map(|&k| model.weights()[k]).collect();
    let means = model.means().select(ndarray::Axis(0), &order);
    let covariances = model.covariances().select(ndarray::Axis(0), &order);
    Gmm::fitted(model.structure().clone(), weights, means, covariances)
}
