//! Vectors and matrices, which are read onto the end of one flat array.

use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use super::compressed;
use super::input::{Input, words};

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

    fn add_doubles(&mut self, more: impl ExactSizeIterator<Item = f64>) -> PyResult<()> {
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

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

/// What numbers in text become.
#[derive(Clone, Copy)]
pub enum TextAs {
    /// For features, which Kaldi holds as float32.
    Single,
    Double,
}

impl Input {
    /// Reads a vector, and returns its length.
    pub fn vector(&mut self, into: &mut Floats) -> PyResult<usize> {
        if !self.binary {
            let text = self.bracketed()?;
            return self.text_floats(&text, TextAs::Double, into);
        }
        let kind = self.expect(&["FV", "DV"])?;
        let length = self.count()?;
        self.binary_floats(kind, length, into)?;
        Ok(length)
    }

    /// Reads the lower triangle of a symmetric matrix, and returns its number of entries.
    pub fn triangle(&mut self, into: &mut Floats) -> PyResult<usize> {
        if !self.binary {
            return self.vector(into);
        }
        let kind = self.expect(&["FP", "DP"])?;
        let size = self.count()?;
        let entries = size * (size + 1) / 2;
        self.binary_floats(kind, entries, into)?;
        Ok(entries)
    }

    pub fn matrix(&mut self, text_as: TextAs, into: &mut Floats) -> PyResult<Shape> {
        if !self.binary {
            return self.text_matrix(text_as, into);
        }
        let kind = self.expect(&["FM", "DM", "CM", "CM2", "CM3"])?;
        if kind.starts_with('C') {
            return compressed::read(self, kind, into);
        }
        let shape = Shape { rows: self.count()?, columns: self.count()? };
        self.check_shape(shape)?;
        self.binary_floats(kind, shape.rows * shape.columns, into)?;
        Ok(shape)
    }

    /// Rows without columns take no bytes, so nothing else would bound their number.
    pub fn check_shape(&self, shape: Shape) -> PyResult<()> {
        if shape.columns == 0 && shape.rows > 0 {
            let rows = shape.rows;
            return Err(self.error(format!("a matrix is {rows} by 0, so the data is damaged")));
        }
        Ok(())
    }

    fn text_matrix(&mut self, text_as: TextAs, into: &mut Floats) -> PyResult<Shape> {
        let text = self.bracketed()?;
        let mut shape = Shape::default();
        for line in text.split(|byte| b"\n\r;".contains(byte)) {
            let length = self.text_floats(line, text_as, into)?;
            if length == 0 {
                continue;
            }
            let Shape { rows, columns } = shape;
            if rows > 0 && length != columns {
                let problem =
                    format!("row {rows} of the last matrix has {length} numbers, not {columns}");
                return Err(self.error(problem));
            }
            shape = Shape { rows: rows + 1, columns: length };
        }
        Ok(shape)
    }

    fn bracketed(&mut self) -> PyResult<Vec<u8>> {
        if self.at_end()? || !self.skip(b"[")? {
            self.expect(&["["])?;
        }
        self.until(b']')
    }

    fn text_floats(&mut self, text: &[u8], text_as: TextAs, into: &mut Floats) -> PyResult<usize> {
        let before = into.len();
        for word in words(text) {
            match text_as {
                TextAs::Single => into.add_singles([self.parse(word)?].into_iter())?,
                TextAs::Double => into.add_doubles([self.parse(word)?].into_iter())?,
            }
        }
        Ok(into.len() - before)
    }

    /// `kind` is the token before the sizes, whose first letter gives the width.
    fn binary_floats(&mut self, kind: &str, count: usize, into: &mut Floats) -> PyResult<()> {
        if kind.starts_with('F') {
            self.take_each(count, |raw| {
                into.add_singles(raw.iter().map(|b| f32::from_le_bytes(*b)))
            })
        } else {
            self.take_each(count, |raw| {
                into.add_doubles(raw.iter().map(|b| f64::from_le_bytes(*b)))
            })
        }
    }
}
