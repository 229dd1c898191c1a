//! Online EM, for `gmmrs.training.online`.

use std::sync::Arc;

use gmmrs_core::estimate::{Regulariser, Resolution};
use gmmrs_core::train::online;
use pyo3::prelude::*;

use crate::bridge::{DataArg, run};
use crate::estimate::{Repairs, RuleArg, repairs};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyResolution>()?;
    module.add_function(wrap_pyfunction!(enough_rows, module)?)?;
    module.add_function(wrap_pyfunction!(implied_stats, module)?)?;
    module.add_function(wrap_pyfunction!(scaled_up, module)?)?;
    module.add_function(wrap_pyfunction!(online_step, module)?)
}

/// How finely the columns of some rows were recorded.
#[pyclass(name = "Resolution", module = "gmmrs._core", frozen)]
struct PyResolution(Arc<Resolution>);

#[pymethods]
impl PyResolution {
    #[new]
    fn new(py: Python, data: DataArg) -> PyResult<Self> {
        let rows = data.view()?.rows;
        run(py, || Ok(Self(Arc::new(Resolution::of(rows)?))))
    }
}

#[pyfunction]
fn enough_rows(model: &PyGmm) -> usize {
    online::enough_rows(&model.0)
}

#[pyfunction]
fn implied_stats(
    py: Python,
    rule: RuleArg,
    model: &PyGmm,
    weight: f64,
    rows: usize,
) -> PyResult<PyStats> {
    let rule = rule.parse()?;
    run(py, || online::implied_stats(&model.0, &rule, weight, rows).map(PyStats))
}

/// The statistics of a sample, as those of `factor` times as many rows.
#[pyfunction]
fn scaled_up(py: Python, stats: &PyStats, factor: f64) -> PyResult<PyStats> {
    let mut stats = stats.0.clone();
    run(py, || stats.scale(factor))?;
    stats.totals.rows = (stats.totals.rows as f64 * factor).round() as usize;
    Ok(PyStats(stats))
}

/// The state before a batch, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Before<'py> {
    model: PyGmm,
    stats: Bound<'py, PyStats>,
    /// The relative floor of each column, once the first batch has fixed it.
    floors: Option<Vec<f64>>,
    /// Present if the steps are regularised.
    resolution: Option<Bound<'py, PyResolution>>,
    /// The rows so far, with those of the batch.
    n_rows: f64,
    frozen: Vec<usize>,
}

/// The state after it.
#[derive(IntoPyObject)]
struct After {
    model: PyGmm,
    stats: PyStats,
    floors: Option<Vec<f64>>,
    repairs: Repairs,
}

#[pyfunction]
fn online_step(
    py: Python,
    rule: RuleArg,
    before: Before,
    batch: &PyStats,
    decay: Option<f64>,
) -> PyResult<After> {
    let model = &before.model.0;
    let running = &before.stats.get().0;
    let mut rule = rule.parse()?;
    rule.frozen = before.frozen;
    rule.floors.relative = before.floors.filter(|floors| floors.len() == model.n_features());
    rule.regulariser = before.resolution.map(|resolution| Regulariser {
        resolution: resolution.get().0.clone(),
        rows: before.n_rows,
        // Every model of a stream assigns the next batch, unless there is nothing to assign.
        is_last: model.n_components() == 1,
    });
    let stepped = run(py, || online::step(&mut rule, model, running, &batch.0, decay))?;
    Ok(After {
        model: PyGmm(stepped.model),
        stats: PyStats(stepped.running),
        floors: rule.floors.relative,
        repairs: repairs(stepped.report),
    })
}
