//! The model's side of the products: its weights w, rounded to 16 bits.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use crate::kernel::parameters::Parameters;
use crate::linalg::{row, sum};
use crate::simd::{Buffer, padded, zeros};
use crate::vectorised;

/// No entry of a vector this long overflows 16 bits, and no product of two overflows 32.
pub const LENGTH: f64 = 32_000.0;
/// Components whose weights lie together: two vectors of AVX-512.
pub const GROUP: usize = 32;
/// Components whose marks fill a word.
pub const WORD: usize = 64;
/// The spread of each column is judged from at most so many components.
const MOST_JUDGES: usize = 64;
/// Float32 holds the estimates as long as the worth of a unit of w stays within these.
const UNITS: Range<f32> = 1e-20..1e15;

/// A model's weights w, rounded. Components past the last have a constant of −∞.
pub struct Screen {
    pub(super) features: usize,
    /// What takes each centred column to standard units, padded with zeros.
    pub(super) scales: Vec<f32>,
    /// For each group, column and component, the two weights as the halves of one word.
    pub(super) weights: Buffer<i32>,
    pub(super) constants: Buffer<f32>,
    /// What a unit of each component's weights is worth.
    pub(super) units: Buffer<f32>,
}

/// Rounds two values of less than 2¹⁵ into the halves of a word.
#[inline(always)]
pub fn word(low: f32, high: f32) -> i32 {
    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
    let bits = |value: f32| (value + 12_582_912.0).to_bits();
    (bits(low) & 0xffff | bits(high) << 16) as i32
}

impl Screen {
    /// Gives `None` if float32 cannot hold the estimates.
    pub fn new(parameters: &Parameters) -> Option<Self> {
        let d = parameters.features();
        let slots = parameters.count().next_multiple_of(WORD);
        let mut screen = Self {
            features: d,
            scales: column_scales(parameters)?,
            weights: Buffer::from_iter(64, std::iter::repeat_n(0, slots * d)),
            constants: zeros(slots),
            units: zeros(slots),
        };
        screen.constants.fill(f32::NEG_INFINITY);
        let spreads: Vec<f64> = screen.scales[..d].iter().map(|&s| f64::from(s).recip()).collect();
        let mut slopes = vec![0.0; d];
        let mut offsets = vec![0.0; d];
        let mut words = vec![0; d];
        vectorised!(_ => for k in 0..parameters.count() {
            // The score is the constant less Σ (a y + b)².
            parameters.offsets(k, k, &mut offsets);
            let factors = row(&parameters.factors, k);
            for ((slope, factor), spread) in slopes.iter_mut().zip(factors).zip(&spreads) {
                *slope = factor * spread;
            }
            let a = &slopes[..d];
            let b = &offsets[..d];
            let linear = |j: usize| -2.0 * a[j] * b[j];
            let quadratic = |j: usize| -SQRT_2 * a[j] * a[j];
            let unit = sum(d, |j| linear(j).powi(2) + quadratic(j).powi(2)).sqrt() / LENGTH;
            let scale = unit.recip();
            for (j, slot) in words[..d].iter_mut().enumerate() {
                *slot = word((linear(j) * scale) as f32, (quadratic(j) * scale) as f32);
            }
            let group = &mut screen.weights[k / GROUP * GROUP * d..][..GROUP * d];
            for (column, &word) in group.chunks_exact_mut(GROUP).zip(&words) {
                column[k % GROUP] = word;
            }
            let squares = sum(d, |j| a[j] * a[j] + b[j] * b[j]);
            screen.constants[k] = (parameters.constants[k] - squares) as f32;
            screen.units[k] = unit as f32;
        });
        screen.units[..parameters.count()].iter().all(|unit| UNITS.contains(unit)).then_some(screen)
    }

    /// In the units of both sides. The extra percent covers float32's own rounding.
    pub(super) fn margin(&self) -> f32 {
        (1.01 * LENGTH * (2.0 * self.features as f64).sqrt()) as f32
    }
}

/// One over the spread of each column, padded with zeros. `None` if float32 cannot hold that.
fn column_scales(parameters: &Parameters) -> Option<Vec<f32>> {
    let Parameters { means, factors, .. } = parameters;
    let centre = parameters.centre();
    let (count, d) = means.dim();
    let judges = (0..count).step_by(count.div_ceil(MOST_JUDGES));
    let mut scales = vec![0.0; padded::<f32>(d)];
    for (j, scale) in scales[..d].iter_mut().enumerate() {
        let square = |k| (means[[k, j]] - centre[j]).powi(2) + 0.5 / factors[[k, j]].powi(2);
        *scale = (judges.len() as f64 / judges.clone().map(square).sum::<f64>()).sqrt() as f32;
    }
    scales[..d].iter().all(|scale| UNITS.contains(scale)).then_some(scales)
}
