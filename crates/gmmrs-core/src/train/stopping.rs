//! When EM stops.

use super::History;
use crate::Gmm;

/// Sampling error alone costs a fitted model about ½ parameters / rows for each row. A gain of
/// this many parameters / rows, a twenty-fifth of that, is too small to pursue.
const NEGLIGIBLE_SHARE: f64 = 0.02;
/// A single step that gains under this share of the limit shows that EM is at a fixed point.
const STANDSTILL: f64 = 1e-4;
/// Gains are compared over spans of so many steps, since accelerated ones are uneven.
const SPANS: [usize; 2] = [2, 3];

/// A model with more parameters than this has so many slow directions that its gains never shrink by
/// a steady factor. It stops when each step gains less than so many times the negligible gain.
const MANY_PARAMETERS: usize = 2000;
const CRAWL: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub enum Stopping {
    /// When the last change in mean log-likelihood is below this, as in scikit-learn.
    Tolerance(f64),
    /// The same for the variational bound.
    BoundTolerance(f64),
    /// When little is left to gain, given how many rows there are.
    Negligible { rows: f64 },
    /// At once, because cheaper passes have converged already.
    Settled,
}

impl Stopping {
    pub fn is_met(self, history: &History, model: &Gmm) -> bool {
        let curve = history.latest(2 * SPANS[1] + 1);
        match self {
            Self::Tolerance(tol) => last_step_is_below(&curve, tol),
            Self::BoundTolerance(tol) => last_step_is_below(&history.lower_bound, tol),
            Self::Negligible { rows } if model.n_parameters() > MANY_PARAMETERS => {
                is_crawling(&curve, CRAWL * negligible_gain(model, rows))
            }
            Self::Negligible { rows } => little_is_left(&curve, negligible_gain(model, rows)),
            Self::Settled => true,
        }
    }
}

/// The gain for each row that is too small to pursue.
pub fn negligible_gain(model: &Gmm, rows: f64) -> f64 {
    NEGLIGIBLE_SHARE * model.n_parameters() as f64 / rows.max(1.0)
}

fn last_step_is_below(curve: &[f64], tol: f64) -> bool {
    matches!(curve, [.., before, last] if (last - before).abs() < tol)
}

fn is_crawling(curve: &[f64], limit: f64) -> bool {
    let is_slow = matches!(curve, [.., before, _, last] if (last - before).abs() < 2.0 * limit);
    is_slow || last_step_is_below(curve, STANDSTILL * limit)
}

/// Whether the gain still to come is below `limit`.
///
/// Gains that shrink by a factor r leave gain × r / (1 − r) to come, which is Aitken's estimate.
fn little_is_left(curve: &[f64], limit: f64) -> bool {
    let is_small_over = |span: usize| {
        let Some(first) = curve.len().checked_sub(2 * span + 1) else { return false };
        let earlier = (curve[first + span] - curve[first]).abs();
        let gain = (curve[first + 2 * span] - curve[first + span]).abs();
        gain < earlier && gain < limit && gain * gain / (earlier - gain) < limit
    };
    last_step_is_below(curve, STANDSTILL * limit) || SPANS.into_iter().all(is_small_over)
}
