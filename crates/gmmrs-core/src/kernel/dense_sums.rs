//! The moments of whole strips, with the rows in the lanes: for narrow rows that most components share.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::moments::Moments;
use super::simd::{
    Buffer, Lanes, Real, STRIP, lanes, load, padded, splat, store, with_constant, zeros,
};
use crate::linalg::{row, sum};
use crate::{Layout, vectorised};

/// Columns whose sums fit in registers.
const COLUMNS: usize = 4;

/// How many rows of a strip a component needs for this to beat a list of them.
pub fn least_rows<A>(layout: Layout, d: usize) -> u32 {
    // Cycles for one listed row, and for one vector of rows.
    let (listed, whole) = match layout {
        Layout::Diagonal => (6 + d.div_ceil(padded::<A>(1) / 2), 2 + d + d / 4),
        Layout::Full if d <= COLUMNS => (14, 2 + d * (d + 5) / 4),
        Layout::Full => return u32::MAX,
    };
    (whole * (2 + 2 * STRIP / padded::<A>(1)) / listed) as u32
}

/// Sums that still have a part in each lane, for the components that have needed them.
pub struct DenseSums<A> {
    layout: Layout,
    features: usize,
    /// Each component's place in `values`, plus one, and the components in the order of their places.
    places: Vec<u32>,
    placed: Vec<usize>,
    /// One vector for the occupancy, and for each column its first and its second moments.
    values: Buffer<A>,
    queue: Vec<usize>,
    gammas: Buffer<A>,
}

impl<A: Real> DenseSums<A> {
    pub fn new(layout: Layout, components: usize, features: usize) -> Self {
        let (places, values, gammas) = (vec![0; components], zeros(0), zeros(0));
        Self { layout, features, places, placed: Vec::new(), values, queue: Vec::new(), gammas }
    }

    /// Values for one component.
    fn stride(&self) -> usize {
        padded::<A>(1) * (1 + self.features + self.layout.size(self.features))
    }

    /// Notes γ of each of the first `rows` lanes under component `k`.
    #[inline(always)]
    pub fn queue(&mut self, k: usize, gamma: impl Fn(usize) -> A, rows: usize) {
        if self.places[k] == 0 {
            self.placed.push(k);
            self.places[k] = self.placed.len() as u32;
            self.values.resize(self.placed.len() * self.stride(), A::zero());
            self.gammas.resize(self.placed.len() * STRIP, A::zero());
        }
        let gammas = &mut self.gammas.as_chunks_mut::<STRIP>().0[self.queue.len()];
        (0..STRIP)
            .for_each(|lane| gammas[lane] = if lane < rows { gamma(lane) } else { A::zero() });
        self.queue.push(k);
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Adds the strip to each component in the queue.
    pub fn add_queue(&mut self, strip: &[Lanes<A>], centres: &Array2<f64>) {
        for start in (0..self.features).step_by(COLUMNS) {
            with_constant!(COLUMNS.min(self.features - start), N in [1, 2, 3, 4] => {
                vectorised!(simd => match self.layout {
                    Layout::Diagonal => add_columns::<A, _, N, false>(simd, self, strip, start, centres),
                    Layout::Full => add_columns::<A, _, N, true>(simd, self, strip, start, centres),
                })
            });
        }
        self.queue.clear();
    }

    pub fn drain_into(&mut self, moments: &mut Moments) {
        let (d, stride, width) = (self.features, self.stride(), moments.width());
        for (k, values) in self.placed.drain(..).zip(self.values.chunks_exact(stride)) {
            let mut totals = values
                .chunks_exact(padded::<A>(1))
                .map(|lanes| sum(lanes.len(), |i| lanes[i].wide()));
            let sums = moments.component(k);
            let second = sums.second.chunks_mut(width).flat_map(|row| &mut row[..d]);
            let slots = std::iter::once(sums.occupancy).chain(&mut sums.first[..d]).chain(second);
            slots.zip(&mut totals).for_each(|(slot, total)| *slot += total);
            self.places[k] = 0;
        }
        self.values.clear();
    }
}

/// Adds the moments of the `N` columns from `start` on.
#[simd]
fn add_columns<A: Real, S: Simd, const N: usize, const FULL: bool>(
    simd: S,
    sums: &mut DenseSums<A>,
    strip: &[Lanes<A>],
    start: usize,
    centres: &Array2<f64>,
) {
    let (d, stride, zero) = (sums.features, sums.stride(), splat(simd, A::zero()));
    let (strip, partners) =
        (&strip[start..][..N], |i: usize| if FULL { 0..i + 1 } else { i..i + 1 });
    for (&k, gammas) in sums.queue.iter().zip(sums.gammas.as_chunks::<STRIP>().0) {
        let centre = &row(centres, k)[start..][..N];
        let (mut total, mut firsts, mut seconds) = (zero, [zero; N], [[zero; N]; N]);
        for v in 0..STRIP / lanes::<A, S>(simd) {
            let (gamma, mut deviations) = (load(simd, gammas, v), [zero; N]);
            total += gamma;
            for i in 0..N {
                deviations[i] = load(simd, &strip[i], v) - A::of(centre[i]);
                let weighted = deviations[i] * gamma;
                firsts[i] += weighted;
                for j in partners(i) {
                    seconds[i][j] = weighted.mul_add(deviations[j], seconds[i][j]);
                }
            }
        }
        let values = &mut sums.values[(sums.places[k] as usize - 1) * stride..][..stride];
        let mut add = |place: usize, more| {
            let values = &mut values[place * padded::<A>(1)..];
            store(load(simd, values, 0) + more, values, 0);
        };
        add(0, if start == 0 { total } else { zero });
        for i in 0..N {
            add(1 + start + i, firsts[i]);
            for j in partners(i) {
                add(1 + d + if FULL { i * N + j } else { start + i }, seconds[i][j]);
            }
        }
    }
}
