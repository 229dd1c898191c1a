//! The M-step, with its settings read from a `gmmrs.UpdateRule`.

use gmmrs_core::estimate::{Floors, Parts, Prior, Report, Starvation, Strength, UpdateRule};
use pyo3::prelude::*;

use crate::bridge::{OrRaise, run};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_prior, module)?)?;
    module.add_function(wrap_pyfunction!(check_rule, module)?)?;
    module.add_function(wrap_pyfunction!(update, module)?)
}

/// A `gmmrs.DiagGmm` or `gmmrs.FullGmm`.
#[derive(FromPyObject)]
pub struct ModelArg {
    #[pyo3(attribute("_native"))]
    pub native: PyGmm,
}

/// A `gmmrs.Prior`.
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
        let strength = match (self.relevance, self.alpha) {
            (Some(relevance), _) => Strength::Relevance(relevance),
            (_, Some(alpha)) => Strength::Alpha(alpha),
            _ => Strength::Taus {
                weight: self.weight_tau,
                mean: self.mean_tau,
                variance: self.variance_tau,
            },
        };
        Prior::new(self.model.map(|model| model.native.0), strength)
    }
}

#[derive(FromPyObject)]
enum VarianceFloorArg {
    Shared(f64),
    ByColumn(Vec<f64>),
}

impl VarianceFloorArg {
    fn values(self) -> Vec<f64> {
        match self {
            Self::Shared(floor) => vec![floor],
            Self::ByColumn(floors) => floors,
        }
    }
}

/// A `gmmrs.UpdateRule`.
#[derive(FromPyObject)]
pub struct RuleArg {
    update: String,
    prior: Option<PriorArg>,
    weight_floor: Option<f64>,
    variance_floor: Option<VarianceFloorArg>,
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
                variance: self.variance_floor.map(VarianceFloorArg::values),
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
            ..UpdateRule::default()
        })
    }
}

/// The fields of a `gmmrs.Repairs`, as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Repairs {
    pub starved: Vec<usize>,
    pub removed: Vec<usize>,
    pub floored: Vec<(usize, usize)>,
    pub shrunk: Vec<(usize, f64)>,
    pub reseeded: usize,
}

pub fn repairs(report: Report) -> Repairs {
    let Report { starved, removed, floored, shrunk, .. } = report;
    Repairs { starved, removed, floored, shrunk, reseeded: 0 }
}

#[pyfunction]
fn check_prior(prior: PriorArg) -> PyResult<()> {
    prior.parse().map(drop).or_raise()
}

#[pyfunction]
fn check_rule(rule: RuleArg) -> PyResult<()> {
    check_floors(&rule.parse()?.floors, 1)
}

/// Checks what can be known of the floors for `k` components before the data is seen.
pub fn check_floors(floors: &Floors, k: usize) -> PyResult<()> {
    let n_features = floors.variance.as_ref().map_or(1, Vec::len);
    floors.check(k, n_features).or_raise()
}

#[pyfunction]
fn update(py: Python, rule: RuleArg, model: &PyGmm, stats: &PyStats) -> PyResult<(PyGmm, Repairs)> {
    let rule = rule.parse()?;
    model.0.check_room().or_raise()?;
    let (next, report) = run(py, || rule.apply(&model.0, &stats.0))?;
    Ok((PyGmm(next), repairs(report)))
}
