//! The input: a borrowed matrix of either float type, in any layout, with optional row weights.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array2, ArrayBase, ArrayView2, Axis, Ix2, ViewRepr, s};

use crate::linalg::sum;
use crate::{Error, Real, Result, RowFault, ensure};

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
        let first = || (0..self.count()).find_map(|row| self.first_not_finite(row));
        (!finite).then(first).flatten().map_or(Ok(()), Err)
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

/// Rows with weights that have been checked. No weights means 1 for every row.
#[derive(Clone, Copy, Debug)]
pub struct Data<'a> {
    pub rows: Rows<'a>,
    weights: Option<&'a [f64]>,
    labels: Option<&'a [i64]>,
    missing: bool,
}

impl<'a> Data<'a> {
    pub fn new(rows: Rows<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        if let Some(weights) = weights {
            let (given, count) = (weights.len(), rows.count());
            ensure!(given == count, "there are {given} weights for {count} rows");
            if let Some(row) = weights.iter().position(|w| !(0.0..f64::INFINITY).contains(w)) {
                return Err(Error::Row { row, fault: RowFault::Weight(weights[row]) });
            }
            ensure!(
                sum(count, |row| weights[row]) < 1e300,
                "the weights are too large to add up; rescale them"
            );
        }
        Ok(Self { rows, weights, labels: None, missing: false })
    }

    /// Pins each row to the component that its label names. A label of −1 leaves the row free.
    pub fn with_labels(self, labels: Option<&'a [i64]>) -> Result<Self> {
        if let Some(labels) = labels {
            let given = labels.len();
            let count = self.rows.count();
            ensure!(given == count, "there are {given} labels for {count} rows");
        }
        Ok(Self { labels, ..self })
    }

    /// Says whether NaN stands for a missing cell. Otherwise it is an error.
    pub fn with_missing(self, missing: bool) -> Self {
        Self { missing, ..self }
    }

    pub fn missing(&self) -> bool {
        self.missing
    }

    /// Whether any cell is missing.
    pub fn has_holes(&self) -> bool {
        self.missing && with_rows!(self.rows, view => view.iter().any(|x| x.is_nan()))
    }

    pub fn labels(&self) -> Option<&'a [i64]> {
        self.labels
    }

    /// The component that a row is pinned to.
    pub fn label(&self, row: usize) -> Option<usize> {
        usize::try_from(self.labels?[row]).ok()
    }

    /// Fails unless each label is −1, or one of so many components.
    pub fn check_labels(&self, components: usize) -> Result<()> {
        let labels = self.labels.unwrap_or_default();
        let Some(row) = labels.iter().position(|label| !(-1..components as i64).contains(label))
        else {
            return Ok(());
        };
        let fault = format!(
            " has label {}; a label is a component from 0 to {}, or -1 if it is unknown",
            labels[row],
            components - 1
        );
        Err(Error::Row { row, fault: RowFault::List(fault) })
    }

    /// Some consecutive rows, with what comes with them.
    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            rows: self.rows.slice(range.clone()),
            weights: self.weights.map(|weights| &weights[range.clone()]),
            labels: self.labels.map(|labels| &labels[range]),
            missing: self.missing,
        }
    }

    pub fn weights(&self) -> Option<&'a [f64]> {
        self.weights
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Σ weight × value over the rows in `range`, whose values start `values`.
    #[inline]
    pub fn weighted_sum<T: Real>(&self, range: Range<usize>, values: &[T]) -> f64 {
        let values = &values[..range.len()];
        match self.weights {
            Some(weights) => sum(values.len(), |i| weights[range.start + i] * values[i].wide()),
            None => sum(values.len(), |i| values[i].wide()),
        }
    }

    /// The weights, with zeros for the rows whose cells are all missing, which count for nothing.
    pub fn counted_weights(&self) -> Option<Cow<'a, [f64]>> {
        let empty = if self.missing { self.rows.empty_rows() } else { Vec::new() };
        if empty.is_empty() {
            return self.weights.map(Cow::Borrowed);
        }
        let mut weights = self.weights.map_or_else(|| vec![1.0; self.rows.count()], Vec::from);
        for row in empty {
            weights[row] = 0.0;
        }
        Some(Cow::Owned(weights))
    }

    /// The same rows with weights that are known to be sound.
    pub(crate) fn reweighted(self, weights: Option<&'a [f64]>) -> Self {
        Self { weights, ..self }
    }

    /// The sum of the counted weights, and the number of them that are not zero.
    pub fn totals(&self) -> (f64, usize) {
        let Some(weights) = self.counted_weights() else {
            return (self.rows.count() as f64, self.rows.count());
        };
        (sum(weights.len(), |i| weights[i]), weights.iter().filter(|&&w| w > 0.0).count())
    }

    /// Names the first cell that is infinite, or that is NaN and may not be missing.
    pub fn check_cells(&self) -> Result<()> {
        if !self.missing {
            return self.rows.check_finite();
        }
        let is_infinite = |&row: &usize| self.rows.row(row).iter().any(|x| x.is_infinite());
        let found = (0..self.rows.count()).find(is_infinite);
        found.map_or(Ok(()), |row| Err(self.rows.blame_beside_holes(row, f64::NAME)))
    }

    /// A contiguous copy of the given rows, with what comes with them.
    pub fn select(&self, indices: &[usize]) -> OwnedData {
        let weights = self.weights.map(|weights| indices.iter().map(|&i| weights[i]).collect());
        let labels = self.labels.map(|labels| indices.iter().map(|&i| labels[i]).collect());
        OwnedData { rows: self.rows.select(indices), weights, labels, missing: self.missing }
    }
}

impl<'a> From<Rows<'a>> for Data<'a> {
    fn from(rows: Rows<'a>) -> Self {
        Self { rows, weights: None, labels: None, missing: false }
    }
}

#[derive(Clone, Debug)]
pub struct OwnedData {
    pub(crate) rows: OwnedRows,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) labels: Option<Vec<i64>>,
    pub(crate) missing: bool,
}

impl OwnedData {
    pub fn view(&self) -> Data<'_> {
        Data {
            rows: self.rows.view(),
            weights: self.weights.as_deref(),
            labels: self.labels.as_deref(),
            missing: self.missing,
        }
    }
}
