//! Vectors and matrices, in binary and in text.

use pyo3::PyResult;

use super::compressed;
use super::floats::Floats;
use super::input::{Input, Shape, words};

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
        let rows = self.integer()?;
        let columns = self.integer()?;
        let shape = self.as_shape(rows, columns)?;
        self.binary_floats(kind, shape.rows * shape.columns, into)?;
        Ok(shape)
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
