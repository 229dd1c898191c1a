//! Statistics from frames whose pdfs are known.

use ndarray::Array2;

use super::AmDiagGmm;
use crate::linalg::{row_mut, sum};
use crate::stats::Totals;
use crate::{Data, Layout, Result, Selection, Stats, ensure, parallel, vectorised, with_rows};

/// Frames of one pdf that are gathered at a time.
const PIECE_ROWS: usize = 2048;
/// Up to this many frames do not repay preparing their pdf for the kernels.
const FEW_ROWS: usize = 128;
/// ln of a posterior that adds nothing to a float64 sum of about 1.
const NEGLIGIBLE: f64 = -37.0;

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
                && let Ok(stats) = self.sum_few(piece.pdf, own)
            {
                return Ok(stats);
            }
            // The kernels also say which row is at fault, if one is.
            self.pdf(piece.pdf).accumulate(own, None)
        };
        sum_gathered().map_err(|error| error.renumbered(|row| rows[row]))
    }

    /// The E-step of one pdf, a row at a time and straight from the pool.
    fn sum_few(&self, pdf: usize, data: Data) -> Result<Stats> {
        let span = self.span(pdf);
        let width = self.n_features();
        let cells = self.pool.cells(span.clone());
        let means = &self.pool.means[cells.clone()];
        let peaks: Vec<f64> = span.clone().map(|k| self.pool.log_peak(k)).collect();
        let mut precisions = self.pool.variances[cells].to_vec();

        let mut occupancy = vec![0.0; span.len()];
        let mut first = Array2::zeros((span.len(), width));
        let mut second = Array2::zeros((span.len(), width));
        let mut log_likelihood = 0.0;
        let mut frame = vec![0.0; width];
        let mut shares = vec![0.0; span.len()];
        vectorised!(_ => {
            for value in &mut precisions {
                *value = value.recip();
            }
            for index in 0..data.rows.count() {
                with_rows!(data.rows, rows => widen(rows.row(index).as_slice(), &mut frame));
                for k in 0..span.len() {
                    let cells = k * width..(k + 1) * width;
                    let squares = scaled_distance(&frame, &means[cells.clone()], &precisions[cells]);
                    shares[k] = peaks[k] - 0.5 * squares;
                }
                log_likelihood += data.weight(index) * softmax(&mut shares);
                for k in (0..span.len()).filter(|&k| shares[k] > 0.0) {
                    let gamma = shares[k] * data.weight(index);
                    occupancy[k] += gamma;
                    let sums = row_mut(&mut first, k).iter_mut().zip(row_mut(&mut second, k));
                    for ((first, second), (x, mean)) in sums.zip(frame.iter().zip(&means[k * width..])) {
                        let deviation = x - mean;
                        *first += gamma * deviation;
                        *second += gamma * deviation * deviation;
                    }
                }
            }
        });
        let (weight, rows) = data.totals();
        let moments = [self.pool.means(span).to_owned(), first, second];
        Stats::new(Layout::Diagonal, occupancy, moments, Totals { log_likelihood, weight, rows })
    }
}

#[inline(always)]
fn widen<T: Copy + Into<f64>>(row: Option<&[T]>, frame: &mut [f64]) {
    for (wide, value) in frame.iter_mut().zip(row.expect("gathered rows are contiguous")) {
        *wide = (*value).into();
    }
}

/// Σ precision × (x − mean)²
#[inline(always)]
fn scaled_distance(frame: &[f64], mean: &[f64], precisions: &[f64]) -> f64 {
    let mean = &mean[..frame.len()];
    let precisions = &precisions[..frame.len()];
    sum(frame.len(), |j| precisions[j] * (frame[j] - mean[j]).powi(2))
}

/// Turns scores into posteriors, and returns ln Σ exp(score). That is NaN if any score is.
#[inline(always)]
fn softmax(scores: &mut [f64]) -> f64 {
    let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    for score in scores.iter_mut() {
        *score = if *score - top < NEGLIGIBLE { 0.0 } else { (*score - top).exp() };
    }
    let total: f64 = scores.iter().sum();
    for share in scores.iter_mut() {
        *share /= total;
    }
    top + total.ln()
}
