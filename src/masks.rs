//! Time-frequency masks, which `gmmrs.speech.masks` wraps.

use gmmrs_core::Real;
use gmmrs_core::speech::masks;
use ndarray::ArrayView4;
use numpy::PyReadonlyArray4;
use pyo3::prelude::*;

use crate::bridge::{Object, filled};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cgmm_masks, module)?)
}

/// Complex numbers, with their two parts on the last axis.
#[derive(FromPyObject)]
enum StftArg<'py> {
    F32(PyReadonlyArray4<'py, f32>),
    F64(PyReadonlyArray4<'py, f64>),
}

#[pyfunction]
fn cgmm_masks<'py>(py: Python<'py>, stft: StftArg, iterations: usize) -> PyResult<Object<'py>> {
    fn estimate<'py, T: Real>(
        py: Python<'py>,
        stft: ArrayView4<T>,
        iterations: usize,
    ) -> PyResult<Object<'py>> {
        filled(py, &[2, stft.dim().1, stft.dim().2], |out| masks::estimate(stft, iterations, out))
    }
    match stft {
        StftArg::F32(stft) => estimate(py, stft.as_array(), iterations),
        StftArg::F64(stft) => estimate(py, stft.as_array(), iterations),
    }
}
