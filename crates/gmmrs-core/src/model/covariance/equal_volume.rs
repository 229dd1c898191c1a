//! EVV: covariances that have only their determinant in common.

use ndarray::Array2;

use super::axes::Principal;
use super::floor::{clears, in_units};
use super::problem::{FittedCovariances, Problem};
use super::spectra::{Spectra, count_at_floor};
use crate::linalg::{row, stack};
use crate::{Error, Layout, Result};

impl Problem<'_> {
    pub(super) fn fit_equal_volume(&self) -> Result<FittedCovariances> {
        let d = self.features();
        let own =
            self.for_each_component(|k| Ok(Layout::Full.log_determinant(self.target(k), d)))?;
        if let Some(component) = own.iter().position(Option::is_none) {
            if !self.has_floor() {
                return Err(Error::NotPositiveDefinite { component });
            }
            return self.fit_equal_volume_on_floor();
        }
        let own: Vec<f64> = own.into_iter().flatten().collect();
        let shared = self.pinned().map_or_else(|| self.shared_log_determinant(&own), |k| own[k]);
        let mut covariances = self.targets.clone();
        for (mut covariance, own) in covariances.rows_mut().into_iter().zip(own) {
            covariance *= ((shared - own) / d as f64).exp();
        }
        if self.has_floor() {
            let clear =
                self.for_each_component(|k| Ok(clears(row(&covariances, k), &self.floor)))?;
            if clear.contains(&false) {
                return self.fit_equal_volume_on_floor();
            }
        }
        Ok(FittedCovariances { covariances, raised: vec![0; self.count()] })
    }

    /// A change of units keeps determinants equal. Where the floor is the identity, each
    /// covariance has its target's axes, and the floor bounds the variances along them.
    fn fit_equal_volume_on_floor(&self) -> Result<FittedCovariances> {
        let d = self.features();
        let units = self.floor_units();
        let principals = self.for_each_component(|component| {
            Principal::of(&in_units(self.target(component), &units), d)
                .ok_or(Error::NotPositiveDefinite { component })
        })?;
        let targets = stack(principals.iter().map(|principal| &principal.variances), d);
        let floors = Array2::ones(targets.dim());
        let variances = Spectra::new(self).fit(&targets, &floors);
        let back: Vec<f64> = units.iter().map(|unit| unit.recip()).collect();
        let covariances = self.for_each_component(|k| {
            Ok(in_units(&principals[k].axes.compose(row(&variances, k)), &back))
        })?;
        let raised = count_at_floor(&variances, &floors);
        Ok(FittedCovariances { covariances: stack(covariances, d * d), raised })
    }
}
