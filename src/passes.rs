//! The rows that the EM loop reads: an array, or a Python object that makes each pass.

use gmmrs_core::stats::Totals;
use gmmrs_core::train::{Census, Passes, Source};
use gmmrs_core::{Gmm, OwnedData, Result, Stats};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::bridge::{DataArg, Object, carry};
use crate::model::PyGmm;
use crate::sources::PyCensus;
use crate::stats::{PyStats, PyTotals};

/// Rows that only Python can reach: a `gmmrs.training.source.Source`.
struct Callbacks {
    object: Py<PyAny>,
    n_features: usize,
}

impl Callbacks {
    fn call<R>(&self, call: impl FnOnce(&Object) -> PyResult<R>) -> Result<R> {
        Python::attach(|py| call(self.object.bind(py))).map_err(carry)
    }
}

impl Passes for Callbacks {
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
}

impl Source for Callbacks {
    fn n_features(&self) -> usize {
        self.n_features
    }

    fn census(&self) -> Result<Census> {
        self.call(|object| Ok(object.call_method0("census")?.cast::<PyCensus>()?.get().0))
    }

    fn rows_at(&self, places: &[f64]) -> Result<OwnedData> {
        self.call(|object| {
            copied(object.call_method1("rows_at", (PyArray1::from_slice(object.py(), places),))?)
        })
    }

    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData> {
        self.call(|object| {
            copied(object.call_method1("least_likely", (PyGmm(model.clone()), limit, n))?)
        })
    }

    fn classification_log_likelihood(&self, model: &Gmm) -> Result<f64> {
        let model = PyGmm(model.clone());
        self.call(|object| {
            object.call_method1("classification_log_likelihood", (model,))?.extract()
        })
    }
}

fn copied(data: Object) -> PyResult<OwnedData> {
    let data: DataArg = data.extract()?;
    let data = data.view()?;
    Ok(data.select(&(0..data.rows.count()).collect::<Vec<_>>()))
}

/// Rows in memory, given as a `Data`, or else an object for [`Callbacks`].
pub struct SourceArg<'py> {
    object: Object<'py>,
    in_memory: Option<DataArg<'py>>,
}

impl<'py> FromPyObject<'_, 'py> for SourceArg<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let in_memory = object.is_instance_of::<PyTuple>().then(|| object.extract()).transpose()?;
        Ok(Self { object: object.to_owned(), in_memory })
    }
}

impl SourceArg<'_> {
    pub fn open(&self) -> PyResult<Box<dyn Source + '_>> {
        if let Some(data) = &self.in_memory {
            return Ok(Box::new(data.view()?));
        }
        let parts = 1 + usize::from(self.object.getattr("is_complex")?.is_truthy()?);
        Ok(Box::new(Callbacks {
            n_features: parts * self.object.getattr("n_features")?.extract::<usize>()?,
            object: self.object.clone().unbind(),
        }))
    }
}
