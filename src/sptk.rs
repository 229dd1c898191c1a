//! Vector quantisation and trajectory conversion.

use gmmrs_core::speech::trajectory;
use gmmrs_core::train::Lbg;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::bridge::{Object, OrRaise, RowsArg, filled, run};
use crate::model::PyGmm;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(lbg, module)?)?;
    module.add_function(wrap_pyfunction!(convert_trajectory, module)?)
}

/// The fields of a `gmmrs.Codebook`.
type Codebook<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<i64>>, f64);

#[pyfunction]
fn lbg<'py>(
    py: Python<'py>,
    rows: PyReadonlyArray2<f64>,
    start: Option<PyReadonlyArray2<f64>>,
    settings: (usize, i32, usize, usize, f64, f64),
) -> PyResult<Codebook<'py>> {
    let (size, seed, min_rows, max_passes, tol, perturb) = settings;
    let (values, d) = (rows.as_slice()?, rows.shape()[1]);
    let start = start.as_ref().map(|start| start.as_slice()).transpose()?;
    let found =
        run(py, || Lbg { size, seed, min_rows, max_passes, tol, perturb }.run(values, d, start))?;
    Ok((
        PyArray2::from_owned_array(py, found.codewords),
        PyArray1::from_vec(py, found.labels),
        found.distortion,
    ))
}

#[pyfunction]
fn convert_trajectory<'py>(
    py: Python<'py>,
    model: &PyGmm,
    source: RowsArg,
    windows: Vec<Vec<f64>>,
    skipped: PyReadonlyArray1<bool>,
) -> PyResult<Object<'py>> {
    let (source, skipped) = (source.view(), skipped.as_slice()?);
    let width = trajectory::target_width(&model.0, source.width(), 1 + windows.len()).or_raise()?;
    filled(py, &[source.count(), width], |out| {
        trajectory::convert(&model.0, source, &windows, skipped, out)
    })
}
