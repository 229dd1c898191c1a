//! What `gmmrs.sources` needs in order to treat blocks as one array.

use gmmrs_core::train;
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::bridge::{DataArg, run};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sample_rows, module)?)?;
    module.add_function(wrap_pyfunction!(check_data, module)?)
}

/// The positions of the sample that a fit draws from `count` rows.
#[pyfunction]
fn sample_rows(py: Python<'_>, count: usize, size: usize, seed: u64) -> Bound<'_, PyArray1<i64>> {
    PyArray1::from_iter(py, train::sample_rows(count, size, seed).into_iter().map(|row| row as i64))
}

/// Raises a `RowError` for the first value or weight that cannot be used.
#[pyfunction]
fn check_data(py: Python, data: DataArg) -> PyResult<()> {
    let rows = data.view()?.rows;
    run(py, || rows.check_finite())
}
