//! Coordinates for k-means, none of which depends on the columns' units.
//!
//! They are float32, which also rounds away what a change of units does to the last bits, so that
//! equal distances on a grid stay equal.

use ndarray::{Array1, Array2, Axis, s};

use super::Scales;
use crate::{Data, Real, Rows, linalg, with_rows};

/// Keeps squared distances within float32.
const FARTHEST: f64 = 1e15;
/// Directions with less than this share of a column's variance are not whitened further.
const RIDGE: f64 = 1e-6;

/// Each column from its centre, in its unit.
pub fn standardised(rows: Rows, scales: &Scales) -> Array2<f32> {
    let inverse_units: Vec<f64> = scales.units.iter().map(|unit| unit.recip()).collect();
    let mut points = Array2::zeros((rows.count(), rows.width()));
    with_rows!(rows, view => {
        for (mut point, row) in points.rows_mut().into_iter().zip(view.rows()) {
            let columns = scales.centres.iter().zip(&inverse_units);
            for ((slot, value), (centre, inverse)) in point.iter_mut().zip(row).zip(columns) {
                *slot = ((value.wide() - centre) * inverse).clamp(-FARTHEST, FARTHEST) as f32;
            }
        }
    });
    points
}

/// Whitened rows, in the `count` directions along which they have the lightest tails.
///
/// Clusters side by side have light tails across them, however they are tilted (Peña and Prieto,
/// 2001). These are the eigenvectors of the fourth moments, E |z|² z zᵀ.
pub fn flattest(data: Data, scales: &Scales, count: usize) -> Option<Array2<f32>> {
    let d = scales.n_features();
    let (total, _) = data.totals();
    let shares = Array1::from_shape_fn(data.rows.count(), |row| data.weight(row) / total);
    let mut points = standardised(data.rows, scales).mapv(f64::from);
    points -= &shares.dot(&points);

    let mut covariance = second_moments(&points, &shares);
    for variance in covariance.diag_mut() {
        *variance += RIDGE * variance.max(RIDGE);
    }
    let whitening = linalg::invert_lower(&linalg::cholesky(covariance.as_slice()?, d)?, d);
    let whitening = linalg::stack(whitening.chunks(d), d);
    let whitened = linalg::product(points.view(), whitening.t());

    let squared_lengths = whitened.map_axis(Axis(1), |point| point.dot(&point));
    let fourth_moments = second_moments(&whitened, &(shares * squared_lengths));
    let (values, directions) = linalg::eigen(fourth_moments.as_slice()?, d)?;
    let directions = linalg::stack(directions.chunks(d), d);
    // A direction with any spread has at least 1, and one without is of no use.
    let first = values.partition_point(|&value| value < 0.5).min(d - 1);
    let chosen = directions.slice(s![first..d.min(first + count), ..]);
    Some(linalg::product(whitened.view(), chosen.t()).mapv(|value| value as f32))
}

/// Σ weight × x xᵀ
fn second_moments(points: &Array2<f64>, weights: &Array1<f64>) -> Array2<f64> {
    let weighted = points * &weights.view().insert_axis(Axis(1));
    linalg::product(weighted.t(), points.view())
}
