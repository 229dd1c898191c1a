//! Both ways of summing against the formulas.

use super::{Accumulator, Moments, Summing};
use crate::base::pieces::cut;
use crate::kernel::{Route, Scorer};
use crate::simd::STRIP;
use crate::stats::Totals;
use crate::testing::{assert_same_stats, draw, plain_stats, random_model};
use crate::{Data, Gmm, Layout, Real, Stats};

const LISTED: Summing = Summing { crowded: u32::MAX, surplus: 0 };
const WHOLE: Summing = Summing { crowded: 1, surplus: 0 };

/// The statistics of one block, and how many shares were summed as listed rows.
fn summed<A: Real>(model: &Gmm, data: Data, route: Route, summing: Summing) -> (Stats, usize) {
    let (k, d) = model.means().dim();
    let centres = model.means().mapv(A::of);
    let mut accumulator = Accumulator::new(data.rows, model.layout(), centres.as_slice().unwrap());
    accumulator.summing = summing;
    let mut scorer = Scorer::<f64>::on_route(model.gaussians(), data.rows, route);
    accumulator.start_block((0..data.rows.count()).into(), k);
    for strip in cut(0..data.rows.count(), STRIP) {
        accumulator.add(data, strip.start, scorer.score(strip).unwrap().normalise());
    }
    let listed = accumulator.listed();
    let mut sparse = Moments::sparse(model.layout(), k, d);
    accumulator.finish_block((0..k).into(), &mut sparse);
    let mut moments = Moments::zeros(model.layout(), k, d);
    moments.add(&sparse.take());
    let sums = moments.finish();
    let arrays = [centres.mapv(A::wide), sums.first, sums.second];
    (Stats::new(model.layout(), sums.occupancy, arrays, Totals::default()).unwrap(), listed)
}

#[test]
fn lists_and_whole_strips_give_the_same_sums() {
    for layout in [Layout::Diagonal, Layout::Full] {
        for (rows, k, d) in [(1, 1, 1), (65, 5, 3), (200, 9, 6), (130, 4, 17), (70, 3, 101)] {
            let model = random_model(layout, k, d, 2.0 / (d as f64).sqrt());
            let x = draw(&model, rows);
            let weights: Vec<f64> = (0..rows).map(|row| 0.5 + (row % 3) as f64).collect();
            let data = Data::new(x.view().into(), Some(&weights)).unwrap();
            let expected = plain_stats(&model, data);
            for (route, summing) in
                [(Route::Strips, WHOLE), (Route::Strips, LISTED), (Route::Rows, LISTED)]
            {
                let (double, listed) = summed::<f64>(&model, data, route, summing);
                assert_eq!(listed == 0, summing.crowded == 1);
                assert_same_stats(&double, &expected, 1e-11);
                assert_same_stats(&summed::<f32>(&model, data, route, summing).0, &expected, 1e-5);
            }
        }
    }
}
