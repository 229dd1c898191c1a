//! When a block of float32 rows may be summed in float32, which takes half the time.
//!
//! Its sums are then wrong by about 1e-7 of themselves, as the posteriors are anyway. That matters
//! only where a variance is a small difference of such sums: when a mean moves far, or when one
//! column nearly follows from the others.

use super::Stats;
use crate::linalg::{row, sum};
use crate::{Data, Gmm, Layout, Result, parallel};

/// With fewer rows, checking the result would cost more than float32 saves.
const LEAST_ROWS: usize = 256;
/// The share of a second moment that must be left once the mean and the other columns are taken
/// out: for an exact pass, and for a truncated one.
pub const EXACT: f64 = 2e-4;
pub const ROUGH: f64 = 5e-6;
/// A value this many deviations from zero is rounded by about 1e-4 of a deviation.
const MOST_DEVIATIONS: f64 = 1e3;

/// Whether the model and the row weights give reason to expect sums that keep their digits.
pub fn may_sum_in_single(model: &Gmm, data: Data, least_left: f64) -> bool {
    let layout = model.layout();
    let d = model.n_features();
    let moderate = |&weight: &f64| weight == 0.0 || (1e-10..1e10).contains(&weight);
    // The trace of the inverse correlation matrix is at least 1 / its smallest eigenvalue.
    let well_conditioned = |k: usize| {
        let variances: Vec<f64> = layout.variances(model.covariance(k), d).collect();
        let factor = row(&model.gaussians().factors, k);
        let inflation = |w: &[f64]| 2.0 * sum(d, |j| w[j] * variances[j] * w[j]);
        factor.chunks_exact(d).map(inflation).sum::<f64>() * least_left < 1.0
    };
    data.rows.count() >= LEAST_ROWS
        && data.weights().is_none_or(|weights| weights.iter().all(moderate))
        && (layout == Layout::Diagonal || (0..model.n_components()).all(well_conditioned))
}

/// Whether they did, for each component with rows enough to estimate a covariance.
pub fn kept_their_digits(stats: &Stats, least_left: f64) -> Result<bool> {
    let layout = stats.layout;
    let (count, d) = stats.centres.dim();
    let rows_needed = if layout == Layout::Full { 4 * d } else { 4 };
    let enough = rows_needed as f64 * stats.totals.weight / stats.totals.rows as f64;
    let kept = |k: usize| {
        let occupancy = stats.occupancy[k];
        let first = row(&stats.first, k);
        let second = row(&stats.second, k);
        if occupancy < enough {
            return true;
        }
        if layout == Layout::Diagonal {
            let first = &first[..d];
            let second = &second[..d];
            let lost = |j: usize| first[j] * first[j] > (1.0 - least_left) * occupancy * second[j];
            return !(0..d).fold(false, |any, j| any | lost(j));
        }
        let mut spare = second.to_vec();
        for square in layout.variances_mut(&mut spare, d) {
            *square = (*square * (1.0 - least_left)).max(f64::MIN_POSITIVE);
        }
        layout.add_outer(&mut spare, -occupancy.recip(), first, first);
        layout.cholesky(&spare, d).is_some()
    };
    let cycles = if layout == Layout::Full { count * layout.factor_cycles(d) / 2 } else { 0 };
    Ok(!parallel::map(count, cycles, |k| Ok(kept(k)))?.contains(&false))
}

/// Whether float64 rows near the model can be rounded to float32, for a pass that need not be exact.
pub fn may_round_rows(model: &Gmm) -> bool {
    let d = model.n_features();
    let is_coarse = |k: usize| {
        let mean = model.mean(k);
        let factor = row(&model.gaussians().factors, k);
        let too_fine = |w: &[f64]| sum(d, |j| f64::from((w[j] * mean[j]).abs() > MOST_DEVIATIONS));
        factor.chunks_exact(d).all(|w| too_fine(w) == 0.0)
    };
    (0..model.n_components()).all(is_coarse)
}
