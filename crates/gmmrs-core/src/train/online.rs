//! Stepwise online EM (Cappé and Moulines, 2009): each batch moves running statistics a step
//! towards its own, and the usual update turns those into the next model.

use ndarray::Array2;

use super::stopping;
use crate::estimate::{Report, UpdateRule};
use crate::linalg::row_mut;
use crate::stats::Totals;
use crate::{Gmm, Layout, Result, Stats, ensure};

/// Rows enough to estimate every component. Until a stream has had them, it forgets nothing.
pub fn settling_rows(model: &Gmm) -> usize {
    let each = if model.layout() == Layout::Full { 8 * model.n_features() } else { 0 };
    (model.n_components() * each.max(64)).max(1024)
}

/// The statistics, of this total weight, from which `rule` would estimate `model`.
pub fn implied_stats(model: &Gmm, rule: &UpdateRule, weight: f64, rows: usize) -> Result<Stats> {
    let (layout, ridge) = (model.layout(), rule.floors.ridge.unwrap_or(0.0));
    let total: f64 = model.weights().iter().sum();
    let occupancy: Vec<f64> = model.weights().iter().map(|share| share / total * weight).collect();
    let mut second = model.covariances().clone();
    for (k, count) in occupancy.iter().enumerate() {
        let (scatter, d) = (row_mut(&mut second, k), model.n_features());
        let mut bare = scatter.to_vec();
        layout.variances_mut(&mut bare, d).for_each(|variance| *variance -= ridge);
        // A covariance that is narrower than the ridge was not estimated with it.
        if layout.cholesky(&bare, d).is_some() {
            scatter.copy_from_slice(&bare);
        }
        scatter.iter_mut().for_each(|value| *value *= count);
    }
    let moments = [model.means().clone(), Array2::zeros(model.means().dim()), second];
    Stats::new(layout, occupancy, moments, Totals { log_likelihood: 0.0, weight, rows })
}

/// The next model and running statistics, given the statistics of a `batch` under `model`.
///
/// The running statistics keep the total weight of all the rows so far, so that a prior fades as it
/// would in one fit. `rule` keeps the relative floor that it settles on.
pub fn step(
    rule: &mut UpdateRule,
    model: &Gmm,
    running: &Stats,
    batch: &Stats,
    decay: f64,
) -> Result<(Gmm, Stats, Report)> {
    ensure!(batch.totals.weight > 0.0, "the data has no rows with a weight above zero");
    let weight = running.totals.weight + batch.totals.weight;
    let rows = running.totals.rows.saturating_add(batch.totals.rows);
    let share = batch.totals.weight / weight;
    let size = step_size(share, rows as f64 / settling_rows(model) as f64, decay);
    // Adding to the batch keeps the moments about the current means, however far those drift.
    let mut blend = batch.clone();
    blend.scale(size / share)?;
    if share < 1.0 {
        let mut past = running.clone();
        past.scale((1.0 - size) / (1.0 - share))?;
        blend.add(&past)?;
    }
    blend.totals.rows = rows;
    let (next, report) = rule.settle_and_apply(model, &blend)?;
    Ok((next, blend, report))
}

/// The step for a batch that has this `share` of the weight so far: t^−decay for the t-th of equal
/// batches. Batches below the settling size share one such step, or single rows would leave a
/// memory too short to estimate from. `age` is the rows so far over the settling size.
fn step_size(share: f64, age: f64, decay: f64) -> f64 {
    share.powf(decay).min(share * age.max(1.0).powf(1.0 - decay))
}

/// The default stopping rule, for a `curve` that spans several calls.
pub fn has_converged(curve: &[f64], model: &Gmm, rows: usize) -> bool {
    !curve.is_empty() && stopping::little_is_left(curve, stopping::limit(model, rows))
}
