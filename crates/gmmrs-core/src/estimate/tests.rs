//! Properties of the update, for every structure.

use ndarray::Array2;

use super::{Floors, UpdateRule};
use crate::testing::{draw, random_model};
use crate::{Data, Gmm, Layout, Rows, Structure, linalg};

const D: usize = 4;

fn every_structure() -> Vec<Structure> {
    let blocks = [Structure::BlockDiagonal(vec![1, 3]), Structure::BlockwiseDiagonal(vec![2, 2])];
    Structure::geometric().into_iter().chain(blocks).collect()
}

/// The update of a model of this structure, on rows that have two equal columns and a constant one.
fn updated(structure: &Structure, floors: Floors) -> Gmm {
    let truth = random_model(Layout::Full, 5, D, 3.0);
    let mut x = draw(&truth, 300);
    for mut row in x.rows_mut() {
        row[2] = row[0];
        row[3] = 1.0;
    }
    let model = truth.with_structure(structure).unwrap();
    let stats = model.accumulate(Data::from(Rows::from(x.view())), None).unwrap();
    let (next, _) = UpdateRule { floors, ..UpdateRule::default() }.apply(&model, &stats).unwrap();
    // This checks the structure, which an update takes on trust.
    let weights = next.weights().to_vec();
    Gmm::new(structure.clone(), weights, next.means().clone(), next.covariances().clone()).unwrap()
}

fn least_eigenvalue(model: &Gmm) -> f64 {
    let least = |k| match model.layout() {
        Layout::Diagonal => model.covariance(k).iter().copied().fold(f64::INFINITY, f64::min),
        Layout::Full => linalg::eigen(model.covariance(k), D).unwrap().0[0],
    };
    (0..model.n_components()).map(least).fold(f64::INFINITY, f64::min)
}

#[test]
fn an_eigenvalue_floor_holds_after_projection_and_is_met() {
    const FLOOR: f64 = 2.0;
    for structure in every_structure() {
        let free = least_eigenvalue(&updated(&structure, Floors::default()));
        assert!(0.0 < free && free < FLOOR, "{structure:?} has {free} without the floor");
        let floors = Floors { eigenvalue: Some(FLOOR), ..Floors::default() };
        let least = least_eigenvalue(&updated(&structure, floors));
        assert!((least / FLOOR - 1.0).abs() < 1e-6, "{structure:?} has {least}");
    }
}

#[test]
fn the_floor_of_each_column_holds_after_projection() {
    let least = [0.1, 3.0, 0.2, 0.5];
    for structure in every_structure() {
        let model =
            updated(&structure, Floors { variance: Some(least.to_vec()), ..Floors::default() });
        let step = model.layout().diagonal_step(D);
        let ratios =
            Array2::from_shape_fn((5, D), |(k, j)| model.covariance(k)[j * step] / least[j]);
        assert!(ratios.iter().all(|&ratio| ratio > 1.0 - 1e-9), "{structure:?} has {ratios}");
    }
}

#[test]
fn weights_sum_to_one_above_their_floor() {
    let free = updated(&Structure::Full, Floors::default());
    assert!(free.weights().iter().any(|&weight| weight < 0.19));
    let floored = updated(&Structure::Full, Floors { weight: Some(0.19), ..Floors::default() });
    assert!(floored.weights().iter().all(|&weight| weight >= 0.19));
    assert!((floored.weights().iter().sum::<f64>() - 1.0).abs() < 1e-15);
}
