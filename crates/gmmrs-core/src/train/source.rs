//! Where a fit gets its rows.

use super::census::{Census, rows_along};
use crate::base::pieces::cut;
use crate::stats::Totals;
use crate::{Data, Gmm, OwnedData, Result, Stats};

/// Rows whose scores are held at once: 2 MiB.
const SCORED_ROWS: usize = 1 << 18;

/// All that the EM loop asks of the rows.
pub trait Passes {
    fn accumulate(&self, model: &Gmm) -> Result<Stats>;

    /// The totals of [`Self::accumulate`], for less work.
    fn score(&self, model: &Gmm) -> Result<Totals>;
}

/// Rows that can be read any number of times: an array, files, or a cluster.
pub trait Source: Passes + Sync {
    fn n_features(&self) -> usize;

    fn census(&self) -> Result<Census>;

    /// The rows that [`rows_along`] finds at these rising places, without their weights.
    fn rows_at(&self, places: &[f64]) -> Result<OwnedData>;

    /// The rows that [`least_likely`] picks.
    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData>;

    /// Σ weight × the score of each row under its most probable component alone.
    fn classification_log_likelihood(&self, model: &Gmm) -> Result<f64>;

    /// The rows themselves, if they are in memory.
    fn in_memory(&self) -> Option<Data<'_>> {
        None
    }
}

/// The `n` rows with weight that score lowest, among those that score under `limit`.
pub fn least_likely(model: &Gmm, data: Data, limit: f64, n: usize) -> Result<Vec<usize>> {
    let mut found: Vec<(f64, usize)> = Vec::new();
    let mut scores = Vec::new();
    for block in cut(0..data.rows.count(), SCORED_ROWS) {
        scores.resize(block.len(), 0.0);
        let scored = model.log_likelihood_of_each(data.slice(block.clone()), &mut scores);
        scored.map_err(|error| error.renumbered(|row| block.start + row))?;
        let is_low = |&(score, row): &(f64, usize)| score < limit && data.weight(row) > 0.0;
        found.extend(scores.iter().copied().zip(block).filter(is_low));
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.truncate(n);
    }
    Ok(found.into_iter().map(|(_, row)| row).collect())
}

/// Σ weight × the score of each row under its label, or else its most probable component, alone.
pub fn classification_log_likelihood(model: &Gmm, data: Data) -> Result<f64> {
    let mut labels = vec![0; data.rows.count()];
    model.score_each(data, &mut labels, Gmm::predict)?;
    for (label, &known) in labels.iter_mut().zip(data.labels().unwrap_or_default()) {
        if known >= 0 {
            *label = known;
        }
    }
    model.total_log_likelihood(data.with_labels(Some(&labels))?)
}

impl Passes for Data<'_> {
    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        model.accumulate(*self, None)
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        let (weight, rows) = self.totals();
        Ok(Totals { log_likelihood: model.total_log_likelihood(*self)?, weight, rows })
    }
}

impl Source for Data<'_> {
    fn n_features(&self) -> usize {
        self.rows.width()
    }

    fn census(&self) -> Result<Census> {
        let weights = self.counted_weights();
        Ok(weights.as_deref().map_or_else(|| Census::unweighted(self.rows.count()), Census::of))
    }

    fn rows_at(&self, places: &[f64]) -> Result<OwnedData> {
        let mut drawn = self.select(&rows_along(self.counted_weights().as_deref(), places));
        drawn.weights = None;
        // A fault is reported under its row number in the source, not in the sample.
        drawn.view().check_cells().or_else(|_| self.check_cells())?;
        Ok(drawn)
    }

    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData> {
        Ok(self.select(&least_likely(model, *self, limit, n)?))
    }

    fn classification_log_likelihood(&self, model: &Gmm) -> Result<f64> {
        classification_log_likelihood(model, *self)
    }

    fn in_memory(&self) -> Option<Data<'_>> {
        Some(*self)
    }
}
