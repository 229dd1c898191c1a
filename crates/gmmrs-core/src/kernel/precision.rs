//! The cheapest arithmetic that keeps a model's scores within 1e-3 + 1e-5 |score| for float32 rows.

use ndarray::Array2;

use crate::linalg::{row, sum};
use crate::{Layout, vectorised};

/// Rounding in W x + b grows with the size of its terms, which [`Terms::amplification`] measures.
/// These limits keep a score's error near 1e-4 in float32 and 1e-7 in float64.
const SINGLE_LIMIT: f64 = 256.0;
const DOUBLE_LIMIT: f64 = 1e8;
/// Each entry of W x is a running sum. Past this width, its own rounding adds to the error.
const SHORT_PRODUCT: f64 = 128.0;
/// Factors and amplifications beyond this, or its inverse, would leave float32's range when squared.
const SINGLE_RANGE: f64 = 1e15;
/// The weight that components needing float64 may have before float64 throughout is faster.
const DELICATE_WEIGHT: f64 = 0.1;

/// Kernels add squares in runs of so many columns, and then add the runs. One long sum would lose
/// digits in proportion to its length.
pub const RUN: usize = 64;
/// The two parts of the promised bound.
const ABSOLUTE_BOUND: f64 = 1e-3;
const RELATIVE_BOUND: f64 = 1e-5;
/// Medians are taken over at most so many components.
const MOST_POLLED: usize = 31;

#[derive(Clone)]
pub struct Arithmetic {
    pub precision: Precision,
    /// Subtracted from every row before anything is squared.
    pub centre: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Precision {
    /// Float32, but for a few scores that are computed again in float64.
    Single {
        /// In the order of the components.
        delicate: Vec<Delicate>,
        /// A score nearer to zero than this may be a small difference of two large numbers.
        cancelling: Option<f64>,
    },
    Double,
    /// Float64, about each component's own mean.
    Uncentred,
}

/// A component that is too tight for its distance from the centre, such as one that has collapsed
/// onto an outlier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delicate {
    pub component: usize,
    /// The squared distance within which a row needs float64.
    pub reach: f64,
}

/// The parameters that decide the precision.
pub struct Terms<'a> {
    pub layout: Layout,
    pub weights: &'a [f64],
    pub means: &'a Array2<f64>,
    /// The diagonals of full covariances, end to end.
    pub variances: &'a [f64],
    pub factors: &'a Array2<f64>,
    pub constants: &'a [f64],
}

impl Terms<'_> {
    pub fn choose(&self) -> Arithmetic {
        let median = column_medians(self.means);
        let rounded: Vec<f64> = median.iter().map(|&value| f64::from(value as f32)).collect();
        if let Some(single) = self.single(&rounded) {
            return Arithmetic { precision: single, centre: rounded };
        }
        if self.amplifications(&median).iter().all(|&size| size <= DOUBLE_LIMIT) {
            return Arithmetic { precision: Precision::Double, centre: median };
        }
        Arithmetic { precision: Precision::Uncentred, centre: vec![0.0; median.len()] }
    }

    /// How float32 would score the model, unless it cannot or would be no faster.
    fn single(&self, centre: &[f64]) -> Option<Precision> {
        let d = centre.len();
        let error = summing_error(d);
        if error > 0.7 * RELATIVE_BOUND || !self.factors_fit_single() {
            return None;
        }
        // The squared distance is at most the constant plus |score|.
        let highest = self.constants.iter().copied().fold(0.0, f64::max);
        let cancelling = (error * highest - ABSOLUTE_BOUND) / (RELATIVE_BOUND - error);

        let mut delicate = Vec::new();
        let mut slow_weight = 0.0;
        for (component, size) in self.amplifications(centre).into_iter().enumerate() {
            if size.is_nan() || size >= SINGLE_RANGE {
                return None;
            }
            let constant = self.constants[component];
            if size > SINGLE_LIMIT {
                // Further out, float32's error is under 4e-6 of the score.
                let reach = (size / 32.0).powi(2) + 2.0 * constant.max(0.0);
                delicate.push(Delicate { component, reach });
            }
            let typical_score = constant - 0.5 * d as f64;
            if size > SINGLE_LIMIT || typical_score.abs() < cancelling {
                slow_weight += self.weights[component];
            }
        }
        if slow_weight > DELICATE_WEIGHT * self.weights.iter().sum::<f64>() {
            return None;
        }
        Some(Precision::Single { delicate, cancelling: (cancelling > 0.0).then_some(cancelling) })
    }

    fn factors_fit_single(&self) -> bool {
        let d = self.means.ncols();
        let fits = |w: f64| (w >= SINGLE_RANGE.recip()) & (w <= SINGLE_RANGE);
        let all = self.factors.as_slice().expect("standard layout");
        match self.layout {
            Layout::Diagonal => vectorised!(_ => all.iter().fold(true, |ok, &w| ok & fits(w))),
            Layout::Full => all.chunks_exact(d * d).all(|w| self.layout.variances(w, d).all(fits)),
        }
    }

    fn amplifications(&self, centre: &[f64]) -> Vec<f64> {
        let mut sizes = vec![0.0; self.weights.len()];
        let mut spare = vec![0.0; centre.len()];
        vectorised!(_ => for (k, size) in sizes.iter_mut().enumerate() {
            *size = self.amplification(k, centre, &mut spare);
        });
        sizes
    }

    /// The root sum of squares of the terms of W (x − centre), for a typical row of component `k`.
    #[inline(always)]
    fn amplification(&self, k: usize, centre: &[f64], spare: &mut [f64]) -> f64 {
        let d = centre.len();
        let mean = &row(self.means, k)[..d];
        let factor = row(self.factors, k);
        if self.layout == Layout::Diagonal {
            // Each w² times its variance is ½.
            let factor = &factor[..d];
            return sum(d, |j| (factor[j] * (mean[j] - centre[j])).powi(2) + 0.5).sqrt();
        }
        // Each column's sum of squared terms, a row of W at a time.
        let squares = &mut spare[..d];
        squares.fill(0.0);
        for weights in factor.chunks_exact(d) {
            for (square, w) in squares.iter_mut().zip(weights) {
                *square += w * w;
            }
        }
        let variances = &self.variances[k * d..][..d];
        let total = sum(d, |j| squares[j] * ((mean[j] - centre[j]).powi(2) + variances[j]));
        (total * (d as f64 / SHORT_PRODUCT).max(1.0)).sqrt()
    }
}

/// The relative error of a squared distance in float32. It allows for rows whose columns all round
/// the same way, as constant rows do.
fn summing_error(d: usize) -> f64 {
    let additions = d.min(RUN) + d / RUN;
    0.5 * f64::from(f32::EPSILON) * (4.0 + 0.3 * additions as f64)
}

/// A median, unlike a mean, is not dragged away from the data by one outlying component.
fn column_medians(means: &Array2<f64>) -> Vec<f64> {
    let step = means.nrows().div_ceil(MOST_POLLED);
    let mut values = Vec::with_capacity(MOST_POLLED);
    let median = |column: ndarray::ArrayView1<f64>| {
        values.clear();
        values.extend((0..column.len()).step_by(step).map(|k| column[k]));
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    means.columns().into_iter().map(median).collect()
}
