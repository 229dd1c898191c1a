//! How a covariance is stored.
//!
//! A covariance is always one flat slice: D variances, or D x D entries by row. The few operations
//! that tell the two apart live here, so everything above the kernels is written once for both.

use crate::linalg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Diagonal,
    Full,
}

impl Layout {
    /// How many values one covariance holds.
    pub fn size(self, d: usize) -> usize {
        match self {
            Self::Diagonal => d,
            Self::Full => d * d,
        }
    }

    /// The distance in the slice from one variance to the next.
    pub fn diagonal_step(self, d: usize) -> usize {
        match self {
            Self::Diagonal => 1,
            Self::Full => d + 1,
        }
    }

    pub fn variances(self, covariance: &[f64], d: usize) -> impl Iterator<Item = f64> {
        covariance.iter().step_by(self.diagonal_step(d)).copied()
    }

    pub fn variances_mut(self, covariance: &mut [f64], d: usize) -> impl Iterator<Item = &mut f64> {
        covariance.iter_mut().step_by(self.diagonal_step(d))
    }

    /// The covariance that has these variances and no correlation.
    pub fn uncorrelated(self, variances: &[f64]) -> Vec<f64> {
        let d = variances.len();
        let mut covariance = vec![0.0; self.size(d)];
        for (slot, &variance) in self.variances_mut(&mut covariance, d).zip(variances) {
            *slot = variance;
        }
        covariance
    }

    /// `target += scale * (u vᵀ + v uᵀ) / 2`, which stays exactly symmetric.
    #[inline(always)]
    pub fn add_outer(self, target: &mut [f64], scale: f64, u: &[f64], v: &[f64]) {
        let pairs = || u.iter().zip(v);
        match self {
            Self::Diagonal => {
                for (entry, (u, v)) in target.iter_mut().zip(pairs()) {
                    *entry += scale * (u * v);
                }
            }
            Self::Full => {
                for (row, (ui, vi)) in target.chunks_exact_mut(u.len()).zip(pairs()) {
                    for (entry, (uj, vj)) in row.iter_mut().zip(pairs()) {
                        *entry += 0.5 * scale * (ui * vj + vi * uj);
                    }
                }
            }
        }
    }

    /// The lower triangular L with L Lᵀ = `covariance`, or `None` unless that is positive definite.
    pub fn cholesky(self, covariance: &[f64], d: usize) -> Option<Vec<f64>> {
        match self {
            Self::Diagonal => covariance.iter().map(|&v| (v > 0.0).then(|| v.sqrt())).collect(),
            Self::Full => linalg::cholesky(covariance, d),
        }
    }

    /// Σ⁻¹ `vector`, for a covariance that is positive definite.
    pub fn solve(self, covariance: &[f64], vector: &[f64]) -> Vec<f64> {
        match self {
            Self::Diagonal => {
                vector.iter().zip(covariance).map(|(v, variance)| v / variance).collect()
            }
            Self::Full => linalg::solve(covariance, vector).unwrap_or_else(|| vector.to_vec()),
        }
    }

    /// ln det of a covariance, or `None` unless it is positive definite.
    pub fn log_determinant(self, covariance: &[f64], d: usize) -> Option<f64> {
        let value = match self {
            Self::Diagonal => log_product(covariance.iter().copied()),
            Self::Full => 2.0 * log_product(self.variances(&self.cholesky(covariance, d)?, d)),
        };
        value.is_finite().then_some(value)
    }

    /// A rough count of CPU cycles to factorise one covariance.
    pub fn factor_cycles(self, d: usize) -> usize {
        match self {
            Self::Diagonal => 100 + 12 * d,
            Self::Full => 1000 + d * d * (20 + d / 8),
        }
    }
}

/// Σ ln v, with one logarithm for as many values as can be multiplied within range.
pub fn log_product(values: impl Iterator<Item = f64>) -> f64 {
    let mut sum = 0.0;
    let mut product = 1.0;
    for value in values {
        let next: f64 = product * value;
        if (1e-290..1e290).contains(&next) {
            product = next;
        } else {
            sum += value.ln();
        }
    }
    sum + product.ln()
}
