//! Rows in which NaN stands for a missing cell.

use ndarray::{Array2, ArrayView2};

use crate::{Error, OwnedRows, Real, RowFault, Rows, with_rows};

impl Rows<'_> {
    /// The rows that have no cells at all.
    pub fn empty_rows(&self) -> Vec<usize> {
        fn among<T: Real>(view: &ArrayView2<T>) -> Vec<usize> {
            // Without a branch, which a hole in the first column would make unforeseeable.
            let mut rows = vec![0; view.nrows()];
            let mut count = 0;
            let ends = view.column(0).into_iter().zip(view.column(view.ncols() - 1));
            for (row, (first, last)) in ends.enumerate() {
                rows[count] = row;
                count += usize::from(first.is_nan() & last.is_nan());
            }
            rows.truncate(count);
            rows.retain(|&row| view.row(row).iter().all(|x| x.is_nan()));
            rows
        }
        if self.width() == 0 { Vec::new() } else { with_rows!(self, view => among(view)) }
    }

    /// A contiguous copy of the given columns.
    pub fn select_columns(&self, columns: &[usize]) -> OwnedRows {
        fn gather<T: Copy>(view: &ArrayView2<T>, columns: &[usize]) -> Array2<T> {
            let mut values = Vec::with_capacity(view.nrows() * columns.len());
            for row in view.rows() {
                values.extend(columns.iter().map(|&column| row[column]));
            }
            Array2::from_shape_vec((view.nrows(), columns.len()), values).expect("sized above")
        }
        match self {
            Self::F32(view) => OwnedRows::F32(gather(view, columns)),
            Self::F64(view) => OwnedRows::F64(gather(view, columns)),
        }
    }

    /// Like [`Self::blame`], where NaN is no fault.
    pub fn blame_beside_holes(&self, row: usize, precision: &'static str) -> Error {
        let values = self.row(row);
        let fault = match values.iter().position(|value| value.is_infinite()) {
            Some(column) => RowFault::NotFinite { column, value: values[column] },
            None => RowFault::Overflow(precision),
        };
        Error::Row { row, fault }
    }

    /// Corrects an error that blames a hole, or that counts only the columns which the row has.
    pub fn reblame_beside_holes(&self, error: Error) -> Error {
        match error {
            Error::Row { row, fault: RowFault::NotFinite { .. } } => {
                let precision = if matches!(self, Self::F32(_)) { "float32" } else { "float64" };
                self.blame_beside_holes(row, precision)
            }
            other => other,
        }
    }
}
