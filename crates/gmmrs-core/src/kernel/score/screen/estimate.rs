//! Rounding the features f of a sweep of rows, and their products with every component's weights.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::scratch::{SWEEP, Screening};
use super::weights::{GROUP, LENGTH, Screen, word};
use crate::simd::{MOST_LANES, Real, cast, lanes, load, padded, room, store};

/// Float32 holds the estimates as long as ‖f‖² stays below this.
const MOST_SQUARED_LENGTH: f32 = 1e24;

/// Sets the scratch's `words` and `units`. Returns false if a row is huge or not finite.
#[simd]
pub fn round_features<T: Real, S: Simd>(
    simd: S,
    screen: &Screen,
    rows: &[T],
    scratch: &mut Screening,
) -> bool {
    let len = lanes::<f32, S>(simd);
    let stride = screen.scales.len();
    let vectors = screen.features.div_ceil(len);
    let words = room(&mut scratch.words, SWEEP * stride);
    let standard = room(&mut scratch.estimates, SWEEP * stride);
    let features = |y: S::f32s, scales: S::f32s| {
        // Padding must not add to the length.
        let square = y.mul_sub(y, 1.0) * FRAC_1_SQRT_2;
        [y, scales.simd_gt(0.0).select(square, scales)]
    };
    let mut squares = [1.0; SWEEP];
    let sources = rows.chunks_exact(padded::<T>(screen.features));
    for ((x, standard), total) in sources.zip(standard.chunks_exact_mut(stride)).zip(&mut squares) {
        let mut sum = S::f32s::splat(simd, 0.0);
        for v in 0..vectors {
            let mut narrow = [0.0; MOST_LANES];
            match x.get(v * len..(v + 1) * len) {
                Some(whole) => cast(whole, &mut narrow[..len]),
                None => cast(&x[v * len..][..len / 2], &mut narrow[..len / 2]),
            }
            let scales = load(simd, &screen.scales, v);
            let [y, square] = features(load::<f32, S>(simd, &narrow, 0) * scales, scales);
            store::<f32, S>(y, standard, v);
            sum = y.mul_add(y, square.mul_add(square, sum));
        }
        *total = sum.reduce_sum();
    }
    let mut inverses = [0.0; SWEEP];
    for row in 0..SWEEP {
        scratch.units[row] = squares[row].sqrt() / LENGTH as f32;
        inverses[row] = scratch.units[row].recip();
    }
    let outputs = words.chunks_exact_mut(stride).zip(inverses);
    for (standard, (words, inverse)) in standard.chunks_exact(stride).zip(outputs) {
        for v in 0..vectors {
            let [y, square] =
                features(load::<f32, S>(simd, standard, v), load(simd, &screen.scales, v));
            let low = y * inverse;
            let high = square * inverse;
            for (lane, slot) in words[v * len..][..len].iter_mut().enumerate() {
                *slot = word(low.as_slice()[lane], high.as_slice()[lane]);
            }
        }
    }
    squares.iter().fold(true, |all, &square| all & (square < MOST_SQUARED_LENGTH))
}

/// Sets the scratch's `estimates`, a row after a row. Spare rows of a sweep get meaningless ones.
#[simd]
pub fn estimate<S: Simd>(simd: S, screen: &Screen, scratch: &mut Screening) {
    // The sums take half the registers.
    if lanes::<f32, S>(simd) == MOST_LANES {
        estimate_tiles::<S, 8>(simd, screen, scratch);
    } else {
        estimate_tiles::<S, 4>(simd, screen, scratch);
    }
}

/// Works on `R` rows and two vectors of components at a time.
#[inline(always)]
fn estimate_tiles<S: Simd, const R: usize>(simd: S, screen: &Screen, scratch: &mut Screening) {
    let len = lanes::<f32, S>(simd);
    let d = screen.features;
    let slots = screen.constants.len();
    let estimates = room(&mut scratch.estimates, SWEEP * slots);
    let groups = screen.weights.as_chunks::<GROUP>().0.chunks_exact(d);
    for (group, columns) in groups.enumerate() {
        for first_row in (0..SWEEP).step_by(R) {
            let mut words = [&scratch.words[..d]; R];
            for r in 0..R {
                words[r] = &scratch.words[(first_row + r) * screen.scales.len()..][..d];
            }
            for part in 0..GROUP / (2 * len) {
                let mut sums = [[S::i32s::splat(simd, 0); 2]; R];
                for (j, column) in columns[..d].iter().enumerate() {
                    for v in 0..2 {
                        let weights = &column[(2 * part + v) * len..][..len];
                        let w: S::i16s = S::i32s::from_slice(simd, weights).bitcast();
                        for r in 0..R {
                            let f: S::i16s = S::i32s::splat(simd, words[r][j]).bitcast();
                            sums[r][v] = add_dot_products(simd, sums[r][v], f, w);
                        }
                    }
                }
                let start = group * GROUP + 2 * part * len;
                let units = &screen.units[start..][..2 * len];
                let constants = &screen.constants[start..][..2 * len];
                for r in 0..R {
                    let out = &mut estimates[(first_row + r) * slots + start..][..2 * len];
                    for v in 0..2 {
                        let product =
                            S::f32s::float_from(sums[r][v]) * scratch.units[first_row + r];
                        store::<f32, S>(
                            product.mul_add(load(simd, units, v), load(simd, constants, v)),
                            out,
                            v,
                        );
                    }
                }
            }
        }
    }
}

/// `sums` plus the products of neighbouring pairs, in one instruction where there is one.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn add_dot_products<S: Simd>(simd: S, sums: S::i32s, a: S::i16s, b: S::i16s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        use fearless_simd::{Avx512, i16x32, i32x16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn fused(
                token: Avx512,
                sums: i32x16<Avx512>,
                a: i16x32<Avx512>,
                b: i16x32<Avx512>,
            ) -> i32x16<Avx512> {
                // Nothing saturates here, but the compiler takes the plain form apart again.
                std::arch::x86_64::_mm512_dpwssds_epi32(sums.into(), a.into(), b.into())
                    .simd_into(token)
            }
        );
        let sums = i32x16::from_slice(avx512, sums.as_slice());
        let a = i16x32::from_slice(avx512, a.as_slice());
        let b = i16x32::from_slice(avx512, b.as_slice());
        return S::i32s::from_slice(simd, fused(avx512, sums, a, b).as_slice());
    }
    sums + a.pairwise_dot_product(b)
}
