//! Online EM, for `gmmrs.training.online`.

use gmmrs_core::train::online;
use pyo3::prelude::*;

use crate::bridge::run;
use crate::estimate::{Repairs, RuleArg, repairs};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(settling_rows, module)?)?;
    module.add_function(wrap_pyfunction!(implied_stats, module)?)?;
    module.add_function(wrap_pyfunction!(online_step, module)?)?;
    module.add_function(wrap_pyfunction!(has_converged, module)?)
}

/// The relative floor of each column, once the first batch has fixed it.
type Floors = Option<Vec<f64>>;

#[pyfunction]
fn settling_rows(model: &PyGmm) -> usize {
    online::settling_rows(&model.0)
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

/// The state after a batch, as a dict.
#[derive(IntoPyObject)]
struct Step {
    model: PyGmm,
    stats: PyStats,
    floors: Floors,
    repairs: Repairs,
}

#[pyfunction]
fn online_step(
    py: Python,
    rule: RuleArg,
    floors: Floors,
    model: &PyGmm,
    running: &PyStats,
    batch: &PyStats,
    decay: f64,
) -> PyResult<Step> {
    let mut rule = rule.parse()?;
    rule.floors.relative = floors.filter(|floors| floors.len() == model.0.n_features());
    let (next, blend, report) =
        run(py, || online::step(&mut rule, &model.0, &running.0, &batch.0, decay))?;
    Ok(Step {
        model: PyGmm(next),
        stats: PyStats(blend),
        floors: rule.floors.relative,
        repairs: repairs(report),
    })
}

#[pyfunction]
fn has_converged(curve: Vec<f64>, model: &PyGmm, rows: usize) -> bool {
    online::has_converged(&curve, &model.0, rows)
}
