//! Moving the covariance of a component with few rows towards what the others suggest.
//!
//! Variances and correlations are shrunk apart, so that a component may be much tighter than the
//! others and still borrow their shape. Both amounts come from the statistics alone, and both end
//! altogether once a component has many rows.

mod correlations;
mod variances;

use ndarray::Array2;

use crate::linalg::row;
use crate::{Layout, Result};

/// A component may be this much narrower, in variance, for each row that could have shown it wider.
/// Chance gives the tightest two or three of many rows more, and four or more less.
const NARROWING_PER_ROW: f64 = 4.0;

/// Sample covariances, and what is known about them.
pub(super) struct Samples<'a> {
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
    /// Shrinks the covariances, and returns the share of each that is now borrowed.
    pub fn shrink(mut self) -> Result<Vec<f64>> {
        let d = self.floors.ncols();
        let is_correlated = self.layout == Layout::Full && d > 1;
        let enough =
            if is_correlated { correlations::enough_rows(d) } else { variances::ENOUGH_ROWS };
        if self.rows.iter().all(|&rows| fading(rows, enough) == 0.0) {
            return Ok(vec![0.0; self.rows.len()]);
        }
        let shrunk = variances::shrink(&self)?;
        if is_correlated {
            return correlations::shrink(&mut self, &shrunk);
        }
        for (k, &rows) in self.rows.iter().enumerate() {
            if fading(rows, enough) > 0.0 {
                self.covariances.row_mut(k).assign(&shrunk.variances.row(k));
            }
        }
        Ok(shrunk.borrowed)
    }

    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.floors.ncols())
    }

    fn floors_of(&self, k: usize) -> &[f64] {
        row(self.floors, k % self.floors.nrows())
    }
}

/// Falls from 1 to 0 as a component's rows rise to `enough`. It is 0 for one that has no rows.
fn fading(rows: f64, enough: f64) -> f64 {
    if rows > 0.0 { (1.0 - rows / enough).max(0.0) } else { 0.0 }
}

/// The rows that are left to measure spread once the mean has been taken from them.
fn freedom(rows: f64) -> f64 {
    (rows - 1.0).max(0.0)
}

/// The least share of a target that a covariance must keep, with so many rows to spare.
fn unearned(spare_rows: f64) -> f64 {
    NARROWING_PER_ROW.powf(-spare_rows.max(0.0))
}
