//! Squared Euclidean distances, for k-means and vector quantisation.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

pub use super::diagonal::score_spherical;
use crate::simd::{Lanes, STRIP, lanes, load, splat, store};

/// Codewords whose distances are held at once.
const GROUP: usize = 16;
/// Far more than the rounding error of a distance, as a share of it.
pub const MARGIN: f64 = 1e-10;

/// For each row of a strip, its nearest codeword and a squared distance that no other is within.
///
/// Where rounding could decide, a plain scalar loop does, and the lowest index wins a tie.
#[simd]
pub fn nearest_two<S: Simd>(simd: S, strip: &[Lanes<f64>], codewords: &[f64]) -> [Lanes<f64>; 2] {
    let d = strip.len();
    let mut labels = [0.0; STRIP];
    let mut least = [f64::INFINITY; STRIP];
    let mut seconds = [f64::INFINITY; STRIP];
    let mut table = [[0.0; STRIP]; GROUP];
    for (group, codewords) in codewords.chunks(GROUP * d).enumerate() {
        let table = &mut table[..codewords.len() / d];
        score_spherical(simd, strip, codewords, &[-1.0; GROUP], &[0.0; GROUP], table);
        for (index, distances) in (group * GROUP..).zip(table) {
            for v in 0..STRIP / lanes::<f64, S>(simd) {
                let own = load(simd, distances, v);
                let best = load(simd, &least, v);
                let label =
                    own.simd_lt(best).select(splat(simd, index as f64), load(simd, &labels, v));
                store::<f64, S>(label, &mut labels, v);
                store::<f64, S>(load(simd, &seconds, v).min(best.max(own)), &mut seconds, v);
                store::<f64, S>(best.min(own), &mut least, v);
            }
        }
    }
    for lane in 0..STRIP {
        if seconds[lane] * (1.0 - MARGIN) <= least[lane] {
            let distance = |codeword: &[f64]| {
                strip.iter().zip(codeword).map(|(x, c)| (x[lane] - c).powi(2)).sum::<f64>()
            };
            let distances = codewords.chunks_exact(d).map(distance).enumerate();
            let (nearest, _) =
                distances.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are codewords");
            labels[lane] = nearest as f64;
            seconds[lane] = least[lane];
        }
    }
    [labels, seconds]
}

/// ‖a − b‖², in whichever order is fastest.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let a = a.chunks_exact(lanes::<f64, S>(simd));
    let b = b.chunks_exact(lanes::<f64, S>(simd));
    let mut sums = splat(simd, 0.0);
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| (a - b) * (a - b)).sum();
    for (a, b) in a.zip(b) {
        let gap = load(simd, a, 0) - load(simd, b, 0);
        sums = gap.mul_add(gap, sums);
    }
    sums.reduce_sum() + rest
}
