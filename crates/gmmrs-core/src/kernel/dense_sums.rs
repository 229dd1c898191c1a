//! The moments of whole strips, with the rows in the lanes: for components that most rows share.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::moments::Moments;
use crate::linalg::row;
use crate::simd::{
    Buffer, Lanes, Real, STRIP, Vector, lanes, load, padded, splat, with_constant, zeros,
};
use crate::{Layout, vectorised};

/// Columns whose sums fit in registers.
const COLUMNS: usize = 4;

/// How many rows of a strip a component needs for this to beat a list of them.
pub fn least_rows<A>(layout: Layout, d: usize) -> u32 {
    // Cycles for one listed row, and for one vector of rows, as measured with AVX2.
    let len = padded::<A>(1) / 2;
    let (listed, whole) = match layout {
        Layout::Diagonal => (6 + 3 * d.div_ceil(len) / 2, 2 + 3 * d / 2),
        Layout::Full => (24 + d.div_ceil(4) * (2 * d.div_ceil(len)).max(4), 4 + 2 * d + d * d / 3),
    };
    let least = whole * STRIP / len / listed;
    // Long lists of wide rows are slower than this makes them, as they leave the cache.
    (if layout == Layout::Diagonal { least.min(STRIP) } else { least }) as u32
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
            let block = Block { queue: self, strips, centres, start: columns.start };
            with_constant!(columns.len(), N in [1, 2, 3, 4] => vectorised!(simd => match layout {
                Layout::Diagonal => add_columns::<A, _, N, false>(simd, block, moments),
                Layout::Full => {
                    add_columns::<A, _, N, true>(simd, block, moments);
                    (0..columns.start).step_by(2).for_each(|left| add_across::<A, _, N>(simd, block, left, moments));
                }
            }));
        }
        self.components.drain(..).for_each(|k| self.entries[k].clear());
        self.count = 0;
    }
}

/// What waits to be added, and the first of the columns in hand.
#[derive(Clone, Copy)]
struct Block<'a, A> {
    queue: &'a DenseSums<A>,
    strips: &'a [Lanes<A>],
    centres: &'a Array2<f64>,
    start: usize,
}

impl<'a, A: Real> Block<'a, A> {
    /// The columns and γ of each strip of component `k`.
    #[inline(always)]
    fn strips_of(self, k: usize) -> impl Iterator<Item = (&'a [Lanes<A>], &'a Lanes<A>)> {
        let (d, gammas) = (self.centres.ncols(), self.queue.gammas.as_chunks().0);
        self.queue.entries[k]
            .iter()
            .map(move |entry| (&self.strips[entry[0] as usize * d..], &gammas[entry[1] as usize]))
    }

    #[inline(always)]
    fn centre<S: Simd, const N: usize>(self, simd: S, k: usize, start: usize) -> [Vector<A, S>; N] {
        let (mut vectors, centre) =
            ([splat(simd, A::zero()); N], &row(self.centres, k)[start..][..N]);
        for i in 0..N {
            vectors[i] = splat(simd, A::of(centre[i]));
        }
        vectors
    }
}

/// Adds the products of the `N` columns in hand with two earlier ones, from `left` on.
#[simd]
fn add_across<A: Real, S: Simd, const N: usize>(
    simd: S,
    block: Block<A>,
    left: usize,
    moments: &mut Moments,
) {
    let (start, width, zero) = (block.start, block.centres.ncols(), splat(simd, A::zero()));
    for &k in &block.queue.components {
        let (centre, others) =
            (block.centre::<S, N>(simd, k, start), block.centre::<S, 2>(simd, k, left));
        let mut products = [[zero; 2]; N];
        for (strip, gammas) in block.strips_of(k) {
            let (strip, earlier) = (&strip[start..][..N], &strip[left..][..2]);
            for v in 0..STRIP / lanes::<A, S>(simd) {
                let mut weighted = [zero; 2];
                for j in 0..2 {
                    weighted[j] = (load(simd, &earlier[j], v) - others[j]) * load(simd, gammas, v);
                }
                for i in 0..N {
                    let deviation = load(simd, &strip[i], v) - centre[i];
                    for j in 0..2 {
                        products[i][j] = deviation.mul_add(weighted[j], products[i][j]);
                    }
                }
            }
        }
        let second = moments.component(k).second;
        for i in 0..N {
            for j in 0..2 {
                second[(start + i) * width + left + j] += products[i][j].reduce_sum().wide();
            }
        }
    }
}

/// Adds the moments of the `N` columns in hand.
#[simd]
fn add_columns<A: Real, S: Simd, const N: usize, const FULL: bool>(
    simd: S,
    block: Block<A>,
    moments: &mut Moments,
) {
    let (start, width, zero) = (block.start, block.centres.ncols(), splat(simd, A::zero()));
    let partners = |i: usize| if FULL { 0..i + 1 } else { i..i + 1 };
    for &k in &block.queue.components {
        let centre = block.centre::<S, N>(simd, k, start);
        let (mut total, mut firsts, mut seconds) = (zero, [zero; N], [[zero; N]; N]);
        for (strip, gammas) in block.strips_of(k) {
            let strip = &strip[start..][..N];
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
                sums.second[if FULL { (start + i) * width } else { 0 } + start + j] +=
                    seconds[i][j].reduce_sum().wide();
            }
        }
    }
}
