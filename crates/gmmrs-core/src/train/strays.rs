//! Rows far outside the sample, which a start would otherwise know nothing about.
//!
//! One such row can ruin a component's covariance, and a few can be a cluster of their own.

use super::Source;
use crate::kernel::cut;
use crate::{Data, Gmm, OwnedData, Result};

const MOST_STRAYS: usize = 256;
const BLOCK_ROWS: usize = 1 << 18;

/// The `n` rows with weight that score lowest, among those that score under `limit`.
pub fn least_likely(model: &Gmm, data: Data, limit: f64, n: usize) -> Result<Vec<usize>> {
    let mut found: Vec<(f64, usize)> = Vec::new();
    let mut scores = Vec::new();
    for block in cut(0..data.rows.count(), BLOCK_ROWS) {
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

/// The source's rows that fall twice as far below the typical score as any of the sample does.
pub(super) fn strays(source: &dyn Source, sample: Data, scout: &Gmm) -> Result<OwnedData> {
    let mut scores = vec![0.0; sample.rows.count()];
    scout.log_likelihood_of_each(sample, &mut scores)?;
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    let typical = *scores.select_nth_unstable_by(sample.rows.count() / 2, f64::total_cmp).1;
    source.least_likely(scout, 2.0 * lowest - typical, MOST_STRAYS)
}
