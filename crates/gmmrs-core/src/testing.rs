//! Seeded models and rows for the unit tests.

use ndarray::Array2;
use rand::RngExt;

use crate::linalg::{add_scaled, row_mut};
use crate::stats::Totals;
use crate::{Data, Gmm, Layout, Rows, Stats, Structure, random_stream};

/// A model with means in ±`spread`, variances near 1, and correlations if it is full.
pub fn random_model(layout: Layout, k: usize, d: usize, spread: f64) -> Gmm {
    let mut random = random_stream(k as u64, d);
    let means = Array2::from_shape_simple_fn((k, d), || random.random_range(-spread..=spread));
    let mut covariances = Vec::new();
    for _ in 0..k {
        let variances: Vec<f64> = (0..d).map(|_| random.random_range(0.5..1.5)).collect();
        let tilt: Vec<f64> = (0..d).map(|_| random.random_range(-0.5..0.5)).collect();
        let mut covariance = layout.uncorrelated(&variances);
        layout.add_outer(&mut covariance, 1.0, &tilt, &tilt);
        covariances.push(covariance);
    }
    let structure = if layout == Layout::Full { Structure::Full } else { Structure::Diagonal };
    let covariances = crate::linalg::stack(covariances, layout.size(d));
    Gmm::new(structure, vec![1.0 / k as f64; k], means, covariances).unwrap()
}

/// `count` rows drawn from the model.
pub fn draw(model: &Gmm, count: usize) -> Array2<f64> {
    let mut rows = Array2::zeros((count, model.n_features()));
    model.sample(0, rows.as_slice_mut().unwrap(), &mut vec![0; count]).unwrap();
    rows
}

/// ln w N(x | μ, Σ) of each row and component, by forward substitution.
pub fn joint(model: &Gmm, rows: Rows) -> Array2<f64> {
    let layout = model.layout();
    let (count, d) = model.means().dim();
    let mut scores = Array2::zeros((rows.count(), count));
    for k in 0..count {
        let lower = layout.cholesky(model.covariance(k), d).unwrap();
        for row in 0..rows.count() {
            let mut y = crate::linalg::difference(&rows.row(row), model.mean(k));
            let mut score = model.weights()[k].ln();
            for (i, root) in layout.variances(&lower, d).enumerate() {
                if layout == Layout::Full {
                    y[i] -= (0..i).map(|j| lower[i * d + j] * y[j]).sum::<f64>();
                }
                y[i] /= root;
                score -= 0.5 * (y[i] * y[i] + std::f64::consts::TAU.ln()) + root.ln();
            }
            scores[[row, k]] = score;
        }
    }
    scores
}

/// The moments about the model's means, a row at a time.
pub fn plain_stats(model: &Gmm, data: Data) -> Stats {
    let layout = model.layout();
    let (count, d) = model.means().dim();
    let mut occupancy = vec![0.0; count];
    let mut first = Array2::zeros((count, d));
    let mut second = Array2::zeros((count, layout.size(d)));
    for (row, densities) in joint(model, data.rows).exp().rows().into_iter().enumerate() {
        for k in 0..count {
            let gamma = data.weight(row) * densities[k] / densities.sum();
            let gap = crate::linalg::difference(&data.rows.row(row), model.mean(k));
            occupancy[k] += gamma;
            add_scaled(row_mut(&mut first, k), gamma, &gap);
            layout.add_outer(row_mut(&mut second, k), gamma, &gap, &gap);
        }
    }
    Stats::new(layout, occupancy, [model.means().clone(), first, second], Totals::default())
        .unwrap()
}

/// Asserts that two sets of statistics agree, to within `tolerance` of each component's occupancy.
#[track_caller]
pub fn assert_same_stats(found: &Stats, expected: &Stats, tolerance: f64) {
    let found = found.recentred(expected.centres().clone()).unwrap();
    for (k, &occupancy) in expected.occupancy().iter().enumerate() {
        let allowed = tolerance * (1.0 + occupancy);
        let mut gaps = vec![found.occupancy()[k] - occupancy];
        gaps.extend(&found.first().row(k) - &expected.first().row(k));
        gaps.extend(&found.second().row(k) - &expected.second().row(k));
        let worst = gaps.iter().find(|gap| gap.is_nan() || gap.abs() > allowed);
        assert_eq!(worst, None, "component {k} is off by more than {allowed}");
    }
}
