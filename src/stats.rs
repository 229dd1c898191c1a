//! `Stats`, which `gmmrs.models.stats` wraps.

use gmmrs_core::stats::Totals;
use gmmrs_core::{Layout, Stats};
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use crate::bridge::{DataArg, OrRaise, SelectionArg, run};
use crate::model::PyGmm;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyStats>()
}

pub fn totals((log_likelihood, weight, rows): (f64, f64, usize)) -> Totals {
    Totals { log_likelihood, weight, rows }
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
        moments: [PyReadonlyArray2<f64>; 3],
        sums: (f64, f64, usize),
    ) -> PyResult<Self> {
        let moments = moments.map(|array| array.as_array().to_owned());
        Stats::new(layout(is_full), occupancy.as_array().to_vec(), moments, totals(sums))
            .map(Self)
            .or_raise()
    }

    #[staticmethod]
    fn empty(model: &PyGmm) -> Self {
        Self(Stats::empty(model.0.layout(), model.0.means().clone()))
    }

    #[staticmethod]
    fn from_posteriors(
        py: Python,
        model: &PyGmm,
        data: DataArg,
        selection: SelectionArg,
        posteriors: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<Self> {
        let data = data.view()?;
        let selection = selection.view()?;
        let posteriors = posteriors.as_ref().map(|values| values.as_slice()).transpose()?;
        run(py, || {
            Stats::from_posteriors(model.0.layout(), model.0.means(), data, selection, posteriors)
                .map(Self)
        })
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
    fn totals(&self) -> (f64, f64, usize) {
        (self.0.totals.log_likelihood, self.0.totals.weight, self.0.totals.rows)
    }

    fn occupancy<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.occupancy().to_pyarray(py)
    }

    /// The centres, and the first and second moments about them.
    fn moments<'py>(&self, py: Python<'py>) -> [Bound<'py, PyArray2<f64>>; 3] {
        [self.0.centres(), self.0.first(), self.0.second()].map(|array| array.to_pyarray(py))
    }

    fn recentred(&self, centres: PyReadonlyArray2<f64>) -> PyResult<Self> {
        self.0.recentred(centres.as_array().to_owned()).map(Self).or_raise()
    }

    fn plus(&self, py: Python, other: &Self) -> PyResult<Self> {
        run(py, || {
            let mut sum = self.0.clone();
            sum.add(&other.0).map(|()| Self(sum))
        })
    }

    fn scaled(&self, factor: f64) -> PyResult<Self> {
        let mut scaled = self.0.clone();
        scaled.scale(factor).map(|()| Self(scaled)).or_raise()
    }
}
