//! The two sides of the dot products that the [parent module](super) describes.

use std::ops::Range;

use super::Verifier;
use crate::base::pairs::Pair;
use crate::linalg::{row, sum};
use crate::simd::softmax::log_sum_exp;
use crate::simd::{Buffer, padded, zeros};
use crate::speech::utterances::on_range;
use crate::{Gmm, Layout, Real, Result, Rows, Selection, ensure, vectorised, with_rows};

/// The largest δ·δ, which keeps every product finite in float32.
const FARTHEST: f64 = 1e30;

/// The values kept for one set of terms: D + 2, padded with zeros to whole vectors.
pub fn stride<T>(ubm: &Gmm) -> usize {
    padded::<T>(ubm.n_features() + 2)
}

/// Sets `out` to W_k (point − μ_k), and returns its squared length.
#[inline(always)]
fn whiten(ubm: &Gmm, k: usize, point: &[f64], out: &mut [f64]) -> f64 {
    let d = point.len();
    let factor = row(&ubm.gaussians().factors, k);
    let mean = &ubm.mean(k)[..d];
    let out = &mut out[..d];
    match ubm.layout() {
        Layout::Diagonal => {
            let factor = &factor[..d];
            for j in 0..d {
                out[j] = (point[j] - mean[j]) * factor[j];
            }
        }
        Layout::Full => {
            for j in 0..d {
                out[j] = point[j] - mean[j];
            }
            // The factor is lower triangular, so from the bottom up nothing needed is overwritten.
            for i in (0..d).rev() {
                let weights = &factor[i * d..][..=i];
                let deviation = &out[..=i];
                out[i] = sum(i + 1, |j| weights[j] * deviation[j]);
            }
        }
    }
    sum(d, |j| out[j] * out[j])
}

impl Verifier {
    /// Calls `visit` with each component and the D + 2 terms of `speaker` for it.
    #[inline(always)]
    pub(super) fn speaker_terms(&self, speaker: usize, mut visit: impl FnMut(usize, &[f64])) {
        let d = self.ubm.n_features();
        let weights = self.weights_of(speaker);
        let mut terms = vec![1.0; d + 2];
        vectorised!(_ => for (k, mean) in self.means_of(speaker).chunks_exact(d).enumerate() {
            let background = self.ubm.weights()[k];
            let log_ratio = if background > 0.0 { weights[k].ln() - background.ln() } else { 0.0 };
            terms[d] = log_ratio - whiten(&self.ubm, k, mean, &mut terms);
            visit(k, &terms);
        });
    }

    pub(super) fn check_speaker(&self, speaker: usize) -> Result<()> {
        for (&own, &background) in self.weights_of(speaker).iter().zip(self.ubm.weights()) {
            let usable = if background > 0.0 { own > 0.0 && own.is_finite() } else { own == 0.0 };
            ensure!(
                usable,
                "the weights of speaker {speaker} must be finite, and positive just where the UBM's are"
            );
        }
        let d = self.ubm.n_features();
        let mut near = true;
        self.speaker_terms(speaker, |_, terms| near &= -terms[d] <= FARTHEST);
        ensure!(
            near,
            "the means of speaker {speaker} are not finite, or absurdly far from the UBM's"
        );
        Ok(())
    }
}

/// The terms of some consecutive frames, for the same number of components each.
pub struct FrameTerms<T> {
    /// By frame, whose rows count from the first of these frames.
    pub pairs: Vec<Pair>,
    /// [`stride`] values for each pair.
    pub values: Buffer<T>,
}

impl<T: Real> FrameTerms<T> {
    /// The terms of the `frames` among `rows`.
    pub fn new(ubm: &Gmm, rows: Rows, frames: Range<usize>, top: usize) -> Result<Self> {
        on_range(rows, frames, |rows| {
            let pairs = best_pairs(ubm, rows, top)?;
            let mut terms = Self { values: zeros(pairs.len() * stride::<T>(ubm)), pairs };
            let scores = terms.whiten_rows(ubm, rows, top)?;
            terms.set_log_posteriors(ubm, &scores, top);
            Ok(terms)
        })
    }

    /// Sets all terms but the last, and returns the UBM's score of each pair.
    fn whiten_rows(&mut self, ubm: &Gmm, rows: Rows, top: usize) -> Result<Vec<f64>> {
        let d = ubm.n_features();
        let constants = &ubm.gaussians().constants;
        let mut frame = vec![0.0; d];
        let mut whitened = vec![0.0; d];
        let mut scores = Vec::with_capacity(self.pairs.len());
        let entries = self.pairs.iter().zip(self.values.chunks_exact_mut(stride::<T>(ubm)));
        vectorised!(_ => {
            for (position, (pair, terms)) in entries.enumerate() {
                let index = pair.row as usize;
                let k = pair.component as usize;
                if position == index * top {
                    with_rows!(rows, view => for j in 0..d {
                        frame[j] = view[[index, j]].wide();
                    });
                }
                let distance = whiten(ubm, k, &frame, &mut whitened);
                if !T::of(distance).is_finite() {
                    return Err(rows.blame(index, T::NAME));
                }
                for (term, y) in terms.iter_mut().zip(&whitened) {
                    *term = T::of(2.0 * y);
                }
                terms[d] = T::one();
                scores.push(constants[k] - distance);
            }
            Ok(scores)
        })
    }

    fn set_log_posteriors(&mut self, ubm: &Gmm, scores: &[f64], top: usize) {
        let totals: Vec<f64> = scores.chunks(top).map(log_sum_exp).collect();
        // A weight of zero must not bring an infinity into the sums.
        let least = T::min_value().wide() / 4.0;
        let last = ubm.n_features() + 1;
        let entries = self.pairs.iter().zip(self.values.chunks_exact_mut(stride::<T>(ubm)));
        for ((pair, terms), score) in entries.zip(scores) {
            terms[last] = T::of((score - totals[pair.row as usize]).max(least));
        }
    }
}

fn best_pairs(ubm: &Gmm, rows: Rows, top: usize) -> Result<Vec<Pair>> {
    let k = ubm.n_components();
    let mut best: Vec<i64> = (0..top as i64).cycle().take(rows.count() * top).collect();
    if top < k {
        ubm.top_components(rows, top, &mut best)?;
    }
    let mut pairs = Vec::with_capacity(best.len());
    Selection::uniform(&best, top)?.pairs(0..rows.count(), (k, "component"), &mut pairs)?;
    Ok(pairs)
}
