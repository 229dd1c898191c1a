//! Squared Euclidean distances in float64, for vector quantisation.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::VECTORS;
use super::simd::{Lanes, STRIP, lanes, load, splat, store};

/// For each row of a strip, its nearest codeword and the squared distance of the second nearest.
///
/// Each lane adds its terms in coordinate order with no fused multiply-add, and the lowest index
/// wins a tie, so the choice is that of a plain scalar loop to the last bit.
#[simd]
pub fn nearest_two<S: Simd>(simd: S, strip: &[Lanes<f64>], codewords: &[f64]) -> [Lanes<f64>; 2] {
    let [mut labels, mut seconds] = [[0.0; STRIP]; 2];
    let mut least = [f64::INFINITY; STRIP];
    seconds.fill(f64::INFINITY);
    for group in 0..STRIP / (VECTORS * lanes::<f64, S>(simd)) {
        for (index, codeword) in codewords.chunks_exact(strip.len()).enumerate() {
            let mut sums = [splat(simd, 0.0f64); VECTORS];
            for (column, &coordinate) in strip.iter().zip(codeword) {
                for v in 0..VECTORS {
                    let gap = load(simd, column, group * VECTORS + v) - coordinate;
                    sums[v] += gap * gap;
                }
            }
            for (at, sum) in (group * VECTORS..).zip(sums) {
                let (best, second) = (load(simd, &least, at), load(simd, &seconds, at));
                let label =
                    sum.simd_lt(best).select(splat(simd, index as f64), load(simd, &labels, at));
                store::<f64, S>(label, &mut labels, at);
                store::<f64, S>(second.min(best.max(sum)), &mut seconds, at);
                store::<f64, S>(best.min(sum), &mut least, at);
            }
        }
    }
    [labels, seconds]
}

/// ‖a − b‖², in whichever order is fastest.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (len, mut sums) = (lanes::<f64, S>(simd), splat(simd, 0.0));
    let (a, b) = (a.chunks_exact(len), b.chunks_exact(len));
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| (a - b) * (a - b)).sum();
    for (a, b) in a.zip(b) {
        let gap = load(simd, a, 0) - load(simd, b, 0);
        sums = gap.mul_add(gap, sums);
    }
    sums.reduce_sum() + rest
}
