//! The reader of Kaldi's files, which `gmmrs.formats.kaldi` wraps. It knows no model.

mod arrays;
mod compressed;
mod floats;
mod input;
mod mixtures;
mod tables;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyBytes;

use arrays::TextAs;
use floats::Floats;
use input::{FormatError, Input, Shape, quoted};
use mixtures::{Parameters, Sums};
use tables::{Lists, Matrices};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Reader>()
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The fields of `formats.kaldi.values.FrameLists`.
#[derive(IntoPyObject)]
struct FrameLists<'py> {
    lengths: Vector<'py, i32>,
    indices: Vector<'py, i32>,
    weights: Option<Vector<'py, f32>>,
}

impl<'py> FrameLists<'py> {
    fn new(py: Python<'py>, lists: Lists, weighted: bool) -> Self {
        Self {
            lengths: PyArray1::from_vec(py, lists.lengths),
            indices: PyArray1::from_vec(py, lists.indices),
            weights: weighted.then(|| PyArray1::from_vec(py, lists.weights)),
        }
    }
}

/// One matrix of features, by row.
#[derive(IntoPyObject)]
struct Matrix {
    rows: usize,
    columns: usize,
    values: Floats,
}

/// [`Matrices`], and the fault that ended them early if one did.
#[derive(IntoPyObject)]
struct MatrixRun<'py> {
    keys: Bound<'py, PyBytes>,
    shapes: Vector<'py, i64>,
    values: Floats,
    fault: Option<String>,
}

impl<'py> MatrixRun<'py> {
    /// `key` is that of the last entry that was tried.
    fn new(py: Python<'py>, run: Matrices, outcome: PyResult<()>, key: &[u8]) -> PyResult<Self> {
        let fault = match outcome {
            Ok(()) => None,
            Err(error) if error.is_instance_of::<FormatError>(py) => {
                Some(format!("{} (in entry {})", error.value(py), quoted(key)))
            }
            Err(error) => return Err(error),
        };
        let keys = PyBytes::new(py, &run.keys);
        Ok(Self { keys, shapes: PyArray1::from_vec(py, run.shapes), values: run.values, fault })
    }
}

/// Reads items in the mode, binary or text, that `header` last found. See [`Input`].
#[pyclass(subclass, name = "KaldiReader", module = "gmmrs._core")]
struct Reader(Input);

#[pymethods]
impl Reader {
    #[new]
    fn new(stream: Py<PyAny>, name: String, start: u64, size: Option<u64>) -> Self {
        Self(Input::new(stream, name, start, size))
    }

    #[getter]
    fn binary(&self) -> bool {
        self.0.binary
    }

    fn error(&self, problem: &str) -> PyErr {
        self.0.error(problem)
    }

    fn seek(&mut self, position: u64) -> PyResult<()> {
        self.0.seek(position)
    }

    fn header(&mut self) -> PyResult<()> {
        self.0.header()
    }

    fn at_end(&mut self) -> PyResult<bool> {
        self.0.at_end()
    }

    fn skip(&mut self, bytes: &[u8]) -> PyResult<bool> {
        self.0.skip(bytes)
    }

    fn line<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.0.line()?))
    }

    fn word<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.0.word()?))
    }

    fn peek_word<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.0.peek_word()?))
    }

    fn accept(&mut self, token: &str) -> PyResult<bool> {
        self.0.accept(token)
    }

    #[pyo3(signature = (*tokens))]
    fn expect(&mut self, tokens: Vec<PyBackedStr>) -> PyResult<String> {
        let tokens: Vec<&str> = tokens.iter().map(AsRef::as_ref).collect();
        Ok(self.0.expect(&tokens)?.to_owned())
    }

    fn integer(&mut self) -> PyResult<i32> {
        self.0.integer()
    }

    fn count(&mut self) -> PyResult<usize> {
        self.0.count()
    }

    fn number(&mut self) -> PyResult<f64> {
        self.0.number()
    }

    fn integers<'py>(&mut self, py: Python<'py>, count: usize) -> PyResult<Vector<'py, i32>> {
        let mut values = Vec::new();
        self.0.integers(count, &mut values)?;
        Ok(PyArray1::from_vec(py, values))
    }

    /// A binary list whose integers have no size bytes.
    fn int_list(&mut self) -> PyResult<Vec<i32>> {
        (0..self.0.count()?).map(|_| self.0.raw().map(i32::from_le_bytes)).collect()
    }

    fn vector(&mut self) -> PyResult<Floats> {
        let mut values = Floats::default();
        self.0.vector(&mut values)?;
        Ok(values)
    }

    fn mixtures(&mut self, count: usize, full: bool) -> PyResult<Parameters> {
        self.0.mixtures(count, full)
    }

    fn accumulators(&mut self, count: usize) -> PyResult<Sums> {
        self.0.accumulators(count)
    }

    fn alignment<'py>(&mut self, py: Python<'py>) -> PyResult<Vector<'py, i32>> {
        Ok(PyArray1::from_vec(py, self.0.alignment()?))
    }

    fn gselect<'py>(&mut self, py: Python<'py>) -> PyResult<FrameLists<'py>> {
        Ok(FrameLists::new(py, self.0.gselect()?, false))
    }

    fn posterior<'py>(&mut self, py: Python<'py>) -> PyResult<FrameLists<'py>> {
        Ok(FrameLists::new(py, self.0.posterior()?, true))
    }

    fn matrix(&mut self) -> PyResult<Matrix> {
        let mut values = Floats::default();
        let Shape { rows, columns } = self.0.matrix(TextAs::Single, &mut values)?;
        Ok(Matrix { rows, columns, values })
    }

    /// The next entries of an archive, until they hold about `values` values.
    fn matrices<'py>(&mut self, py: Python<'py>, values: usize) -> PyResult<MatrixRun<'py>> {
        let mut run = Matrices::default();
        let mut key = Vec::new();
        let mut read = || {
            while !run.holds(values) && !self.0.at_end()? {
                self.0.word()?.clone_into(&mut key);
                run.add(&mut self.0, &key)?;
            }
            Ok(())
        };
        let outcome = read();
        MatrixRun::new(py, run, outcome, &key)
    }

    /// Like `matrices`, for the first few of the entries that lie at these offsets.
    fn matrices_at<'py>(
        &mut self,
        py: Python<'py>,
        keys: Vec<PyBackedBytes>,
        offsets: Vec<u64>,
        values: usize,
    ) -> PyResult<MatrixRun<'py>> {
        let mut run = Matrices::default();
        for (key, offset) in keys.iter().zip(offsets) {
            self.0.seek(offset)?;
            let outcome = run.add(&mut self.0, key);
            if outcome.is_err() || run.holds(values) {
                return MatrixRun::new(py, run, outcome, key);
            }
        }
        MatrixRun::new(py, run, Ok(()), &[])
    }
}
