//! The cheapest arithmetic that scores a model accurately.

use ndarray::{Array2, s};

use crate::Layout;
use crate::linalg::{first_where, row, sum};

/// Rounding in W x + b grows with the size of its terms, which [`amplification`] measures. These
/// limits keep a score's error near 1e-4 in float32 and 1e-7 in float64.
const SINGLE_LIMIT: f64 = 256.0;
const DOUBLE_LIMIT: f64 = 1e8;
/// The weight that delicate components may have before float64 throughout is faster.
const DELICATE_WEIGHT: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub enum Precision {
    /// Float32, except for rows near a few *delicate* components, such as those that have collapsed
    /// onto an outlier. Each is listed with the squared distance within which it needs float64.
    Single {
        delicate: Vec<(usize, f64)>,
    },
    Double,
    /// Float64, about each component's own mean.
    Uncentred,
}

impl Precision {
    /// The precision of a model, and the centre to subtract from every row.
    pub fn choose(
        layout: Layout,
        weights: &[f64],
        [means, covariances, factors]: [&Array2<f64>; 3],
        constants: &[f64],
    ) -> (Self, Vec<f64>) {
        let ((count, d), median) = (means.dim(), column_medians(means));
        let of = |k: usize, centre: &[f64]| {
            amplification(layout, row(means, k), row(covariances, k), row(factors, k), centre)
        };
        let rounded: Vec<f64> = median.iter().map(|&c| f64::from(c as f32)).collect();
        let mut delicate: Vec<_> = (0..count).map(|k| (k, of(k, &rounded))).collect();
        delicate.retain(|(_, amplification)| !(..=SINGLE_LIMIT).contains(amplification));
        let share =
            delicate.iter().map(|&(k, _)| weights[k]).sum::<f64>() / weights.iter().sum::<f64>();
        let diagonals = factors.slice(s![.., ..;layout.diagonal_step(d)]);
        let in_range = first_where(diagonals, |w| !(1e-15..=1e15).contains(&w)).is_none();
        let representable = in_range && delicate.iter().all(|&(_, a)| a < 1e15);
        if representable && share <= DELICATE_WEIGHT {
            // Further out, float32's error is under 4e-6 of the score.
            delicate
                .iter_mut()
                .for_each(|(k, a)| *a = (*a / 32.0).powi(2) + 2.0 * constants[*k].max(0.0));
            (Self::Single { delicate }, rounded)
        } else if (0..count).all(|k| of(k, &median) <= DOUBLE_LIMIT) {
            (Self::Double, median)
        } else {
            (Self::Uncentred, vec![0.0; d])
        }
    }
}

/// A median, unlike a mean, is not dragged away from the data by one outlying component.
fn column_medians(means: &Array2<f64>) -> Vec<f64> {
    let step = means.nrows().div_ceil(31);
    let median = |column: ndarray::ArrayView1<f64>| {
        let mut values: Vec<f64> = column.iter().step_by(step).copied().collect();
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    means.columns().into_iter().map(median).collect()
}

/// The root sum of squares of the terms of W (x − centre), for a typical row of one component.
fn amplification(
    layout: Layout,
    mean: &[f64],
    covariance: &[f64],
    factor: &[f64],
    centre: &[f64],
) -> f64 {
    let (d, centre) = (mean.len(), &centre[..mean.len()]);
    let term =
        |w: f64, j: usize, variance: f64| (w * (mean[j] - centre[j])).powi(2) + w * variance * w;
    match layout {
        Layout::Diagonal => {
            let (factor, variances) = (&factor[..d], &covariance[..d]);
            sum(d, |j| term(factor[j], j, variances[j]))
        }
        Layout::Full => (0..d)
            .map(|i| sum(i + 1, |j| term(factor[i * d + j], j, covariance[j * (d + 1)])))
            .sum(),
    }
    .sqrt()
}
