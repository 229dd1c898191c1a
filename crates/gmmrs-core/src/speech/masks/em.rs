//! EM for the two sources of one frequency, with a frame in each lane.

use fearless_simd::prelude::*;

use super::bin::{Bin, Strip};
use super::spatial::Spatial;
use crate::linalg::sum;
use crate::simd::{Lanes, STRIP, VECTORS, lanes, load, splat, store};
use crate::{Layout, Result, vectorised};

/// Odds stay within 2 to this power either way, clear of infinity and of the slow subnormals.
const MOST_ODDS_BITS: usize = 300;
/// The float64 lanes of the widest vector.
const WIDEST: usize = 8;

/// A value for each frame of a strip under each source.
type PerSource = [Lanes<f64>; 2];

/// Runs EM from the observed covariance and the identity, and writes the first one's posteriors.
pub fn fit(bin: &Bin, iterations: usize, mask: &mut [f64]) -> Result<()> {
    let m = bin.channels;
    let mut observed = Totals::new(m);
    for Strip { products, powers } in bin.strips() {
        vectorised!(simd => observed.add(simd, products, &[*powers; 2]));
    }
    let mut sums = [observed.of(0), Layout::Full.uncorrelated(&vec![1.0; m])];
    let mut counts = [1.0f64; 2];
    for _ in 0..=iterations {
        let sources = [Spatial::new(&sums[0], m)?, Spatial::new(&sums[1], m)?];
        let [first, second] = [0, 1].map(|k| counts[k].ln() - sources[k].log_determinant);
        let bias = ((second - first) / m as f64).exp();
        let mut totals = Totals::new(m);
        counts = [f64::MIN_POSITIVE; 2];
        vectorised!(simd => for (strip, mask) in bin.strips().zip(mask.chunks_mut(STRIP)) {
            let forms = quadratic_forms(simd, &sources, strip.products);
            let mut shares = posteriors(simd, &forms, bias, m, strip.powers);
            mask.copy_from_slice(&shares[0][..mask.len()]);
            for k in 0..2 {
                counts[k] += sum(STRIP, |t| shares[k][t]);
                for t in 0..STRIP {
                    shares[k][t] /= forms[k][t];
                }
            }
            totals.add(simd, strip.products, &shares);
        });
        sums = [totals.of(0), totals.of(1)];
    }
    Ok(())
}

/// yᴴ R⁻¹ y under each source, for unit vectors, which a trace of 1 keeps at 1 or more.
#[inline(always)]
fn quadratic_forms<S: Simd>(simd: S, sources: &[Spatial; 2], products: &[Lanes<f64>]) -> PerSource {
    let mut out = [[0.0; STRIP]; 2];
    for first in (0..STRIP / lanes::<f64, S>(simd)).step_by(VECTORS) {
        let mut forms = [[splat(simd, 0.0); VECTORS]; 2];
        let coefficients = sources[0].coefficients.iter().zip(&sources[1].coefficients);
        for (values, (&a, &b)) in products.iter().zip(coefficients) {
            for v in 0..VECTORS {
                let value = load(simd, values, first + v);
                forms[0][v] = value.mul_add(a, forms[0][v]);
                forms[1][v] = value.mul_add(b, forms[1][v]);
            }
        }
        for k in 0..2 {
            for v in 0..VECTORS {
                store::<f64, S>(forms[k][v].max(1.0), &mut out[k], first + v);
            }
        }
    }
    out
}

/// γ of each source, or zero in silence. The odds of the second are (`bias` × q₀ / q₁)^M.
#[inline(always)]
fn posteriors<S: Simd>(
    simd: S,
    forms: &PerSource,
    bias: f64,
    m: usize,
    powers: &Lanes<f64>,
) -> PerSource {
    let zero = splat(simd, 0.0);
    let one = splat(simd, 1.0);
    let limit = power_of_two(MOST_ODDS_BITS / m);
    let mut out = [[0.0; STRIP]; 2];
    for v in 0..STRIP / lanes::<f64, S>(simd) {
        let ratio = load(simd, &forms[0], v) * bias / load(simd, &forms[1], v);
        let ratio = ratio.min(limit).max(limit.recip());
        let mut odds = ratio;
        for _ in 1..m {
            odds *= ratio;
        }
        let is_heard = load(simd, powers, v).simd_gt(zero);
        let first = is_heard.select(one / (one + odds), zero);
        store::<f64, S>(first, &mut out[0], v);
        store::<f64, S>(first * odds, &mut out[1], v);
    }
    out
}

/// Built from its bits, since `powi` would be a call in the inner loop.
#[inline(always)]
fn power_of_two(exponent: usize) -> f64 {
    f64::from_bits(1f64.to_bits() + ((exponent as u64) << (f64::MANTISSA_DIGITS - 1)))
}

/// Weighted sums of the products for two sources, with a part in each lane of a vector.
struct Totals(Vec<[[f64; WIDEST]; 2]>);

impl Totals {
    fn new(m: usize) -> Self {
        Self(vec![[[0.0; WIDEST]; 2]; m * m])
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, products: &[Lanes<f64>], weights: &PerSource) {
        for first in (0..STRIP / lanes::<f64, S>(simd)).step_by(VECTORS) {
            let mut own = [[splat(simd, 0.0); VECTORS]; 2];
            for k in 0..2 {
                for v in 0..VECTORS {
                    own[k][v] = load(simd, &weights[k], first + v);
                }
            }
            for (totals, values) in self.0.iter_mut().zip(products) {
                for k in 0..2 {
                    let mut total = load(simd, &totals[k], 0);
                    for v in 0..VECTORS {
                        total = load(simd, values, first + v).mul_add(own[k][v], total);
                    }
                    store::<f64, S>(total, &mut totals[k], 0);
                }
            }
        }
    }

    fn of(&self, source: usize) -> Vec<f64> {
        self.0.iter().map(|totals| totals[source].iter().sum()).collect()
    }
}
