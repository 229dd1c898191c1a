//! Volumes and shapes: the variances of each component along axes that are given.
//!
//! With targets t and floors g, both (K, D), this minimises Σ n_k (ln v_kj + t_kj / v_kj) over
//! v ≥ g. In the logarithms of v the problem is convex, and what is shared is a linear constraint.

use ndarray::{Array2, Zip};

use super::floor::ROUNDING;
use super::problem::{FittedCovariances, Problem, weighted_sum};
use crate::linalg::{row, row_mut, sum};
use crate::model::geometry::Sharing;

/// An alternation ends when no volume moves by this ratio. What it leaves of the log-likelihood
/// is of the order of the square.
pub const SETTLED: f64 = 1e-6;
/// A bound for the rare alternation that crawls along a floor.
pub const MOST_ALTERNATIONS: usize = 100;
/// Newton's method for the shared volume takes one step with no floor, and a few with one.
const MOST_NEWTON_STEPS: usize = 50;
/// A target of zero counts as this share of its floor, so that it has a logarithm.
const LEAST_TARGET: f64 = 1e-12;

impl Problem<'_> {
    /// VEI and EVI.
    pub fn fit_diagonal(&self) -> FittedCovariances {
        let floors = Array2::from_shape_fn(self.targets.dim(), |(_, j)| self.floor[j]);
        let covariances = Spectra::new(self).fit(&self.targets, &floors);
        let raised = count_at_floor(&covariances, &floors);
        FittedCovariances { covariances, raised }
    }
}

pub struct Spectra<'a> {
    problem: &'a Problem<'a>,
    /// Kept from one fit to start the next.
    volumes: Vec<f64>,
}

impl<'a> Spectra<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self { problem, volumes: problem.starting_volumes() }
    }

    pub fn fit(&mut self, targets: &Array2<f64>, floors: &Array2<f64>) -> Array2<f64> {
        let geometry = self.problem.geometry;
        match (geometry.volume, geometry.shape) {
            (Sharing::Equal, Sharing::Equal) => self.all_equal(targets, floors),
            (_, Sharing::Equal) => self.equal_shapes(targets, floors),
            (Sharing::Equal, _) => self.equal_volumes(targets, floors),
            _ => Zip::from(targets).and(floors).map_collect(|target, floor| target.max(*floor)),
        }
    }

    fn all_equal(&self, targets: &Array2<f64>, floors: &Array2<f64>) -> Array2<f64> {
        let shape = self.shape(targets, floors, &vec![1.0; targets.nrows()]);
        Array2::from_shape_fn(targets.dim(), |(_, j)| shape[j])
    }

    /// v_kj = volume_k shape_j, by fitting each factor in turn.
    fn equal_shapes(&mut self, targets: &Array2<f64>, floors: &Array2<f64>) -> Array2<f64> {
        let d = targets.ncols();
        let mut shape = Vec::new();
        for _ in 0..MOST_ALTERNATIONS {
            shape = self.shape(targets, floors, &self.volumes);
            let precisions: Vec<f64> = shape.iter().map(|variance| variance.recip()).collect();
            let mut settled = true;
            for (k, volume) in self.volumes.iter_mut().enumerate() {
                let target = row(targets, k);
                let best = sum(d, |j| target[j] * precisions[j]) / d as f64;
                let needed = row(floors, k).iter().zip(&precisions).map(|(floor, p)| floor * p);
                let next = needed.fold(best, f64::max);
                settled &= (next - *volume).abs() <= SETTLED * next;
                *volume = next;
            }
            if settled {
                break;
            }
        }
        Array2::from_shape_fn(targets.dim(), |(k, j)| self.volumes[k] * shape[j])
    }

    /// The best shared factor, given each component's own.
    fn shape(&self, targets: &Array2<f64>, floors: &Array2<f64>, volumes: &[f64]) -> Vec<f64> {
        if let Some(pinned) = self.problem.pinned() {
            return row(targets, pinned).to_vec();
        }
        let mut shape = weighted_sum(targets, &self.problem.shares_over(volumes));
        for (k, volume) in volumes.iter().enumerate() {
            let scale = volume.recip();
            for (variance, floor) in shape.iter_mut().zip(row(floors, k)) {
                *variance = variance.max(floor * scale);
            }
        }
        shape
    }

    /// v_kj = max(g_kj, c_k t_kj), where each c_k gives its component the shared determinant.
    fn equal_volumes(&self, targets: &Array2<f64>, floors: &Array2<f64>) -> Array2<f64> {
        let mut variances =
            Zip::from(targets).and(floors).map_collect(|t, floor| t.max(LEAST_TARGET * floor));
        let profile = |k| Profile::new(row(&variances, k), row(floors, k));
        let profiles: Vec<Profile> = (0..targets.nrows()).map(profile).collect();
        let log_determinant = match self.problem.pinned() {
            Some(pinned) => profiles[pinned].log_determinant(),
            None => self.best_log_determinant(&profiles),
        };
        for (k, profile) in profiles.iter().enumerate() {
            let scale = profile.stretch_to(log_determinant).log_scale.exp();
            // Only a frozen component can hold the determinant below that of the floor.
            let shortfall = (log_determinant - profile.least_log_determinant()).min(0.0);
            let shrink = (shortfall / targets.ncols() as f64).exp();
            for (variance, floor) in row_mut(&mut variances, k).iter_mut().zip(row(floors, k)) {
                *variance = shrink * floor.max(scale * *variance);
            }
        }
        variances
    }

    /// Solves ln Σ share_k / c_k = 0. That is convex and falling in the log-determinant, so
    /// Newton's method rises to the root from the solution without floors.
    fn best_log_determinant(&self, profiles: &[Profile]) -> f64 {
        let unfloored: Vec<f64> = profiles.iter().map(Profile::log_determinant).collect();
        let start = self.problem.shared_log_determinant(&unfloored);
        let mut best = profiles.iter().map(Profile::least_log_determinant).fold(start, f64::max);
        for _ in 0..MOST_NEWTON_STEPS {
            let mut total = 0.0;
            let mut slope = 0.0;
            for (profile, share) in profiles.iter().zip(&self.problem.shares) {
                let stretch = profile.stretch_to(best);
                let term = share * (-stretch.log_scale).exp();
                total += term;
                slope += term / stretch.free_axes as f64;
            }
            let step = total.ln() * total / slope;
            if step.is_nan() || step <= ROUNDING {
                break;
            }
            best += step;
        }
        best
    }
}

impl Problem<'_> {
    /// The weights with which targets of these volumes pool into one shape.
    pub(super) fn shares_over(&self, volumes: &[f64]) -> Vec<f64> {
        self.shares.iter().zip(volumes).map(|(share, volume)| share / volume).collect()
    }

    /// The best ln det for all, given the targets' own: that of the mean of their volumes.
    pub(super) fn shared_log_determinant(&self, own: &[f64]) -> f64 {
        let d = self.features() as f64;
        d * sum(own.len(), |k| self.shares[k] * (own[k] / d).exp()).ln()
    }
}

/// The logarithms of one component's targets and floors.
struct Profile {
    targets: Vec<f64>,
    floors: Vec<f64>,
}

/// A factor for a component's targets, and how many of them it lifts off their floors.
struct Stretch {
    log_scale: f64,
    free_axes: usize,
}

impl Profile {
    fn new(targets: &[f64], floors: &[f64]) -> Self {
        let logs = |values: &[f64]| values.iter().map(|value| value.ln()).collect();
        Self { targets: logs(targets), floors: logs(floors) }
    }

    fn log_determinant(&self) -> f64 {
        self.targets.iter().sum()
    }

    fn least_log_determinant(&self) -> f64 {
        self.floors.iter().sum()
    }

    /// Each round leaves more axes on their floors, and shares what remains among the others.
    fn stretch_to(&self, log_determinant: f64) -> Stretch {
        let axes = || self.targets.iter().zip(&self.floors);
        let d = self.targets.len();
        let log_scale = (log_determinant - self.log_determinant()) / d as f64;
        let mut stretch = Stretch { log_scale, free_axes: d };
        loop {
            let mut free_axes = 0;
            let mut remainder = log_determinant;
            for (target, floor) in axes() {
                let free = target + stretch.log_scale > *floor;
                free_axes += usize::from(free);
                remainder -= if free { target } else { floor };
            }
            if free_axes >= stretch.free_axes {
                return stretch;
            }
            if free_axes == 0 {
                let gaps = axes().map(|(target, floor)| floor - target);
                return Stretch { log_scale: gaps.fold(f64::INFINITY, f64::min), free_axes: 1 };
            }
            stretch = Stretch { log_scale: remainder / free_axes as f64, free_axes };
        }
    }
}

/// How many variances of each component rest on their floors.
pub fn count_at_floor(variances: &Array2<f64>, floors: &Array2<f64>) -> Vec<usize> {
    let count = |k| {
        let pairs = row(variances, k).iter().zip(row(floors, k));
        pairs.filter(|(variance, floor)| **variance < **floor * (1.0 + ROUNDING)).count()
    };
    (0..variances.nrows()).map(count).collect()
}
