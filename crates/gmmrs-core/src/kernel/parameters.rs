//! A set of Gaussians in the form from which every kernel packs its own.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};
use std::sync::Arc;

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::precision::{Arithmetic, Delicate, Precision, Terms};
use super::tuning;
use crate::base::layout::log_product;
use crate::linalg::{self, row};
use crate::simd::{Real, first_not_finite, padded};
use crate::{Error, Layout, Result, parallel, vectorised};

/// Weighted Gaussians in the form `score_k(x) = constants[k] − ‖W_k (x − μ_k)‖²`.
#[derive(Clone)]
pub struct Parameters {
    pub layout: Layout,
    /// (K, D), shared with the statistics that are taken about them.
    pub means: Arc<Array2<f64>>,
    /// (K, layout size): W = L⁻¹ / √2, where L Lᵀ is the covariance.
    pub factors: Array2<f64>,
    /// ln w − ½ ln det 2πΣ
    pub constants: Vec<f64>,
    weights: Vec<f64>,
    /// The diagonals of full covariances, end to end.
    variances: Vec<f64>,
    /// Many models are only ever updated or saved.
    arithmetic: OnceBox<Arithmetic>,
}

impl Parameters {
    /// Variances must be known to be positive and finite.
    pub fn new(
        layout: Layout,
        weights: &[f64],
        means: Array2<f64>,
        covariances: &Array2<f64>,
    ) -> Result<Self> {
        let d = means.ncols();
        let factors = match layout {
            Layout::Diagonal => diagonal_factors(covariances),
            Layout::Full => full_factors(covariances, d)?,
        };
        let mut constants = vec![-0.5 * d as f64 * PI.ln(); weights.len()];
        vectorised!(_ => for (k, constant) in constants.iter_mut().enumerate() {
            let log_determinant = match layout {
                Layout::Diagonal => log_product_of_normal(row(&factors, k)),
                Layout::Full => log_product(layout.variances(row(&factors, k), d)),
            };
            *constant += weights[k].ln() + log_determinant;
        });
        let mut variances = Vec::new();
        if layout == Layout::Full {
            variances.reserve_exact(means.len());
            for k in 0..weights.len() {
                variances.extend(layout.variances(row(covariances, k), d));
            }
        }
        Ok(Self {
            layout,
            means: Arc::new(means),
            factors,
            constants,
            weights: weights.to_vec(),
            variances,
            arithmetic: OnceBox::new(),
        })
    }

    /// The same parameters, for float64 arithmetic about each component's own mean.
    pub fn uncentred(&self) -> Self {
        let arithmetic =
            Arithmetic { precision: Precision::Uncentred, centre: vec![0.0; self.features()] };
        Self { arithmetic: OnceBox::with_value(Box::new(arithmetic)), ..self.clone() }
    }

    fn arithmetic(&self) -> &Arithmetic {
        self.arithmetic.get_or_init(|| {
            let Self { layout, means, factors, constants, weights, variances, .. } = self;
            Box::new(
                Terms { layout: *layout, weights, means, variances, factors, constants }.choose(),
            )
        })
    }

    pub fn precision(&self) -> &Precision {
        &self.arithmetic().precision
    }

    /// Subtracted from every row before anything is squared.
    pub fn centre(&self) -> &[f64] {
        &self.arithmetic().centre
    }

    pub fn count(&self) -> usize {
        self.means.nrows()
    }

    pub fn features(&self) -> usize {
        self.means.ncols()
    }

    /// The components whose nearer scores in `T` need float64, in order.
    pub fn delicate<T: Real>(&self) -> &[Delicate] {
        match self.precision() {
            Precision::Single { delicate, .. } if size_of::<T>() == 4 => delicate,
            _ => &[],
        }
    }

    /// A rough count of CPU cycles to score one row under one component, for sharing out work. It
    /// is the same on every CPU.
    pub fn cycles<T>(&self) -> f64 {
        let multiply_adds = tuning::scoring_multiply_adds(self.layout, self.features());
        tuning::DENSE.of(multiply_adds) / padded::<T>(1) as f64
    }

    /// Sets `out` to W (centre − μ), the b of W x + b for centred rows, with the factor of
    /// `factor_owner` and the mean of `k`.
    #[inline(always)]
    pub fn offsets(&self, k: usize, factor_owner: usize, out: &mut [f64]) {
        let d = self.features();
        let centre = &self.centre()[..d];
        let mean = &row(&self.means, k)[..d];
        let factor = row(&self.factors, factor_owner);
        let out = &mut out[..d];
        if self.layout == Layout::Diagonal {
            let factor = &factor[..d];
            for j in 0..d {
                out[j] = factor[j] * (centre[j] - mean[j]);
            }
            return;
        }
        for (i, weights) in factor.chunks_exact(d).enumerate() {
            out[i] = linalg::sum(i + 1, |j| weights[j] * (centre[j] - mean[j]));
        }
    }
}

/// Σ ln v over positive normal numbers, with one logarithm for each few hundred of them.
#[inline(always)]
fn log_product_of_normal(values: &[f64]) -> f64 {
    const FRACTION: u64 = (1 << 52) - 1;
    let mut total = 0.0;
    // Each fraction is below 2, so a product of so many stays finite.
    for run in values.chunks(512) {
        let mut exponents = [0; 8];
        let mut products = [1.0; 8];
        let mut take = |lane: usize, value: f64| {
            exponents[lane] += (value.to_bits() >> 52) as i64 - 1023;
            products[lane] *= f64::from_bits(value.to_bits() & FRACTION | 1f64.to_bits());
        };
        let (eights, rest) = run.as_chunks::<8>();
        for eight in eights {
            for lane in 0..8 {
                take(lane, eight[lane]);
            }
        }
        let mut last = [1.0; 8];
        last[..rest.len()].copy_from_slice(rest);
        for lane in 0..8 {
            take(lane, last[lane]);
        }
        total +=
            exponents.iter().sum::<i64>() as f64 * LN_2 + products.iter().product::<f64>().ln();
    }
    total
}

fn diagonal_factors(variances: &Array2<f64>) -> Array2<f64> {
    let mut factors = variances.clone();
    let values = factors.as_slice_mut().expect("standard layout");
    vectorised!(_ => for value in values {
        *value = FRAC_1_SQRT_2 / value.sqrt();
    });
    factors
}

fn full_factors(covariances: &Array2<f64>, d: usize) -> Result<Array2<f64>> {
    let count = covariances.nrows();
    let ratios = proportions(covariances);
    let distinct = if ratios.is_some() { 1 } else { count };
    let mut factors = Array2::zeros((count, d * d));
    let values = factors.as_slice_mut().expect("standard layout");
    let slots = values.chunks_exact_mut(d * d).take(distinct).enumerate();
    let cycles = distinct * Layout::Full.factor_cycles(d);
    parallel::for_each(
        slots,
        cycles,
        || (),
        |(), (component, factor)| {
            let failure = Error::NotPositiveDefinite { component };
            let Some(lower) = linalg::cholesky(row(covariances, component), d) else {
                return Err(failure);
            };
            for (slot, w) in factor.iter_mut().zip(linalg::invert_lower(&lower, d)) {
                *slot = FRAC_1_SQRT_2 * w;
            }
            if first_not_finite(factor).is_some() { Err(failure) } else { Ok(()) }
        },
    )?;
    let (first, others) = values.split_at_mut(d * d);
    for (factor, ratio) in others.chunks_exact_mut(d * d).zip(ratios.iter().flatten().skip(1)) {
        linalg::add_scaled(factor, ratio.sqrt().recip(), first);
    }
    Ok(factors)
}

/// Each covariance as a multiple of the first, if it is one but for rounding. Factors scaled from
/// one factorisation stay multiples too, which lets rows be whitened once for all of them.
fn proportions(covariances: &Array2<f64>) -> Option<Vec<f64>> {
    (0..covariances.nrows()).map(|k| proportion(row(covariances, k), row(covariances, 0))).collect()
}

/// The number by which `values` are a multiple of `base`, if they are one but for rounding.
pub fn proportion(values: &[f64], base: &[f64]) -> Option<f64> {
    let ratio = values[0] / base[0];
    let agrees =
        |(own, other): (&f64, &f64)| (own - ratio * other).abs() <= 4.0 * f64::EPSILON * own.abs();
    values.iter().zip(base).all(agrees).then_some(ratio)
}
