//! What `gmmrs.training.passes` needs in order to treat batches as one array.

use gmmrs_core::train;
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::bridge::{DataArg, run};
use crate::model::PyGmm;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sample_rows, module)?)?;
    module.add_function(wrap_pyfunction!(least_likely, module)?)
}

/// The positions of the sample that a fit draws from `count` rows.
#[pyfunction]
fn sample_rows(py: Python<'_>, count: usize, size: usize, seed: u64) -> Bound<'_, PyArray1<i64>> {
    PyArray1::from_iter(py, train::sample_rows(count, size, seed).into_iter().map(|row| row as i64))
}

/// The positions of the `n` rows that score lowest, among those that score under `limit`.
#[pyfunction]
fn least_likely(
    py: Python,
    model: &PyGmm,
    data: DataArg,
    limit: f64,
    n: usize,
) -> PyResult<Vec<usize>> {
    let data = data.view()?;
    run(py, || train::least_likely(&model.0, data, limit, n))
}
