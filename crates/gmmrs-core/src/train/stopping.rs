//! When EM stops.

use crate::Gmm;

/// The gain per row that is too small to pursue. Sampling error alone costs a fitted model about
/// ½ parameters / rows, so this is a twenty-fifth of that.
pub fn limit(model: &Gmm, rows: usize) -> f64 {
    0.02 * model.n_parameters() as f64 / rows.max(1) as f64
}

/// The rule of scikit-learn, for a `tol` that the user gives.
pub fn last_step_is_below(curve: &[f64], tol: f64) -> bool {
    matches!(curve, [.., before, last] if (last - before).abs() < tol)
}

/// Whether the gain still to come is below `limit`.
///
/// Gains that shrink by a factor r leave gain × r / (1 − r) to come, which is Aitken's estimate.
pub fn little_is_left(curve: &[f64], limit: f64) -> bool {
    let last = curve.len() - 1;
    let small = |span: usize| {
        last >= 2 * span && {
            let gain = (curve[last] - curve[last - span]).abs();
            let earlier = (curve[last - span] - curve[last - 2 * span]).abs();
            gain < earlier && gain * gain / (earlier - gain) < limit && gain < limit
        }
    };
    last_step_is_below(curve, 1e-4 * limit) || (small(2) && small(3))
}
