//! `Stats`, which `gmmrs.models.stats` wraps.

use gmmrs_core::stats::Totals;
use gmmrs_core::{Layout, Stats};
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use crate::bridge::{OrRaise, run};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyTotals>()?;
    module.add_class::<PyStats>()
}

/// Sums over rows that do not depend on the component. They add, and pickle for Dask's workers.
#[pyclass(frozen, from_py_object, name = "Totals", module = "gmmrs._core")]
#[derive(Clone)]
pub struct PyTotals(pub Totals);

#[pymethods]
impl PyTotals {
    #[new]
    fn new(log_likelihood: f64, weight: f64, n_rows: usize) -> Self {
        Self(Totals { log_likelihood, weight, rows: n_rows })
    }

    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.0.log_likelihood
    }

    #[getter]
    fn weight(&self) -> f64 {
        self.0.weight
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.rows
    }

    fn plus(&self, other: &Self) -> Self {
        let log_likelihood = self.0.log_likelihood + other.0.log_likelihood;
        Self::new(log_likelihood, self.0.weight + other.0.weight, self.0.rows + other.0.rows)
    }

    fn __getnewargs__(&self) -> (f64, f64, usize) {
        (self.0.log_likelihood, self.0.weight, self.0.rows)
    }
}

fn layout(is_full: bool) -> Layout {
    if is_full { Layout::Full } else { Layout::Diagonal }
}

#[pyclass(frozen, name = "Stats", module = "gmmrs._core")]
pub struct PyStats(pub Stats);

#[pymethods]
impl PyStats {
    #[new]
    fn new(
        is_full: bool,
        occupancy: PyReadonlyArray1<f64>,
        centres: PyReadonlyArray2<f64>,
        first: PyReadonlyArray2<f64>,
        second: PyReadonlyArray2<f64>,
        totals: PyTotals,
    ) -> PyResult<Self> {
        let occupancy = occupancy.as_array().to_vec();
        let moments = [centres, first, second].map(|array| array.as_array().to_owned());
        Stats::new(layout(is_full), occupancy, moments, totals.0).map(Self).or_raise()
    }

    #[getter]
    fn is_full(&self) -> bool {
        self.0.layout() == Layout::Full
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.centres().dim()
    }

    #[getter]
    fn totals(&self) -> PyTotals {
        PyTotals(self.0.totals)
    }

    fn occupancy<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.occupancy().to_pyarray(py)
    }

    fn centres<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.centres().to_pyarray(py)
    }

    /// The first moments about the centres.
    fn first<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.first().to_pyarray(py)
    }

    /// The second moments about the centres.
    fn second<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.second().to_pyarray(py)
    }

    fn recentred(&self, centres: PyReadonlyArray2<f64>) -> PyResult<Self> {
        self.0.recentred(centres.as_array().to_owned()).map(Self).or_raise()
    }

    fn plus(&self, py: Python, other: &Self) -> PyResult<Self> {
        run(py, || {
            let mut sum = self.copy()?;
            sum.add(&other.0).map(|()| Self(sum))
        })
    }

    fn scaled(&self, factor: f64) -> PyResult<Self> {
        let mut scaled = self.copy().or_raise()?;
        scaled.scale(factor).map(|()| Self(scaled)).or_raise()
    }
}

impl PyStats {
    fn copy(&self) -> gmmrs_core::Result<Stats> {
        let (k, d) = self.0.centres().dim();
        gmmrs_core::memory::check_room_for(2, self.0.layout(), k, d)?;
        Ok(self.0.clone())
    }
}
