//! scikit-learn's other starts, for `gmmrs.sklearn`.

use gmmrs_core::random_stream;
use gmmrs_core::train::RoughStart;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bridge::{DataArg, Object, run};
use crate::model::{PyGmm, StructureArg};
use crate::train::trainer;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rough_start, module)?)
}

/// The start that scikit-learn's `init_params` calls `method`.
#[pyfunction]
fn rough_start(
    py: Python,
    settings: Object,
    structure: StructureArg,
    seed: u64,
    method: &str,
    data: DataArg,
) -> PyResult<PyGmm> {
    let start = match method {
        "k-means++" => RoughStart::SpreadRows,
        "random_from_data" => RoughStart::RandomRows,
        "random" => RoughStart::RandomPosteriors,
        _ => return Err(PyValueError::new_err(format!("there is no start called '{method}'"))),
    };
    let (trainer, data) = (trainer(&settings, structure, seed)?, data.view()?);
    let (k, mut random) = (trainer.n_components[0], random_stream(trainer.seed, 0));
    run(py, || start.model(data, k, trainer.structure, trainer.rule.floors, &mut random).map(PyGmm))
}
