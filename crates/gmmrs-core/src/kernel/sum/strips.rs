//! The moments of whole strips, with the rows in the lanes: for components that many rows share.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moments::Moments;
use crate::base::pieces::cut;
use crate::base::subset::Subset;
use crate::linalg::add_scaled;
use crate::simd::{
    Buffer, Lanes, MOST_LANES, Real, STRIP, Vector, cast, lanes, load, room_for_lanes, splat,
    sum_each, with_constant, zeros,
};
use crate::{Layout, vectorised};

/// Columns whose sums fit in registers.
const COLUMNS: usize = 4;

/// The strips of a block that wait to be added, and γ of their rows.
pub struct StripSums<A> {
    /// The strips that each slot has a share of.
    entries: Vec<Vec<Entry>>,
    /// The slots that have any.
    slots: Vec<usize>,
    gammas: Buffer<A>,
    count: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The strip's position in the block.
    strip: u32,
    /// Its position in `gammas`.
    gammas: u32,
}

/// A block of rows, and the components that its slots stand for.
#[derive(Clone, Copy)]
pub struct Block<'a, A> {
    /// The columns of each strip in turn.
    pub strips: &'a [Lanes<A>],
    pub components: Subset<'a>,
    /// (K, D)
    pub centres: &'a [A],
    pub d: usize,
}

impl<A: Real> Default for StripSums<A> {
    fn default() -> Self {
        Self { entries: Vec::new(), slots: Vec::new(), gammas: zeros(0), count: 0 }
    }
}

impl<A: Real> StripSums<A> {
    /// Notes that a slot has a share of a strip, and gives the place for its γ.
    #[inline(always)]
    pub fn queue(&mut self, slot: usize, strip: usize) -> &mut Lanes<A> {
        if slot >= self.entries.len() {
            self.entries.resize_with(slot + 1, Vec::new);
        }
        if self.entries[slot].is_empty() {
            self.slots.push(slot);
        }
        self.entries[slot].push(Entry { strip: strip as u32, gammas: self.count as u32 });
        self.count += 1;
        &mut room_for_lanes(&mut self.gammas, self.count)[self.count - 1]
    }

    /// Adds all that waits to `moments`, and each slot's total γ to `occupancy`.
    pub fn drain(
        &mut self,
        layout: Layout,
        block: Block<A>,
        moments: &mut Moments,
        occupancy: &mut [f64],
    ) {
        if self.count == 0 {
            return;
        }
        vectorised!(simd => for &slot in &self.slots {
            let mut total = splat(simd, A::zero());
            for (_, gammas) in self.strips_of(block, slot) {
                let mut own = load(simd, gammas, 0);
                for v in 1..STRIP / lanes::<A, _>(simd) {
                    own += load(simd, gammas, v);
                }
                total += own;
            }
            occupancy[slot] += total.reduce_sum().wide();
            *moments.component(block.components.get(slot)).occupancy += total.reduce_sum().wide();
        });
        // A few columns of the block stay in the first-level cache for all the components.
        for columns in cut(0..block.d, COLUMNS) {
            let start = columns.start;
            with_constant!(columns.len(), N in [1, 2, 3, 4] => vectorised!(simd => match layout {
                Layout::Diagonal => add_columns::<A, _, N, false>(simd, self, block, start, moments),
                Layout::Full => {
                    add_columns::<A, _, N, true>(simd, self, block, start, moments);
                    for left in (0..start).step_by(2) {
                        add_across::<A, _, N>(simd, self, block, start, left, moments);
                    }
                }
            }));
        }
        for slot in self.slots.drain(..) {
            self.entries[slot].clear();
        }
        self.count = 0;
    }

    /// The columns and γ of each strip that a slot has a share of.
    #[inline(always)]
    fn strips_of<'a>(
        &'a self,
        block: Block<'a, A>,
        slot: usize,
    ) -> impl Iterator<Item = (&'a [Lanes<A>], &'a Lanes<A>)> {
        let gammas = self.gammas.as_chunks().0;
        self.entries[slot].iter().map(move |entry| {
            (&block.strips[entry.strip as usize * block.d..], &gammas[entry.gammas as usize])
        })
    }
}

/// `N` entries of the centre of component `k` from column `start` on, each in a whole vector.
#[inline(always)]
fn centre<A: Real, S: Simd, const N: usize>(
    simd: S,
    block: Block<A>,
    k: usize,
    start: usize,
) -> [Vector<A, S>; N] {
    let entries = &block.centres[k * block.d + start..][..N];
    let mut vectors = [splat(simd, A::zero()); N];
    for i in 0..N {
        vectors[i] = splat(simd, entries[i]);
    }
    vectors
}

/// The sum of each vector, at a third of the cost of reducing them one by one.
#[inline(always)]
fn sum_eight<A: Real, S: Simd>(simd: S, vectors: [Vector<A, S>; 8]) -> [f64; 8] {
    let len = lanes::<A, S>(simd).min(8);
    let mut totals = [0.0; 8];
    for part in 0..8 / len {
        let mut square = [splat(simd, A::zero()); MOST_LANES];
        for i in 0..len {
            square[i] = vectors[part * len + i];
        }
        cast(&sum_each::<A, S>(square).as_slice()[..len], &mut totals[part * len..][..len]);
    }
    totals
}

/// Adds the moments of the `N` columns from `start` on.
#[simd]
fn add_columns<A: Real, S: Simd, const N: usize, const FULL: bool>(
    simd: S,
    queue: &StripSums<A>,
    block: Block<A>,
    start: usize,
    moments: &mut Moments,
) {
    let zero = splat(simd, A::zero());
    let partners = |i: usize| if FULL { 0..i + 1 } else { i..i + 1 };
    for &slot in &queue.slots {
        let k = block.components.get(slot);
        let centre = centre::<A, S, N>(simd, block, k, start);
        let mut firsts = [zero; N];
        let mut seconds = [[zero; N]; N];
        for (strip, gammas) in queue.strips_of(block, slot) {
            let strip = &strip[start..][..N];
            for v in 0..STRIP / lanes::<A, S>(simd) {
                let gamma = load(simd, gammas, v);
                let mut deviations = [zero; N];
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
        if !FULL && N == COLUMNS {
            let mut vectors = [zero; 2 * COLUMNS];
            for i in 0..N {
                vectors[i] = firsts[i];
                vectors[COLUMNS + i] = seconds[i][i];
            }
            let totals = sum_eight::<A, S>(simd, vectors);
            add_scaled(&mut sums.first[start..][..COLUMNS], 1.0, &totals[..COLUMNS]);
            add_scaled(&mut sums.second[start..][..COLUMNS], 1.0, &totals[COLUMNS..]);
            continue;
        }
        for i in 0..N {
            sums.first[start + i] += firsts[i].reduce_sum().wide();
            let row_start = if FULL { (start + i) * block.d } else { 0 };
            for j in partners(i) {
                sums.second[row_start + start + j] += seconds[i][j].reduce_sum().wide();
            }
        }
    }
}

/// Adds the products of the `N` columns from `start` on with the two from `left` on.
#[simd]
fn add_across<A: Real, S: Simd, const N: usize>(
    simd: S,
    queue: &StripSums<A>,
    block: Block<A>,
    start: usize,
    left: usize,
    moments: &mut Moments,
) {
    let zero = splat(simd, A::zero());
    for &slot in &queue.slots {
        let k = block.components.get(slot);
        let others = centre::<A, S, 2>(simd, block, k, left);
        let centre = centre::<A, S, N>(simd, block, k, start);
        let mut products = [[zero; 2]; N];
        for (strip, gammas) in queue.strips_of(block, slot) {
            let earlier = &strip[left..][..2];
            let strip = &strip[start..][..N];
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
                second[(start + i) * block.d + left + j] += products[i][j].reduce_sum().wide();
            }
        }
    }
}
