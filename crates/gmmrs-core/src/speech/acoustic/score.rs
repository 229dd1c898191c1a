//! Scoring frames under every pdf, in one pass over all the Gaussians.

use std::ops::Range;

use super::{AmDiagGmm, Group};
use crate::base::pieces::cut;
use crate::kernel::Scorer;
use crate::simd::transpose::store_rows;
use crate::simd::{STRIP, first_not_finite, softmax};
use crate::{Real, Result, Rows, in_precision, parallel, vectorised};

/// Gaussians scored together: enough to pay for transposing a strip, and their scores and
/// parameters still fit the second-level cache.
const GROUP_GAUSSIANS: usize = 512;
/// Chunks of rows, if there are rows enough, so that the threads end together.
const LEAST_CHUNKS: usize = 16;
const MOST_CHUNK_ROWS: usize = 4 * STRIP;

impl AmDiagGmm {
    /// The log-likelihood of each row under each pdf: (N, pdfs).
    pub fn log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        rows.check_shape(self.n_features())?;
        let count = rows.count();
        let width = self.n_pdfs();
        assert_eq!(out.len(), count * width);
        let groups = self.groups.get_or_try_init(|| self.build_groups().map(Box::new))?;
        let chunk_rows =
            (count / LEAST_CHUNKS).next_multiple_of(STRIP).clamp(STRIP, MOST_CHUNK_ROWS);
        let chunks = cut(0..count, chunk_rows).zip(out.chunks_mut(chunk_rows * width));
        let score_chunk = |(): &mut (), (range, out): (Range<usize>, &mut [O])| {
            for group in groups {
                let gaussians = group.pooled.gaussians();
                in_precision!(gaussians, rows, T => {
                    self.score_group::<T, O>(group, rows, range.clone(), out)
                })?;
            }
            Ok(())
        };
        let cycles = count * self.n_gaussians() * (1 + self.n_features() / 8);
        parallel::for_each(chunks, cycles, || (), score_chunk)
    }

    fn build_groups(&self) -> Result<Vec<Group>> {
        let mut runs = Vec::new();
        let mut first = 0;
        for pdf in 0..self.n_pdfs() {
            let size = self.span(pdf).end - self.span(first).start;
            if size >= GROUP_GAUSSIANS || pdf + 1 == self.n_pdfs() {
                runs.push(first..pdf + 1);
                first = pdf + 1;
            }
        }
        let cycles = 40 * self.n_gaussians() * self.n_features();
        parallel::map(runs.len(), cycles, |index| {
            let pdfs = runs[index].clone();
            Ok(Group { pooled: self.pooled(pdfs.clone())?, pdfs })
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
        let width = self.n_pdfs();
        let own_pdfs = group.pdfs.len();
        let first_gaussian = self.span(group.pdfs.start).start;
        let mut scorer = Scorer::<T>::new(group.pooled.gaussians(), rows);
        let mut by_row = vec![O::zero(); own_pdfs * STRIP];
        for (strip, out) in cut(range, STRIP).zip(out.chunks_mut(STRIP * width)) {
            let table = scorer.table(strip.clone())?.values();
            // Each total overwrites a score that has been used.
            for (slot, pdf) in group.pdfs.clone().enumerate() {
                let span = self.span(pdf);
                let scores = &table[span.start - first_gaussian..span.end - first_gaussian];
                table[slot] = softmax::log_sum_lanes(scores, strip.len());
            }
            let by_row = &mut by_row[..own_pdfs * strip.len()];
            store_rows(&table[..own_pdfs], by_row);
            if let Some(place) = vectorised!(_ => first_not_finite(by_row)) {
                return Err(rows.blame(strip.start + place / own_pdfs, O::NAME));
            }
            for (out, scores) in out.chunks_exact_mut(width).zip(by_row.chunks_exact(own_pdfs)) {
                out[group.pdfs.clone()].copy_from_slice(scores);
            }
        }
        Ok(())
    }
}
