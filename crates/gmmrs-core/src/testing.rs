//! Seeded models and rows for the unit tests.

use ndarray::Array2;
use rand::RngExt;

use crate::{Gmm, Layout, Stats, Structure, random_stream};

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

/// Asserts that two sets of statistics agree, to within `tolerance` of each component's occupancy.
#[track_caller]
pub fn assert_same_stats(found: &Stats, expected: &Stats, tolerance: f64) {
    let found = found.recentred(expected.centres().clone()).unwrap();
    for (k, &occupancy) in expected.occupancy().iter().enumerate() {
        let allowed = tolerance * (1.0 + occupancy);
        let mut gaps = vec![found.occupancy()[k] - occupancy];
        gaps.extend(&found.first().row(k) - &expected.first().row(k));
        gaps.extend(&found.second().row(k) - &expected.second().row(k));
        let worst = gaps.iter().find(|gap| gap.abs() > allowed);
        assert_eq!(worst, None, "component {k} is off by more than {allowed}");
    }
}
