//! Drawing rows from a model.

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_distr::weighted::WeightedAliasIndex;

use super::Gmm;
use crate::linalg::add_scaled;
use crate::{Error, Layout, Result, parallel, random_stream, vectorised};

/// Values that one random stream draws, so that the result is the same on any number of threads.
const STREAM_VALUES: usize = 1 << 15;
/// Roughly what one normal draw costs.
const CYCLES_PER_VALUE: usize = 10;

impl Gmm {
    /// Fills `rows` (N, D) with independent draws, and `labels` (N) with their components.
    pub fn sample(&self, seed: u64, rows: &mut [f64], labels: &mut [i64]) -> Result<()> {
        let d = self.n_features();
        assert_eq!(rows.len(), labels.len() * d);
        let choice = WeightedAliasIndex::new(self.weights().to_vec());
        let choice = choice
            .map_err(|error| Error::Invalid(format!("cannot sample these weights: {error}")))?;
        let per_stream = STREAM_VALUES.div_ceil(d);
        let cycles = CYCLES_PER_VALUE * rows.len();
        let streams =
            rows.chunks_mut(per_stream * d).zip(labels.chunks_mut(per_stream)).enumerate();
        parallel::for_each(
            streams,
            cycles,
            || vec![0.0; d],
            |noise, (stream, (rows, labels))| {
                let mut random = random_stream(seed, stream);
                vectorised!(_ => for (row, label) in rows.chunks_exact_mut(d).zip(labels.iter_mut()) {
                    let k = random.sample(&choice);
                    *label = k as i64;
                    noise.fill_with(|| random.sample(StandardNormal));
                    row.copy_from_slice(self.mean(k));
                    self.add_noise(k, noise, row);
                });
                Ok(())
            },
        )
    }

    /// `row += L noise`, where L Lᵀ is the covariance of component `k`.
    #[inline(always)]
    pub(super) fn add_noise(&self, k: usize, noise: &[f64], row: &mut [f64]) {
        let root = self.root(k);
        match self.layout() {
            Layout::Diagonal => {
                for (x, (deviation, noise)) in row.iter_mut().zip(root.iter().zip(noise)) {
                    *x += deviation * noise;
                }
            }
            Layout::Full => {
                for (j, column) in root.chunks_exact(noise.len()).enumerate() {
                    // Starting on a multiple of 8 adds a few zeros and saves ragged loops.
                    let start = j / 8 * 8;
                    add_scaled(&mut row[start..], noise[j], &column[start..]);
                }
            }
        }
    }
}
