//! Starts from rows with missing cells.
//!
//! EM on the rows at work is exact. Only k-means and the cuts of a split need whole rows, and they
//! get them filled under the latest model.

use super::{SETTLE_ITERATIONS, Starter};
use crate::model::Filling;
use crate::{Gmm, Layout, OwnedRows, Result};

impl Starter<'_> {
    /// Fills any holes in the rows at work. Their expected values could lie between the clusters.
    pub(super) fn refill(&mut self, model: &Gmm) -> Result<()> {
        let Some(observed) = self.batch.with_holes.as_ref().map(OwnedRows::view) else {
            return Ok(());
        };
        let standard = "standard layout";
        match &mut self.batch.data.rows {
            OwnedRows::F32(rows) => {
                model.impute(observed, Filling::Likeliest, rows.as_slice_mut().expect(standard))
            }
            OwnedRows::F64(rows) => {
                model.impute(observed, Filling::Likeliest, rows.as_slice_mut().expect(standard))
            }
        }
    }

    /// Fills any holes under one Gaussian, since a column's centre may lie far off the correlations.
    pub(super) fn refill_by_regression(&mut self) -> Result<()> {
        let is_correlated = self.structure.layout() == Layout::Full;
        if self.batch.with_holes.is_none() || !is_correlated || !self.rule.frozen.is_empty() {
            return Ok(());
        }
        // The floors that one Gaussian would fix are too wide for a mixture.
        let rule = self.rule.clone();
        let single =
            self.one_gaussian().and_then(|model| self.improve(model.into(), SETTLE_ITERATIONS));
        self.rule = rule;
        self.refill(&single?.model)
    }
}
