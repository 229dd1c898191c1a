//! Rows with what comes with each: weights, labels, and whether NaN is a missing cell.

use std::borrow::Cow;
use std::ops::Range;

use crate::linalg::sum;
use crate::{Error, OwnedRows, Real, Result, RowFault, Rows, ensure, with_rows};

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
            let given = weights.len();
            let count = rows.count();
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
