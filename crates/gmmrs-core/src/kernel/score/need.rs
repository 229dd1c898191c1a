//! Which of a row's scores a job needs.

use crate::Real;

/// The scores within `depth` of a row's `best`-th highest.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub(super) best: usize,
    pub(super) depth: f64,
    /// Below this depth an estimate will do.
    pub(super) exact_depth: f64,
}

/// An estimate errs by about 0.005. At these depths, that moves a sum of exponentials by 1e-6 in
/// float32, which is less than an exact score's rounding, and by 1e-11 in float64.
const SINGLE_EXACT_DEPTH: f64 = 9.1;
const DOUBLE_EXACT_DEPTH: f64 = 20.0;
/// A term this much deeper still is smaller than the error of the estimates above it.
const ESTIMATED_DEPTH: f64 = 7.5;

impl Need {
    /// For ranking the `n` best components.
    pub fn best(n: usize) -> Self {
        Self { best: n, depth: 0.0, exact_depth: 0.0 }
    }

    /// For ranking the components that are within `depth` of the best.
    pub fn within(depth: f64) -> Self {
        Self { best: 1, depth, exact_depth: depth }
    }

    /// For a sum of exponentials.
    pub fn sum<T: Real>() -> Self {
        let exact_depth = if size_of::<T>() == 4 { SINGLE_EXACT_DEPTH } else { DOUBLE_EXACT_DEPTH };
        Self { best: 1, depth: -T::NEGLIGIBLE, exact_depth }
    }

    /// The depth to which a kernel that makes estimates must list scores.
    pub(super) fn listed_depth(self) -> f64 {
        self.depth.min(self.exact_depth + ESTIMATED_DEPTH)
    }
}
