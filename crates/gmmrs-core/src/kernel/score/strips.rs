//! The kernel that scores a whole strip, in the cheapest form that the covariances allow.

use super::diagonal::{self, Wanted};
use super::full::{self, Factors};
use crate::kernel::parameters::{Parameters, proportion};
use crate::linalg::row;
use crate::simd::{Buffer, Lanes, Real, room_for_lanes};
use crate::{Layout, vectorised};

/// Factors that differ by more than this are kept apart, lest the shared one overflow.
const MOST_RATIO: f64 = 1e6;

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

/// Each factor as a multiple of the first, if whitening rows once would save work.
pub fn shared_ratios(parameters: &Parameters) -> Option<Vec<f64>> {
    let factors = &parameters.factors;
    if parameters.count() <= 2 {
        return None;
    }
    let moderate = |ratio: &f64| (MOST_RATIO.recip()..MOST_RATIO).contains(ratio);
    let ratio_of = |k| proportion(row(factors, k), row(factors, 0)).filter(moderate);
    (0..parameters.count()).map(ratio_of).collect()
}

impl<T: Real> StripKernel<T> {
    pub fn new(parameters: &Parameters) -> Self {
        match (shared_ratios(parameters), parameters.layout) {
            (Some(ratios), _) => Self::shared(parameters, &ratios),
            (None, Layout::Diagonal) => Self::diagonal(parameters),
            (None, Layout::Full) => Self::Full(Factors::new(parameters, parameters.features())),
        }
    }

    fn diagonal(parameters: &Parameters) -> Self {
        let d = parameters.features();
        let mut terms = vec![[T::zero(); 2]; parameters.count() * d];
        let mut offsets = vec![0.0; d];
        vectorised!(_ => for (k, terms) in terms.chunks_exact_mut(d).enumerate() {
            parameters.offsets(k, k, &mut offsets);
            for ((term, &a), &b) in terms.iter_mut().zip(row(&parameters.factors, k)).zip(&offsets) {
                *term = [T::of(a), T::of(b)];
            }
        });
        Self::Diagonal(terms)
    }

    fn shared(parameters: &Parameters, ratios: &[f64]) -> Self {
        let whitening = match parameters.layout {
            Layout::Diagonal => {
                Whitening::Diagonal(row(&parameters.factors, 0).iter().map(|&w| T::of(w)).collect())
            }
            Layout::Full => Whitening::Full(Factors::of_first(parameters)),
        };
        let mut means = Vec::with_capacity(parameters.means.len());
        let mut offsets = vec![0.0; parameters.features()];
        for k in 0..parameters.count() {
            parameters.offsets(k, 0, &mut offsets);
            means.extend(offsets.iter().map(|&b| T::of(-b)));
        }
        let scales = ratios.iter().map(|ratio| T::of(ratio * ratio)).collect();
        Self::Shared { whitening, means, scales }
    }

    /// Fills `table`, one entry for each wanted component, from a centred strip.
    pub fn score(
        &self,
        strip: &[Lanes<T>],
        wanted: Wanted<T>,
        spare: &mut Buffer<T>,
        table: &mut [Lanes<T>],
    ) {
        vectorised!(simd => match self {
            Self::Diagonal(terms) => diagonal::score(simd, strip, wanted, terms, table),
            Self::Full(factors) => full::score(simd, strip, wanted, factors, table),
            Self::Shared { whitening, means, scales } => {
                let whitened = room_for_lanes(spare, strip.len());
                match whitening {
                    Whitening::Full(factor) => full::transform(simd, strip, factor, whitened),
                    Whitening::Diagonal(factor) => scale_columns(strip, factor, whitened),
                }
                diagonal::score_scaled(simd, whitened, wanted, means, scales, table);
            }
        });
    }
}

#[inline(always)]
fn scale_columns<T: Real>(strip: &[Lanes<T>], scales: &[T], out: &mut [Lanes<T>]) {
    for ((out, column), &scale) in out.iter_mut().zip(strip).zip(scales) {
        for (y, &x) in out.iter_mut().zip(column) {
            *y = x * scale;
        }
    }
}
