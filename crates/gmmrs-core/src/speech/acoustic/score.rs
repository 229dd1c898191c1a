//! Scoring frames under every pdf, in one pass over all the Gaussians.

use std::ops::Range;

use super::AmDiagGmm;
use crate::kernel::scorer::Scorer;
use crate::kernel::transpose::store_rows;
use crate::kernel::{cut, softmax};
use crate::simd::{STRIP, zeros};
use crate::{Gmm, Real, Result, Rows, in_precision, parallel, vectorised};

/// Gaussians scored together: enough to pay for transposing a strip, and their scores and
/// parameters still fit the second-level cache.
const GROUP_GAUSSIANS: usize = 512;
const MOST_CHUNK_ROWS: usize = 4 * STRIP;

/// Consecutive pdfs, with their Gaussians as one mixture.
pub(super) struct Group {
    pdfs: Range<usize>,
    pooled: Gmm,
}

impl AmDiagGmm {
    /// The log-likelihood of each row under each pdf: (N, pdfs).
    pub fn log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        rows.check_shape(self.n_features())?;
        let (count, width, groups) = (rows.count(), self.n_pdfs(), self.groups()?);
        assert_eq!(out.len(), count * width);
        let chunk = (count / 16).next_multiple_of(STRIP).clamp(STRIP, MOST_CHUNK_ROWS);
        let chunks = cut(0..count, chunk).zip(out.chunks_mut(chunk * width));
        let cycles = count * self.n_gaussians() * (1 + self.n_features() / 8);
        parallel::for_each(
            chunks,
            cycles,
            || (),
            |(), (range, out)| {
                groups.iter().try_for_each(|group| {
                in_precision!(group.pooled.gaussians(), rows, T => self.score_group::<T, O>(group, rows, range.clone(), out))
            })
            },
        )
    }

    fn groups(&self) -> Result<&Vec<Group>> {
        self.groups.get_or_try_init(|| {
            let mut starts = vec![0];
            for pdf in 1..self.n_pdfs() {
                if self.pool.offsets[pdf] - self.pool.offsets[starts[starts.len() - 1]]
                    >= GROUP_GAUSSIANS
                {
                    starts.push(pdf);
                }
            }
            let group = |index: usize| {
                let pdfs = starts[index]..starts.get(index + 1).copied().unwrap_or(self.n_pdfs());
                Ok(Group { pooled: self.pooled(pdfs.clone())?, pdfs })
            };
            parallel::map(starts.len(), 40 * self.n_gaussians() * self.n_features(), group)
                .map(Box::new)
        })
    }

    /// Fills the group's columns of `out`, which holds the rows in `range`.
    fn score_group<T: Real, O: Real>(
        &self,
        group: &Group,
        rows: Rows,
        range: Range<usize>,
        out: &mut [O],
    ) -> Result<()> {
        let (width, own, first) =
            (self.n_pdfs(), group.pdfs.len(), self.pool.offsets[group.pdfs.start]);
        let mut scorer = Scorer::<T>::new(group.pooled.gaussians(), rows);
        let mut table = zeros::<T>(group.pooled.n_components() * STRIP);
        let (table, mut by_row) = (table.as_chunks_mut().0, vec![O::zero(); own * STRIP]);
        for (strip, out) in cut(range, STRIP).zip(out.chunks_mut(STRIP * width)) {
            scorer.score_strip(strip.clone(), None, table)?;
            // Each total overwrites a score that has been used.
            for (slot, pdf) in group.pdfs.clone().enumerate() {
                let scores =
                    &table[self.pool.offsets[pdf] - first..self.pool.offsets[pdf + 1] - first];
                table[slot] = match scores {
                    [only] => *only,
                    _ => {
                        let top = softmax::maximum(scores, strip.len());
                        softmax::log_total(&top, &softmax::sum_exp(scores, &top, strip.len()))
                    }
                };
            }
            let by_row = &mut by_row[..own * strip.len()];
            store_rows(&table[..own], by_row);
            if !vectorised!(_ => by_row.iter().fold(true, |all, score| all & score.is_finite())) {
                let place = by_row.iter().take_while(|score| score.is_finite()).count();
                return Err(rows.blame(strip.start + place / own, O::NAME));
            }
            for (out, scores) in out.chunks_exact_mut(width).zip(by_row.chunks_exact(own)) {
                out[group.pdfs.clone()].copy_from_slice(scores);
            }
        }
        Ok(())
    }
}
