//! Scores of a strip under Gaussians with full covariances.
//!
//! A row is whitened with the triangular factor, y = W x + b, which is half the work of a product
//! with the precision matrix. Its score is a constant less ‖y‖².

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::{VECTORS, Wanted};
use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, splat, store, with_constant};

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
    first_row: usize,
    height: usize,
    /// Earlier columns are zero in every factor, as they are in block-diagonal models.
    first_column: usize,
}

impl<T: Real> Factors<T> {
    /// Packs `d` x `d` lower triangular `factors`, each with its vector b from `offsets`.
    pub fn new(factors: &[f64], offsets: &[f64], d: usize) -> Self {
        let factors = || factors.chunks_exact(d * d);
        // The short panel goes first, where rows are short too.
        let ends = (1..=d).filter(|end| (d - end).is_multiple_of(HEIGHT));
        let panels: Vec<Panel> = ends
            .map(|end| {
                let first_row = end.saturating_sub(HEIGHT);
                let used =
                    |&j: &usize| factors().any(|w| (first_row..end).any(|i| w[i * d + j] != 0.0));
                let first_column = (0..first_row).find(used).unwrap_or(first_row);
                Panel { first_row, height: end - first_row, first_column }
            })
            .collect();
        let mut values = Vec::new();
        for (factor, offset) in factors().zip(offsets.chunks_exact(d)) {
            for panel in &panels {
                let rows = panel.first_row..panel.first_row + panel.height;
                values.extend(rows.clone().map(|i| T::of(offset[i])));
                for j in panel.first_column..rows.end {
                    values.extend(rows.clone().map(|i| T::of(factor[i * d + j])));
                }
            }
        }
        Self { panels, values_per_factor: values.len() / factors().len(), values }
    }

    /// Passes `emit` each entry i of y under factor `k`, for one group of vectors of rows.
    #[inline(always)]
    fn whiten<S: Simd>(
        &self,
        simd: S,
        strip: &[Lanes<T>],
        k: usize,
        group: usize,
        mut emit: impl FnMut(usize, [Vector<T, S>; VECTORS]),
    ) {
        let mut values = &self.values[k * self.values_per_factor..];
        for panel in &self.panels {
            let columns = &strip[panel.first_column..panel.first_row + panel.height];
            let own;
            (own, values) = values.split_at(panel.height * (1 + columns.len()));
            with_constant!(panel.height, H in [1, 2, 3] => {
                let y = multiply_panel::<T, S, H>(simd, columns, own.as_chunks().0, group);
                for i in 0..H {
                    emit(panel.first_row + i, y[i]);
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

/// `table[k] = constants[k] − ‖W_k x + b_k‖²`
#[simd]
pub fn score<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    wanted: Wanted,
    factors: &Factors<T>,
    constants: &[T],
    table: &mut [Lanes<T>],
) {
    let groups = wanted.rows.min(STRIP).div_ceil(VECTORS * lanes::<T, S>(simd));
    for (k, scores) in wanted.components.iter().zip(table) {
        for group in 0..groups {
            let mut sums = [splat(simd, T::zero()); VECTORS];
            factors.whiten(
                simd,
                strip,
                k,
                group,
                #[inline(always)]
                |_, y| {
                    for v in 0..VECTORS {
                        sums[v] = y[v].mul_add(y[v], sums[v]);
                    }
                },
            );
            for v in 0..VECTORS {
                store(splat(simd, constants[k]) - sums[v], scores, group * VECTORS + v);
            }
        }
    }
}

/// `out = W x + b` under factor `k`.
#[simd]
pub fn transform<T: Real, S: Simd>(
    simd: S,
    strip: &[Lanes<T>],
    factors: &Factors<T>,
    k: usize,
    out: &mut [Lanes<T>],
) {
    for group in 0..STRIP / (VECTORS * lanes::<T, S>(simd)) {
        factors.whiten(
            simd,
            strip,
            k,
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
