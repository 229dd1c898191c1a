//! Scores of a strip under Gaussians with full covariances.
//!
//! A row is whitened with the triangular factor, y = W x + b, which is half the work of a product
//! with the precision matrix. Its score is a constant less ‖y‖².

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::Wanted;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::RUN;
use crate::linalg::row;
use crate::simd::{Lanes, Real, STRIP, VECTORS, Vector, lanes, load, splat, store, with_constant};
use crate::vectorised;

/// Rows of W in a panel. Twelve sums and three weights leave AVX2 one register for x.
const HEIGHT: usize = 3;

/// Triangular factors cut into panels of rows, stored in the order in which they are read.
pub struct Factors<T> {
    panels: Vec<Panel>,
    /// For each factor and panel: b, then the panel's columns from `first_column` to the diagonal.
    values: Vec<T>,
    values_per_factor: usize,
}

struct Panel {
    rows: Range<usize>,
    /// Earlier columns are zero in every factor, as they are in block-diagonal models.
    first_column: usize,
    /// Where the panel lies among a factor's values.
    span: Range<usize>,
}

impl<T: Real> Factors<T> {
    /// Packs the first `columns` entries of y = W (x − μ), for every component.
    pub fn new(parameters: &Parameters, columns: usize) -> Self {
        let mut packed = Self::zeros(parameters, parameters.count(), columns);
        let mut offsets = vec![0.0; parameters.features()];
        vectorised!(_ => for k in 0..parameters.count() {
            parameters.offsets(k, k, &mut offsets);
            packed.set(k, row(&parameters.factors, k), &offsets);
        });
        packed
    }

    /// Packs y = W x, for the first component alone.
    pub fn of_first(parameters: &Parameters) -> Self {
        let d = parameters.features();
        let mut packed = Self::zeros(parameters, 1, d);
        packed.set(0, row(&parameters.factors, 0), &vec![0.0; d]);
        packed
    }

    fn zeros(parameters: &Parameters, count: usize, columns: usize) -> Self {
        let d = parameters.features();
        let mut panels = Vec::with_capacity(columns.div_ceil(HEIGHT));
        let mut values_per_factor = 0;
        // The short panel goes first, where rows are short too.
        for end in ((columns - 1) % HEIGHT + 1..=columns).step_by(HEIGHT) {
            let rows = end.saturating_sub(HEIGHT)..end;
            let is_used = |&j: &usize| {
                (0..count).any(|k| rows.clone().any(|i| parameters.factors[[k, i * d + j]] != 0.0))
            };
            let first_column = (0..rows.start).find(is_used).unwrap_or(rows.start);
            let start = values_per_factor;
            values_per_factor += rows.len() * (1 + end - first_column);
            panels.push(Panel { rows, first_column, span: start..values_per_factor });
        }
        Self { panels, values: vec![T::zero(); count * values_per_factor], values_per_factor }
    }

    #[inline(always)]
    fn set(&mut self, k: usize, factor: &[f64], offsets: &[f64]) {
        let d = offsets.len();
        for panel in &self.panels {
            let out = &mut self.values[k * self.values_per_factor..][panel.span.clone()];
            let height = panel.rows.len();
            for (place, i) in panel.rows.clone().enumerate() {
                out[place] = T::of(offsets[i]);
                for (j, &w) in factor[i * d + panel.first_column..=i * d + i].iter().enumerate() {
                    out[(1 + j) * height + place] = T::of(w);
                }
            }
        }
    }

    /// Passes `emit` each entry i of y that `panels` hold under factor `k`, for one group of
    /// vectors of rows.
    #[inline(always)]
    fn whiten<S: Simd>(
        &self,
        simd: S,
        strip: &[Lanes<T>],
        (k, panels): (usize, &[Panel]),
        group: usize,
        mut emit: impl FnMut(usize, [Vector<T, S>; VECTORS]),
    ) {
        let values = &self.values[k * self.values_per_factor..];
        for panel in panels {
            let columns = &strip[panel.first_column..panel.rows.end];
            let own = &values[panel.span.clone()];
            with_constant!(panel.rows.end - panel.rows.start, H in [1, 2, 3] => {
                let y = multiply_panel::<T, S, H>(simd, columns, own.as_chunks().0, group);
                for i in 0..H {
                    emit(panel.rows.start + i, y[i]);
                }
            });
        }
    }
}

#[inline(always)]
fn multiply_panel<T: Real, S: Simd, const H: usize>(
    simd: S,
    columns: &[Lanes<T>],
    values: &[[T; H]],
    group: usize,
) -> [[Vector<T, S>; VECTORS]; H] {
    let mut y = [[splat(simd, T::zero()); VECTORS]; H];
    for i in 0..H {
        y[i] = [splat(simd, values[0][i]); VECTORS];
    }
    let (rectangle, triangle) = columns.split_at(columns.len() - H);
    let (weights, corner) = values[1..].split_at(rectangle.len());
    for (column, weights) in rectangle.iter().zip(weights) {
        for v in 0..VECTORS {
            let x = load(simd, column, group * VECTORS + v);
            for i in 0..H {
                y[i][v] = x.mul_add(weights[i], y[i][v]);
            }
        }
    }
    let corner = &corner[..H];
    for j in 0..H {
        for v in 0..VECTORS {
            let x = load(simd, &triangle[j], group * VECTORS + v);
            for i in j..H {
                y[i][v] = x.mul_add(corner[j][i], y[i][v]);
            }
        }
    }
    y
}

/// `constants[k] − ‖W_k x + b_k‖²`
#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted<T>,
    factors: &Factors<T>,
    table: &mut [Lanes<T>],
) {
    let groups = wanted.rows.min(STRIP).div_ceil(VECTORS * lanes::<T, S>(simd));
    for (run, panels) in factors.panels.chunks(RUN / HEIGHT).enumerate() {
        for (slot, scores) in table.iter_mut().take(wanted.components.len()).enumerate() {
            let k = wanted.components.get(slot);
            for group in 0..groups {
                let mut sums = [splat(simd, T::zero()); VECTORS];
                factors.whiten(
                    simd,
                    strip,
                    (k, panels),
                    group,
                    #[inline(always)]
                    |_, y| {
                        for v in 0..VECTORS {
                            sums[v] = y[v].mul_add(y[v], sums[v]);
                        }
                    },
                );
                let mut from = [splat(simd, wanted.constants[k]); VECTORS];
                if run > 0 {
                    for v in 0..VECTORS {
                        from[v] = load(simd, scores, group * VECTORS + v);
                    }
                }
                for v in 0..VECTORS {
                    store(from[v] - sums[v], scores, group * VECTORS + v);
                }
            }
        }
    }
}

/// `out = W x + b` under the first factor.
#[simd]
pub fn transform<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    factors: &Factors<T>,
    out: &mut [Lanes<T>],
) {
    for group in 0..STRIP / (VECTORS * lanes::<T, S>(simd)) {
        factors.whiten(
            simd,
            strip,
            (0, &factors.panels),
            group,
            #[inline(always)]
            |i, y| {
                for v in 0..VECTORS {
                    store(y[v], &mut out[i], group * VECTORS + v);
                }
            },
        );
    }
}
