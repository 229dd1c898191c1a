//! Times the alternatives that `kernel/tuning.rs` decides between, and prints the values they imply.
//!
//!     GMMRS_SIMD=avx2 cargo bench -p gmmrs-core --bench tuning

use std::hint::black_box;
use std::time::Instant;

use gmmrs_core::kernel::tuning::{self, Cost};
use gmmrs_core::kernel::{Accumulator, Moments, Need, Route, Scorer, Scores, Summing};
use gmmrs_core::simd::{STRIP, set_simd_cap, simd_name, vector_len};
use gmmrs_core::{Data, Gmm, Layout, Rows, Structure, random_stream};
use ndarray::Array2;
use rand::RngExt;

const ROWS: usize = 1024;
const LAYOUTS: [Layout; 2] = [Layout::Diagonal, Layout::Full];

/// A model, and float32 rows drawn from it.
struct Case {
    model: Gmm,
    x: Array2<f32>,
}

impl Case {
    /// The means are about `distance` deviations apart.
    fn new(layout: Layout, k: usize, d: usize, distance: f64) -> Self {
        let mut random = random_stream(0, 0);
        let spread = distance * (1.5 / d as f64).sqrt();
        let means = Array2::from_shape_simple_fn((k, d), || random.random_range(-spread..=spread));
        let covariances = (0..k).map(|_| {
            let tilt: Vec<f64> = (0..d).map(|_| random.random_range(-0.1..0.1)).collect();
            let mut covariance = layout.uncorrelated(&vec![1.0; d]);
            layout.add_outer(&mut covariance, 1.0, &tilt, &tilt);
            covariance
        });
        let covariances = gmmrs_core::linalg::stack(covariances, layout.size(d));
        let structure = if layout == Layout::Full { Structure::Full } else { Structure::Diagonal };
        let model = Gmm::new(structure, vec![1.0; k], means, covariances).unwrap();
        let mut x = Array2::zeros((ROWS, d));
        model.sample(0, x.as_slice_mut().unwrap(), &mut vec![0; ROWS]).unwrap();
        Self { model, x: x.mapv(|value: f64| value as f32) }
    }

    fn rows(&self) -> Rows<'_> {
        self.x.view().into()
    }

    fn scorer(&self, route: Route) -> Scorer<'_, f32> {
        Scorer::on_route(self.model.gaussians(), self.rows(), route)
    }

    /// The seconds a row that a route takes for log-likelihoods.
    fn scoring(&self, route: Route) -> f64 {
        let mut scorer = self.scorer(route);
        let whole = best_seconds(|| {
            for start in (0..ROWS).step_by(STRIP) {
                black_box(scorer.score(start..start + STRIP).unwrap().log_likelihoods());
            }
        });
        whole / ROWS as f64
    }

    /// The seconds a row that scoring and then summing take, or scoring alone.
    fn summing(&self, summing: Option<Summing>, block_rows: usize) -> f64 {
        let (k, d) = self.model.means().dim();
        let centres: Vec<f32> = self.model.means().iter().map(|&mean| mean as f32).collect();
        let mut accumulator = Accumulator::new(self.rows(), self.model.layout(), &centres);
        let mut moments = Moments::zeros(self.model.layout(), k, d);
        let mut scorer = self.scorer(Route::Strips);
        let whole = best_seconds(|| {
            for block in (0..ROWS).step_by(block_rows) {
                accumulator.start_block((block..block + block_rows).into(), k);
                for first in (0..block_rows).step_by(STRIP) {
                    let strip = block + first..block + first + STRIP;
                    let posteriors = scorer.score(strip).unwrap().normalise();
                    let Some(summing) = summing else { continue };
                    accumulator.summing = summing;
                    accumulator.add(Data::from(self.rows()), first, posteriors);
                }
                accumulator.finish_block((0..k).into(), &mut moments);
            }
        });
        whole / ROWS as f64
    }
}

fn best_seconds(mut job: impl FnMut()) -> f64 {
    let began = Instant::now();
    let mut best = f64::INFINITY;
    while began.elapsed().as_secs_f64() < 0.03 {
        let start = Instant::now();
        job();
        best = best.min(start.elapsed().as_secs_f64());
    }
    best
}

/// The line through two measurements, each of multiply-adds and of what they cost.
fn line([(few, cheap), (many, dear)]: [(usize, f64); 2]) -> Cost {
    let each = (dear - cheap) / (many - few) as f64;
    Cost { fixed: cheap - each * few as f64, each }
}

fn report(name: &str, in_use: impl std::fmt::Debug, measured: impl std::fmt::Debug) {
    println!("{name:26} {:36} {measured:.1?}", format!("{in_use:?}"));
}

/// The seconds of one operation.
fn dense() -> f64 {
    let len = vector_len::<f32>() as f64;
    let seconds = line([16, 64].map(|d| {
        (2 * d, Case::new(Layout::Diagonal, 256, d, 4.0).scoring(Route::Strips) * len / 256.0)
    }));
    report("DENSE", tuning::DENSE, Cost { fixed: seconds.fixed / seconds.each, each: 1.0 });
    seconds.each
}

fn few_rows() {
    for (name, in_use, layout, k) in [
        ("FEW_ROWS_MANY_DIAGONAL", tuning::FEW_ROWS_MANY_DIAGONAL, Layout::Diagonal, 512),
        ("FEW_ROWS", tuning::FEW_ROWS, Layout::Full, 16),
    ] {
        let case = Case::new(layout, k, 39, 4.0);
        let seconds = |route, rows| {
            best_seconds(|| {
                black_box(case.scorer(route).score(0..rows).unwrap().log_likelihoods());
            })
        };
        let by_row_wins = |&rows: &usize| seconds(Route::Rows, rows) < seconds(Route::Strips, rows);
        report(name, in_use, (4..=STRIP).step_by(4).take_while(by_row_wins).last().unwrap_or(0));
    }
}

fn screen(operation: f64) {
    let route = Route::Screen(Need::log_likelihood::<f32>());
    let len = vector_len::<f32>();
    let cost =
        |k, d, distance| Case::new(Layout::Diagonal, k, d, distance).scoring(route) / operation;
    let per_vector = |d| (cost(1024, d, 30.0) - cost(256, d, 30.0)) * len as f64 / 768.0;
    report("SCREEN_ESTIMATE", tuning::SCREEN_ESTIMATE, line([16, 64].map(|d| (d, per_vector(d)))));
    report(
        "SCREEN_ROW",
        tuning::SCREEN_ROW,
        cost(256, 39, 30.0) - per_vector(39) * 256.0 / len as f64,
    );
    let per_exact = |d: usize| {
        let case = Case::new(Layout::Diagonal, 256, d, 5.0);
        let mut scorer = case.scorer(route);
        let Ok(Scores::Lists(lists)) = scorer.score(0..STRIP) else { panic!("no screen") };
        let exact = lists.entries() as f64 / STRIP as f64;
        (2 * d.div_ceil(len), (case.scoring(route) / operation - cost(256, d, 30.0)) / exact)
    };
    report("SCREEN_EXACT", tuning::SCREEN_EXACT, line([16, 80].map(per_exact)));
}

/// How many rows it takes to repay the building of a short cut, where that works best.
fn least_rows(name: &str, in_use: usize, case: &Case, route: Route) {
    let first_strip = |route| {
        let model = &case.model;
        best_seconds(|| {
            let weights = model.weights().to_vec();
            let means = model.means().clone();
            let fresh =
                Gmm::new(model.structure().clone(), weights, means, model.covariances().clone())
                    .unwrap();
            Scorer::<f32>::on_route(fresh.gaussians(), case.rows(), route).score(0..STRIP).unwrap();
        }) - STRIP as f64 * case.scoring(route)
    };
    let saved = case.scoring(Route::Strips) - case.scoring(route);
    report(name, in_use, (first_strip(route) - first_strip(Route::Strips)) / saved);
}

fn sieve(operation: f64) {
    let route = Route::Sieve(Need::sum::<f32>());
    let vectors = 16 / vector_len::<f32>();
    // No pair is dropped, and the wider model has two bands more.
    let cost = |d| Case::new(Layout::Full, 64, d, 0.5).scoring(route) / operation / 64.0;
    let bands = [32, 96].map(|d| ((d + 24) * vectors, (cost(d + 32) - cost(d)) / 2.0));
    report("SIEVE_BAND", tuning::SIEVE_BAND, line(bands));
    let sieve_wins = |&k: &usize| {
        let case = Case::new(Layout::Full, k, 48, 30.0);
        case.scoring(route) < 0.8 * case.scoring(Route::Strips)
    };
    report("SIEVE_LEAST_COMPONENTS", tuning::SIEVE_LEAST_COMPONENTS, (3..20).find(sieve_wins));
}

fn sums(operation: f64) {
    let listed = Some(Summing { crowded: u32::MAX, surplus: 0 });
    let whole = Some(Summing { crowded: 1, surplus: 0 });
    let len = vector_len::<f32>();
    // Every component has a share of every row.
    let cost = |layout, k, d, summing| {
        let case = Case::new(layout, k, d, 0.5);
        (case.summing(summing, ROWS) - case.summing(None, ROWS)) / operation
    };
    let per_pair =
        |layout, d, summing| (cost(layout, 20, d, summing) - cost(layout, 4, d, summing)) / 16.0;
    for layout in LAYOUTS {
        let listing =
            |d| (tuning::listed_multiply_adds::<f32>(layout, d), per_pair(layout, d, listed));
        report(
            &format!("LISTED {layout:?}"),
            tuning::listed_sum(layout),
            line([8, if layout == Layout::Full { 48 } else { 512 }].map(listing)),
        );
        let stripping =
            |d| (tuning::scoring_multiply_adds(layout, d), per_pair(layout, d, whole) * len as f64);
        report(
            &format!("STRIP {layout:?}"),
            tuning::strip_sum(layout),
            line([4, 40].map(stripping)),
        );
    }
    let beyond_sums =
        cost(Layout::Diagonal, 4, 48, whole) - 4.0 * per_pair(Layout::Diagonal, 48, whole);
    report("TRANSPOSING", tuning::TRANSPOSING, beyond_sums * len as f64 / 48.0);
    let case = Case::new(Layout::Diagonal, 64, 512, 5.0);
    let seconds =
        |&rows: &usize| case.summing(Some(Summing::new::<f32>(Layout::Diagonal, 512)), rows);
    let sizes = [128, 256, 512, 1024].map(|rows| (seconds(&rows), rows * 512 * 4));
    report(
        "BLOCK_BYTES",
        tuning::BLOCK_BYTES,
        sizes.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1,
    );
}

fn main() {
    if let Ok(level) = std::env::var("GMMRS_SIMD") {
        set_simd_cap(&level).unwrap();
    }
    println!("{:26} {:36} measured", format!("on {}", simd_name()), "in use");
    let operation = dense();
    few_rows();
    let need = Need::sum::<f32>();
    screen(operation);
    let diagonal = Case::new(Layout::Diagonal, 512, 39, 30.0);
    least_rows("SCREEN_LEAST_ROWS", tuning::SCREEN_LEAST_ROWS, &diagonal, Route::Screen(need));
    sieve(operation);
    let full = Case::new(Layout::Full, 32, 48, 30.0);
    least_rows("SIEVE_LEAST_ROWS", tuning::SIEVE_LEAST_ROWS, &full, Route::Sieve(need));
    sums(operation);
    println!("one operation takes {:.3} ns", operation * 1e9);
}
