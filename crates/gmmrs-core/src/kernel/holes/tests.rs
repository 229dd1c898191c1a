//! The kernels for holes against the marginal of each row's own columns.

use ndarray::{Array2, Axis};
use rand::RngExt;

use crate::base::pieces::cut;
use crate::kernel::Scorer;
use crate::simd::STRIP;
use crate::testing::{draw, joint, random_model};
use crate::{Gmm, Layout, Real, Rows, random_stream};

fn check_scores<T: Real>(model: &Gmm, x: &Array2<f64>, rows: Rows, tolerance: f64) {
    let gaussians = model.gaussians().for_holes(model.weights(), model.covariances());
    let mut scorer = Scorer::<T>::new(&gaussians, rows);
    for strip in cut(0..rows.count(), STRIP) {
        let table = scorer.table(strip.clone()).unwrap().values();
        for (lane, row) in strip.enumerate() {
            let given: Vec<usize> = (0..x.ncols()).filter(|&j| !x[[row, j]].is_nan()).collect();
            let cells = x.select(Axis(0), &[row]).select(Axis(1), &given);
            let expected = joint(&model.marginal(&given).unwrap(), cells.view().into());
            assert_eq!(table.len(), expected.len());
            for (scores, exact) in table.iter().zip(expected) {
                let found = scores[lane].wide();
                assert!(
                    (found - exact).abs() <= tolerance * (1.0 + exact.abs()),
                    "{found} is not {exact}"
                );
            }
        }
    }
}

#[test]
fn a_row_scores_as_the_marginal_of_its_cells() {
    for layout in [Layout::Diagonal, Layout::Full] {
        for (rows, k, d) in [(1, 1, 2), (65, 5, 3), (130, 19, 17)] {
            let model = random_model(layout, k, d, 2.0);
            let mut random = random_stream(0, d);
            let mut x = draw(&model, rows);
            for ((row, column), cell) in x.indexed_iter_mut() {
                if column != row % d && random.random_bool(0.3) {
                    *cell = f64::NAN;
                }
            }
            check_scores::<f64>(&model, &x, x.view().into(), 1e-12);
            check_scores::<f32>(&model, &x, x.mapv(|x| x as f32).view().into(), 1e-5);
        }
    }
}
