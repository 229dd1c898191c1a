//! The spatial covariance of one source, in the form that scores a frame's products.

use crate::linalg::{self, add_scaled};
use crate::{Error, Layout, Result};

/// Added to the diagonal of a spatial covariance of trace 1, so that a dead channel does no harm.
const LOADING: f64 = 1e-9;
/// Stands in for the trace of a bin that is silent throughout.
const LEAST_TRACE: f64 = 1e-200;

/// A spatial covariance R, scaled to a trace of 1.
pub struct Spatial {
    /// What each of a frame's products is multiplied by in yᴴ R⁻¹ y.
    pub coefficients: Vec<f64>,
    pub log_determinant: f64,
}

impl Spatial {
    /// `sums` is any multiple of R, stored as the products of `m` channels are.
    pub fn new(sums: &[f64], m: usize) -> Result<Self> {
        let d = 2 * m;
        let factor = linalg::cholesky(&as_real(sums, m), d)
            .ok_or(Error::NotPositiveDefinite { component: 0 })?;
        let mut coefficients = vec![0.0; m * m];
        for row in linalg::invert_lower(&factor, d).chunks_exact(d) {
            for (i, out) in coefficients.chunks_exact_mut(m).enumerate() {
                add_scaled(&mut out[..i], 2.0 * row[i], row);
                out[i] += row[i] * row[i];
                add_scaled(&mut out[i + 1..], 2.0 * row[m + i], &row[i + 1..]);
            }
        }
        let log_determinant = Layout::Full.variances(&factor, d).map(f64::ln).sum();
        Ok(Self { coefficients, log_determinant })
    }
}

/// R = A + iB as the real matrix [[A, −B], [B, A]].
fn as_real(sums: &[f64], m: usize) -> Vec<f64> {
    let d = 2 * m;
    let trace = Layout::Full.variances(sums, m).sum::<f64>().max(LEAST_TRACE);
    let mut real = Layout::Full.uncorrelated(&vec![LOADING; d]);
    for i in 0..m {
        for j in 0..m {
            let sign = (j as isize - i as isize).signum() as f64;
            let a = sums[i.max(j) * m + i.min(j)] / trace;
            let b = sums[i.min(j) * m + i.max(j)] / trace * sign;
            real[i * d + j] += a;
            real[i * d + m + j] -= b;
            real[(m + i) * d + j] += b;
            real[(m + i) * d + m + j] += a;
        }
    }
    real
}
