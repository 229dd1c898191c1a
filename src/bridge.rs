//! The doorway between Python and the core: arrays in, arrays out, the GIL and errors.

use gmmrs_core::speech::Utterances;
use gmmrs_core::{Data, Error, Rows, Selection};
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

pyo3::import_exception!(gmmrs, RowError);
pyo3::import_exception!(gmmrs, CollapseError);

/// Copying this many results costs less than calling NumPy for an array and borrowing it.
const SMALL: usize = 32;

pub type Object<'py> = Bound<'py, PyAny>;

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for gmmrs_core::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error {
            Error::Row { row, fault } => RowError::new_err((row, fault.to_string())),
            Error::Collapsed(_) => CollapseError::new_err(error.to_string()),
            Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::External(cause) => *cause.downcast().expect("only `carry` makes these"),
            other => PyValueError::new_err(other.to_string()),
        })
    }
}

/// Wraps a Python exception so that it passes through the core unchanged.
pub fn carry(error: PyErr) -> Error {
    Error::External(Box::new(error))
}

/// Runs `job` without the GIL.
pub fn run<T: Send>(py: Python, job: impl FnOnce() -> gmmrs_core::Result<T> + Send) -> PyResult<T> {
    py.detach(job).or_raise()
}

/// Lets Python run its signal handlers, which is how Ctrl-C ends a long call.
pub fn check_signals() -> gmmrs_core::Result<()> {
    Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(())).map_err(carry)
}

/// A new array of this shape, which `fill` writes without the GIL.
///
/// NumPy allocates it, so a result that cannot fit is a `MemoryError` and not an abort.
pub fn filled<'py, T: Element + Copy + Default>(
    py: Python<'py>,
    shape: &[usize],
    fill: impl FnOnce(&mut [T]) -> gmmrs_core::Result<()> + Send,
) -> PyResult<Object<'py>> {
    if let [len @ ..=SMALL] = *shape {
        let values = &mut [T::default(); SMALL][..len];
        run(py, || fill(values))?;
        return Ok(PyArray1::from_slice(py, values).into_any());
    }
    let array = empty::<T>(py, shape)?;
    let mut borrowed = array.readwrite();
    let values = borrowed.as_slice_mut()?;
    run(py, || fill(values))?;
    Ok(array.into_any())
}

pub fn empty<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = (PyTuple::new(py, shape)?, T::get_dtype(py));
    Ok(EMPTY.import(py, "numpy", "empty")?.call1(arguments)?.cast_into()?)
}

/// Like [`filled`], with the float type of `$rows`.
macro_rules! filled_like {
    ($py:expr, $rows:expr, $shape:expr, $out:ident => $body:expr) => {
        match $rows {
            gmmrs_core::Rows::F32(_) => $crate::bridge::filled::<f32>($py, $shape, |$out| $body),
            gmmrs_core::Rows::F64(_) => $crate::bridge::filled::<f64>($py, $shape, |$out| $body),
        }
    };
}
pub(crate) use filled_like;

/// A matrix of either float type, as `gmmrs._base.arrays.as_rows` gives it.
pub enum RowsArg<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

// Derived extraction would build an error for the first type on every float64 call.
impl<'py> FromPyObject<'_, 'py> for RowsArg<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match object.cast::<PyArray2<f32>>() {
            Ok(array) => Self::F32(array.try_readonly()?),
            Err(_) => Self::F64(object.cast::<PyArray2<f64>>()?.try_readonly()?),
        })
    }
}

impl RowsArg<'_> {
    pub fn view(&self) -> Rows<'_> {
        match self {
            Self::F32(array) => array.as_array().into(),
            Self::F64(array) => array.as_array().into(),
        }
    }

    /// The rows, in which NaN may stand for a `missing` cell.
    pub fn data(&self, missing: bool) -> Data<'_> {
        Data::from(self.view()).with_missing(missing)
    }
}

/// A `gmmrs._base.arrays.Data`.
#[derive(FromPyObject)]
pub struct DataArg<'py> {
    rows: RowsArg<'py>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    labels: Option<PyReadonlyArray1<'py, i64>>,
    missing: bool,
}

impl DataArg<'_> {
    pub fn view(&self) -> PyResult<Data<'_>> {
        let weights = self.weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let labels = self.labels.as_ref().map(|labels| labels.as_slice()).transpose()?;
        let data = Data::new(self.rows.view(), weights).and_then(|data| data.with_labels(labels));
        Ok(data.or_raise()?.with_missing(self.missing))
    }
}

/// A `gmmrs._base.arrays.Selection`.
#[derive(FromPyObject)]
pub struct SelectionArg<'py> {
    components: PyReadonlyArray1<'py, i64>,
    bounds: Bounds<'py>,
}

#[derive(FromPyObject)]
enum Bounds<'py> {
    AtOffsets(PyReadonlyArray1<'py, i64>),
    OfLength(usize),
}

impl SelectionArg<'_> {
    pub fn view(&self) -> PyResult<Selection<'_>> {
        let components = self.components.as_slice()?;
        match &self.bounds {
            Bounds::OfLength(length) => Selection::uniform(components, *length),
            Bounds::AtOffsets(offsets) => Selection::ragged(components, offsets.as_slice()?),
        }
        .or_raise()
    }
}

/// A `gmmrs.data.utterances.Packed`.
#[derive(FromPyObject)]
pub struct UtterancesArg<'py> {
    frames: RowsArg<'py>,
    offsets: Vec<usize>,
}

impl UtterancesArg<'_> {
    pub fn view(&self) -> PyResult<Utterances<'_>> {
        Utterances::new(self.frames.view(), &self.offsets).or_raise()
    }
}
