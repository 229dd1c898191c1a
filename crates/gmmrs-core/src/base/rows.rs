//! The input: a borrowed matrix of either float type, with any strides.

use std::ops::Range;

use ndarray::{Array2, ArrayBase, ArrayView2, Axis, Ix2, ViewRepr, s};

use crate::{Error, Result, RowFault};

/// `ArrayView2` spelled out, because that alias does not let its lifetime shorten.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix2, T>;

#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    F32(View<'a, f32>),
    F64(View<'a, f64>),
}

/// Evaluates an expression on the view inside [`Rows`], whichever float it holds.
#[macro_export]
macro_rules! with_rows {
    ($rows:expr, $view:ident => $body:expr) => {
        match $rows {
            $crate::Rows::F32($view) => $body,
            $crate::Rows::F64($view) => $body,
        }
    };
}

impl<'a> From<ArrayView2<'a, f32>> for Rows<'a> {
    fn from(view: ArrayView2<'a, f32>) -> Self {
        Self::F32(view)
    }
}

impl<'a> From<ArrayView2<'a, f64>> for Rows<'a> {
    fn from(view: ArrayView2<'a, f64>) -> Self {
        Self::F64(view)
    }
}

impl<'a> Rows<'a> {
    pub fn count(&self) -> usize {
        with_rows!(self, view => view.nrows())
    }

    pub fn width(&self) -> usize {
        with_rows!(self, view => view.ncols())
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::F32(view) => view[[row, column]].into(),
            Self::F64(view) => view[[row, column]],
        }
    }

    pub fn row(&self, row: usize) -> Vec<f64> {
        (0..self.width()).map(|column| self.get(row, column)).collect()
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        with_rows!(self, view => view.slice_move(s![range, ..]).into())
    }

    /// A contiguous copy of the given rows.
    pub fn select(&self, indices: &[usize]) -> OwnedRows {
        fn gather<T: Copy>(view: &ArrayView2<T>, indices: &[usize]) -> Array2<T> {
            let mut values = Vec::with_capacity(indices.len() * view.ncols());
            for row in indices.iter().map(|&index| view.index_axis(Axis(0), index)) {
                match row.as_slice() {
                    Some(row) => values.extend_from_slice(row),
                    None => values.extend(row),
                }
            }
            Array2::from_shape_vec((indices.len(), view.ncols()), values).expect("sized above")
        }
        match self {
            Self::F32(view) => OwnedRows::F32(gather(view, indices)),
            Self::F64(view) => OwnedRows::F64(gather(view, indices)),
        }
    }

    /// Checks that there are rows, and that they have `expected` columns.
    pub fn check_shape(&self, expected: usize) -> Result<()> {
        match (self.count(), self.width()) {
            (0, _) => Err(Error::NoRows),
            (_, found) if found != expected => Err(Error::Width { expected, found }),
            _ => Ok(()),
        }
    }

    /// Names the first value that is NaN or infinite.
    pub fn check_finite(&self) -> Result<()> {
        // A fold without an early exit vectorises; the search runs only once it is sure to succeed.
        let finite = with_rows!(self, view => view.fold(true, |all, x| all & x.is_finite()));
        if finite {
            return Ok(());
        }
        (0..self.count()).find_map(|row| self.first_not_finite(row)).map_or(Ok(()), Err)
    }

    fn first_not_finite(&self, row: usize) -> Option<Error> {
        let column = (0..self.width()).find(|&column| !self.get(row, column).is_finite())?;
        let fault = RowFault::NotFinite { column, value: self.get(row, column) };
        Some(Error::Row { row, fault })
    }

    /// Explains why `row` got no finite score in the float type named `precision`.
    pub fn blame(&self, row: usize, precision: &'static str) -> Error {
        let overflow = Error::Row { row, fault: RowFault::Overflow(precision) };
        self.first_not_finite(row).unwrap_or(overflow)
    }
}

#[derive(Clone, Debug)]
pub enum OwnedRows {
    F32(Array2<f32>),
    F64(Array2<f64>),
}

impl OwnedRows {
    pub fn view(&self) -> Rows<'_> {
        match self {
            Self::F32(array) => array.view().into(),
            Self::F64(array) => array.view().into(),
        }
    }
}
