//! Estimates of the scores under a large diagonal model, in 16-bit integers.
//!
//! With y the row in standard units, a score is a constant plus w·f, where f = [y, (y² − 1) / √2].
//! Scaling w and f to a length of [`LENGTH`] and rounding them lets one instruction do two
//! multiply-adds, and moves the product by at most √(2D) ‖w‖ ‖f‖ / [`LENGTH`]: the *margin*, which
//! is about 0.1 on speech. That tells which few scores have to be computed exactly.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::Rng;

use super::gaussians::Gaussians;
use super::pairs::{Marks, Pair};
use super::strips::StripKernel;
use super::top;
use crate::linalg::{row, sum};
use crate::simd::{Buffer, Lanes, Real, STRIP, lanes, load};
use crate::{Layout, random_stream, vectorised};

/// No entry of a vector this long overflows 16 bits, and no product of two overflows 32.
const LENGTH: f64 = 32_000.0;
/// An estimate counts as this many margins higher than it is. As m e^m ≤ e^5m / 4e for any margin
/// m, one that stays `depth` below the best is wrong by less than e^−depth / 10 of the sum.
const CAUTION: f64 = 5.0;
/// Components and vectors of rows scored at once. Their twelve sums fit AVX2's registers.
const TILE: usize = 6;
const VECTORS: usize = 2;
/// Fewer rows than this would not repay the building of a screen.
const LEAST_ROWS: usize = 2 * STRIP;

/// Which scores of a row must be exact: those within `depth` of its `best`-th highest.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub best: usize,
    pub depth: f64,
}

impl Need {
    /// For ranking the `n` best components.
    pub fn best(n: usize) -> Self {
        Self { best: n, depth: 0.0 }
    }

    /// For a sum of exponentials. An estimate's typical error is a twentieth of its margin, so
    /// below this depth it changes the sum by less than the rounding of an exact score does.
    pub fn sum<T: Real>() -> Self {
        Self { best: 1, depth: -T::NEGLIGIBLE - 7.5 }
    }
}

/// A model's weights w, rounded.
pub struct Screen {
    /// What takes each centred column to standard units.
    scales: Vec<f64>,
    /// For each tile, column and component, the two weights as the halves of one word.
    weights: Vec<[i32; TILE]>,
    /// For each component, the constant and what a unit of its weights is worth.
    terms: Vec<[f32; 2]>,
    /// For rows like the model's own, how many components may be within each whole depth of the best.
    crowding: Vec<f64>,
}

/// How many exact scores a row can take before the dense kernel is faster. Negative if it always is.
pub fn affordable_pairs<T: Real>(gaussians: &Gaussians) -> f64 {
    // In the time of one column of one component in float32, as measured with AVX2.
    let (k, d, size) =
        (gaussians.count() as f64, gaussians.features() as f64, size_of::<T>() as f64 / 4.0);
    let (dense, screen) = (k * d * size, k * (0.64 * d + 4.0 + 3.0 * size) + 22.0 * d);
    (dense - screen) / (150.0 + 2.0 * d * size)
}

/// Scratch space for [`Screen::estimate`].
#[derive(Default)]
pub struct Scratch {
    features: Features,
    leaders: Vec<Lanes<f32>>,
    marks: Marks,
}

/// A strip's features f, rounded: two to a word, and what a unit of each row's is worth.
struct Features {
    words: Buffer<i32>,
    units: Lanes<f32>,
}

impl Default for Features {
    fn default() -> Self {
        Self { words: Buffer::new(64), units: [0.0; STRIP] }
    }
}

/// Rounds two values of less than 2¹⁵ into the halves of a word.
#[inline(always)]
fn word(low: f32, high: f32) -> i32 {
    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
    let bits = |value: f32| (value + 12_582_912.0).to_bits();
    (bits(low) & 0xffff | bits(high) << 16) as i32
}

impl Screen {
    /// The model's screen, if it should beat the dense kernel on this many rows.
    pub fn if_it_pays<T: Real>(gaussians: &Gaussians, rows: usize, need: Need) -> Option<&Self> {
        let spare = affordable_pairs::<T>(gaussians) - need.best as f64;
        // NEON has no such instruction.
        let possible = cfg!(target_arch = "x86_64") && gaussians.layout == Layout::Diagonal;
        let hopeful = possible
            && rows >= LEAST_ROWS
            && gaussians.count() >= 2 * TILE * need.best
            && spare > 0.0;
        let dense = || matches!(gaussians.strip_kernel::<T>(), StripKernel::Diagonal(_));
        let screen = (hopeful && dense()).then(|| gaussians.screen())??;
        (*screen.crowding.get(need.depth as usize)? < spare).then_some(screen)
    }

    /// Gives `None` if float32 cannot hold the estimates.
    pub fn new(gaussians: &Gaussians) -> Option<Self> {
        let Gaussians { means, factors, constants, centre, .. } = gaussians;
        let (count, d) = means.dim();
        // The spread of each column, judged from some of the components.
        let judges = (0..count).step_by(count.div_ceil(64));
        let scale = |j: usize| {
            let square = |k| (means[[k, j]] - centre[j]).powi(2) + 0.5 / factors[[k, j]].powi(2);
            (judges.len() as f64 / judges.clone().map(square).sum::<f64>()).sqrt()
        };
        let scales: Vec<f64> = (0..d).map(scale).collect();
        let (mut weights, mut terms) =
            (vec![[0; TILE]; count.div_ceil(TILE) * d], Vec::with_capacity(count));
        let (mut slopes, mut offsets) = (vec![0.0; d], vec![0.0; d]);
        vectorised!(_ => for k in 0..count {
            let weights = &mut weights[k / TILE * d..][..d];
            // The score is the constant less Σ (slope × y − offset)².
            let (mean, factor) = (&row(means, k)[..d], &row(factors, k)[..d]);
            let (a, b, scales, centre) = (&mut slopes[..d], &mut offsets[..d], &scales[..d], &centre[..d]);
            (0..d).for_each(|j| (a[j], b[j]) = (factor[j] / scales[j], factor[j] * (mean[j] - centre[j])));
            let w = |j: usize| [2.0 * a[j] * b[j], -SQRT_2 * a[j] * a[j]];
            let unit = sum(d, |j| w(j)[0].powi(2) + w(j)[1].powi(2)).sqrt() / LENGTH;
            let scale = unit.recip();
            (0..d).for_each(|j| weights[j][k % TILE] = word((w(j)[0] * scale) as f32, (w(j)[1] * scale) as f32));
            terms.push([(constants[k] - sum(d, |j| a[j] * a[j] + b[j] * b[j])) as f32, unit as f32]);
        });
        let in_range = terms.iter().all(|[_, unit]| (1e-20..1e15).contains(unit));
        let mut screen =
            in_range.then_some(Self { scales, weights, terms, crowding: Vec::new() })?;
        screen.crowding = screen.probe(gaussians)?;
        Some(screen)
    }

    /// Measures the crowding on a strip of rows that each lie one deviation from a mean.
    fn probe(&self, gaussians: &Gaussians) -> Option<Vec<f64>> {
        let ((count, d), mut random) = (gaussians.means.dim(), random_stream(0, 0));
        let column = |j: usize| {
            let signs = random.next_u64();
            std::array::from_fn(|lane| {
                let (k, sign) = (lane * count / STRIP, (signs >> lane & 1) as f64 - 0.5);
                gaussians.means[[k, j]] - gaussians.centre[j]
                    + sign * SQRT_2 / gaussians.factors[[k, j]]
            })
        };
        let strip: Vec<Lanes<f64>> = (0..d).map(column).collect();
        let (mut features, mut table) = (Features::default(), vec![[0.0f32; STRIP]; count]);
        features.fill(&strip, &self.scales).then_some(())?;
        let mut leaders = vec![[0.0; STRIP]; count.div_ceil(TILE)];
        vectorised!(simd => multiply(simd, self, &features, &mut table, &mut leaders));
        let (best, mut crowding) = (top::threshold(&leaders, STRIP, 1), vec![0.0; 32]);
        let slack = CAUTION as f32 * self.margin();
        for (estimates, [_, unit]) in table.iter().zip(&self.terms) {
            // A quarter of the lanes is enough.
            for lane in (0..STRIP).step_by(4) {
                let depth = best[lane] - estimates[lane] - slack * unit * features.units[lane];
                if let Some(slot) = crowding.get_mut(depth as usize) {
                    *slot += 4.0 / STRIP as f64;
                }
            }
        }
        (1..crowding.len()).for_each(|depth| crowding[depth] += crowding[depth - 1]);
        Some(crowding)
    }

    /// In the units of both sides. The extra percent covers float32's own rounding.
    fn margin(&self) -> f32 {
        (1.01 * LENGTH * (2.0 * self.scales.len() as f64).sqrt()) as f32
    }

    /// Fills `table` with estimates for a centred strip, and lists those that `need` wants exact.
    ///
    /// Returns false instead if there are more than `most`, or if a row is huge or not finite.
    pub fn estimate<T: Real>(
        &self,
        (strip, rows): (&[Lanes<T>], usize),
        (need, most): (Need, usize),
        scratch: &mut Scratch,
        table: &mut [Lanes<T>],
        wanted: &mut Vec<Pair>,
    ) -> bool {
        if !scratch.features.fill(strip, &self.scales) {
            return false;
        }
        let (leaders, margins) =
            (&mut scratch.leaders, scratch.features.units.map(|unit| unit * self.margin()));
        leaders.resize(table.len().div_ceil(TILE), [0.0; STRIP]);
        vectorised!(simd => multiply(simd, self, &scratch.features, table, leaders));
        let floor = top::threshold(leaders, rows, need.best)
            .map(|least| T::of(f64::from(least) - need.depth));
        let margins = margins.map(|margin| T::of(margin.into()));
        let marks = &mut scratch.marks;
        marks.words.resize(table.len(), 0);
        let count =
            vectorised!(simd => mark(simd, self, &margins, &floor, table, &mut marks.words));
        (count <= most).then(|| marks.list(rows, wanted)).is_some()
    }
}

impl Features {
    fn fill<T: Real>(&mut self, strip: &[Lanes<T>], scales: &[f64]) -> bool {
        self.words.resize(strip.len() * STRIP, 0);
        let f = |x: T, scale: f64| {
            let y = (x * T::of(scale)).wide() as f32;
            [y, (y * y - 1.0) * FRAC_1_SQRT_2]
        };
        vectorised!(_ => {
            let mut squares = [0.0f32; STRIP];
            for (column, &scale) in strip.iter().zip(scales) {
                for lane in 0..STRIP {
                    let [y, square] = f(column[lane], scale);
                    squares[lane] += y * y + square * square;
                }
            }
            (0..STRIP).for_each(|lane| self.units[lane] = squares[lane].sqrt() / LENGTH as f32);
            let mut inverses = self.units;
            inverses.iter_mut().for_each(|value| *value = value.recip());
            let words = self.words.as_chunks_mut::<STRIP>().0;
            for ((column, &scale), words) in strip.iter().zip(scales).zip(words) {
                for lane in 0..STRIP {
                    let [y, square] = f(column[lane], scale);
                    words[lane] = word(y * inverses[lane], square * inverses[lane]);
                }
            }
            squares.iter().fold(true, |all, &square| all & (square < 1e24))
        })
    }
}

/// Sets `table` to the estimates, and `leaders` to a score that some component of each tile reaches.
#[simd]
fn multiply<T: Real, S: Simd>(
    simd: S,
    screen: &Screen,
    features: &Features,
    table: &mut [Lanes<T>],
    leaders: &mut [Lanes<f32>],
) {
    let (words, len) = (features.words.as_chunks::<STRIP>().0, lanes::<f32, S>(simd));
    let (tiles, margin) = (table.chunks_mut(TILE).zip(screen.terms.chunks(TILE)), screen.margin());
    for (((table, terms), weights), leader) in
        tiles.zip(screen.weights.chunks_exact(words.len())).zip(leaders)
    {
        for start in (0..STRIP / len).step_by(VECTORS) {
            let mut sums = [[S::i32s::splat(simd, 0); VECTORS]; TILE];
            for (words, weights) in words.iter().zip(weights) {
                for c in 0..TILE {
                    let w: S::i16s = S::i32s::splat(simd, weights[c]).bitcast();
                    for v in 0..VECTORS {
                        let f: S::i16s =
                            S::i32s::from_slice(simd, &words[(start + v) * len..][..len]).bitcast();
                        sums[c][v] += f.pairwise_dot_product(w);
                    }
                }
            }
            for v in 0..VECTORS {
                let at = (start + v) * len..(start + v + 1) * len;
                let units = S::f32s::from_slice(simd, &features.units[at.clone()]);
                let (margins, mut best) =
                    (units * -margin, S::f32s::splat(simd, f32::NEG_INFINITY));
                for c in 0..TILE {
                    let (Some(terms), Some(scores)) = (terms.get(c), table.get_mut(c)) else {
                        break;
                    };
                    let estimate =
                        (S::f32s::float_from(sums[c][v]) * units).mul_add(terms[1], terms[0]);
                    best = margins.mul_add(terms[1], estimate).max(best);
                    let out = scores[at.clone()].iter_mut();
                    out.zip(estimate.as_slice())
                        .for_each(|(slot, &value)| *slot = T::of(value.into()));
                }
                best.store_slice(&mut leader[at]);
            }
        }
    }
}

/// Marks and counts the estimates that may reach `floor`.
#[simd]
fn mark<T: Real, S: Simd>(
    simd: S,
    screen: &Screen,
    margins: &Lanes<T>,
    floor: &Lanes<T>,
    table: &[Lanes<T>],
    words: &mut [u64],
) -> usize {
    let (len, mut count) = (lanes::<T, S>(simd), 0);
    for ((word, scores), &[_, unit]) in words.iter_mut().zip(table).zip(&screen.terms) {
        let (cautious, mut bits) = (T::of(CAUTION * f64::from(unit)), 0);
        for v in 0..STRIP / len {
            let highest = load(simd, margins, v).mul_add(cautious, load(simd, scores, v));
            bits |= highest.simd_ge(load(simd, floor, v)).to_bitmask() << (v * len);
        }
        *word = bits;
        count += bits.count_ones() as usize;
    }
    count
}
