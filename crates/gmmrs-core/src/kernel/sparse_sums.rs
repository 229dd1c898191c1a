//! The moments of a list of rows under one component, with the features in the lanes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moments::Sums;
use super::{cut, even_size};
use crate::simd::{Buffer, Real, Vector, lanes, load, splat, store, with_constant};

/// The bytes of one column of the rows in a rank update of a full second moment.
const BATCH_BYTES: usize = 384;

/// A row of the current block, and its posterior times its weight.
#[derive(Clone, Copy)]
pub struct Share<A> {
    pub row: u32,
    pub gamma: A,
}

/// Adds a vector to the `index`th one of some float64 sums.
#[inline(always)]
fn add_wide<A: Real, S: Simd>(vector: Vector<A, S>, sums: &mut [f64], index: usize) {
    let (values, simd) = (vector.as_slice(), vector.token());
    let (sums, len) = (&mut sums[index * values.len()..][..values.len()], lanes::<f64, S>(simd));
    for part in 0..values.len() / len {
        let wide = Vector::<f64, S>::from_fn(simd, |lane| values[part * len + lane].wide());
        store::<f64, S>(load(simd, sums, part) + wide, sums, part);
    }
}

/// `rows` are padded to the length of `centre`.
#[simd]
pub fn add_diagonal<A: Real, S: Simd>(
    simd: S,
    rows: &[A],
    d: usize,
    centre: &[A],
    shares: &[Share<A>],
    Sums { first, second, .. }: Sums,
) {
    let (len, width) = (lanes::<A, S>(simd), centre.len());
    let vectors = d.div_ceil(len);
    // Five vectors of columns have ten sums, which leaves AVX2 room for the rest.
    for part in cut(0..vectors, even_size(vectors, 5)) {
        with_constant!(part.len(), N in [1, 2, 3, 4, 5] => {
            let (rows, centre) = (&rows[part.start * len..], &centre[part.start * len..][..N * len]);
            let mut sums = [[splat(simd, A::zero()); 2]; N];
            for share in shares {
                let x = &rows[share.row as usize * width..][..N * len];
                for (v, [first, second]) in sums.iter_mut().enumerate() {
                    let deviation = load(simd, x, v) - load(simd, centre, v);
                    let weighted = deviation * share.gamma;
                    *first += weighted;
                    *second = weighted.mul_add(deviation, *second);
                }
            }
            for v in 0..N {
                add_wide::<A, S>(sums[v][0], first, part.start + v);
                add_wide::<A, S>(sums[v][1], second, part.start + v);
            }
        });
    }
}

/// Like [`add_diagonal`], for the lower triangle of a full second moment.
#[simd]
pub fn add_full<A: Real, S: Simd>(
    simd: S,
    rows: &[A],
    d: usize,
    centre: &[A],
    shares: &[Share<A>],
    Sums { first, second, .. }: Sums,
    batch: &mut Buffer<A>,
) {
    let (len, width) = (lanes::<A, S>(simd), centre.len());
    let size = even_size(shares.len(), BATCH_BYTES / size_of::<A>());
    // The spare vector keeps a width that is a power of two from mapping every row to one cache set.
    let stride = 2 * width + 64 / size_of::<A>();
    batch.resize(batch.len().max(size * stride), A::zero());
    for shares in shares.chunks(size) {
        // Each entry of the batch is d and then γ d.
        let batch = &mut batch[..shares.len() * stride];
        for v in 0..d.div_ceil(len) {
            let (centre, mut sum) = (load(simd, centre, v), splat(simd, A::zero()));
            for (share, out) in shares.iter().zip(batch.chunks_exact_mut(stride)) {
                let deviation = load(simd, rows, share.row as usize * (width / len) + v) - centre;
                let weighted = deviation * share.gamma;
                sum += weighted;
                store(deviation, out, v);
                store(weighted, out, width / len + v);
            }
            add_wide::<A, S>(sum, first, v);
        }
        add_products(simd, batch, (d, width, stride), second);
    }
}

/// Adds Σ (γ d) dᵀ over a batch to the lower triangle of `second`, four rows at a time.
#[simd]
fn add_products<A: Real, S: Simd>(
    simd: S,
    batch: &[A],
    (d, width, stride): (usize, usize, usize),
    second: &mut [f64],
) {
    let len = lanes::<A, S>(simd);
    // With twelve sums, AVX2 runs out of registers.
    let most = if len * size_of::<A>() == 64 { 5 } else { 2 };
    for top in (0..d).step_by(4) {
        let vectors = (top + 4).div_ceil(len);
        for part in cut(0..vectors, even_size(vectors, most)) {
            with_constant!(part.len(), N in [1, 2, 3, 4, 5] => {
                let mut sums = [[splat(simd, A::zero()); N]; 4];
                for entry in batch.chunks_exact(stride) {
                    let deviations = &entry[part.start * len..][..N * len];
                    let weighted = &entry[width + top..][..4];
                    for i in 0..4 {
                        for v in 0..N {
                            sums[i][v] = load(simd, deviations, v).mul_add(weighted[i], sums[i][v]);
                        }
                    }
                }
                for i in 0..4 {
                    let out = &mut second[(top + i) * d + part.start * len..][..N * len];
                    for v in 0..N {
                        add_wide::<A, S>(sums[i][v], out, v);
                    }
                }
            });
        }
    }
}
