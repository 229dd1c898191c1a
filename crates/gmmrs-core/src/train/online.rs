//! Stepwise online EM (Cappé and Moulines, 2009): each batch moves running statistics a step
//! towards its own, and the usual update turns those into the next model.

use ndarray::Array2;

use crate::estimate::{Report, UpdateRule};
use crate::linalg::row_mut;
use crate::stats::Totals;
use crate::{Gmm, Layout, Result, Stats, ensure};

/// Batch t takes a step of t^−DECAY. Online EM converges for any value above 0.5, up to 1.
const DECAY: f64 = 0.7;
/// A batch is lopsided if its shares of the components differ from the running ones by so many
/// standard deviations of the G statistic, and by so many nats for each row.
const LOPSIDED_DEVIATIONS: f64 = 6.0;
const LOPSIDED_NATS: f64 = 0.05;

/// Rows enough to estimate every component. Until a stream has had them, it forgets nothing.
pub fn enough_rows(model: &Gmm) -> usize {
    let each = if model.layout() == Layout::Full { 8 * model.n_features() } else { 0 };
    (model.n_components() * each.max(64)).max(1024)
}

/// The statistics, of this total weight, from which `rule` would estimate `model`.
pub fn implied_stats(model: &Gmm, rule: &UpdateRule, weight: f64, rows: usize) -> Result<Stats> {
    let layout = model.layout();
    let d = model.n_features();
    let total: f64 = model.weights().iter().sum();
    let occupancy: Vec<f64> = model.weights().iter().map(|share| share / total * weight).collect();
    let mut second = model.covariances().clone();
    for (k, count) in occupancy.iter().enumerate() {
        let scatter = row_mut(&mut second, k);
        let mut bare = scatter.to_vec();
        for variance in layout.variances_mut(&mut bare, d) {
            *variance -= rule.floors.ridge.unwrap_or(0.0);
        }
        // A covariance that is narrower than the ridge was not estimated with it.
        if layout.cholesky(&bare, d).is_some() {
            scatter.copy_from_slice(&bare);
        }
        for entry in scatter {
            *entry *= count;
        }
    }
    let moments = [model.means().clone(), Array2::zeros(model.means().dim()), second];
    Stats::new(layout, occupancy, moments, Totals { log_likelihood: 0.0, weight, rows })
}

/// The state after a batch.
pub struct Stepped {
    pub model: Gmm,
    /// They keep the total weight of all the rows so far, so that a prior fades as in one fit.
    pub running: Stats,
    pub report: Report,
}

/// One step, given the statistics of a `batch` under `model`.
///
/// Without a `decay`, a lopsided batch gets only its fair share, since forgetting would let a sorted
/// stream's last cluster crowd out the others. `rule` keeps the relative floor that it fixes.
pub fn step(
    rule: &mut UpdateRule,
    model: &Gmm,
    running: &Stats,
    batch: &Stats,
    decay: Option<f64>,
) -> Result<Stepped> {
    ensure!(batch.totals.weight > 0.0, "the data has no rows with a weight above zero");
    let decay = decay.unwrap_or_else(|| if is_lopsided(batch, running) { 1.0 } else { DECAY });
    let weight = running.totals.weight + batch.totals.weight;
    let rows = running.totals.rows.saturating_add(batch.totals.rows);
    let share = batch.totals.weight / weight;
    let size = step_size(share, rows as f64 / enough_rows(model) as f64, decay);
    // Adding to the batch keeps the moments about the current means, however far those drift.
    let mut blend = batch.clone();
    blend.scale(size / share)?;
    if share < 1.0 {
        let mut past = running.clone();
        past.scale((1.0 - size) / (1.0 - share))?;
        blend.add(&past)?;
    }
    blend.totals.rows = rows;
    let (model, report) = rule.apply_in_fit(model, &blend)?;
    Ok(Stepped { model, running: blend, report })
}

/// The step for a batch that has this `share` of the weight so far: t^−decay for the t-th of equal
/// batches. Batches below [`enough_rows`] share one such step, or single rows would leave a
/// memory too short to estimate from. `age` is the rows so far over [`enough_rows`].
fn step_size(share: f64, age: f64, decay: f64) -> f64 {
    share.powf(decay).min(share * age.max(1.0).powf(1.0 - decay))
}

fn is_lopsided(batch: &Stats, running: &Stats) -> bool {
    let mut divergence = 0.0;
    for (now, before) in batch.occupancy().iter().zip(running.occupancy()) {
        let share = now / batch.totals.weight;
        if share > 0.0 {
            divergence += share * (share * running.totals.weight / before).ln();
        }
    }
    let freedom = batch.occupancy().len() as f64;
    let statistic = 2.0 * batch.totals.rows as f64 * divergence;
    divergence > LOPSIDED_NATS && statistic > freedom + LOPSIDED_DEVIATIONS * (2.0 * freedom).sqrt()
}
