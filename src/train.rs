//! Fitting, with its settings read from a `gmmrs.Trainer`.

use gmmrs_core::estimate::Report;
use gmmrs_core::stats::Totals;
use gmmrs_core::train::{History, Init, Sample, Source, Trainer};
use gmmrs_core::{Gmm, OwnedData, Result, Stats};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::bridge::{DataArg, Object, OrRaise, carry, run};
use crate::estimate::{Repairs, RuleArg, repairs};
use crate::model::{PyGmm, StructureArg};
use crate::stats::{PyStats, totals};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)
}

#[derive(FromPyObject)]
enum InitArg {
    Method(String),
    Model(PyGmm),
}

/// A `gmmrs.trainer._Settings`.
#[derive(FromPyObject)]
pub struct SettingsArg {
    n_components: Vec<usize>,
    structure: StructureArg,
    init: InitArg,
    rule: RuleArg,
    max_iter: usize,
    tol: Option<f64>,
    accelerate: bool,
    search: bool,
    restarts: usize,
    seed: u64,
}

impl SettingsArg {
    pub fn parse(self) -> PyResult<Trainer> {
        let Self { n_components, max_iter, tol, accelerate, search, restarts, seed, .. } = self;
        let init = match self.init {
            InitArg::Method(name) => Init::parse(&name).or_raise()?,
            InitArg::Model(model) => Init::Model(model.0),
        };
        let (structure, rule) = (self.structure.parse()?, self.rule.parse()?);
        Ok(Trainer {
            n_components,
            structure,
            init,
            rule,
            max_iter,
            tol,
            accelerate,
            search,
            restarts,
            seed,
            saved: Vec::new(),
        })
    }
}

/// Rows that only Python can reach: a `gmmrs._core.Callbacks`.
struct Callbacks {
    object: Py<PyAny>,
    n_features: usize,
}

impl Callbacks {
    fn call<R>(&self, call: impl FnOnce(&Object) -> PyResult<R>) -> Result<R> {
        Python::attach(|py| call(self.object.bind(py))).map_err(carry)
    }
}

impl Source for Callbacks {
    fn n_features(&self) -> usize {
        self.n_features
    }

    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        self.call(|object| {
            let stats = object.call_method1("accumulate", (PyGmm(model.clone()),))?;
            Ok(stats.cast::<PyStats>()?.get().0.clone())
        })
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        self.call(|object| {
            object.call_method1("totals", (PyGmm(model.clone()),))?.extract().map(totals)
        })
    }

    fn sample(&self, size: usize, seed: u64) -> Result<Sample<'_>> {
        self.call(|object| copied(object.call_method1("sample", (size, seed))?)).map(Sample::Drawn)
    }

    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData> {
        self.call(|object| {
            copied(object.call_method1("least_likely", (PyGmm(model.clone()), limit, n))?)
        })
    }

    fn n_rows(&self) -> Result<usize> {
        self.call(|object| object.getattr("n_weighted")?.extract())
    }
}

fn copied(data: Object) -> PyResult<OwnedData> {
    let data: DataArg = data.extract()?;
    let data = data.view()?;
    Ok(data.select(&(0..data.rows.count()).collect::<Vec<_>>()))
}

/// Calls `job` with rows in memory, given as a (rows, weights) pair, or with [`Callbacks`].
fn with_source<R>(
    object: &Object,
    job: impl FnOnce(&(dyn Source + Sync)) -> PyResult<R>,
) -> PyResult<R> {
    if object.is_instance_of::<PyTuple>() {
        return job(&object.extract::<DataArg>()?.view()?);
    }
    let parts = 1 + usize::from(object.getattr("is_complex")?.is_truthy()?);
    job(&Callbacks {
        n_features: parts * object.getattr("n_features")?.extract::<usize>()?,
        object: object.clone().unbind(),
    })
}

/// The fields of a `gmmrs.History`.
type Fields = (Vec<f64>, Vec<f64>, bool, Repairs, usize, Vec<(usize, f64)>);

fn fields(history: History) -> Fields {
    let History { log_likelihood, valid_log_likelihood, converged, report, moves, bic } = history;
    (log_likelihood, valid_log_likelihood, converged, repairs(report), moves, bic)
}

fn history(
    (log_likelihood, valid_log_likelihood, converged, repairs, moves, bic): Fields,
) -> History {
    let (starved, removed, floored) = repairs;
    History {
        log_likelihood,
        valid_log_likelihood,
        converged,
        report: Report { starved, removed, floored },
        moves,
        bic,
    }
}

#[pyfunction]
fn fit(
    py: Python,
    settings: SettingsArg,
    source: Object,
    valid: Option<Object>,
    observer: Option<Py<PyAny>>,
    saved: Vec<(PyGmm, Fields)>,
) -> PyResult<(PyGmm, Fields)> {
    let saved = saved.into_iter().map(|(model, fields)| (model.0, history(fields))).collect();
    let trainer = Trainer { saved, ..settings.parse()? };
    let mut observe = |history: &History, model: &Gmm| {
        let Some(observer) = &observer else { return Ok(false) };
        let arguments = (PyGmm(model.clone()), fields(history.clone()));
        Python::attach(|py| observer.call1(py, arguments)?.is_truthy(py)).map_err(carry)
    };
    let (model, history) = with_source(&source, |source| {
        let mut fit = |valid: Option<&(dyn Source + Sync)>| {
            run(py, || trainer.fit(source, valid.map(|valid| valid as _), &mut observe))
        };
        match &valid {
            Some(valid) => with_source(valid, |valid| fit(Some(valid))),
            None => fit(None),
        }
    })?;
    Ok((PyGmm(model), fields(history)))
}
