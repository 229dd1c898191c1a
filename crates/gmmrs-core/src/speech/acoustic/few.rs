//! The E-step of one pdf on a few frames: a row at a time, and straight from the pool.
//!
//! Most pdfs of a large model get a handful of each batch's frames. Packing their parameters for
//! the kernels would then take longer than the sums do.

use std::ops::Range;

use ndarray::Array2;

use super::Pool;
use crate::stats::Totals;
use crate::{Data, Layout, Result, Stats, vectorised, with_rows};

/// ln of a posterior that adds nothing to a float64 sum of about 1.
const NEGLIGIBLE: f64 = -37.0;
/// Partial sums of a distance: one vector of the widest instruction set.
const LANES: usize = 8;

/// The statistics of contiguous rows under the Gaussians in `span`. A row without a finite score
/// makes it fail, without saying which.
pub fn accumulate(pool: &Pool, span: Range<usize>, data: Data) -> Result<Stats> {
    let width = pool.width;
    let cells = pool.cells(span.clone());
    let means = &pool.means[cells.clone()];
    let peaks: Vec<f64> = span.clone().map(|k| pool.log_peak(k)).collect();
    let mut precisions = pool.variances[cells].to_vec();

    let mut occupancy = vec![0.0; span.len()];
    let mut first = vec![0.0; means.len()];
    let mut second = vec![0.0; means.len()];
    let mut log_likelihood = 0.0;
    let mut frame = vec![0.0; width];
    let mut shares = vec![0.0; span.len()];
    vectorised!(_ => {
        for value in &mut precisions {
            *value = value.recip();
        }
        for row in 0..data.rows.count() {
            with_rows!(data.rows, rows => widen(rows.row(row).as_slice(), &mut frame));
            for k in 0..span.len() {
                let own = k * width..(k + 1) * width;
                shares[k] = peaks[k] - 0.5 * distance(&frame, &means[own.clone()], &precisions[own]);
            }
            log_likelihood += data.weight(row) * softmax(&mut shares);
            for k in 0..span.len() {
                let gamma = shares[k] * data.weight(row);
                if gamma > 0.0 {
                    let own = k * width..(k + 1) * width;
                    occupancy[k] += gamma;
                    let mean = &means[own.clone()];
                    add_moments(gamma, &frame, mean, &mut first[own.clone()], &mut second[own]);
                }
            }
        }
    });
    let matrix = |values| Array2::from_shape_vec((span.len(), width), values).expect("whole rows");
    let moments = [means.to_vec(), first, second].map(matrix);
    let (weight, rows) = data.totals();
    Stats::new(Layout::Diagonal, occupancy, moments, Totals { log_likelihood, weight, rows })
}

#[inline(always)]
fn widen<T: Copy + Into<f64>>(row: Option<&[T]>, frame: &mut [f64]) {
    for (wide, value) in frame.iter_mut().zip(row.expect("the rows are contiguous")) {
        *wide = (*value).into();
    }
}

/// Σ precision × (x − mean)²
#[inline(always)]
fn distance(frame: &[f64], mean: &[f64], precisions: &[f64]) -> f64 {
    let (frame, frame_rest) = frame.as_chunks::<LANES>();
    let (mean, mean_rest) = mean.as_chunks::<LANES>();
    let (precisions, precisions_rest) = precisions.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for ((x, mean), precision) in frame.iter().zip(mean).zip(precisions) {
        for lane in 0..LANES {
            sums[lane] += precision[lane] * (x[lane] - mean[lane]).powi(2);
        }
    }
    let mut rest = 0.0;
    for ((x, mean), precision) in frame_rest.iter().zip(mean_rest).zip(precisions_rest) {
        rest += precision * (x - mean).powi(2);
    }
    let [a, b, c, d, e, f, g, h] = sums;
    ((a + e) + (c + g)) + ((b + f) + (d + h)) + rest
}

#[inline(always)]
fn add_moments(gamma: f64, frame: &[f64], mean: &[f64], first: &mut [f64], second: &mut [f64]) {
    for ((first, second), (x, mean)) in first.iter_mut().zip(second).zip(frame.iter().zip(mean)) {
        let weighted = gamma * (x - mean);
        *first += weighted;
        *second += weighted * (x - mean);
    }
}

/// Turns scores into posteriors, and returns ln Σ exp(score). That is NaN if any score is.
#[inline(always)]
fn softmax(scores: &mut [f64]) -> f64 {
    let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut total = 0.0;
    for score in scores.iter_mut() {
        *score = if *score - top < NEGLIGIBLE { 0.0 } else { (*score - top).exp() };
        total += *score;
    }
    for share in scores.iter_mut() {
        *share /= total;
    }
    top + total.ln()
}
