//! Squared Euclidean distances, for k-means and vector quantisation.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::{Wanted, score_scaled};
use crate::simd::{Lanes, Real, STRIP, lanes, load, splat, store};

/// Codewords whose distances are held at once.
const GROUP: usize = 16;

/// Points that rows are measured from, end to end: a scorer with no weights and no covariances.
#[derive(Clone, Copy)]
pub struct Codewords<'a, T>(pub &'a [T]);

/// Where each row of a strip belongs.
pub struct Nearest {
    pub labels: Lanes<f64>,
    /// A squared distance that no other codeword is within.
    pub clearances: Lanes<f64>,
}

impl<T: Real> Codewords<'_, T> {
    /// Fills `table` with the squared distances of a strip's rows from each codeword.
    #[inline(always)]
    pub fn squared_distances<S: Simd>(self, simd: S, strip: &[Lanes<T>], table: &mut [Lanes<T>]) {
        let constants = &[T::zero(); GROUP];
        let scales = &[-T::one(); GROUP];
        for (means, table) in self.0.chunks(GROUP * strip.len()).zip(table.chunks_mut(GROUP)) {
            let wanted = Wanted { rows: STRIP, components: (0..table.len()).into(), constants };
            score_scaled(simd, strip, wanted, means, scales, table);
        }
    }
}

impl Codewords<'_, f64> {
    /// Far more than the rounding error of a distance, as a share of it.
    pub const MARGIN: f64 = 1e-10;

    /// Where rounding could decide, a plain scalar loop does, and the lowest index wins a tie.
    #[inline(always)]
    pub fn nearest<S: Simd>(self, simd: S, strip: &[Lanes<f64>]) -> Nearest {
        nearest(simd, strip, self.0)
    }
}

#[simd]
fn nearest<S: Simd>(simd: S, strip: &[Lanes<f64>], codewords: &[f64]) -> Nearest {
    let d = strip.len();
    let mut labels = [0.0; STRIP];
    let mut least = [f64::INFINITY; STRIP];
    let mut seconds = [f64::INFINITY; STRIP];
    let mut table = [[0.0; STRIP]; GROUP];
    for (group, codewords) in codewords.chunks(GROUP * d).enumerate() {
        let table = &mut table[..codewords.len() / d];
        Codewords(codewords).squared_distances(simd, strip, table);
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
        if seconds[lane] * (1.0 - Codewords::MARGIN) <= least[lane] {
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
    Nearest { labels, clearances: seconds }
}
