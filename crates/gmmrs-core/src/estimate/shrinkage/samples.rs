//! Sample covariances, and how far their rows can be trusted.

use ndarray::Array2;

use crate::Layout;
use crate::linalg::row;

/// A component may be this much narrower, in variance, for each row that could have shown it wider.
/// Chance gives the tightest two or three of many rows more, and four or more less.
const NARROWING_PER_ROW: f64 = 4.0;

/// Sample covariances, and what is known about them.
pub struct Samples<'a> {
    pub layout: Layout,
    /// The share of a full covariance's parameters that the structure leaves to each sample. What
    /// it makes them share needs no borrowing.
    pub own_share: f64,
    /// (K, layout size)
    pub covariances: &'a mut Array2<f64>,
    /// The rows behind each. Those with none are left alone.
    pub rows: &'a [f64],
    /// A row of D floors for each component, or one for all.
    pub floors: &'a Array2<f64>,
}

impl Samples<'_> {
    pub fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.floors.ncols())
    }

    pub fn floors_of(&self, k: usize) -> &[f64] {
        row(self.floors, k % self.floors.nrows())
    }
}

/// Falls from 1 to 0 as a component's rows rise to `enough`. It is 0 for one that has no rows.
pub fn fading(rows: f64, enough: f64) -> f64 {
    if rows > 0.0 { (1.0 - rows / enough).max(0.0) } else { 0.0 }
}

/// The rows that are left to measure spread once the mean has been taken from them.
pub fn freedom(rows: f64) -> f64 {
    (rows - 1.0).max(0.0)
}

/// The least share of a target that a covariance must keep, with so many rows to spare.
pub fn unearned(spare_rows: f64) -> f64 {
    NARROWING_PER_ROW.powf(-spare_rows.max(0.0))
}
