//! Each route against the formulas, and the plan's choice among them.

use ndarray::Array2;

use super::strips::StripKernel;
use super::{Need, Plan, Ranking, Route, Scorer};
use crate::base::pieces::cut;
use crate::kernel::precision::Precision;
use crate::kernel::scores::Scores;
use crate::simd::STRIP;
use crate::testing::{draw, joint, random_model};
use crate::{Gmm, Layout, Real, Rows, Structure};

/// Checks the sums, the best components and the ranks that a route gives, and returns the share of
/// all scores that it skipped.
fn check_route<T: Real>(model: &Gmm, rows: Rows, route: fn(Need) -> Route, tolerance: f64) -> f64 {
    let expected = joint(model, rows);
    let scorer = |need| Scorer::<T>::on_route(model.gaussians(), rows, route(need));
    let close = |found: f64, exact: f64| (found - exact).abs() <= tolerance * (100.0 + exact.abs());
    let n = if model.layout() == Layout::Full { 1 } else { 5 };
    let mut kept = 0;
    for strip in cut(0..rows.count(), STRIP) {
        let mut summing = scorer(Need::sum::<T>());
        kept += match summing.score(strip.clone()).unwrap() {
            Scores::Lists(lists) => lists.entries(),
            Scores::Table(table) => {
                let lanes = table.values().iter().flat_map(|scores| &scores[..strip.len()]);
                lanes.filter(|score| score.is_finite()).count()
            }
        };
        let totals = summing.score(strip.clone()).unwrap().normalise().log_likelihoods;
        let mut scoring = scorer(Need::log_likelihood::<T>());
        let alone = scoring.score(strip.clone()).unwrap().log_likelihoods();
        let mut best = vec![0; strip.len()];
        scorer(Need::best(1)).score(strip.clone()).unwrap().best(&mut best);
        let mut ranked = vec![0; strip.len() * n];
        Ranking::new(n, None)
            .rank(scorer(Need::best(n)).score(strip.clone()).unwrap(), &mut ranked);
        for (lane, row) in strip.enumerate() {
            let mut sorted = expected.row(row).to_vec();
            sorted.sort_by(|a, b| b.total_cmp(a));
            let total =
                sorted[0] + sorted.iter().map(|score| (score - sorted[0]).exp()).sum::<f64>().ln();
            assert!(close(totals[lane].wide(), total), "{} is not {total}", totals[lane]);
            assert!(close(alone[lane].wide(), total), "{} is not {total}", alone[lane]);
            assert!(close(expected[[row, best[lane] as usize]], sorted[0]));
            for (&k, &score) in ranked[lane * n..][..n].iter().zip(&sorted) {
                assert!(close(expected[[row, k as usize]], score));
            }
        }
    }
    1.0 - kept as f64 / expected.len() as f64
}

/// The least share of scores that the route skips, in either precision.
fn check_both(model: &Gmm, rows: usize, route: fn(Need) -> Route) -> f64 {
    let wide = draw(model, rows);
    let narrow = wide.mapv(|x| x as f32);
    let single = check_route::<f32>(model, narrow.view().into(), route, 1e-6);
    let double = check_route::<f64>(model, wide.view().into(), route, 1e-12);
    single.min(double)
}

#[test]
fn the_dense_routes_give_every_score() {
    for layout in [Layout::Diagonal, Layout::Full] {
        for (rows, k, d) in [(1, 5, 1), (17, 70, 3), (33, 7, 17), (65, 9, 70), (113, 6, 131)] {
            let model = random_model(layout, k, d, 1.0);
            assert_eq!(check_both(&model, rows, |_| Route::Strips), 0.0);
            assert_eq!(check_both(&model, rows, |_| Route::Rows), 0.0);
        }
    }
}

#[test]
fn rows_are_whitened_once_where_the_covariances_allow_it() {
    for (structure, is_shared) in
        [("tied", true), ("VEE", true), ("spherical", true), ("full", false)]
    {
        let structure = Structure::parse(structure, None).unwrap();
        let model = random_model(Layout::Full, 7, 9, 2.0).with_structure(&structure).unwrap();
        let kernel = model.gaussians().strip_kernel::<f32>();
        assert_eq!(matches!(kernel, StripKernel::Shared { .. }), is_shared, "{structure:?}");
        assert_eq!(check_both(&model, 70, |_| Route::Strips), 0.0);
    }
}

#[test]
fn the_screen_skips_most_scores_and_changes_no_result() {
    for (rows, k, d, spread) in [(67, 401, 39, 2.0), (130, 97, 7, 14.0), (15, 64, 100, 1.2)] {
        let model = random_model(Layout::Diagonal, k, d, spread);
        assert!(check_both(&model, rows, Route::Screen) > 0.5);
    }
}

#[test]
fn the_sieve_drops_most_pairs_and_changes_no_result() {
    for (rows, k, d, spread) in [(67, 40, 63, 2.0), (130, 9, 17, 6.0), (15, 12, 130, 1.2)] {
        let model = random_model(Layout::Full, k, d, spread);
        assert!(check_both(&model, rows, Route::Sieve) > 0.5);
    }
}

#[test]
fn short_cuts_are_right_where_they_save_nothing() {
    check_both(&random_model(Layout::Diagonal, 50, 20, 0.2), 70, Route::Screen);
    check_both(&random_model(Layout::Full, 10, 40, 0.1), 70, Route::Sieve);
}

/// Each twin's estimate errs the same way, and together they outweigh the best component.
#[test]
fn the_errors_of_many_estimates_do_not_add_up() {
    let base = random_model(Layout::Diagonal, 2, 30, 0.01);
    let mut components = vec![base.component(0); 20_000];
    components[0].weight *= 10f64.exp();
    components[0].covariance[0] *= 1.01;
    let model = Gmm::from_components(Structure::Diagonal, &components).unwrap();
    let x = draw(&model, 5).mapv(|x| x as f32);
    check_route::<f32>(&model, x.view().into(), Route::Screen, 3e-6);
}

/// The model with component 0 shrunk and then everything scaled.
fn distorted(model: &Gmm, shrink: f64, means: f64) -> Gmm {
    let mut covariances = model.covariances().clone();
    covariances.row_mut(0).mapv_inplace(|entry| entry * shrink);
    Gmm::new(
        model.structure().clone(),
        model.weights().to_vec(),
        model.means() * means,
        covariances,
    )
    .unwrap()
}

#[test]
fn every_route_mends_a_collapsed_component() {
    for (layout, short_cut) in
        [(Layout::Diagonal, Route::Screen as fn(_) -> _), (Layout::Full, Route::Sieve)]
    {
        let model = distorted(&random_model(layout, 30, 24, 4.0), 1e-8, 1.0);
        assert_eq!(model.gaussians().delicate::<f32>().len(), 1);
        for route in [short_cut, |_| Route::Strips, |_| Route::Rows] {
            check_both(&model, 200, route);
        }
    }
}

#[test]
fn precision_follows_the_spread_of_the_means() {
    let model = random_model(Layout::Diagonal, 9, 5, 1.0);
    let plain = Precision::Single { delicate: Vec::new(), cancelling: None };
    for (scale, precision) in [(1.0, plain), (1e5, Precision::Double), (1e12, Precision::Uncentred)]
    {
        let model = distorted(&model, 1.0, scale);
        assert_eq!(*model.gaussians().precision(), precision);
        check_route::<f64>(&model, draw(&model, 70).view().into(), |_| Route::Strips, 1e-10);
    }
}

#[test]
fn the_plan_takes_a_short_cut_only_where_it_pays() {
    let route = |layout, k, spread, rows| {
        let model = random_model(layout, k, 48, spread);
        let x = draw(&model, rows).mapv(|x| x as f32);
        Plan::new::<f32>(model.gaussians(), x.view().into(), Need::sum::<f32>()).route
    };
    assert!(matches!(route(Layout::Diagonal, 500, 3.0, 3), Route::Rows));
    assert!(matches!(route(Layout::Diagonal, 500, 3.0, 100), Route::Strips));
    assert!(matches!(route(Layout::Diagonal, 500, 0.1, 3000), Route::Strips));
    let screened = matches!(route(Layout::Diagonal, 500, 3.0, 3000), Route::Screen(_));
    assert_eq!(screened, cfg!(target_arch = "x86_64"));
    assert!(matches!(route(Layout::Full, 40, 0.1, 3000), Route::Strips));
    assert!(matches!(route(Layout::Full, 40, 3.0, 3000), Route::Sieve(_)));
}

/// Scores near zero are differences of numbers as large as the width.
#[test]
fn float32_keeps_its_bound_on_wide_rows() {
    let cases = [
        (768, 0.036, 2.2),
        (4096, 0.242, 1.0),
        (9000, 0.1, 1.664),
        (3000, 5.0, 1.0),
        (40, 1e-12, 7.31),
    ];
    for (layout, (d, deviation, reach)) in [Layout::Diagonal, Layout::Full]
        .into_iter()
        .flat_map(|layout| cases.map(|case| (layout, case)))
    {
        if layout == Layout::Full && d > 1000 {
            continue;
        }
        let unit = random_model(Layout::Diagonal, 1, d, 1.0);
        let covariance = layout.uncorrelated(&vec![deviation * deviation; d]);
        let covariances = Array2::from_shape_vec((1, covariance.len()), covariance).unwrap();
        let structure = if layout == Layout::Full { Structure::Full } else { Structure::Diagonal };
        let model = Gmm::new(structure, vec![1.0], unit.means() * deviation, covariances).unwrap();
        let mut x = (draw(&model, 80) - model.means()) * reach + model.means();
        // Every column of this row rounds the same way.
        x.row_mut(0).assign(&(&model.means().row(0) + reach * deviation));
        let x = x.mapv(|x| x as f32);
        let expected = joint(&model, x.view().into());
        for rows in [2, 80] {
            let mut found = vec![0f32; rows];
            model.log_likelihood(Rows::from(x.view()).slice(0..rows), &mut found).unwrap();
            for (&found, exact) in found.iter().zip(&expected) {
                assert!(
                    (f64::from(found) - exact).abs() <= 1e-3 + 1e-5 * exact.abs(),
                    "{d}: {found} is not {exact}"
                );
            }
        }
    }
}
