//! Keeping one covariance above a diagonal floor in every direction.

use crate::{Layout, linalg};

/// A covariance that was put on its floor is this near it, as a ratio, after rounding.
pub const ROUNDING: f64 = 1e-9;

/// Makes Σ − diag(floor) positive semi-definite at the least cost in likelihood, and counts the
/// directions raised. A covariance that is wide enough already keeps every bit.
pub fn raise_to(layout: Layout, covariance: &mut [f64], floor: &[f64]) -> usize {
    let d = floor.len();
    let mut raised = 0;
    if layout == Layout::Diagonal {
        for (variance, &least) in covariance.iter_mut().zip(floor) {
            if *variance < least {
                *variance = least;
                raised += 1;
            }
        }
        return raised;
    }
    if floor.iter().any(|&least| least <= 0.0) || exceeds(covariance, floor, 1.0) {
        return 0;
    }
    let units: Vec<f64> = floor.iter().map(|least| least.sqrt()).collect();
    let Some((values, vectors)) = linalg::eigen(&in_units(covariance, &units), d) else { return 0 };
    for (value, vector) in values.iter().zip(vectors.chunks_exact(d)) {
        if *value < 1.0 {
            let direction: Vec<f64> = vector.iter().zip(&units).map(|(v, unit)| v * unit).collect();
            layout.add_outer(covariance, 1.0 - value, &direction, &direction);
            raised += 1;
        }
    }
    raised
}

/// Whether a full covariance is on or above the floor, but for rounding.
pub fn clears(covariance: &[f64], floor: &[f64]) -> bool {
    exceeds(covariance, floor, 1.0 - ROUNDING)
}

/// Whether Σ − `scale` diag(floor) is positive definite.
pub fn exceeds(covariance: &[f64], floor: &[f64], scale: f64) -> bool {
    let d = floor.len();
    let mut excess = covariance.to_vec();
    for (variance, least) in Layout::Full.variances_mut(&mut excess, d).zip(floor) {
        *variance -= scale * least;
    }
    linalg::cholesky(&excess, d).is_some()
}

/// The covariance of the columns, each divided by its unit.
pub fn in_units(covariance: &[f64], units: &[f64]) -> Vec<f64> {
    let mut scaled = covariance.to_vec();
    for (row, own) in scaled.chunks_exact_mut(units.len()).zip(units) {
        for (entry, other) in row.iter_mut().zip(units) {
            *entry = *entry / own / other;
        }
    }
    scaled
}
