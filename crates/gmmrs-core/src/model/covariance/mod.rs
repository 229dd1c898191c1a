//! The covariance step: the most likely covariances of a structure, above a floor.
//!
//! Given a target S_k and a count n_k for each component, it minimises
//!
//! ```text
//! Σ n_k (ln det Σ_k + tr Σ_k⁻¹ S_k)      with every Σ_k − diag(floor) positive semi-definite
//! ```
//!
//! The minimum is exact but for EVE and VVE, which have local minima, and for those two, EEV and
//! VEV when the floor binds along none of their axes. A warm start is never made worse.

mod axes;
mod equal_volume;
mod floor;
mod inverse;
mod oriented;
mod problem;
mod proportional;
mod spectra;

use ndarray::{Array2, ArrayView1};

pub use floor::raise_to;
pub use problem::FittedCovariances;

use super::Structure;
use super::geometry::{Geometry, Sharing};
use crate::linalg::{first_where, row, row_mut, stack};
use crate::{Error, Layout, Result, parallel};
use problem::{Problem, weighted_sum};

/// The share of a component with no rows: enough to define its fit, too little to sway another's.
const LEAST_SHARE: f64 = 1e-12;
/// Stands in for a floor of zero beside positive ones, as a share of the column's variance.
const LEAST_FLOOR: f64 = 1e-12;

#[derive(Clone, Copy)]
pub struct CovarianceStep<'a> {
    pub structure: &'a Structure,
    /// The least variance of each column, which holds in every direction. Zeros ask for nothing.
    ///
    /// It is D values, or K x D for a floor of each component's own. Where the components share any
    /// of their covariance, all take the mean of those floors, weighted by the counts.
    pub floor: Option<&'a [f64]>,
    /// About the least eigenvalue that a full covariance's correlation matrix may have.
    pub least_correlation: f64,
    /// Covariances of this structure to start from: (K, layout size).
    ///
    /// A component whose count is zero keeps its own, except for what it shares with the others.
    pub previous: Option<&'a Array2<f64>>,
    /// Components that keep their previous covariance whole. That fixes what the others share with
    /// them, even below the floor.
    pub frozen: &'a [usize],
}

impl<'a> CovarianceStep<'a> {
    /// The step with no floor and no warm start.
    pub fn onto(structure: &'a Structure) -> Self {
        Self { structure, floor: None, least_correlation: 0.0, previous: None, frozen: &[] }
    }

    /// Fits `targets` (K, layout size), each a scatter divided by its count.
    pub fn fit(&self, mut targets: Array2<f64>, counts: &[f64]) -> Result<FittedCovariances> {
        let count = counts.len();
        assert!(self.frozen.is_empty() || self.previous.is_some(), "nothing to freeze");
        let mut idle = vec![false; count];
        if let Some(previous) = self.previous {
            for k in (0..count).filter(|k| counts[*k] <= 0.0).chain(self.frozen.iter().copied()) {
                idle[k] = true;
                targets.row_mut(k).assign(&previous.row(k));
            }
            let all_pinned = self.structure.is_tied() && !self.frozen.is_empty();
            if all_pinned || !idle.contains(&false) {
                let covariances = previous.clone();
                return Ok(FittedCovariances { covariances, raised: vec![0; count] });
            }
        }
        match self.structure {
            _ if self.structure.is_tied() => Ok(self.fit_tied(targets, counts)),
            Structure::Shared(geometry) if count > 1 => self.fit_shared(*geometry, targets, counts),
            _ => self.fit_each(targets, &idle),
        }
    }

    fn fit_each(&self, mut covariances: Array2<f64>, idle: &[bool]) -> Result<FittedCovariances> {
        let size = covariances.ncols();
        let d = self.features(&covariances);
        let floors = self.floors(&covariances);
        let cycles = idle.len() * self.structure.layout().factor_cycles(d) / 2;
        let mut raised = vec![0; idle.len()];
        let values = covariances.as_slice_mut().expect("standard layout");
        parallel::for_each(
            values.chunks_exact_mut(size).zip(&mut raised).enumerate(),
            cycles,
            || (),
            |(), (k, (covariance, raised))| {
                if !idle[k] {
                    *raised = self.fit_one(covariance, row(&floors, k % floors.nrows()));
                }
                Ok(())
            },
        )?;
        Ok(FittedCovariances { covariances, raised })
    }

    fn fit_tied(&self, mut covariances: Array2<f64>, counts: &[f64]) -> FittedCovariances {
        let floor = self.shared_floor(&covariances, counts);
        let mut pooled = weighted_sum(&covariances, &shares(counts, 0.0));
        let raised = self.fit_one(&mut pooled, &floor);
        covariances.assign(&ArrayView1::from(&pooled));
        FittedCovariances { covariances, raised: vec![raised; counts.len()] }
    }

    /// Fits a covariance that depends on no other, and counts the directions raised.
    fn fit_one(&self, covariance: &mut [f64], floor: &[f64]) -> usize {
        let layout = self.structure.layout();
        let d = floor.len();
        self.structure.project(covariance, d);
        if layout == Layout::Diagonal {
            return raise_to(layout, covariance, floor);
        }
        let least = |(variance, floor): (f64, &f64)| floor.max(self.least_correlation * variance);
        let floor: Vec<f64> = layout.variances(covariance, d).zip(floor).map(least).collect();
        let raised = raise_to(layout, covariance, &floor);
        if raised > 0 {
            self.structure.project(covariance, d);
        }
        raised
    }

    fn fit_shared(
        &self,
        geometry: Geometry,
        mut targets: Array2<f64>,
        counts: &[f64],
    ) -> Result<FittedCovariances> {
        let layout = geometry.layout();
        let floor = self.shared_floor(&targets, counts);
        if layout == Layout::Full {
            // Raising one result would break what it shares, so the targets are conditioned.
            for k in (0..counts.len()).filter(|k| !self.frozen.contains(k)) {
                for variance in layout.variances_mut(row_mut(&mut targets, k), floor.len()) {
                    *variance *= 1.0 + self.least_correlation;
                }
            }
        }
        let shares = shares(counts, LEAST_SHARE);
        let Self { previous, frozen, .. } = *self;
        let problem = Problem { geometry, targets, shares, floor, previous, frozen };
        let mut fitted = match (geometry.shape, geometry.orientation) {
            (_, Sharing::Identity) => problem.fit_diagonal(),
            (Sharing::Equal, Sharing::Equal) => problem.fit_proportional()?,
            (Sharing::Variable, Sharing::Variable) => problem.fit_equal_volume()?,
            _ => problem.fit_oriented()?,
        };
        for &k in frozen {
            fitted.covariances.row_mut(k).assign(&problem.targets.row(k));
            fitted.raised[k] = 0;
        }
        match first_where(fitted.covariances.view(), |value| !value.is_finite()) {
            Some((component, _)) => Err(Error::NotPositiveDefinite { component }),
            None => Ok(fitted),
        }
    }

    fn features(&self, targets: &Array2<f64>) -> usize {
        match self.structure.layout() {
            Layout::Diagonal => targets.ncols(),
            Layout::Full => targets.ncols().isqrt(),
        }
    }

    /// The floors as the structure can meet them: one row, or one for each component. For full
    /// covariances, a row is all zero or all positive.
    fn floors(&self, targets: &Array2<f64>) -> Array2<f64> {
        let d = self.features(targets);
        let mut floors =
            self.floor.map_or_else(|| Array2::zeros((1, d)), |given| stack(given.chunks(d), d));
        for k in 0..floors.nrows() {
            let floor = row_mut(&mut floors, k);
            if self.structure.layout() == Layout::Full && floor.iter().any(|&least| least > 0.0) {
                for (j, least) in floor.iter_mut().enumerate().filter(|(_, least)| **least <= 0.0) {
                    let widest = targets.column(j * (d + 1)).fold(0.0, |top, &v| v.max(top));
                    *least = LEAST_FLOOR * widest;
                }
            }
            self.structure.level_floor(floor);
        }
        floors
    }

    fn shared_floor(&self, targets: &Array2<f64>, counts: &[f64]) -> Vec<f64> {
        let floors = self.floors(targets);
        if floors.rows().into_iter().all(|floor| floor == floors.row(0)) {
            return row(&floors, 0).to_vec();
        }
        weighted_sum(&floors, &shares(counts, 0.0))
    }
}

/// Counts scaled to sum to 1, and then kept to at least `least`. Equal if all are zero.
fn shares(counts: &[f64], least: f64) -> Vec<f64> {
    let total: f64 = counts.iter().sum();
    if total <= 0.0 {
        return vec![1.0 / counts.len() as f64; counts.len()];
    }
    counts.iter().map(|count| (count / total).max(least)).collect()
}
