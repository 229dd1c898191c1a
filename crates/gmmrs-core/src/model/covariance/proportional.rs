//! VEE: every covariance is a multiple of one matrix.

use ndarray::Array2;

use super::axes::Principal;
use super::floor::{exceeds, in_units, raise_to};
use super::inverse::Inverse;
use super::problem::{FittedCovariances, Problem, weighted_sum};
use super::spectra::{MOST_ALTERNATIONS, SETTLED};
use crate::{Error, Layout, Result, parallel};

/// A volume within this ratio of a limit rests on it, as far as the alternation can tell.
const ON_FLOOR: f64 = 1.0 + 10.0 * SETTLED;

impl Problem<'_> {
    /// Fits the matrix and its multiples in turn, each the best that the floor allows.
    pub(super) fn fit_proportional(&self) -> Result<FittedCovariances> {
        let d = self.features();
        let singular = || Error::NotPositiveDefinite { component: 0 };
        let mut volumes = self.starting_volumes();
        let mut shape = Vec::new();
        let mut limits = Vec::new();
        for _ in 0..MOST_ALTERNATIONS {
            shape = self.common_matrix(&volumes);
            let inverse = Inverse::of(&shape, d).ok_or_else(singular)?;
            let best = |k| inverse.trace_with(self.target(k)) / d as f64;
            let mut next: Vec<f64> = (0..self.count()).map(best).collect();
            limits = self.volume_limits(&shape, least(&next)).ok_or_else(singular)?;
            let needed = limits.iter().copied().fold(0.0, f64::max);
            let mut settled = true;
            for (volume, before) in next.iter_mut().zip(&volumes) {
                *volume = volume.max(needed);
                settled &= (*volume - before).abs() <= SETTLED * *volume;
            }
            volumes = next;
            if settled {
                break;
            }
            parallel::poll_interrupt()?;
        }
        let reached =
            |volume: &f64| limits.iter().filter(|limit| *volume < *limit * ON_FLOOR).count();
        let covariances = Array2::from_shape_fn(self.targets.dim(), |(k, i)| volumes[k] * shape[i]);
        Ok(FittedCovariances { covariances, raised: volumes.iter().map(reached).collect() })
    }

    fn common_matrix(&self, volumes: &[f64]) -> Vec<f64> {
        if let Some(pinned) = self.pinned() {
            return self.target(pinned).to_vec();
        }
        let mut shape = weighted_sum(&self.targets, &self.shares_over(volumes));
        let smallest = least(volumes);
        let floor: Vec<f64> = self.floor.iter().map(|floor| floor / smallest).collect();
        raise_to(Layout::Full, &mut shape, &floor);
        shape
    }

    /// The multiple of `shape` at which each direction meets the floor; none if all are well
    /// below `smallest`.
    fn volume_limits(&self, shape: &[f64], smallest: f64) -> Option<Vec<f64>> {
        if !self.has_floor() || (smallest > 0.0 && exceeds(shape, &self.floor, ON_FLOOR / smallest))
        {
            return Some(Vec::new());
        }
        let principal = Principal::of(&in_units(shape, &self.floor_units()), self.features())?;
        Some(principal.variances.into_iter().map(f64::recip).collect())
    }

    /// The units in which the floor is the identity.
    pub(super) fn floor_units(&self) -> Vec<f64> {
        self.floor.iter().map(|floor| floor.sqrt()).collect()
    }
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}
