//! The kernels against scalar formulas. These need no Python, so they also run under an emulator.

use std::f64::consts::TAU;

use gmmrs_core::simd::{set_simd_cap, simd_name};
use gmmrs_core::{Data, Gmm, Layout, Real, Rows, Structure, random_stream};
use ndarray::{Array2, ArrayView2, Axis};
use rand::RngExt;

/// A model whose covariances are diag(v) + u uᵀ, which have an inverse in closed form.
struct Case {
    means: Array2<f64>,
    variances: Array2<f64>,
    tilts: Array2<f64>,
}

impl Case {
    fn new(k: usize, d: usize, spread: f64, layout: Layout) -> Self {
        let mut random = random_stream(k as u64, d);
        let mut uniform = |low: f64, high: f64| {
            Array2::from_shape_simple_fn((k, d), || random.random_range(low..=high))
        };
        let tilt = f64::from(layout == Layout::Full);
        Self {
            means: uniform(-spread, spread),
            variances: uniform(0.5, 2.0),
            tilts: uniform(-tilt, tilt),
        }
    }

    fn model(&self, layout: Layout) -> Gmm {
        let (k, d) = self.means.dim();
        let entry = |c, i, j| {
            f64::from(i == j) * self.variances[[c, i]] + self.tilts[[c, i]] * self.tilts[[c, j]]
        };
        let (structure, covariances) = match layout {
            Layout::Diagonal => (Structure::Diagonal, self.variances.clone()),
            Layout::Full => (
                Structure::Full,
                Array2::from_shape_fn((k, d * d), |(c, at)| entry(c, at / d, at % d)),
            ),
        };
        Gmm::new(structure, vec![1.0 / k as f64; k], self.means.clone(), covariances).unwrap()
    }

    /// ln w N(x | μ, Σ), by Sherman and Morrison's formula.
    fn joint(&self, x: &Array2<f64>) -> Array2<f64> {
        let k = self.means.nrows();
        Array2::from_shape_fn((x.nrows(), k), |(row, c)| {
            let gap = &x.row(row) - &self.means.row(c);
            let v = self.variances.row(c);
            let u = self.tilts.row(c);
            let scaled = &gap / &v;
            let growth = 1.0 + (&u / &v).dot(&u);
            let square = scaled.dot(&gap) - scaled.dot(&u).powi(2) / growth;
            -0.5 * (square + growth.ln() + (&v * TAU).ln().sum()) - (k as f64).ln()
        })
    }
}

fn assert_close(
    found: impl IntoIterator<Item = f64>,
    expected: impl IntoIterator<Item = f64>,
    tolerance: f64,
) {
    for (found, expected) in found.into_iter().zip(expected) {
        assert!(
            (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
            "{found} is not {expected}"
        );
    }
}

fn check<T: Real>(case: &Case, layout: Layout, n: usize, tolerance: f64)
where
    for<'a> Rows<'a>: From<ArrayView2<'a, T>>,
{
    let model = case.model(layout);
    let (k, d) = case.means.dim();
    let mut x = Array2::zeros((n, d));
    model.sample(0, x.as_slice_mut().unwrap(), &mut vec![0; n]).unwrap();
    let narrow = x.mapv(T::of);
    let rows = Rows::from(narrow.view());
    let x = narrow.mapv(T::wide);
    let joint = case.joint(&x);
    let totals = joint.exp().sum_axis(Axis(1)).ln();

    let mut scores = vec![0.0; n];
    let mut table = vec![0.0; n * k];
    let mut best = vec![0; n];
    model.log_likelihood(rows, &mut scores).unwrap();
    assert_close(scores, totals.iter().copied(), tolerance);
    model.component_log_likelihood(rows, &mut table).unwrap();
    assert_close(table, joint.iter().copied(), tolerance);
    model.top_components(rows, 1, &mut best).unwrap();
    let highest = joint.fold_axis(Axis(1), f64::MIN, |a, &b| a.max(b));
    assert_close((0..n).map(|row| joint[[row, best[row] as usize]]), highest, tolerance);

    let gamma = (joint - totals.insert_axis(Axis(1))).exp().reversed_axes();
    let stats =
        model.accumulate(Data::from(rows), None).unwrap().recentred(Array2::zeros((k, d))).unwrap();
    let products = match layout {
        Layout::Diagonal => &x * &x,
        Layout::Full => {
            Array2::from_shape_fn((n, d * d), |(row, at)| x[[row, at / d]] * x[[row, at % d]])
        }
    };
    assert_close(stats.occupancy().iter().copied(), gamma.sum_axis(Axis(1)), 20.0 * tolerance);
    assert_close(stats.first().iter().copied(), gamma.dot(&x), 100.0 * tolerance);
    assert_close(stats.second().iter().copied(), gamma.dot(&products), 100.0 * tolerance);
}

fn check_level() {
    // The last two are large enough for the screen and for the sieve.
    let both = [Layout::Diagonal, Layout::Full];
    for (n, k, d, spread, layouts) in [
        (1, 1, 1, 1.0, &both[..]),
        (3, 70, 17, 1.0, &both),
        (65, 5, 3, 0.5, &both),
        (301, 7, 9, 0.5, &both),
        (300, 401, 39, 4.0, &both[..1]),
        (2100, 30, 37, 4.0, &both[1..]),
    ] {
        for &layout in layouts {
            let case = Case::new(k, d, spread, layout);
            check::<f32>(&case, layout, n, 1e-5);
            check::<f64>(&case, layout, n, 1e-12);
        }
    }
}

// This has no harness, because the cap on the instruction set is the whole process's, and because
// the harness cannot skip a test once it has started.
fn main() {
    for level in ["portable", "neon", "avx2", "avx512"] {
        set_simd_cap(level).unwrap();
        if simd_name() == level {
            check_level();
            println!("level {level} ... ok");
        } else {
            println!("level {level} ... skipped, as this CPU does not run it");
        }
    }
}
