//! The rows that the EM loop reads: an array, or a Python object that makes each pass.

use gmmrs_core::stats::Totals;
use gmmrs_core::train::{Sample, Source};
use gmmrs_core::{Gmm, OwnedData, Result, Stats};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::bridge::{DataArg, Object, carry};
use crate::model::PyGmm;
use crate::stats::{PyStats, PyTotals};

/// Rows that only Python can reach: a `gmmrs._core.Callbacks`.
struct Callbacks {
    object: Py<PyAny>,
    n_features: usize,
}

impl Callbacks {
    fn call<R>(&self, call: impl FnOnce(&Object) -> PyResult<R>) -> Result<R> {
        Python::attach(|py| call(self.object.bind(py))).map_err(carry)
    }
}

impl Source for Callbacks {
    fn n_features(&self) -> usize {
        self.n_features
    }

    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        self.call(|object| {
            let stats = object.call_method1("accumulate", (PyGmm(model.clone()),))?;
            Ok(stats.cast::<PyStats>()?.get().0.clone())
        })
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        self.call(|object| {
            let totals = object.call_method1("totals", (PyGmm(model.clone()),))?;
            Ok(totals.cast::<PyTotals>()?.get().0)
        })
    }

    fn sample(&self, size: usize, seed: u64) -> Result<Sample<'_>> {
        self.call(|object| copied(object.call_method1("sample", (size, seed))?)).map(Sample::Drawn)
    }

    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData> {
        self.call(|object| {
            copied(object.call_method1("least_likely", (PyGmm(model.clone()), limit, n))?)
        })
    }

    fn n_rows(&self) -> Result<usize> {
        self.call(|object| object.getattr("n_weighted")?.extract())
    }
}

fn copied(data: Object) -> PyResult<OwnedData> {
    let data: DataArg = data.extract()?;
    let data = data.view()?;
    Ok(data.select(&(0..data.rows.count()).collect::<Vec<_>>()))
}

/// Calls `job` with rows in memory, given as a (rows, weights) pair, or with [`Callbacks`].
pub fn with_source<R>(
    object: &Object,
    job: impl FnOnce(&(dyn Source + Sync)) -> PyResult<R>,
) -> PyResult<R> {
    if object.is_instance_of::<PyTuple>() {
        return job(&object.extract::<DataArg>()?.view()?);
    }
    let parts = 1 + usize::from(object.getattr("is_complex")?.is_truthy()?);
    job(&Callbacks {
        n_features: parts * object.getattr("n_features")?.extract::<usize>()?,
        object: object.clone().unbind(),
    })
}
