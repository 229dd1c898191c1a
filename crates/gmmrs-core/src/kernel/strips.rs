//! The kernel that scores a whole strip, in the cheapest form that the covariances allow.

use super::diagonal::Wanted;
use super::full::Factors;
use super::gaussians::Gaussians;
use super::{diagonal, full};
use crate::linalg::{self, row};
use crate::simd::{Lanes, Real};
use crate::{Layout, vectorised};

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
    pub fn new(gaussians: &Gaussians) -> Self {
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
        wanted: Wanted,
        constants: &[T],
        table: &mut [Lanes<T>],
    ) {
        vectorised!(simd => match self {
            Self::Diagonal(terms) => diagonal::score(simd, strip, wanted, terms, constants, table),
            Self::Full(factors) => full::score(simd, strip, wanted, factors, constants, table),
            Self::Shared { whitening, means, scales } => {
                match whitening {
                    Whitening::Full(factor) => full::transform(simd, strip, factor, 0, spare),
                    Whitening::Diagonal(factor) => {
                        for ((out, column), &w) in spare.iter_mut().zip(strip).zip(factor) {
                            out.iter_mut().zip(column).for_each(|(y, &x)| *y = x * w);
                        }
                    }
                }
                diagonal::score_scaled(simd, spare, wanted, means, scales, constants, table);
            }
        });
    }
}
