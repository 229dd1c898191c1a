//! Which of a row's scores a job needs.

use crate::Real;

/// The scores within `depth` of a row's `best`-th highest.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub(super) best: usize,
    pub(super) depth: f64,
    /// Below this depth, estimates will do.
    pub(super) exact_depth: f64,
    /// Whether those are needed one by one, and not just as the sum of their exponentials.
    pub(super) lists_estimates: bool,
}

/// An estimate errs by about 0.005. Below these depths, that moves a sum of exponentials by 1e-6 in
/// float32, which is less than an exact score's rounding, and by 1e-11 in float64.
const SINGLE_ESTIMATED: f64 = 9.1;
const DOUBLE_ESTIMATED: f64 = 20.0;
/// A short cut leaves out posteriors below 1e-12, even in float64.
const MOST_DEPTH: f64 = 27.6;

impl Need {
    /// For ranking the `n` best components.
    pub fn best(n: usize) -> Self {
        Self { best: n, ..Self::within(0.0) }
    }

    /// For ranking the components that are within `depth` of the best.
    pub fn within(depth: f64) -> Self {
        Self { best: 1, depth, exact_depth: depth, lists_estimates: false }
    }

    /// For posteriors that will be summed.
    pub fn sum<T: Real>() -> Self {
        let exact_depth = if size_of::<T>() == 4 { SINGLE_ESTIMATED } else { DOUBLE_ESTIMATED };
        Self { exact_depth, lists_estimates: true, ..Self::within(MOST_DEPTH.min(-T::NEGLIGIBLE)) }
    }

    /// For log-likelihoods alone.
    pub fn log_likelihood<T: Real>() -> Self {
        Self { lists_estimates: false, ..Self::sum::<T>() }
    }
}
