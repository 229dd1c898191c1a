//! Fitting, with its settings read from a `gmmrs.Trainer`.

use gmmrs_core::Gmm;
use gmmrs_core::train::{History, Init, Source, Trainer};
use pyo3::prelude::*;

use crate::bridge::{Object, OrRaise, carry, run};
use crate::estimate::{ModelArg, Repairs, RuleArg, check_floors, repairs};
use crate::model::{PyGmm, StructureArg};
use crate::passes::with_source;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_settings, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)
}

#[derive(FromPyObject)]
enum InitArg {
    Method(String),
    Model(ModelArg),
}

/// What a `gmmrs.training.settings.Settings` has beyond its `UpdateRule`.
#[derive(FromPyObject)]
struct SettingsArg {
    sizes: Vec<usize>,
    init: InitArg,
    max_iter: usize,
    tol: Option<f64>,
    accelerates: bool,
    searches: bool,
    restarts: usize,
}

/// The core's trainer for a `Settings`. The structure and the seed may differ from fit to fit.
pub fn trainer(settings: &Object, structure: StructureArg, seed: u64) -> PyResult<Trainer> {
    let rule: RuleArg = settings.extract()?;
    let settings: SettingsArg = settings.extract()?;
    let init = match settings.init {
        InitArg::Method(name) => Init::parse(&name).or_raise()?,
        InitArg::Model(model) => Init::Model(model.native.0),
    };
    Ok(Trainer {
        n_components: settings.sizes,
        structure: structure.parse()?,
        init,
        rule: rule.parse()?,
        max_iter: settings.max_iter,
        tol: settings.tol,
        accelerate: settings.accelerates,
        search: settings.searches,
        restarts: settings.restarts,
        seed,
        saved: Vec::new(),
    })
}

/// Raises whatever a fit would raise about the settings alone.
#[pyfunction]
fn check_settings(settings: Object, structure: StructureArg) -> PyResult<()> {
    let trainer = trainer(&settings, structure, 0)?;
    let largest = *trainer.n_components.last().expect("there is a size");
    check_floors(&trainer.rule.floors, largest)
}

/// The fields of a `gmmrs.History` that the core fills, as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct HistoryFields {
    log_likelihood: Vec<f64>,
    valid_log_likelihood: Vec<f64>,
    converged: bool,
    repairs: Repairs,
    moves: usize,
    bic: Vec<(usize, f64)>,
}

impl From<History> for HistoryFields {
    fn from(history: History) -> Self {
        Self {
            log_likelihood: history.log_likelihood,
            valid_log_likelihood: history.valid_log_likelihood,
            converged: history.converged,
            repairs: repairs(history.report),
            moves: history.moves,
            bic: history.bic,
        }
    }
}

impl From<HistoryFields> for History {
    fn from(fields: HistoryFields) -> Self {
        Self {
            log_likelihood: fields.log_likelihood,
            valid_log_likelihood: fields.valid_log_likelihood,
            converged: fields.converged,
            report: fields.repairs.into(),
            moves: fields.moves,
            bic: fields.bic,
        }
    }
}

#[pyfunction]
#[pyo3(signature = (settings, *, structure, seed, source, valid, observer, saved))]
fn fit(
    settings: Object,
    structure: StructureArg,
    seed: u64,
    source: Object,
    valid: Option<Object>,
    observer: Option<Py<PyAny>>,
    saved: Vec<(PyGmm, HistoryFields)>,
) -> PyResult<(PyGmm, HistoryFields)> {
    let py = settings.py();
    let mut trainer = trainer(&settings, structure, seed)?;
    trainer.saved = saved.into_iter().map(|(model, fields)| (model.0, fields.into())).collect();
    let mut observe = |history: &History, model: &Gmm| {
        let Some(observer) = &observer else { return Ok(false) };
        let arguments = (PyGmm(model.clone()), HistoryFields::from(history.clone()));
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
    Ok((PyGmm(model), history.into()))
}
