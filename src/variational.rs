//! The prior of a variational fit.

use gmmrs_core::train::{VariationalPrior, WeightPrior};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

/// A `gmmrs.VariationalPrior`.
#[derive(FromPyObject)]
pub struct VariationalArg<'py> {
    weight_concentration: f64,
    dirichlet_process: bool,
    mean: Vec<f64>,
    mean_precision: f64,
    degrees_of_freedom: f64,
    covariance: PyReadonlyArrayDyn<'py, f64>,
    reg_covar: f64,
}

impl From<VariationalArg<'_>> for VariationalPrior {
    fn from(prior: VariationalArg) -> Self {
        let weights = if prior.dirichlet_process {
            WeightPrior::Process(prior.weight_concentration)
        } else {
            WeightPrior::Dirichlet(prior.weight_concentration)
        };
        Self {
            weights,
            mean: prior.mean,
            mean_precision: prior.mean_precision,
            degrees_of_freedom: prior.degrees_of_freedom,
            covariance: prior.covariance.as_array().iter().copied().collect(),
            ridge: prior.reg_covar,
        }
    }
}
