//! What the statistics and the prior ask for, before any structure or floor has its say.

use ndarray::Array2;

/// Parameters in the making. Those that an update leaves alone are the old model's.
pub(super) struct Targets {
    pub weights: Vec<f64>,
    /// (K, D)
    pub means: Array2<f64>,
    /// (K, layout size)
    pub covariances: Array2<f64>,
    /// The weight behind each covariance, the prior's included; zero if it was not estimated.
    pub evidence: Vec<f64>,
    pub starved: Vec<usize>,
}
