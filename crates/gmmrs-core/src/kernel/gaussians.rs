//! A set of Gaussians as the kernels see it.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::few::FewKernel;
use super::pairs::PairKernel;
use super::precision::Precision;
use super::screen::Screen;
use super::strips::StripKernel;
use crate::base::layout::log_product;
use crate::linalg::{self, row, sum};
use crate::simd::{Both, Buffer, Family, Real, STRIP, padded, zeros};
use crate::{Error, Layout, Result, RowFault, Rows, parallel, vectorised};

/// Weighted Gaussians in the form `score_k(x) = constants[k] − ‖W_k (x − μ_k)‖²`.
pub struct Gaussians {
    pub layout: Layout,
    /// (K, D)
    pub means: Array2<f64>,
    /// (K, layout size): W = L⁻¹ / √2, where L Lᵀ is the covariance.
    pub factors: Array2<f64>,
    /// ln w − ½ ln det 2πΣ
    pub constants: Vec<f64>,
    /// Subtracted from every row before anything is squared.
    pub centre: Vec<f64>,
    pub precision: Precision,
    // These are built on first use, and without a lock that a fork could leave held.
    packed: Both<Lazy>,
    screen: OnceBox<Option<Screen>>,
}

struct Lazy;

impl Family for Lazy {
    type Of<T: Real> = OnceBox<Packed<T>>;
}

/// Parameters in a working precision.
pub struct Packed<T> {
    /// Padded with zeros to whole vectors.
    pub centre: Buffer<T>,
    pub constants: Vec<T>,
    strips: OnceBox<StripKernel<T>>,
    few: OnceBox<FewKernel<T>>,
    pairs: OnceBox<PairKernel<T>>,
}

impl Gaussians {
    pub fn new(
        layout: Layout,
        weights: &[f64],
        means: Array2<f64>,
        covariances: &Array2<f64>,
    ) -> Result<Self> {
        let (factors, d) = (whitening_factors(layout, covariances, means.ncols())?, means.ncols());
        let constant = |(k, weight): (usize, &f64)| {
            let log_determinant = log_product(layout.variances(row(&factors, k), d));
            weight.ln() + log_determinant - 0.5 * d as f64 * PI.ln()
        };
        let constants: Vec<f64> = weights.iter().enumerate().map(constant).collect();
        let (precision, centre) =
            Precision::choose(layout, weights, [&means, covariances, &factors], &constants);
        let (packed, screen) = (Both(OnceBox::new(), OnceBox::new()), OnceBox::new());
        Ok(Self { layout, means, factors, constants, centre, precision, packed, screen })
    }

    pub fn count(&self) -> usize {
        self.means.nrows()
    }

    pub fn features(&self) -> usize {
        self.means.ncols()
    }

    /// Runs `job` on rows of the right shape, telling it whether to work in float32.
    ///
    /// Float32 is for float32 rows under a model that allows it, and gives way to float64 if a
    /// score overflows. The [`in_precision`](crate::in_precision) macro is the way to call this.
    pub fn run<R>(&self, rows: &Rows, mut job: impl FnMut(bool) -> Result<R>) -> Result<R> {
        rows.check_shape(self.features())?;
        let single = matches!((rows, &self.precision), (Rows::F32(_), Precision::Single { .. }));
        match job(single) {
            Err(Error::Row { fault: RowFault::Overflow(_), .. }) if single => job(false),
            outcome => outcome,
        }
    }

    /// The components whose scores in `T` need [`Self::refine`], in order, each with its reach.
    pub fn delicate<T>(&self) -> &[(usize, f64)] {
        match &self.precision {
            Precision::Single { delicate } if size_of::<T>() == 4 => delicate,
            _ => &[],
        }
    }

    /// Computes a score again in float64 if its row is within a delicate component's reach.
    #[inline(always)]
    pub fn refine<T: Real>(
        &self,
        rows: &Rows,
        index: usize,
        (k, reach): (usize, f64),
        constants: &[T],
        score: &mut T,
    ) {
        if constants[k] - *score < T::of(reach) {
            let deviation = linalg::difference(&rows.row(index), row(&self.means, k));
            let y = self.layout.apply_factor(row(&self.factors, k), &deviation);
            *score = T::of(constants[k].wide() - sum(y.len(), |j| y[j] * y[j]));
        }
    }

    /// Whether scoring so many rows one at a time beats a strip that is partly empty.
    pub fn are_few(&self, rows: usize) -> bool {
        rows <= if self.layout == Layout::Diagonal && self.count() >= STRIP { 32 } else { 12 }
    }

    /// A rough count of CPU cycles to score one row under one component, in a full strip.
    pub fn cycles<T>(&self) -> f64 {
        let d = self.features();
        let operations = match self.layout {
            Layout::Diagonal => 2 * d,
            Layout::Full => d * (d + 3) / 2,
        };
        (operations + 12) as f64 / padded::<T>(1) as f64
    }

    pub fn packed<T: Real>(&self) -> &Packed<T> {
        T::pick(&self.packed).get_or_init(|| {
            let mut centre = zeros(padded::<T>(self.features()));
            centre.iter_mut().zip(&self.centre).for_each(|(slot, &c)| *slot = T::of(c));
            let constants = self.constants.iter().map(|&c| T::of(c)).collect();
            let (strips, few, pairs) = (OnceBox::new(), OnceBox::new(), OnceBox::new());
            Box::new(Packed { centre, constants, strips, few, pairs })
        })
    }

    pub fn strip_kernel<T: Real>(&self) -> &StripKernel<T> {
        self.packed().strips.get_or_init(|| Box::new(StripKernel::new(self)))
    }

    pub fn few_kernel<T: Real>(&self) -> &FewKernel<T> {
        self.packed().few.get_or_init(|| Box::new(FewKernel::new(self)))
    }

    pub fn pair_kernel<T: Real>(&self) -> &PairKernel<T> {
        let packed = self.packed();
        packed.pairs.get_or_init(|| Box::new(PairKernel::new(self, &packed.centre)))
    }

    pub fn screen(&self) -> Option<&Screen> {
        self.screen.get_or_init(|| Box::new(Screen::new(self))).as_ref()
    }
}

/// Evaluates `$body` with `$T` as the working precision for these Gaussians and rows.
#[macro_export]
macro_rules! in_precision {
    ($gaussians:expr, $rows:expr, $T:ident => $body:expr) => {
        $gaussians.run(&$rows, |single| {
            if single {
                type $T = f32;
                $body
            } else {
                type $T = f64;
                $body
            }
        })
    };
}

/// W of each covariance. Diagonal ones must be known to be positive.
fn whitening_factors(layout: Layout, covariances: &Array2<f64>, d: usize) -> Result<Array2<f64>> {
    if layout == Layout::Diagonal {
        let mut factors = covariances.clone();
        let values = factors.as_slice_mut().expect("standard layout");
        vectorised!(_ => values.iter_mut().for_each(|value| *value = FRAC_1_SQRT_2 / value.sqrt()));
        return Ok(factors);
    }
    let count = covariances.nrows();
    let tied = (1..count).all(|k| row(covariances, k) == row(covariances, 0));
    let distinct = if tied { 1 } else { count };
    let factors = parallel::map(distinct, distinct * layout.factor_cycles(d), |component| {
        let lower = linalg::cholesky(row(covariances, component), d);
        let mut factor = lower.map(|lower| linalg::invert_lower(&lower, d));
        factor.iter_mut().flatten().for_each(|w| *w *= FRAC_1_SQRT_2);
        let factor = factor.filter(|factor| factor.iter().all(|w| w.is_finite()));
        factor.ok_or(Error::NotPositiveDefinite { component })
    })?;
    Ok(linalg::stack(factors.iter().cycle().take(count), layout.size(d)))
}
