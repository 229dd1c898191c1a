//! The moments of whole strips, with the rows in the lanes: for components that most rows share.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::moments::Moments;
use super::simd::{Buffer, Lanes, Real, STRIP, lanes, load, padded, splat, with_constant, zeros};
use crate::linalg::row;
use crate::{Layout, vectorised};

/// Columns whose sums fit in registers.
const COLUMNS: usize = 4;

/// How many rows of a strip a component needs for this to beat a list of them.
pub fn least_rows<A>(layout: Layout, d: usize) -> u32 {
    // Cycles for one listed row, and for one vector of rows, as measured with AVX2.
    let len = padded::<A>(1) / 2;
    let (listed, whole) = match layout {
        Layout::Diagonal => (6 + 3 * d.div_ceil(len) / 2, 2 + 3 * d / 2),
        Layout::Full if d <= COLUMNS => (14, 2 + d * (d + 5) / 4),
        Layout::Full => return u32::MAX,
    };
    (whole * STRIP / len / listed).min(STRIP - 4) as u32
}

/// The strips of a block that wait to be added, and γ of their rows.
pub struct DenseSums<A> {
    /// For each component, its strips' positions in the block and in `gammas`.
    entries: Vec<Vec<[u32; 2]>>,
    components: Vec<usize>,
    gammas: Buffer<A>,
    count: usize,
}

impl<A: Real> Default for DenseSums<A> {
    fn default() -> Self {
        Self { entries: Vec::new(), components: Vec::new(), gammas: zeros(0), count: 0 }
    }
}

impl<A: Real> DenseSums<A> {
    /// How many strips and components wait.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Notes that component `k` has a share of a strip, and gives the place for its γ.
    #[inline(always)]
    pub fn queue(&mut self, k: usize, strip: usize) -> &mut Lanes<A> {
        if k >= self.entries.len() {
            self.entries.resize_with(k + 1, Vec::new);
        }
        if self.entries[k].is_empty() {
            self.components.push(k);
        }
        self.entries[k].push([strip as u32, self.count as u32]);
        self.count += 1;
        if self.gammas.len() < self.count * STRIP {
            self.gammas.resize(self.count * STRIP, A::zero());
        }
        &mut self.gammas.as_chunks_mut().0[self.count - 1]
    }

    /// Adds all that waits. `strips` holds the columns of each strip of the block in turn.
    pub fn drain(
        &mut self,
        layout: Layout,
        strips: &[Lanes<A>],
        centres: &Array2<f64>,
        moments: &mut Moments,
    ) {
        // A few columns of the block stay in the first-level cache for all the components.
        for columns in super::cut(0..centres.ncols(), COLUMNS).filter(|_| self.count > 0) {
            with_constant!(columns.len(), N in [1, 2, 3, 4] => vectorised!(simd => match layout {
                Layout::Diagonal => add_columns::<A, _, N, false>(simd, self, strips, columns.start, centres, moments),
                Layout::Full => add_columns::<A, _, N, true>(simd, self, strips, columns.start, centres, moments),
            }));
        }
        self.components.drain(..).for_each(|k| self.entries[k].clear());
        self.count = 0;
    }
}

/// Adds the moments of the `N` columns from `start` on.
#[simd]
fn add_columns<A: Real, S: Simd, const N: usize, const FULL: bool>(
    simd: S,
    queue: &DenseSums<A>,
    strips: &[Lanes<A>],
    start: usize,
    centres: &Array2<f64>,
    moments: &mut Moments,
) {
    let (d, width, zero) = (centres.ncols(), moments.width(), splat(simd, A::zero()));
    let partners = |i: usize| if FULL { 0..i + 1 } else { i..i + 1 };
    let gammas = queue.gammas.as_chunks::<STRIP>().0;
    for &k in &queue.components {
        let mut centre = [zero; N];
        centre
            .iter_mut()
            .zip(&row(centres, k)[start..][..N])
            .for_each(|(slot, &c)| *slot = splat(simd, A::of(c)));
        let (mut total, mut firsts, mut seconds) = (zero, [zero; N], [[zero; N]; N]);
        for entry in &queue.entries[k] {
            let (strip, gammas) =
                (&strips[entry[0] as usize * d + start..][..N], &gammas[entry[1] as usize]);
            for v in 0..STRIP / lanes::<A, S>(simd) {
                let (gamma, mut deviations) = (load(simd, gammas, v), [zero; N]);
                total += gamma;
                for i in 0..N {
                    deviations[i] = load(simd, &strip[i], v) - centre[i];
                    let weighted = deviations[i] * gamma;
                    firsts[i] += weighted;
                    for j in partners(i) {
                        seconds[i][j] = weighted.mul_add(deviations[j], seconds[i][j]);
                    }
                }
            }
        }
        let sums = moments.component(k);
        if start == 0 {
            *sums.occupancy += total.reduce_sum().wide();
        }
        for i in 0..N {
            sums.first[start + i] += firsts[i].reduce_sum().wide();
            for j in partners(i) {
                sums.second[if FULL { i * width + j } else { start + i }] +=
                    seconds[i][j].reduce_sum().wide();
            }
        }
    }
}
