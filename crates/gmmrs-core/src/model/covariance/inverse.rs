//! What the likelihood needs of a full covariance.

use ndarray::Array2;

use super::axes::square;
use crate::base::layout::log_product;
use crate::{Layout, linalg};

/// Σ⁻¹ and ln det Σ of a full covariance.
pub struct Inverse {
    precision: Array2<f64>,
    pub log_determinant: f64,
}

impl Inverse {
    pub fn of(covariance: &[f64], d: usize) -> Option<Self> {
        let lower = linalg::cholesky(covariance, d)?;
        let log_determinant = 2.0 * log_product(Layout::Full.variances(&lower, d));
        let whitening = linalg::invert_lower(&lower, d);
        let whitening = square(&whitening, d);
        Some(Self { precision: linalg::product(whitening.t(), whitening), log_determinant })
    }

    /// tr Σ⁻¹ S
    pub fn trace_with(&self, target: &[f64]) -> f64 {
        let precision = self.precision.as_slice().expect("standard layout");
        linalg::sum(target.len(), |i| precision[i] * target[i])
    }
}
