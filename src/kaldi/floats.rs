//! The flat array onto whose end vectors and matrices are read.

use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

/// Makes room, or raises `MemoryError` where a plain `Vec` would abort.
pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> PyResult<()> {
    values.try_reserve(more).map_err(|_| PyMemoryError::new_err("a Kaldi file is too large"))
}

/// Values that stay float32 until one needs more.
pub enum Floats {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Default for Floats {
    fn default() -> Self {
        Self::Single(Vec::new())
    }
}

impl Floats {
    pub fn len(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }

    pub fn truncate(&mut self, length: usize) {
        match self {
            Self::Single(values) => values.truncate(length),
            Self::Double(values) => values.truncate(length),
        }
    }

    pub fn add_singles(&mut self, more: impl ExactSizeIterator<Item = f32>) -> PyResult<()> {
        let Self::Single(values) = self else {
            return self.add_doubles(more.map(f64::from));
        };
        reserve(values, more.len())?;
        values.extend(more);
        Ok(())
    }

    pub fn add_doubles(&mut self, more: impl ExactSizeIterator<Item = f64>) -> PyResult<()> {
        if let Self::Single(values) = self {
            *self = Self::Double(values.iter().copied().map(f64::from).collect());
        }
        if let Self::Double(values) = self {
            reserve(values, more.len())?;
            values.extend(more);
        }
        Ok(())
    }
}

impl<'py> IntoPyObject<'py> for Floats {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(match self {
            Self::Single(values) => PyArray1::from_vec(py, values).into_any(),
            Self::Double(values) => PyArray1::from_vec(py, values).into_any(),
        })
    }
}
