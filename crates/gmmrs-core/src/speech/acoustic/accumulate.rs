//! Statistics from frames whose pdfs are known.

use super::{AmDiagGmm, few};
use crate::{Data, Layout, Result, Selection, Stats, ensure, parallel};

/// Frames of one pdf that are gathered at a time.
const PIECE_ROWS: usize = 2048;
/// Up to this many frames do not repay preparing their pdf for the kernels.
const FEW_ROWS: usize = 128;

/// A frame of some pdf, and the position of that pair among all that are listed.
#[derive(Clone, Copy, Default)]
struct Entry {
    row: u32,
    position: u32,
}

/// Some of one pdf's frames.
struct Piece<'a> {
    pdf: usize,
    entries: &'a [Entry],
}

impl AmDiagGmm {
    /// The statistics of no frames.
    pub fn empty_stats(&self) -> Stats {
        Stats::empty(Layout::Diagonal, self.pool.means(0..self.n_gaussians()).to_owned())
    }

    /// Adds each row to each of its listed pdfs, with its posterior if those are given.
    pub fn accumulate(
        &self,
        data: Data,
        pdfs: Selection,
        posteriors: Option<&[f64]>,
    ) -> Result<Stats> {
        let mut total = self.empty_stats();
        self.accumulate_into(&mut total, data, pdfs, posteriors)?;
        Ok(total)
    }

    /// Like [`Self::accumulate`], but adds to `total`, which after an error holds some of the rows.
    pub fn accumulate_into(
        &self,
        total: &mut Stats,
        data: Data,
        pdfs: Selection,
        posteriors: Option<&[f64]>,
    ) -> Result<()> {
        self.check_stats(total)?;
        data.rows.check_shape(self.n_features())?;
        pdfs.check_rows(data.rows.count())?;
        pdfs.check_posteriors(posteriors)?;
        let by_pdf = self.entries_by_pdf(pdfs, data.rows.count())?;
        let mut pieces = Vec::new();
        for (pdf, entries) in by_pdf.iter().enumerate() {
            pieces.extend(entries.chunks(PIECE_ROWS).map(|entries| Piece { pdf, entries }));
        }
        let cycles = 10_000 * pieces.len() + 200 * pdfs.entries();
        parallel::in_order(
            pieces.len(),
            cycles,
            || (),
            |(), index| Ok((pieces[index].pdf, self.sum_piece(&pieces[index], data, posteriors)?)),
            |(pdf, stats)| total.add_at(self.span(pdf).start, &stats),
        )
    }

    fn entries_by_pdf(&self, pdfs: Selection, rows: usize) -> Result<Vec<Vec<Entry>>> {
        ensure!(
            rows.max(pdfs.entries()) <= u32::MAX as usize,
            "accumulate fewer than 2^32 rows at a time"
        );
        let mut pairs = Vec::with_capacity(pdfs.entries());
        pdfs.pairs(0..rows, (self.n_pdfs(), "pdf"), &mut pairs)?;
        let mut by_pdf = vec![Vec::new(); self.n_pdfs()];
        for (position, pair) in (0..).zip(pairs) {
            by_pdf[pair.component as usize].push(Entry { row: pair.row, position });
        }
        Ok(by_pdf)
    }

    fn sum_piece(&self, piece: &Piece, data: Data, posteriors: Option<&[f64]>) -> Result<Stats> {
        let rows: Vec<usize> = piece.entries.iter().map(|entry| entry.row as usize).collect();
        let weight = |entry: &Entry| {
            let posterior = posteriors.map_or(1.0, |all| all[entry.position as usize]);
            posterior * data.weight(entry.row as usize)
        };
        let is_weighted = posteriors.is_some() || data.weights().is_some();
        let weights: Option<Vec<f64>> =
            is_weighted.then(|| piece.entries.iter().map(weight).collect());
        let gathered = data.rows.select(&rows);
        let sum_gathered = || {
            let own = Data::new(gathered.view(), weights.as_deref())?;
            if rows.len() <= FEW_ROWS
                && let Ok(stats) = few::accumulate(&self.pool, self.span(piece.pdf), own)
            {
                return Ok(stats);
            }
            // The kernels also say which row is at fault, if one is.
            self.pdf(piece.pdf).accumulate(own, None)
        };
        sum_gathered().map_err(|error| error.renumbered(|row| rows[row]))
    }
}
