//! Orthogonal axes, and turning them by plane rotations.

use ndarray::{Array2, ArrayView2};

use crate::linalg::{self, product, row, row_mut, sum};
use crate::vectorised;

/// A general eigensolver errs by ε times the largest eigenvalue. Past this ratio of the largest to
/// the least, which columns in unlike units soon reach, Jacobi's method restores the small ones.
const WELL_CONDITIONED: f64 = 1e7;
/// The correlation between two axes that Jacobi's method leaves alone.
const UNCORRELATED: f64 = 1e-9;
/// Jacobi's method converges quadratically, and needs fewer sweeps than this from any start.
const MOST_JACOBI_SWEEPS: usize = 15;

pub fn square(values: &[f64], d: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((d, d), values).expect("full layout")
}

/// D orthogonal directions, one to a row.
#[derive(Clone)]
pub struct Axes(pub Array2<f64>);

/// A symmetric matrix as its eigenvectors and its eigenvalues, in rising order.
pub struct Principal {
    pub axes: Axes,
    pub variances: Vec<f64>,
}

/// Turns axis `first` towards axis `second`.
#[derive(Clone, Copy)]
pub struct Rotation {
    first: usize,
    second: usize,
    cos: f64,
    sin: f64,
}

impl Principal {
    pub fn of(matrix: &[f64], d: usize) -> Option<Self> {
        let (variances, vectors) = linalg::eigen(matrix, d)?;
        let mut axes = Axes(Array2::from_shape_vec((d, d), vectors).expect("square"));
        if variances[d - 1] <= WELL_CONDITIONED * variances[0] {
            return Some(Self { axes, variances });
        }
        let mut turned = axes.view_of(matrix);
        for _ in 0..MOST_JACOBI_SWEEPS {
            if !vectorised!(_ => jacobi_sweep(&mut axes, &mut turned)) {
                break;
            }
        }
        let mut order: Vec<usize> = (0..d).collect();
        order.sort_by(|&i, &j| turned[[i, i]].total_cmp(&turned[[j, j]]));
        let axes = Axes(linalg::stack(order.iter().map(|&i| row(&axes.0, i)), d));
        Some(Self { axes, variances: order.iter().map(|&i| turned[[i, i]]).collect() })
    }
}

/// Removes the correlation of each pair of axes in turn, and says whether there was any.
#[inline(always)]
fn jacobi_sweep(axes: &mut Axes, turned: &mut Array2<f64>) -> bool {
    let mut moved = false;
    for i in 0..turned.nrows() {
        for j in i + 1..turned.nrows() {
            let cross = turned[[i, j]];
            let scale = turned[[i, i]].abs().sqrt() * turned[[j, j]].abs().sqrt();
            if cross.abs() <= UNCORRELATED * scale {
                continue;
            }
            let gap = 0.5 * (turned[[i, i]] - turned[[j, j]]);
            // Of the two rotations that do it, the smaller.
            if let Some(rotation) = Rotation::minimising(i, j, -gap.abs(), -gap.signum() * cross) {
                rotation.turn_axes(axes);
                rotation.turn_matrix(turned);
                moved = true;
            }
        }
    }
    moved
}

impl Axes {
    /// A covariance in the coordinates of these axes.
    pub fn view_of(&self, covariance: &[f64]) -> Array2<f64> {
        let half = product(self.0.view(), square(covariance, self.0.nrows()));
        product(half.view(), self.0.t())
    }

    /// The diagonal of [`Self::view_of`].
    pub fn variances_of(&self, covariance: &[f64]) -> Vec<f64> {
        let d = self.0.nrows();
        let half = product(self.0.view(), square(covariance, d));
        let along = |(left, right): (&[f64], &[f64])| sum(d, |j| left[j] * right[j]);
        (0..d).map(|i| along((row(&half, i), row(&self.0, i)))).collect()
    }

    /// [`Self::variances_of`] for a diagonal covariance.
    pub fn variances_of_diagonal(&self, variances: &[f64]) -> Vec<f64> {
        let d = variances.len();
        let along = |axis: &[f64]| sum(d, |j| axis[j] * axis[j] * variances[j]);
        (0..d).map(|i| along(row(&self.0, i))).collect()
    }

    /// The covariance that has these axes, and these variances along them.
    pub fn compose(&self, variances: &[f64]) -> Vec<f64> {
        let mut root = self.0.clone();
        for (i, variance) in variances.iter().enumerate() {
            let deviation = variance.sqrt();
            for value in row_mut(&mut root, i) {
                *value *= deviation;
            }
        }
        product(root.t(), root.view()).into_raw_vec_and_offset().0
    }
}

impl Rotation {
    /// The rotation by the θ that minimises `p cos 2θ + q sin 2θ`, unless `q` is zero.
    #[inline(always)]
    pub fn minimising(first: usize, second: usize, p: f64, q: f64) -> Option<Self> {
        let ratio = p / q.abs();
        let root = (1.0 + ratio * ratio).sqrt();
        // Two forms of one value, each free of cancellation on its side.
        let steepness = if ratio < 0.0 { (root - ratio).recip() } else { root + ratio };
        let cos = (1.0 + steepness * steepness).sqrt().recip();
        let sin = -q.signum() * steepness * cos;
        (cos > 0.0 && sin != 0.0).then_some(Self { first, second, cos, sin })
    }

    #[inline(always)]
    pub fn turn_axes(self, axes: &mut Axes) {
        let d = axes.0.nrows();
        self.turn_rows(axes.0.as_slice_mut().expect("standard layout"), d);
    }

    /// Updates a symmetric matrix that is in the coordinates of the axes.
    #[inline(always)]
    pub fn turn_matrix(self, matrix: &mut Array2<f64>) {
        let Self { first, second, cos, sin } = self;
        let d = matrix.nrows();
        let values = matrix.as_slice_mut().expect("standard layout");
        self.turn_rows(values, d);
        for start in [first * d, second * d] {
            let x = values[start + first];
            let y = values[start + second];
            values[start + first] = cos * x + sin * y;
            values[start + second] = cos * y - sin * x;
        }
        for i in 0..d {
            values[i * d + first] = values[first * d + i];
            values[i * d + second] = values[second * d + i];
        }
    }

    #[inline(always)]
    fn turn_rows(self, values: &mut [f64], d: usize) {
        let (before, after) = values.split_at_mut(self.second * d);
        for (x, y) in before[self.first * d..][..d].iter_mut().zip(&mut after[..d]) {
            (*x, *y) = (self.cos * *x + self.sin * *y, self.cos * *y - self.sin * *x);
        }
    }
}
