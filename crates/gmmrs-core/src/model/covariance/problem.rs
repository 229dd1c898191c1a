//! What the fits of the structures that share their geometry are given, and what they return.

use ndarray::Array2;

use crate::linalg::{add_scaled, row};
use crate::model::geometry::Geometry;
use crate::{Layout, Result, parallel};

pub struct FittedCovariances {
    /// (K, layout size)
    pub covariances: Array2<f64>,
    /// How many directions of each component the floor holds up.
    pub raised: Vec<usize>,
}

/// The step for a structure whose components have some of their geometry in common.
pub struct Problem<'a> {
    pub geometry: Geometry,
    pub targets: Array2<f64>,
    /// The counts, scaled to sum to 1.
    pub shares: Vec<f64>,
    pub floor: Vec<f64>,
    pub previous: Option<&'a Array2<f64>>,
    pub frozen: &'a [usize],
}

impl Problem<'_> {
    pub fn count(&self) -> usize {
        self.shares.len()
    }

    pub fn features(&self) -> usize {
        self.floor.len()
    }

    pub fn has_floor(&self) -> bool {
        self.floor.iter().all(|&least| least > 0.0)
    }

    pub fn target(&self, k: usize) -> &[f64] {
        row(&self.targets, k)
    }

    /// A frozen component, whose target is its covariance and fixes all that is shared.
    pub fn pinned(&self) -> Option<usize> {
        self.frozen.first().copied()
    }

    /// A start for the volumes, up to a factor. Among covariances of one shape, traces are that.
    pub fn starting_volumes(&self) -> Vec<f64> {
        let layout = self.geometry.layout();
        let Some(previous) = self.previous else { return vec![1.0; self.count()] };
        let trace = |k| layout.variances(row(previous, k), self.features()).sum();
        (0..self.count()).map(trace).collect()
    }

    pub fn for_each_component<R: Send>(
        &self,
        work: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let cycles = self.count() * Layout::Full.factor_cycles(self.features());
        parallel::map(self.count(), cycles, work)
    }
}

/// Σ weights[k] rows[k]
pub fn weighted_sum(rows: &Array2<f64>, weights: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; rows.ncols()];
    for (k, &weight) in weights.iter().enumerate() {
        add_scaled(&mut sum, weight, row(rows, k));
    }
    sum
}
