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

/// The settings of `gmmrs.lbg`, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct LbgArg {
    size: usize,
    seed: i32,
    min_rows: usize,
    max_passes: usize,
    tol: f64,
    perturb: f64,
}

/// The fields of a `gmmrs.Codebook`, as a dict.
#[derive(IntoPyObject)]
struct Codebook<'py> {
    codewords: Bound<'py, PyArray2<f64>>,
    labels: Bound<'py, PyArray1<i64>>,
    distortion: f64,
}

#[pyfunction]
fn lbg<'py>(
    py: Python<'py>,
    rows: PyReadonlyArray2<f64>,
    start: Option<PyReadonlyArray2<f64>>,
    settings: LbgArg,
) -> PyResult<Codebook<'py>> {
    let LbgArg { size, seed, min_rows, max_passes, tol, perturb } = settings;
    let lbg = Lbg { size, seed, min_rows, max_passes, tol, perturb };
    let values = rows.as_slice()?;
    let width = rows.shape()[1];
    let start = start.as_ref().map(|start| start.as_slice()).transpose()?;
    let found = run(py, || lbg.run(values, width, start))?;
    Ok(Codebook {
        codewords: PyArray2::from_owned_array(py, found.codewords),
        labels: PyArray1::from_vec(py, found.labels),
        distortion: found.distortion,
    })
}

#[pyfunction]
fn convert_trajectory<'py>(
    py: Python<'py>,
    model: &PyGmm,
    source: RowsArg,
    windows: Vec<Vec<f64>>,
    skipped: PyReadonlyArray1<bool>,
) -> PyResult<Object<'py>> {
    let source = source.view();
    let skipped = skipped.as_slice()?;
    let width = trajectory::target_width(&model.0, source.width(), 1 + windows.len()).or_raise()?;
    filled(py, &[source.count(), width], |out| {
        trajectory::convert(&model.0, source, &windows, skipped, out)
    })
}
