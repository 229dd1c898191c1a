//! EEV, VEV, EVE and VVE: the structures that share either their shape or their axes.
//!
//! These depend on the columns' units, so no change of units turns the floor into a bound on
//! eigenvalues. The axes come from targets raised to the floor, the variance along each axis is
//! bounded by the floor's, and what then still lies below the floor between the axes is lifted.

use ndarray::Array2;

use super::axes::{Axes, Principal, Rotation};
use super::floor::{ROUNDING, clears, raise_to};
use super::inverse::Inverse;
use super::problem::{FittedCovariances, Problem, weighted_sum};
use super::spectra::{Spectra, count_at_floor};
use crate::linalg::{self, product, row, row_mut, stack};
use crate::model::geometry::Sharing;
use crate::{Error, Layout, Result, parallel, vectorised};

/// Sweeps over the common axes from a warm start. EM's next step carries on from them.
const WARM_SWEEPS: usize = 2;
const COLD_SWEEPS: usize = 100;
/// A sweep takes K D³ multiplications. A cold start gets about 30 ms of them.
const COLD_WORK: usize = 1 << 25;
/// Sweeps end when one gains less than this, in twice the log-likelihood of a row.
const LEAST_SWEEP_GAIN: f64 = 1e-7;
/// A rotation that gains less than this is lost in rounding.
const LEAST_ROTATION_GAIN: f64 = 1e-15;

/// The axes of each component, and the variances of its raised target along them.
struct Orientation {
    /// One set if they are common.
    axes: Vec<Axes>,
    variances: Array2<f64>,
}

impl Orientation {
    fn of(&self, k: usize) -> &Axes {
        &self.axes[k % self.axes.len()]
    }
}

impl Problem<'_> {
    pub(super) fn fit_oriented(&self) -> Result<FittedCovariances> {
        let d = self.features();
        let mut spectra = Spectra::new(self);
        let wide = self.for_each_component(|k| Ok(self.raised_target(k)))?;
        let wide_target = |k: usize| wide[k].as_deref().unwrap_or(self.target(k));
        let wide_targets: Vec<&[f64]> = (0..self.count()).map(wide_target).collect();
        let orientation = match self.geometry.orientation {
            Sharing::Equal => self.common_axes(&wide_targets, &mut spectra)?,
            _ => self.own_axes(&wide_targets)?,
        };

        let mut targets = orientation.variances.clone();
        for k in (0..self.count()).filter(|&k| wide[k].is_some()) {
            row_mut(&mut targets, k)
                .copy_from_slice(&orientation.of(k).variances_of(self.target(k)));
        }
        let floors = self.floors_along(&orientation.axes);
        let mut variances = spectra.fit(&targets, &floors);
        let mut raised = count_at_floor(&variances, &floors);

        let lifts = self.for_each_component(|k| {
            Ok(self.lift(orientation.of(k), row(&variances, k), row(&floors, k)))
        })?;
        if lifts.iter().any(Option::is_some) {
            for (k, lift) in lifts.iter().enumerate() {
                if let Some(lift) = lift {
                    row_mut(&mut variances, k).copy_from_slice(&lift.variances);
                    raised[k] = raised[k].max(lift.directions);
                }
            }
            variances = spectra.fit(&targets, &variances);
        }

        // A frozen component may fix the volume, which leaves no room for a lift.
        let cramped = self.pinned().is_some() && self.geometry.volume == Sharing::Equal;
        let covariances = self.for_each_component(|k| match self.previous {
            Some(previous) if cramped && lifts[k].is_some() => Ok(row(previous, k).to_vec()),
            _ => Ok(orientation.of(k).compose(row(&variances, k))),
        })?;
        let mut covariances = stack(covariances, d * d);
        let floor_mattered = wide.iter().any(Option::is_some) || raised.iter().any(|&n| n > 0);
        if let Some(previous) = self.previous
            && floor_mattered
            && self.is_better(previous, &covariances)?
        {
            covariances.assign(previous);
        }
        Ok(FittedCovariances { covariances, raised })
    }

    /// Target `k` raised to the floor, if it was below.
    fn raised_target(&self, k: usize) -> Option<Vec<f64>> {
        if !self.has_floor() || self.frozen.contains(&k) {
            return None;
        }
        let mut target = self.target(k).to_vec();
        (raise_to(Layout::Full, &mut target, &self.floor) > 0).then_some(target)
    }

    /// The floor's variance along each axis of each component.
    fn floors_along(&self, axes: &[Axes]) -> Array2<f64> {
        let distinct: Vec<_> = axes.iter().map(|a| a.variances_of_diagonal(&self.floor)).collect();
        stack(distinct.iter().cycle().take(self.count()), self.features())
    }

    fn own_axes(&self, targets: &[&[f64]]) -> Result<Orientation> {
        let d = self.features();
        let principals = self.for_each_component(|component| {
            Principal::of(targets[component], d).ok_or(Error::NotPositiveDefinite { component })
        })?;
        let variances = stack(principals.iter().map(|principal| &principal.variances), d);
        let axes = principals.into_iter().map(|principal| principal.axes).collect();
        Ok(Orientation { axes, variances })
    }

    /// Fits the variances and turns the axes, in turn.
    fn common_axes(&self, targets: &[&[f64]], spectra: &mut Spectra) -> Result<Orientation> {
        // Equal covariances, such as a placeholder's, say nothing about the axes. The pooled targets'
        // axes then do at least as well.
        let differ = |previous: &&Array2<f64>| {
            (1..self.count()).any(|k| row(previous, k) != row(previous, 0))
        };
        let previous = self.previous.filter(|previous| self.pinned().is_some() || differ(previous));
        let mut axes = self.starting_axes(previous)?;
        let mut turned = self.for_each_component(|k| Ok(axes.view_of(targets[k])))?;
        let diagonals = |turned: &[Array2<f64>]| {
            Array2::from_shape_fn((self.count(), self.features()), |(k, j)| turned[k][[j, j]])
        };
        let sweeps = match (self.pinned(), previous) {
            (Some(_), _) => 0,
            (None, Some(_)) => WARM_SWEEPS,
            (None, None) => {
                let each = self.count() * self.features().pow(3);
                (COLD_WORK / each).clamp(WARM_SWEEPS, COLD_SWEEPS)
            }
        };
        for _ in 0..sweeps {
            let floors = self.floors_along(std::slice::from_ref(&axes));
            let variances = spectra.fit(&diagonals(&turned), &floors);
            let weight = |(j, k): (usize, usize)| self.shares[k] / variances[[k, j]];
            let weights = Array2::from_shape_fn((self.features(), self.count()), weight);
            let gain = vectorised!(_ => sweep(&mut axes, &mut turned, &weights));
            if gain < LEAST_SWEEP_GAIN {
                break;
            }
            parallel::poll_interrupt()?;
        }
        Ok(Orientation { axes: vec![axes], variances: diagonals(&turned) })
    }

    /// The axes that the previous covariances have in common, or else those of the pooled targets.
    fn starting_axes(&self, previous: Option<&Array2<f64>>) -> Result<Axes> {
        let blend = match previous {
            Some(previous) => {
                // Weights in no simple ratio, lest the blend have equal eigenvalues where some
                // component does not: any axes would then do for the blend, but not for it.
                let weight = |(k, trace): (usize, f64)| ((k + 2) as f64).ln() / trace;
                let weights: Vec<f64> =
                    self.starting_volumes().into_iter().enumerate().map(weight).collect();
                weighted_sum(previous, &weights)
            }
            None => weighted_sum(&self.targets, &self.shares),
        };
        let principal = Principal::of(&blend, self.features());
        Ok(principal.ok_or(Error::NotPositiveDefinite { component: 0 })?.axes)
    }

    /// Larger variances along `axes` that clear the floor in every direction, if these do not.
    ///
    /// Where the covariance is the identity, the floor exceeds it by Σ (μ − 1) u uᵀ over its
    /// eigenvalues μ > 1. The diagonal matrix of least trace above u uᵀ is ‖u‖₁ diag |u|.
    fn lift(&self, axes: &Axes, variances: &[f64], floors: &[f64]) -> Option<Lift> {
        let d = self.features();
        let trace = linalg::sum(d, |i| floors[i] / variances[i]);
        if !self.has_floor() || trace <= 1.0 {
            return None;
        }
        let units = self.floor_units();
        let deviations: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let root =
            Array2::from_shape_fn((d, d), |(i, j)| axes.0[[i, j]] * units[j] / deviations[i]);
        let floor = product(root.view(), root.t());
        let room = Array2::<f64>::eye(d) * (1.0 + ROUNDING) - &floor;
        if linalg::cholesky(room.as_slice()?, d).is_some() {
            return None;
        }
        let (values, vectors) = linalg::eigen(floor.as_slice()?, d)?;
        let mut lift = Lift { variances: variances.to_vec(), directions: 0 };
        for (value, vector) in values.iter().zip(vectors.chunks_exact(d)) {
            if *value > 1.0 {
                let excess = (value - 1.0) * linalg::sum(d, |i| vector[i].abs());
                for i in 0..d {
                    lift.variances[i] += excess * vector[i].abs() * variances[i];
                }
                lift.directions += 1;
            }
        }
        Some(lift)
    }

    /// Whether `previous` clears the floor and fits the targets better than `fresh` does.
    fn is_better(&self, previous: &Array2<f64>, fresh: &Array2<f64>) -> Result<bool> {
        let loss = |covariances: &Array2<f64>, k: usize| {
            let Some(inverse) = Inverse::of(row(covariances, k), self.features()) else {
                return f64::INFINITY;
            };
            self.shares[k] * (inverse.log_determinant + inverse.trace_with(self.target(k)))
        };
        let gains = self.for_each_component(|k| {
            if self.frozen.contains(&k) {
                return Ok(0.0);
            }
            if !clears(row(previous, k), &self.floor) {
                return Ok(f64::NEG_INFINITY);
            }
            Ok(loss(fresh, k) - loss(previous, k))
        })?;
        Ok(gains.iter().sum::<f64>() > 0.0)
    }
}

struct Lift {
    variances: Vec<f64>,
    /// How many were below the floor.
    directions: usize,
}

/// Lowers Σ weights[j, k] turned[k][j, j] by the best rotation of each pair of axes, and says by
/// how much.
///
/// Browne and McNicholas (2014) majorise this sum by way of each target's largest eigenvalue, so
/// their steps shrink as its condition number grows. A plane rotation is exact at any scale.
#[inline(always)]
fn sweep(axes: &mut Axes, turned: &mut [Array2<f64>], weights: &Array2<f64>) -> f64 {
    let d = weights.nrows();
    let mut total = 0.0;
    for i in 0..d {
        for j in i + 1..d {
            // A rotation by θ leaves a constant plus p cos 2θ + q sin 2θ.
            let mut p = 0.0;
            let mut q = 0.0;
            for ((matrix, own), other) in turned.iter().zip(row(weights, i)).zip(row(weights, j)) {
                p += (own - other) * 0.5 * (matrix[[i, i]] - matrix[[j, j]]);
                q += (own - other) * matrix[[i, j]];
            }
            let amplitude = (p * p + q * q).sqrt();
            let gain = if p < 0.0 { q * q / (amplitude - p) } else { amplitude + p };
            if gain > LEAST_ROTATION_GAIN
                && let Some(rotation) = Rotation::minimising(i, j, p, q)
            {
                rotation.turn_axes(axes);
                for matrix in turned.iter_mut() {
                    rotation.turn_matrix(matrix);
                }
                total += gain;
            }
        }
    }
    total
}
