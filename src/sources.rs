//! What `gmmrs.training.passes` needs in order to treat batches as one array.

use gmmrs_core::train::{self, Census, Source};
use gmmrs_core::{Data, random_stream};
use ndarray::Array2;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::bridge::{DataArg, OrRaise, run};
use crate::model::PyGmm;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyCensus>()?;
    module.add_function(wrap_pyfunction!(rows_along, module)?)?;
    module.add_function(wrap_pyfunction!(least_likely, module)?)?;
    module.add_function(wrap_pyfunction!(classification_log_likelihood, module)?)
}

/// What the weights of some rows amount to.
#[pyclass(name = "Census", module = "gmmrs._core", frozen)]
pub struct PyCensus(pub Census);

#[pymethods]
impl PyCensus {
    #[new]
    fn new(rows: usize, weight: f64, squared_weight: f64, has_whole_weights: bool) -> Self {
        Self(Census { rows, weight, squared_weight, has_whole_weights })
    }

    fn __getnewargs__(&self) -> (usize, f64, f64, bool) {
        let Census { rows, weight, squared_weight, has_whole_weights } = self.0;
        (rows, weight, squared_weight, has_whole_weights)
    }

    #[staticmethod]
    fn of(n_rows: usize, weights: Option<PyReadonlyArray1<f64>>) -> PyResult<Self> {
        let Some(weights) = weights else { return Ok(Self(Census::unweighted(n_rows))) };
        // Rows without columns are enough to have their weights checked.
        let rows = Array2::<f64>::zeros((n_rows, 0));
        let data = Data::new(rows.view().into(), Some(weights.as_slice()?)).or_raise()?;
        data.census().map(Self).or_raise()
    }

    fn plus(&self, other: &Self) -> Self {
        Self(self.0.plus(other.0))
    }

    /// The places of a sample, for `rows_along`.
    fn places<'py>(&self, py: Python<'py>, size: usize, seed: u64) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.places(size, &mut random_stream(seed, 0)))
    }

    #[getter]
    fn weight(&self) -> f64 {
        self.0.weight
    }

    #[getter]
    fn effective_rows(&self) -> f64 {
        self.0.effective_rows()
    }
}

/// The row at each of some rising places, when the rows are laid end to end by their weights.
#[pyfunction]
fn rows_along<'py>(
    weights: Option<PyReadonlyArray1<'py, f64>>,
    places: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let weights = weights.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let rows = train::rows_along(weights, places.as_slice()?);
    Ok(PyArray1::from_iter(places.py(), rows.into_iter().map(|row| row as i64)))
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

/// Σ weight × the score of each row under its most probable component alone.
#[pyfunction]
fn classification_log_likelihood(py: Python, model: &PyGmm, data: DataArg) -> PyResult<f64> {
    let data = data.view()?;
    run(py, || train::classification_log_likelihood(&model.0, data))
}
