//! Diagonal models and statistics as Kaldi's files hold them, and what float32 does to them there.
//!
//! Neither is centred, so an offset in the features costs digits.

use ndarray::{Array2, ArrayView2};

use super::{AmDiagGmm, Pool};
use crate::linalg::{row, sum};
use crate::stats::Totals;
use crate::{Layout, Real, Result, Stats, ensure, vectorised};

/// A Gaussian with fewer frames may have any variance, however small, by chance.
const FEW_FRAMES: f64 = 10.0;
/// A variance below this share of its column's usual one has collapsed, and has no digits to keep.
const COLLAPSED: f64 = 0.01;

/// A model's natural parameters, by row.
pub struct Natural<T> {
    /// Each Gaussian's weighted log-density at the origin.
    pub gconsts: Vec<T>,
    /// μ / σ²
    pub linear: Vec<T>,
    /// 1 / σ²
    pub precisions: Vec<T>,
    /// Whether they give back every mean within `tolerance` deviations, and every variance within
    /// that share of itself.
    pub faithful: bool,
}

impl AmDiagGmm {
    pub fn from_natural<T: Real>(
        sizes: &[usize],
        weights: Vec<f64>,
        linear: ArrayView2<T>,
        precisions: ArrayView2<T>,
    ) -> Result<Self> {
        ensure!(linear.dim() == precisions.dim(), "the means and the variances differ in shape");
        let width = linear.ncols();
        let linear = linear.as_standard_layout();
        let precisions = precisions.as_standard_layout();
        let linear = linear.as_slice().expect("standard layout");
        let precisions = precisions.as_slice().expect("standard layout");
        let means = linear.iter().zip(precisions).map(|(b, p)| b.wide() / p.wide()).collect();
        let variances = precisions.iter().map(|p| p.wide().recip()).collect();
        Self::from_pool(Pool::new(sizes, width, weights, means, variances)?)
    }

    pub fn natural<T: Real>(&self, tolerance: f64) -> Natural<T> {
        let pool = &self.pool;
        let mut gconsts = Vec::with_capacity(self.n_gaussians());
        let mut linear = vec![T::zero(); pool.means.len()];
        let mut precisions = vec![T::zero(); pool.means.len()];
        let mut faithful = true;
        vectorised!(_ => for k in 0..self.n_gaussians() {
            let cells = pool.cells(k..k + 1);
            let means = &pool.means[cells.clone()];
            let variances = &pool.variances[cells.clone()];
            let linear = &mut linear[cells.clone()];
            let precisions = &mut precisions[cells];
            for j in 0..means.len() {
                linear[j] = T::of(means[j] / variances[j]);
                precisions[j] = T::of(variances[j].recip());
                let precision = precisions[j].wide();
                let shift = linear[j].wide() - means[j] * precision;
                faithful &= shift * shift * variances[j] <= tolerance * tolerance;
                faithful &= (precision * variances[j] - 1.0).abs() <= tolerance;
            }
            let squares = sum(means.len(), |j| means[j] * means[j] / variances[j]);
            gconsts.push(T::of(pool.log_peak(k) - 0.5 * squares));
        });
        Natural { gconsts, linear, precisions, faithful }
    }
}

/// Diagonal statistics about the origin.
pub struct RawMoments<'a, T> {
    pub occupancy: &'a [f64],
    /// Σ γ x
    pub first: ArrayView2<'a, T>,
    /// Σ γ x²
    pub second: ArrayView2<'a, T>,
}

/// The variance that rounding the raw moments would harm most.
#[derive(Default)]
pub struct Cancellation {
    /// Its mean square over itself: the factor by which rounding errors grow.
    pub factor: f64,
    pub component: usize,
    pub column: usize,
}

/// The `first` and `second` of [`RawMoments`].
pub fn about_origin<T: Real>(stats: &Stats) -> Result<[Array2<T>; 2]> {
    ensure!(stats.layout() == Layout::Diagonal, "only diagonal statistics are stored raw");
    let (count, width) = stats.centres().dim();
    let mut raw_first = Vec::with_capacity(count * width);
    let mut raw_second = Vec::with_capacity(count * width);
    for (k, occupancy) in stats.occupancy().iter().enumerate() {
        let centred = row(stats.centres(), k).iter().zip(row(stats.first(), k));
        raw_first.extend(centred.clone().map(|(centre, first)| T::of(first + occupancy * centre)));
        raw_second.extend(centred.zip(row(stats.second(), k)).map(|((centre, first), second)| {
            T::of(second + centre * (2.0 * first + occupancy * centre))
        }));
    }
    let matrix = |values| Array2::from_shape_vec((count, width), values).expect("whole rows");
    Ok([matrix(raw_first), matrix(raw_second)])
}

impl<T: Real> RawMoments<'_, T> {
    pub fn to_stats(&self, totals: Totals) -> Result<Stats> {
        let origin = Array2::zeros(self.first.dim());
        let moments = [origin, self.first.mapv(T::wide), self.second.mapv(T::wide)];
        Stats::new(Layout::Diagonal, self.occupancy.to_vec(), moments, totals)
    }

    /// Variances below `floor` count as that much.
    pub fn worst_cancellation(&self, floor: f64) -> Result<Cancellation> {
        ensure!(
            self.first.dim() == self.second.dim() && self.first.nrows() == self.occupancy.len(),
            "the moments differ in shape"
        );
        let usual = self.usual_variances();
        let mut worst = Cancellation::default();
        self.for_each_component(|component, count, first, second| {
            let least_share = if count < FEW_FRAMES { 1.0 } else { COLLAPSED };
            let per_frame = count.recip();
            for (column, ((first, second), usual)) in
                first.iter().zip(second).zip(&usual).enumerate()
            {
                let mean_square = second.wide() * per_frame;
                let variance = mean_square - (first.wide() * per_frame).powi(2);
                let scale = variance.max(least_share * usual).max(floor);
                if mean_square > worst.factor * scale {
                    worst = Cancellation { factor: mean_square / scale, component, column };
                }
            }
        });
        Ok(worst)
    }

    /// Each column's variance within the components.
    fn usual_variances(&self) -> Vec<f64> {
        let mut usual = vec![0.0; self.first.ncols()];
        let per_frame = self.occupancy.iter().sum::<f64>().recip();
        self.for_each_component(|_, count, first, second| {
            let per_own_frame = count.recip();
            for (usual, (first, second)) in usual.iter_mut().zip(first.iter().zip(second)) {
                *usual += (second.wide() - first.wide().powi(2) * per_own_frame) * per_frame;
            }
        });
        usual
    }

    /// Visits the index, the occupancy and the two moments of each component that has frames.
    fn for_each_component(&self, mut visit: impl FnMut(usize, f64, &[T], &[T])) {
        let first = self.first.as_standard_layout();
        let second = self.second.as_standard_layout();
        for (k, (first, second)) in first.rows().into_iter().zip(second.rows()).enumerate() {
            if self.occupancy[k] > 0.0 {
                let first = first.to_slice().expect("standard layout");
                visit(k, self.occupancy[k], first, second.to_slice().expect("standard layout"));
            }
        }
    }
}
