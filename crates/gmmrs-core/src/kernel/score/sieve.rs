//! Exact scores under full covariances, for only the pairs that can matter.
//!
//! A partial sum of squares only grows, so a pair that has fallen far enough behind a score of its
//! row is dropped. The head of the triangular factor, which is little of the work, is applied to
//! every pair. Each further band is applied to the survivors, a few rows of one component at a time.
//!
//! The score to beat is that of a guess: the best component for the columns seen so far.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal::Wanted;
use super::full::{self, Factors};
use super::pairs::{Band, PairKernel};
use crate::base::layout::log_product;
use crate::base::pairs::Pair;
use crate::kernel::parameters::Parameters;
use crate::kernel::tuning::{self, LONE_PAIR, SIEVE_BAND, SIEVE_HEAD};
use crate::linalg::row;
use crate::simd::bits::{lanes_in_use, list_lanes, positions_in_use};
use crate::simd::{
    Lanes, MOST_LANES, Real, STRIP, Vector, lanes, load, padded, splat, store, sum_each, vector_len,
};
use crate::{Layout, vectorised};

/// Past this width, subtracting band after band would round more than the dense kernel does.
pub const MOST_FEATURES: usize = 1024;
/// A guess is scored by another kernel, whose rounding differs by far less than this.
const ABSOLUTE_SLACK: f64 = 1e-2;
const RELATIVE_SLACK: f64 = 1e-4;

pub struct Sieve<T> {
    features: usize,
    head: Factors<T>,
    /// For each band after the head, and each component: the part of its constant that comes from
    /// the columns of that band and the later ones.
    unearned: Vec<Vec<T>>,
}

/// A strip to be sifted, in both forms, less the model's centre.
pub struct Sifted<'a, T> {
    pub by_column: &'a [Lanes<T>],
    pub by_row: &'a [T],
    pub wanted: Wanted<'a, T>,
    /// Components that the caller scores in some other way.
    pub skipped: &'a [u32],
    pub depth: f64,
}

/// One thread's scratch space.
#[derive(Default)]
pub struct Sifting<T> {
    /// For each component, the lanes that are still in the running.
    alive: Vec<u64>,
    components: Vec<u32>,
    lanes: Vec<u8>,
    guesses: Vec<Pair>,
    scores: Vec<T>,
}

impl<T: Real> Sieve<T> {
    pub fn new(parameters: &Parameters) -> Self {
        let d = parameters.features();
        let starts = (SIEVE_HEAD..d).step_by(padded::<T>(1));
        let mut unearned = vec![Vec::with_capacity(parameters.count()); starts.len()];
        for k in 0..parameters.count() {
            let factor = row(&parameters.factors, k);
            let mut total = 0.0;
            for (start, unearned) in starts.clone().zip(&mut unearned).rev() {
                let diagonal = Layout::Full.variances(factor, d).skip(start).take(padded::<T>(1));
                total += log_product(diagonal);
                unearned.push(T::of(total));
            }
        }
        Self { features: d, head: Factors::new(parameters, SIEVE_HEAD), unearned }
    }

    /// Fills `table` with the scores that are within the depth of their row's best, some others,
    /// and −∞ for the rest. Returns the operations that it took.
    pub fn sift(
        &self,
        kernel: &PairKernel<T>,
        strip: Sifted<T>,
        scratch: &mut Sifting<T>,
        table: &mut [Lanes<T>],
    ) -> f64 {
        let rows = strip.wanted.rows;
        let height = padded::<T>(1);
        let vectors = height / vector_len::<T>();
        vectorised!(simd => full::score(simd, strip.by_column, strip.wanted, &self.head, table));
        for &k in strip.skipped {
            table[k as usize] = [T::neg_infinity(); STRIP];
        }
        scratch.alive.clear();
        scratch.alive.resize(table.len(), lanes_in_use(rows));
        let mut cost = rows as f64 * tuning::dense_cost::<T>(Layout::Full, SIEVE_HEAD, table.len());
        let mut floors = [T::min_value(); STRIP];
        let mut guessed = [u32::MAX; STRIP];
        for (stage, unearned) in self.unearned.iter().enumerate() {
            // Guesses improve fastest at first.
            if stage < 3 || stage.is_power_of_two() {
                let guesses = vectorised!(simd => guess(simd, table, unearned));
                scratch.raise_floors(kernel, &strip, &guesses, &mut guessed, &mut floors);
                let pairs = scratch.guesses.len();
                cost += LONE_PAIR * tuning::dense_cost::<T>(Layout::Full, self.features, pairs);
            }
            let index = SIEVE_HEAD / height + stage;
            let columns = self.features.min((index + 1) * height);
            let survivors = vectorised!(simd => {
                advance(simd, kernel, index, strip.by_row, &floors, scratch, table)
            });
            cost += survivors as f64 * SIEVE_BAND.of(columns * vectors);
        }
        cost
    }
}

impl<T: Real> Sifting<T> {
    /// Scores each row's guess, unless it was `guessed` last time, and raises its floor to match.
    fn raise_floors(
        &mut self,
        kernel: &PairKernel<T>,
        strip: &Sifted<T>,
        guesses: &Lanes<T>,
        guessed: &mut Lanes<u32>,
        floors: &mut Lanes<T>,
    ) {
        self.guesses.clear();
        for lane in 0..strip.wanted.rows {
            let component = guesses[lane].wide() as u32;
            let is_new = std::mem::replace(&mut guessed[lane], component) != component;
            if is_new && !strip.skipped.contains(&component) {
                self.guesses.push(Pair { row: lane as u32, component });
            }
        }
        self.scores.resize(self.guesses.len(), T::zero());
        kernel.score(strip.by_row, &self.guesses, strip.wanted.constants, &mut self.scores);
        for (pair, score) in self.guesses.iter().zip(&self.scores) {
            let slack = ABSOLUTE_SLACK + RELATIVE_SLACK * score.wide().abs();
            let floor = T::of(score.wide() - strip.depth - slack);
            if floor > floors[pair.row as usize] {
                floors[pair.row as usize] = floor;
            }
        }
    }
}

/// For each lane, the component under which the columns so far are likeliest.
#[simd]
fn guess<T: Real, S: Simd>(simd: S, table: &[Lanes<T>], unearned: &[T]) -> Lanes<T> {
    let mut found = [T::zero(); STRIP];
    for first in (0..STRIP / lanes::<T, S>(simd)).step_by(4) {
        let mut best = [splat(simd, T::neg_infinity()); 4];
        let mut guesses = [splat(simd, T::zero()); 4];
        let mut index = splat(simd, T::zero());
        for (bounds, &unearned) in table.iter().zip(unearned) {
            for v in 0..4 {
                let marginal = load(simd, bounds, first + v) - unearned;
                guesses[v] = marginal.simd_gt(best[v]).select(index, guesses[v]);
                best[v] = marginal.max(best[v]);
            }
            index += splat(simd, T::one());
        }
        for v in 0..4 {
            store(guesses[v], &mut found, first + v);
        }
    }
    found
}

/// Drops the pairs that are below their `floors`, and takes the others through band `index`.
/// Returns how many those are.
#[simd]
fn advance<T: Real, S: Simd>(
    simd: S,
    kernel: &PairKernel<T>,
    index: usize,
    rows: &[T],
    floors: &Lanes<T>,
    scratch: &mut Sifting<T>,
    table: &mut [Lanes<T>],
) -> usize {
    let len = lanes::<T, S>(simd);
    for (bounds, alive) in table.iter_mut().zip(&mut scratch.alive) {
        let mut bits = 0;
        for v in 0..STRIP / len {
            let bound = load(simd, bounds, v);
            let reaches = bound.simd_ge(load(simd, floors, v));
            store(reaches.select(bound, splat(simd, T::neg_infinity())), bounds, v);
            bits |= reaches.to_bitmask() << (v * len);
        }
        *alive &= bits;
    }
    let mut survivors = 0;
    let mut squares = [splat(simd, T::zero()); MOST_LANES];
    for &k in positions_in_use(&scratch.alive, &mut scratch.components) {
        let bounds = &mut table[k as usize];
        scratch.lanes.clear();
        list_lanes(scratch.alive[k as usize], &mut scratch.lanes, |lane| lane as u8);
        survivors += scratch.lanes.len();
        let tiles = Tiles { band: kernel.band(k as usize, index), rows, width: kernel.width() };
        for chosen in scratch.lanes.chunks(len) {
            // Eight sums hide the latency of the multiply-adds.
            match padded::<T>(1) / len {
                1 => {
                    // Four rows left over fill the eight by taking two columns at a time.
                    let (eights, rest) =
                        chosen.split_at(chosen.len().min((chosen.len() + 3) / 8 * 8));
                    tiles.square::<S, 8, 1, 1>(simd, eights, &mut squares);
                    tiles.square::<S, 4, 1, 2>(simd, rest, &mut squares[eights.len()..]);
                }
                2 => tiles.square::<S, 4, 2, 1>(simd, chosen, &mut squares),
                _ => tiles.square::<S, 2, 4, 1>(simd, chosen, &mut squares),
            }
            let totals = sum_each::<T, S>(squares);
            for (&lane, &total) in chosen.iter().zip(totals.as_slice()) {
                bounds[lane as usize % STRIP] -= total;
            }
        }
    }
    survivors
}

/// One band of one factor, and the rows that it may be applied to.
struct Tiles<'a, T> {
    band: Band<'a, T>,
    rows: &'a [T],
    width: usize,
}

impl<T: Real> Tiles<'_, T> {
    /// Sets `squares[i]` to lanes that add up to ‖y‖² within the band, for the row `chosen[i]`.
    ///
    /// It takes `R` rows and `C` columns at a time, and a band is `V` vectors high.
    #[inline(always)]
    fn square<S: Simd, const R: usize, const V: usize, const C: usize>(
        &self,
        simd: S,
        chosen: &[u8],
        squares: &mut [Vector<T, S>],
    ) {
        let height = padded::<T>(1);
        let steps = self.band.columns.len() / (C * height);
        for (tile, squares) in chosen.chunks(R).zip(squares.as_chunks_mut::<R>().0) {
            let mut x = [&self.rows.as_chunks::<C>().0[..steps]; R];
            let mut y = [[[splat(simd, T::zero()); C]; V]; R];
            for r in 0..R {
                // A short tile repeats its last row.
                let row = &self.rows[tile[r.min(tile.len() - 1)] as usize * self.width..];
                x[r] = &row.as_chunks().0[..steps];
                for v in 0..V {
                    y[r][v][0] = load(simd, self.band.offsets, v);
                }
            }
            for (step, weights) in (0..steps).zip(self.band.columns.chunks_exact(C * height)) {
                for c in 0..C {
                    for v in 0..V {
                        let w = load(simd, weights, c * V + v);
                        for r in 0..R {
                            y[r][v][c] = w.mul_add(x[r][step][c], y[r][v][c]);
                        }
                    }
                }
            }
            for r in 0..R {
                squares[r] = splat(simd, T::zero());
                for parts in y[r] {
                    let whole = if C == 2 { parts[0] + parts[C - 1] } else { parts[0] };
                    squares[r] = whole.mul_add(whole, squares[r]);
                }
            }
        }
    }
}
