//! The M-step, with its settings read from a `gmmrs.UpdateRule`.

use gmmrs_core::estimate::{Floors, Parts, Prior, Report, Starvation, Strength, UpdateRule};
use pyo3::prelude::*;

use crate::bridge::{OrRaise, run};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(update, module)?)
}

/// A `gmmrs.DiagGmm` or `gmmrs.FullGmm`.
#[derive(FromPyObject)]
pub struct ModelArg {
    #[pyo3(attribute("_native"))]
    pub native: PyGmm,
}

#[derive(FromPyObject)]
struct PriorArg {
    model: Option<ModelArg>,
    relevance: Option<f64>,
    alpha: Option<f64>,
    weight_tau: f64,
    mean_tau: f64,
    variance_tau: f64,
}

impl PriorArg {
    fn parse(self) -> gmmrs_core::Result<Prior> {
        let taus = Strength::Taus {
            weight: self.weight_tau,
            mean: self.mean_tau,
            variance: self.variance_tau,
        };
        let strength = self.relevance.map(Strength::Relevance).or(self.alpha.map(Strength::Alpha));
        Prior::new(self.model.map(|model| model.native.0), strength.unwrap_or(taus))
    }
}

#[derive(FromPyObject)]
pub struct RuleArg {
    update: String,
    prior: Option<PriorArg>,
    weight_floor: Option<f64>,
    #[pyo3(attribute("_variance_floors"))]
    variance_floors: Option<Vec<f64>>,
    eigenvalue_floor: Option<f64>,
    max_condition: Option<f64>,
    reg_covar: Option<f64>,
    min_occupancy: f64,
    min_weight: f64,
    remove_starved: bool,
    lift_weights: bool,
}

impl RuleArg {
    pub fn parse(self) -> PyResult<UpdateRule> {
        Ok(UpdateRule {
            parts: Parts::parse(&self.update).or_raise()?,
            prior: self.prior.map(PriorArg::parse).transpose().or_raise()?,
            floors: Floors {
                weight: self.weight_floor,
                variance: self.variance_floors,
                eigenvalue: self.eigenvalue_floor,
                max_condition: self.max_condition,
                ridge: self.reg_covar,
                relative: None,
            },
            starvation: Starvation {
                min_occupancy: self.min_occupancy,
                min_weight: self.min_weight,
                remove: self.remove_starved,
                lift_weights: self.lift_weights,
            },
        })
    }
}

/// The fields of a `gmmrs.Repairs`.
pub type Repairs = (Vec<usize>, Vec<usize>, Vec<(usize, usize)>);

pub fn repairs(report: Report) -> Repairs {
    (report.starved, report.removed, report.floored)
}

#[pyfunction]
fn update(py: Python, rule: RuleArg, model: &PyGmm, stats: &PyStats) -> PyResult<(PyGmm, Repairs)> {
    let rule = rule.parse()?;
    let (next, report) = run(py, || rule.apply(&model.0, &stats.0))?;
    Ok((PyGmm(next), repairs(report)))
}
