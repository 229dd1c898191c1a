//! The covariance step keeps its structure and its floor, and finds the minimum.

use gmmrs_core::linalg::{self, row};
use gmmrs_core::model::{CovarianceStep, FittedCovariances};
use gmmrs_core::{Gmm, Layout, Structure, random_stream};
use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;

const K: usize = 4;
const D: usize = 5;
const COUNTS: [f64; K] = [40.0, 7.0, 19.0, 3.0];
const PLAIN: [f64; D] = [1.0; D];

/// The covariances of `COUNTS` rows each, so that the last is singular, with columns in `units`.
fn targets(layout: Layout, seed: u64, units: [f64; D]) -> Array2<f64> {
    let mut random = random_stream(seed, 0);
    let mut normal = || random.sample::<f64, _>(StandardNormal);
    let target = |count: f64| {
        let scale = normal().exp();
        let loadings: Vec<f64> = (0..D).map(|_| normal()).collect();
        let mut target = vec![0.0; layout.size(D)];
        for _ in 0..count as usize {
            let factor = normal();
            let x: Vec<f64> =
                (0..D).map(|j| scale * units[j] * (normal() + factor * loadings[j])).collect();
            layout.add_outer(&mut target, 1.0 / count, &x, &x);
        }
        target
    };
    linalg::stack(COUNTS.map(target), layout.size(D))
}

fn as_full(covariance: &[f64]) -> Vec<f64> {
    if covariance.len() == D { Layout::Full.uncorrelated(covariance) } else { covariance.to_vec() }
}

/// The mean over rows of ln det Σ + tr Σ⁻¹ S.
fn loss(covariances: &Array2<f64>, targets: &Array2<f64>) -> f64 {
    let mut total = 0.0;
    for k in 0..K {
        let covariance = as_full(row(covariances, k));
        let target = as_full(row(targets, k));
        let whitening = linalg::invert_lower(&linalg::cholesky(&covariance, D).unwrap(), D);
        total += COUNTS[k] * Layout::Full.log_determinant(&covariance, D).unwrap();
        for w in whitening.chunks(D) {
            total += COUNTS[k] * linalg::sum(D * D, |i| w[i / D] * target[i] * w[i % D]);
        }
    }
    total / COUNTS.iter().sum::<f64>()
}

fn build(structure: &Structure, covariances: &Array2<f64>) -> gmmrs_core::Result<Gmm> {
    Gmm::new(structure.clone(), COUNTS.to_vec(), Array2::zeros((K, D)), covariances.clone())
}

fn assert_valid(structure: &Structure, fitted: &FittedCovariances, floor: &[f64]) {
    if let Err(error) = build(structure, &fitted.covariances) {
        panic!("{}: {error}", structure.name());
    }
    for k in 0..K {
        let mut excess = as_full(row(&fitted.covariances, k));
        for j in 0..D {
            excess[j * (D + 1)] -= (1.0 - 1e-6) * floor[j];
        }
        assert!(linalg::cholesky(&excess, D).is_some(), "{} is too low", structure.name());
    }
}

fn above<'a>(structure: &'a Structure, floor: &'a [f64]) -> CovarianceStep<'a> {
    CovarianceStep { floor: Some(floor), ..CovarianceStep::onto(structure) }
}

#[test]
fn every_step_keeps_the_structure_and_the_floor_and_improves_on_its_start() {
    let wild = [1e-6, 1.0, 1e5, 1e-3, 30.0];
    let cases = [
        (PLAIN, [1e-3; D]),
        (PLAIN, [1e-3, 2.0, 1e-3, 0.3, 1e-3]),
        (PLAIN, [50.0; D]),
        ([1.0, 1.0, 0.0, 1.0, 1.0], [1e-4, 1e-4, 0.1, 1e-4, 1e-4]),
        (wild, wild.map(|unit| 1e-3 * unit * unit)),
    ];
    for structure in Structure::geometric() {
        for (units, floor) in &cases {
            for seed in 0..10 {
                let first = targets(structure.layout(), seed, *units);
                let step = above(&structure, floor);
                let start = step.fit(first.clone(), &COUNTS).unwrap();
                assert_valid(&structure, &start, floor);
                let moved = first * 0.9 + targets(structure.layout(), seed + 100, *units) * 0.1;
                let warm = CovarianceStep { previous: Some(&start.covariances), ..step };
                let next = warm.fit(moved.clone(), &COUNTS).unwrap();
                assert_valid(&structure, &next, floor);
                let gain = loss(&start.covariances, &moved) - loss(&next.covariances, &moved);
                assert!(gain > -1e-8, "{} lost {gain} on {units:?}", structure.name());
            }
        }
    }
}

#[test]
fn a_structure_fits_at_least_as_well_as_those_within_it() {
    let floor = [1e-2, 0.5, 1e-2, 0.1, 1e-2];
    let chains = [
        ["EII", "EEI", "VEI", "VVI"],
        ["EII", "VII", "VEI", "VEE"],
        ["EEI", "EVI", "EVV", "VVV"],
        ["EEI", "EEE", "VEE", "VVV"],
        ["EEI", "EEE", "EVV", "VVV"],
    ];
    for seed in 0..10 {
        let full = targets(Layout::Full, seed, PLAIN);
        let best = |code| {
            let structure = Structure::parse(code, None).unwrap();
            let own = targets(structure.layout(), seed, PLAIN);
            loss(&above(&structure, &floor).fit(own, &COUNTS).unwrap().covariances, &full)
        };
        for chain in chains {
            let losses = chain.map(best);
            assert!(losses.is_sorted_by(|a, b| a + 1e-7 >= *b), "{chain:?}: {losses:?}");
        }
    }
}

#[test]
fn a_constant_column_rests_on_its_floor_and_leaves_the_others_alone() {
    let floor = [1e-4, 1e-4, 1e-5, 1e-4, 1e-4];
    for code in ["EEI", "EVI", "VVI", "EEE", "EVE", "VVE", "EEV", "EVV", "VVV"] {
        let structure = Structure::parse(code, None).unwrap();
        let layout = structure.layout();
        let targets = targets(layout, 1, [1.0, 1.0, 0.0, 1.0, 1.0]);
        let fitted = above(&structure, &floor).fit(targets, &COUNTS).unwrap();
        for k in 0..K - 1 {
            let variance = layout.variances(row(&fitted.covariances, k), D).nth(2).unwrap();
            assert!((variance / floor[2] - 1.0).abs() < 1e-6, "{code}: {variance}");
            assert_eq!(fitted.raised[k], 1, "{code}");
        }
    }
}

#[test]
fn frozen_components_keep_every_bit_and_empty_ones_hold_nobody_back() {
    let floor = [1e-2; D];
    for structure in Structure::geometric() {
        let name = structure.name();
        let step = above(&structure, &floor);
        let start = step.fit(targets(structure.layout(), 1, PLAIN), &COUNTS).unwrap().covariances;
        let moved = targets(structure.layout(), 2, PLAIN);
        let warm = CovarianceStep { previous: Some(&start), ..step };

        let next = CovarianceStep { frozen: &[1], ..warm }.fit(moved.clone(), &COUNTS).unwrap();
        assert_valid(&structure, &next, &floor);
        assert_eq!(next.covariances.row(1), start.row(1), "{name}");
        let gain = loss(&start, &moved) - loss(&next.covariances, &moved);
        assert!(if structure.is_tied() { gain == 0.0 } else { gain > 0.0 }, "{name}: {gain}");

        let next = warm.fit(moved, &[40.0, 0.0, 19.0, 3.0]).unwrap();
        assert_valid(&structure, &next, &floor);
        assert_ne!(next.covariances.row(0), start.row(0), "{name}");
    }
}

#[test]
fn a_model_refuses_covariances_of_a_wider_structure() {
    for structure in Structure::geometric() {
        let widest = match structure.layout() {
            Layout::Diagonal => Structure::Diagonal,
            Layout::Full => Structure::Full,
        };
        let free = above(&widest, &[0.1; D]).fit(targets(widest.layout(), 3, PLAIN), &COUNTS);
        let built = build(&structure, &free.unwrap().covariances);
        assert_eq!(built.is_ok(), structure == widest, "{}", structure.name());
    }
}

#[test]
fn parameters_are_counted_as_in_mclust() {
    let counts: Vec<usize> = Structure::geometric().iter().map(|s| s.parameters(3, 4)).collect();
    assert_eq!(counts, [15, 17, 18, 20, 24, 26, 24, 26, 30, 32, 36, 38, 42, 44]);
}

#[test]
fn each_component_may_have_its_own_floor_and_spheres_take_its_largest_entry() {
    let floors: Vec<f64> = (0..K * D).map(|i| (i + 1) as f64).collect();
    let fitted = above(&Structure::Spherical, &floors).fit(Array2::ones((K, D)), &COUNTS).unwrap();
    assert_eq!(fitted.covariances, Array2::from_shape_fn((K, D), |(k, _)| (D * (k + 1)) as f64));
}
