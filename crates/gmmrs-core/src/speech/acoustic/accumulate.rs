//! Statistics from frames whose pdfs are known.

use super::AmDiagGmm;
use crate::kernel::pairs::ByComponent;
use crate::{Data, Layout, Result, Selection, Stats, ensure, linalg, parallel};

/// Frames of one pdf that are gathered at a time.
const PIECE_ROWS: usize = 2048;

impl AmDiagGmm {
    /// Adds each row to each of its listed pdfs, with its posterior if those are given.
    ///
    /// Each pdf's rows are gathered first, so that they are scored in full strips.
    pub fn accumulate(
        &self,
        data: Data,
        pdfs: Selection,
        posteriors: Option<&[f64]>,
    ) -> Result<Stats> {
        let count = data.rows.count();
        data.rows.check_shape(self.n_features())?;
        pdfs.check_rows(count)?;
        pdfs.check_posteriors(posteriors)?;
        ensure!(
            count.max(pdfs.entries()) <= u32::MAX as usize,
            "accumulate fewer than 2^32 rows at a time"
        );
        let (mut pairs, mut groups) = (Vec::with_capacity(pdfs.entries()), ByComponent::default());
        pdfs.pairs(0..count, (self.pdfs.len(), "pdf"), &mut pairs)?;
        groups.sort(&pairs, self.pdfs.len());
        let pieces: Vec<(usize, &[u32])> = groups
            .groups()
            .flat_map(|(pdf, entries)| entries.chunks(PIECE_ROWS).map(move |piece| (pdf, piece)))
            .collect();
        let weighted = posteriors.or(data.weights()).is_some();
        let sum_piece = |(): &mut (), index: usize| {
            let (pdf, entries) = pieces[index];
            let rows: Vec<usize> =
                entries.iter().map(|&entry| pairs[entry as usize].row as usize).collect();
            let weight = |(&entry, &row)| {
                posteriors.map_or(1.0, |all| all[entry as usize]) * data.weight(row)
            };
            let weights: Option<Vec<f64>> =
                weighted.then(|| entries.iter().zip(&rows).map(weight).collect());
            let gathered = data.rows.select(&rows);
            let stats = Data::new(gathered.view(), weights.as_deref())
                .and_then(|own| self.pdfs[pdf].accumulate(own, None));
            Ok((pdf, stats.map_err(|error| error.renumbered(|row| rows[row]))?))
        };
        let means = self.pdfs.iter().flat_map(|pdf| (0..pdf.n_components()).map(|k| pdf.mean(k)));
        let mut total = Stats::empty(Layout::Diagonal, linalg::stack(means, self.n_features()));
        let cycles = 10_000 * pieces.len() + 200 * pairs.len();
        parallel::in_order(
            pieces.len(),
            cycles,
            || (),
            sum_piece,
            |(pdf, stats)| total.add_at(self.offsets[pdf], &stats),
        )?;
        Ok(total)
    }
}
