//! The moments of a list of rows under one component, with the features in the lanes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moments::Sums;
use crate::base::pieces::{cut, even_size};
use crate::kernel::tuning::BATCH_BYTES;
use crate::simd::{
    Buffer, Real, add_wide, lanes, load, load_first, padded, room, splat, store, with_constant,
};

/// Rows of a full second moment that are updated at once.
const TILE_ROWS: usize = 4;

/// A row of the current block, and its posterior times its weight.
#[derive(Clone, Copy, Default)]
pub struct Share<A> {
    pub row: u32,
    pub gamma: A,
}

/// What is summed: `rows` of `d` values, padded with zeros, less the first `d` values of `centre`.
#[derive(Clone, Copy)]
pub struct Deviations<'a, A> {
    pub rows: &'a [A],
    pub centre: &'a [A],
    pub d: usize,
}

/// Adds the shares to diagonal moments, and returns their total γ.
#[inline(always)]
pub fn add_diagonal<A: Real, S: Simd>(
    simd: S,
    Deviations { rows, centre, d }: Deviations<A>,
    shares: &[Share<A>],
    sums: Sums,
) -> f64 {
    let len = lanes::<A, S>(simd);
    let width = padded::<A>(d);
    let vectors = d.div_ceil(len);
    let zero = splat(simd, A::zero());
    let mut occupancy = 0.0;
    // Five vectors of columns have ten sums, which leaves AVX2 room for the rest.
    let size = if vectors <= 5 { vectors } else { even_size(vectors, 5) };
    let mut first_vector = 0;
    while first_vector < vectors {
        let start = first_vector * len;
        with_constant!(size.min(vectors - first_vector), N in [1, 2, 3, 4, 5] => {
            let mut centres = [zero; N];
            for (v, whole) in centres[..N - 1].iter_mut().enumerate() {
                *whole = load(simd, &centre[start..], v);
            }
            let last = start + (N - 1) * len;
            centres[N - 1] = load_first(simd, &centre[last..], (d - last).min(len), A::zero());
            let mut firsts = [zero; N];
            let mut seconds = [zero; N];
            occupancy = 0.0;
            for share in shares {
                let x = &rows[share.row as usize * width + start..][..N * len];
                occupancy += share.gamma.wide();
                for v in 0..N {
                    let deviation = load(simd, x, v) - centres[v];
                    let weighted = deviation * share.gamma;
                    firsts[v] += weighted;
                    seconds[v] = weighted.mul_add(deviation, seconds[v]);
                }
            }
            for v in 0..N {
                add_wide::<A, S>(firsts[v], &mut sums.first[start..][..N * len], v);
                add_wide::<A, S>(seconds[v], &mut sums.second[start..][..N * len], v);
            }
        });
        first_vector += size;
    }
    *sums.occupancy += occupancy;
    occupancy
}

/// Like [`add_diagonal`], for the lower triangle of a full second moment.
#[simd]
pub fn add_full<A: Real, S: Simd>(
    simd: S,
    deviations: Deviations<A>,
    shares: &[Share<A>],
    sums: Sums,
    batch: &mut Buffer<A>,
) -> f64 {
    let Deviations { rows, centre, d } = deviations;
    let len = lanes::<A, S>(simd);
    let width = padded::<A>(d);
    let stride = batch_stride::<A>(d);
    let size = even_size(shares.len(), BATCH_BYTES / size_of::<A>());
    for shares in shares.chunks(size) {
        let batch = room(batch, shares.len() * stride);
        for v in 0..d.div_ceil(len) {
            let centre = load_first(simd, &centre[v * len..], (d - v * len).min(len), A::zero());
            let mut sum = splat(simd, A::zero());
            for (share, out) in shares.iter().zip(batch.chunks_exact_mut(stride)) {
                let deviation = load(simd, rows, share.row as usize * (width / len) + v) - centre;
                let weighted = deviation * share.gamma;
                sum += weighted;
                store(deviation, out, v);
                store(weighted, out, width / len + v);
            }
            add_wide::<A, S>(sum, sums.first, v);
        }
        add_products(simd, batch, d, sums.second);
    }
    let occupancy = crate::linalg::sum(shares.len(), |i| shares[i].gamma.wide());
    *sums.occupancy += occupancy;
    occupancy
}

/// Each entry of a batch is a padded d and then a padded γ d. A spare vector keeps a width that is
/// a power of two from mapping every entry to one cache set.
#[inline(always)]
fn batch_stride<A>(d: usize) -> usize {
    2 * padded::<A>(d) + padded::<A>(1)
}

/// Adds Σ (γ d) dᵀ over a batch to the lower triangle of `second`.
#[simd]
fn add_products<A: Real, S: Simd>(simd: S, batch: &[A], d: usize, second: &mut [f64]) {
    let len = lanes::<A, S>(simd);
    let width = padded::<A>(d);
    // With twelve sums, AVX2 runs out of registers.
    let most = if len * size_of::<A>() == 64 { 5 } else { 2 };
    for top in (0..d).step_by(TILE_ROWS) {
        let vectors = (top + TILE_ROWS).div_ceil(len);
        for part in cut(0..vectors, even_size(vectors, most)) {
            with_constant!(part.len(), N in [1, 2, 3, 4, 5] => {
                let mut sums = [[splat(simd, A::zero()); N]; TILE_ROWS];
                for entry in batch.chunks_exact(batch_stride::<A>(d)) {
                    let deviations = &entry[part.start * len..][..N * len];
                    let weighted = &entry[width + top..][..TILE_ROWS];
                    for i in 0..TILE_ROWS {
                        for v in 0..N {
                            sums[i][v] = load(simd, deviations, v).mul_add(weighted[i], sums[i][v]);
                        }
                    }
                }
                for i in 0..TILE_ROWS {
                    let out = &mut second[(top + i) * d + part.start * len..][..N * len];
                    for v in 0..N {
                        add_wide::<A, S>(sums[i][v], out, v);
                    }
                }
            });
        }
    }
}
