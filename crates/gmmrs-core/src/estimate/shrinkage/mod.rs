//! Moving the covariance of a component with few rows towards what the others suggest.
//!
//! Variances and correlations are shrunk apart, so that a component may be much tighter than the
//! others and still borrow their shape. Both amounts come from the statistics alone, and both end
//! altogether once a component has many rows.

mod correlations;
mod samples;
mod variances;

pub(super) use samples::Samples;

use crate::{Layout, Result};
use samples::fading;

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
}
