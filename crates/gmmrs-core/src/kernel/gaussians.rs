//! A set of Gaussians as the kernels see it, and the precision that it can be scored in.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::full::Factors;
use super::pairs::PairKernel;
use super::simd::{Both, Buffer, Family, Lanes, Real, padded, zeros};
use super::{diagonal, full};
use crate::layout::log_product;
use crate::linalg::{self, row};
use crate::{Error, Layout, Result, RowFault, Rows, parallel, vectorised};

/// Rounding in W x + b grows with the size of its terms, which [`amplification`] measures. These
/// limits keep a score's error near 1e-4 in float32 and 1e-7 in float64.
const SINGLE_LIMIT: f64 = 256.0;
const DOUBLE_LIMIT: f64 = 1e8;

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
    centre: Vec<f64>,
    pub precision: Precision,
    // Built on first use, and without a lock that a fork could leave held.
    packed: Both<Lazy>,
}

/// The cheapest arithmetic that scores a model accurately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
    /// Float64, about each component's own mean.
    Uncentred,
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
    pairs: OnceBox<PairKernel<T>>,
}

impl Gaussians {
    pub fn new(
        layout: Layout,
        weights: &[f64],
        means: Array2<f64>,
        covariances: &Array2<f64>,
    ) -> Result<Self> {
        let (count, d) = means.dim();
        let tied = (1..count).all(|k| row(covariances, k) == row(covariances, 0));
        let distinct = if tied { 1 } else { count };
        let factors = parallel::map(distinct, distinct * layout.factor_cycles(d), |component| {
            let lower = layout.cholesky(row(covariances, component), d);
            let mut factor = lower.map(|lower| layout.invert_factor(&lower, d));
            factor.iter_mut().flatten().for_each(|w| *w *= FRAC_1_SQRT_2);
            let factor = factor.filter(|factor| factor.iter().all(|w| w.is_finite()));
            factor.ok_or(Error::NotPositiveDefinite { component })
        })?;
        let factors = linalg::stack(factors.iter().cycle().take(count), layout.size(d));
        let constants = (0..count)
            .map(|k| {
                let log_determinant = log_product(layout.variances(row(&factors, k), d));
                weights[k].ln() + log_determinant - 0.5 * d as f64 * PI.ln()
            })
            .collect();

        let median = column_medians(&means);
        let rounded: Vec<f64> = median.iter().map(|&c| f64::from(c as f32)).collect();
        let worst = |centre: &[f64]| {
            let each = (0..count).map(|k| {
                amplification(layout, row(&means, k), row(covariances, k), row(&factors, k), centre)
            });
            each.fold(0.0, |worst, a| if a <= worst { worst } else { a.min(f64::INFINITY) })
        };
        let in_range =
            |k| layout.variances(row(&factors, k), d).all(|w| (1e-15..1e15).contains(&w));
        let (precision, centre) = if (0..count).all(in_range) && worst(&rounded) <= SINGLE_LIMIT {
            (Precision::Single, rounded)
        } else if worst(&median) <= DOUBLE_LIMIT {
            (Precision::Double, median)
        } else {
            (Precision::Uncentred, vec![0.0; d])
        };
        let packed = Both(OnceBox::new(), OnceBox::new());
        Ok(Self { layout, means, factors, constants, centre, precision, packed })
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
        let single = matches!(rows, Rows::F32(_)) && self.precision == Precision::Single;
        match job(single) {
            Err(Error::Row { fault: RowFault::Overflow(_), .. }) if single => job(false),
            outcome => outcome,
        }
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
            Box::new(Packed { centre, constants, strips: OnceBox::new(), pairs: OnceBox::new() })
        })
    }

    pub fn strip_kernel<T: Real>(&self) -> &StripKernel<T> {
        self.packed().strips.get_or_init(|| Box::new(StripKernel::new(self)))
    }

    pub fn pair_kernel<T: Real>(&self) -> &PairKernel<T> {
        let packed = self.packed();
        packed.pairs.get_or_init(|| Box::new(PairKernel::new(self, &packed.centre)))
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

/// A median, unlike a mean, is not dragged away from the data by one outlying component.
fn column_medians(means: &Array2<f64>) -> Vec<f64> {
    let step = means.nrows().div_ceil(63);
    let median = |column: ndarray::ArrayView1<f64>| {
        let mut values: Vec<f64> = column.iter().step_by(step).copied().collect();
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    means.columns().into_iter().map(median).collect()
}

/// The root sum of squares of the terms of W (x − centre), for a typical row of one component.
fn amplification(
    layout: Layout,
    mean: &[f64],
    covariance: &[f64],
    factor: &[f64],
    centre: &[f64],
) -> f64 {
    let (d, mut sum) = (mean.len(), 0.0);
    let step = layout.diagonal_step(d);
    for (first, weights) in layout.factor_rows(factor, d) {
        for (j, w) in (first..).zip(weights) {
            sum += (w * (mean[j] - centre[j])).powi(2) + w * covariance[j * step] * w;
        }
    }
    sum.sqrt()
}

/// Parameters arranged for strips, in the cheapest form that the covariances allow.
pub enum StripKernel<T> {
    Diagonal(Vec<[T; 2]>),
    Full(Factors<T>),
    /// Every covariance is a multiple of one matrix, so rows are whitened once for all components.
    Shared {
        whitening: Whitening<T>,
        means: Vec<T>,
        scales: Vec<T>,
    },
}

pub enum Whitening<T> {
    Diagonal(Vec<T>),
    Full(Factors<T>),
}

impl<T: Real> StripKernel<T> {
    fn new(gaussians: &Gaussians) -> Self {
        let Gaussians { layout, means, factors, centre, .. } = gaussians;
        let (count, d) = means.dim();
        let first = row(factors, 0);
        let ratio = |k: usize| factors[[k, 0]] / first[0];
        let proportional = |k| {
            let mut entries = row(factors, k).iter().zip(first);
            entries.all(|(w, shared)| (w - ratio(k) * shared).abs() <= 4.0 * f64::EPSILON * w.abs())
        };
        let shared =
            count > 2 && (1..count).all(|k| (1e-6..1e6).contains(&ratio(k)) && proportional(k));
        let whitened_means = (0..count).flat_map(|k| {
            let factor = if shared { first } else { row(factors, k) };
            layout.apply_factor(factor, &linalg::difference(row(means, k), centre))
        });
        if shared {
            let whitening = match layout {
                Layout::Diagonal => Whitening::Diagonal(first.iter().map(|&w| T::of(w)).collect()),
                Layout::Full => Whitening::Full(Factors::new(first, &vec![0.0; d], d)),
            };
            let scales = (0..count).map(|k| T::of(ratio(k).powi(2))).collect();
            return Self::Shared { whitening, means: whitened_means.map(T::of).collect(), scales };
        }
        let (factors, offsets) =
            (factors.as_slice().expect("standard layout"), whitened_means.map(|m| -m));
        match layout {
            Layout::Diagonal => Self::Diagonal(
                factors.iter().zip(offsets).map(|(&a, b)| [T::of(a), T::of(b)]).collect(),
            ),
            Layout::Full => Self::Full(Factors::new(factors, &offsets.collect::<Vec<_>>(), d)),
        }
    }

    /// Fills `table`, one entry a component, from a centred strip. `spare` is another strip.
    pub fn score(
        &self,
        strip: &[Lanes<T>],
        spare: &mut [Lanes<T>],
        constants: &[T],
        table: &mut [Lanes<T>],
    ) {
        vectorised!(simd => match self {
            Self::Diagonal(terms) => diagonal::score(simd, strip, terms, constants, table),
            Self::Full(factors) => full::score(simd, strip, factors, constants, table),
            Self::Shared { whitening, means, scales } => {
                match whitening {
                    Whitening::Full(factor) => full::transform(simd, strip, factor, 0, spare),
                    Whitening::Diagonal(factor) => {
                        for ((out, column), &w) in spare.iter_mut().zip(strip).zip(factor) {
                            out.iter_mut().zip(column).for_each(|(y, &x)| *y = x * w);
                        }
                    }
                }
                diagonal::score_spherical(simd, spare, means, scales, constants, table);
            }
        });
    }
}
