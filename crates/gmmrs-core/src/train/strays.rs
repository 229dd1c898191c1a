//! Rows far outside the sample, which a start would otherwise know nothing about.
//!
//! One such row can ruin a component's covariance, and a few can be a cluster of their own.

use super::Source;
use crate::{Data, Gmm, OwnedData, Result};

/// Each joins every batch, of which so many are a few percent at most.
const MOST_STRAYS: usize = 256;

/// The source's rows that fall twice as far below the typical score as any of the sample does.
pub(super) fn strays(source: &dyn Source, sample: Data, scout: &Gmm) -> Result<OwnedData> {
    let mut scores = vec![0.0; sample.rows.count()];
    scout.log_likelihood_of_each(sample, &mut scores)?;
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    let typical = *scores.select_nth_unstable_by(sample.rows.count() / 2, f64::total_cmp).1;
    source.least_likely(scout, 2.0 * lowest - typical, MOST_STRAYS)
}
