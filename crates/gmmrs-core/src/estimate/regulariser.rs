//! The default protection of a fit against spikes: the data's resolution, and shrinkage.

use std::f64::consts::PI;
use std::sync::Arc;

use ndarray::Array2;

use super::resolution::Resolution;
use crate::Layout;
use crate::linalg::{row, row_mut};

/// The variance of a rounding error, in squared steps.
const ROUNDING: f64 = 1.0 / 12.0;
/// Two Gaussians one step apart have one mode if their variance is this, in squared steps.
const ONE_MODE: f64 = 1.0 / 4.0;

/// What the default update knows about the data, beyond its statistics.
#[derive(Clone, Debug)]
pub struct Regulariser {
    pub resolution: Arc<Resolution>,
    /// How many rows the statistics stand for.
    pub rows: f64,
    /// Whether the update is a fit's last, which will not be used to assign rows.
    pub is_last: bool,
}

impl Regulariser {
    /// Raises each component's floors, (K, D), to the resolution of the data at its mean.
    pub(super) fn raise_floors(&self, means: &Array2<f64>, floors: &mut Array2<f64>) {
        let share = if self.is_last { ROUNDING } else { self.blur() };
        for k in 0..means.nrows() {
            let places = self.resolution.columns.iter().zip(row(means, k));
            for (floor, (grid, &mean)) in row_mut(floors, k).iter_mut().zip(places) {
                *floor = floor.max(share * grid.step_at(mean).powi(2));
            }
        }
    }

    /// Lowers the floors of a model of one Gaussian, which is no spike if the data has spread.
    pub(super) fn spare_own_spread(
        &self,
        layout: Layout,
        covariance: &[f64],
        least: &[f64],
        floors: &mut [f64],
    ) {
        let variances = layout.variances(covariance, floors.len());
        for ((floor, variance), &least) in floors.iter_mut().zip(variances).zip(least) {
            if self.is_last && variance > 0.0 {
                // The half leaves room for a correlation.
                *floor = floor.min(0.5 * variance).max(least);
            }
        }
    }

    /// The least variance, in squared steps, while rows are being assigned.
    ///
    /// The densities of a Gaussian of variance v at the points of a grid add up to as much as
    /// 1 + 2 exp(−2π² v). This v keeps what all the rows can earn from that under ln(rows).
    fn blur(&self) -> f64 {
        let rows = self.rows.max(3.0);
        ONE_MODE.max((2.0 * rows / rows.ln()).ln() / (2.0 * PI * PI))
    }
}
