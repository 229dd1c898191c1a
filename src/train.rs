//! Fitting, with its settings read from a `gmmrs.Trainer`.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use gmmrs_core::Result;
use gmmrs_core::train::{Accelerator, Criterion, Fit, Given, Init, Job, Observer, Source, Trainer};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::bridge::{Object, OrRaise, carry, run};
use crate::estimate::{ModelArg, RuleArg, check_floors};
use crate::history::HistoryFields;
use crate::model::{PyGmm, StructureArg};
use crate::passes::SourceArg;
use crate::variational::VariationalArg;

/// A progress bar needs no more news than this, and each report takes the GIL.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(bic, module)?)?;
    module.add_function(wrap_pyfunction!(check_settings, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)
}

#[derive(FromPyObject)]
enum InitArg<'py> {
    Method(String),
    Model(ModelArg),
    #[allow(dead_code, reason = "the labels come with the rows of the partition")]
    Labels(PyReadonlyArray1<'py, i64>),
}

/// A `gmmrs.training.settings.Given`.
#[derive(FromPyObject)]
struct GivenArg<'py> {
    weights: Option<Vec<f64>>,
    means: Option<PyReadonlyArray2<'py, f64>>,
    covariances: Option<PyReadonlyArray2<'py, f64>>,
}

/// What a `gmmrs.training.settings.Settings` has beyond its `UpdateRule`.
#[derive(FromPyObject)]
struct SettingsArg<'py> {
    sizes: Vec<usize>,
    criterion: String,
    init: InitArg<'py>,
    given: GivenArg<'py>,
    frozen: Vec<usize>,
    variational: Option<VariationalArg<'py>>,
    max_iter: usize,
    tol: Option<f64>,
    accelerates: bool,
    searches: bool,
    restarts: usize,
}

/// The core's trainer for a `Settings`. The structures and the seed may differ from fit to fit.
pub fn trainer(settings: &Object, structures: Vec<StructureArg>, seed: u64) -> PyResult<Trainer> {
    let mut rule = settings.extract::<RuleArg>()?.parse()?;
    let settings: SettingsArg = settings.extract()?;
    rule.frozen = settings.frozen;
    let init = match settings.init {
        InitArg::Method(name) => Init::parse(&name).or_raise()?,
        InitArg::Model(model) => Init::Model(model.native.0),
        InitArg::Labels(_) => Init::Partition,
    };
    let given = Given {
        weights: settings.given.weights,
        means: settings.given.means.map(|means| means.as_array().to_owned()),
        covariances: settings.given.covariances.map(|all| all.as_array().to_owned()),
    };
    Ok(Trainer {
        sizes: settings.sizes,
        structures: structures.into_iter().map(StructureArg::parse).collect::<PyResult<_>>()?,
        criterion: Criterion::parse(&settings.criterion).or_raise()?,
        init,
        given,
        rule,
        variational: settings.variational.map(Into::into),
        max_iter: settings.max_iter,
        tol: settings.tol,
        accelerate: settings.accelerates,
        search: settings.searches,
        restarts: settings.restarts,
        seed,
    })
}

/// The criterion that a fit chooses by, given the mean log-likelihood.
#[pyfunction]
fn bic(parameters: usize, rows: f64, log_likelihood: f64) -> f64 {
    gmmrs_core::train::bic(parameters, rows, log_likelihood)
}

/// Raises whatever a fit would raise about the settings alone.
#[pyfunction]
fn check_settings(settings: Object, structures: Vec<StructureArg>) -> PyResult<()> {
    let trainer = trainer(&settings, structures, 0)?;
    let largest = *trainer.sizes.last().expect("there is a size");
    check_floors(&trainer.rule.floors, largest)
}

/// A fit as a dict, which Python can give back to go on from.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FitFields<'py> {
    model: PyGmm,
    history: HistoryFields,
    /// The accelerator's memory, for a checkpoint.
    momentum: Bound<'py, PyArray1<f64>>,
}

impl<'py> FitFields<'py> {
    fn of(py: Python<'py>, fit: &Fit, with_momentum: bool) -> Self {
        let momentum = if with_momentum { fit.accelerator.to_numbers() } else { Vec::new() };
        Self {
            model: PyGmm(fit.model.clone()),
            history: fit.history.clone().into(),
            momentum: PyArray1::from_vec(py, momentum),
        }
    }

    fn parse(self) -> PyResult<Fit> {
        let momentum: Vec<f64> = self.momentum.extract()?;
        let accelerator = Accelerator::from_numbers(&momentum, &self.model.0).or_raise()?;
        Ok(Fit { model: self.model.0, history: self.history.into(), accelerator })
    }
}

/// A `gmmrs.training.trainer.Job`.
#[derive(FromPyObject)]
struct JobArg<'py> {
    structures: Vec<StructureArg>,
    seed: u64,
    source: SourceArg<'py>,
    valid: Option<SourceArg<'py>>,
    partition: Option<SourceArg<'py>>,
    saved: Vec<FitFields<'py>>,
    earlier: Option<HistoryFields>,
    observer: Option<Py<PyAny>>,
    saves_momentum: bool,
    progress: Option<Py<PyAny>>,
}

#[pyfunction]
fn fit<'py>(settings: Object<'py>, job: JobArg<'py>) -> PyResult<FitFields<'py>> {
    let py = settings.py();
    let trainer = trainer(&settings, job.structures, job.seed)?;
    let saved: Vec<Fit> = job.saved.into_iter().map(FitFields::parse).collect::<PyResult<_>>()?;
    let earlier = job.earlier.map(Into::into);
    let source = job.source.open()?;
    let valid = job.valid.as_ref().map(SourceArg::open).transpose()?;
    let partition = job.partition.as_ref().map(SourceArg::open).transpose()?;

    let saves_momentum = job.saves_momentum;
    let mut observe = job.observer.map(|observer| {
        move |fit: &Fit| {
            let call = |py: Python| {
                observer.call1(py, (FitFields::of(py, fit, saves_momentum),))?.is_truthy(py)
            };
            Python::attach(call).map_err(carry)
        }
    });
    let reporter = Reporter { bar: job.progress, last: Mutex::new(None) };
    let fit = run(py, || {
        let job = Job {
            source: source.as_ref(),
            valid: valid.as_deref().map(|valid| valid as &dyn Source),
            partition: partition.as_deref().map(|partition| partition as &dyn Source),
            saved: &saved,
            earlier: earlier.as_ref(),
            progress: &|size, log_likelihood| reporter.report(size, log_likelihood),
        };
        trainer.fit(job, observe.as_mut().map(|observe| observe as Observer))
    })?;
    Ok(FitFields::of(py, &fit, false))
}

/// Tells a progress bar of some of the iterations, from whichever thread made them.
struct Reporter {
    bar: Option<Py<PyAny>>,
    last: Mutex<Option<Instant>>,
}

impl Reporter {
    fn report(&self, size: usize, log_likelihood: f64) -> Result<()> {
        let Some(bar) = &self.bar else { return Ok(()) };
        let Ok(mut last) = self.last.try_lock() else { return Ok(()) };
        if last.is_some_and(|last| last.elapsed() < PROGRESS_INTERVAL) {
            return Ok(());
        }
        *last = Some(Instant::now());
        Python::attach(|py| bar.call1(py, (size, log_likelihood)).map(drop)).map_err(carry)
    }
}
