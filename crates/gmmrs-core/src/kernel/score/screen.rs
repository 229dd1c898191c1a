//! Estimates of the scores under a large diagonal model, in 16-bit integers.
//!
//! With y the row in standard units, a score is a constant plus w·f, where f = [y, (y² − 1) / √2].
//! Scaling w and f to a length of [`LENGTH`] and rounding them lets one instruction do two
//! multiply-adds, and moves the product by at most √(2D) ‖w‖ ‖f‖ / [`LENGTH`]: the *margin*, which
//! is about 0.1 on speech. That tells which few scores have to be computed exactly.
//!
//! The components are in the lanes, so that each row's estimates lie together and become a list.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::need::Need;
use crate::base::pairs::Pair;
use crate::kernel::parameters::Parameters;
use crate::kernel::scores::{Lists, Unlisted};
use crate::linalg::{row, sum};
use crate::simd::bits::list_lanes;
use crate::simd::math::rough_exp;
use crate::simd::{Buffer, MOST_LANES, Real, cast, lanes, load, padded, room, store, zeros};
use crate::vectorised;

/// No entry of a vector this long overflows 16 bits, and no product of two overflows 32.
const LENGTH: f64 = 32_000.0;
/// An estimate counts as this many margins higher than it is. As m e^m ≤ e^5m / 4e for any margin
/// m, one that stays `depth` below the best is wrong by less than e^−depth / 10 of the sum.
const CAUTION: f32 = 5.0;
/// The errors of very many estimates could add up. A row's are trusted only while they weigh no more
/// than so many at the floor, or, if they are listed, while the list is no longer than this.
const MOST_ESTIMATED: f32 = 100.0;
const MOST_LISTED_ESTIMATES: usize = 500;
/// Components whose weights lie together: two vectors of AVX-512.
const GROUP: usize = 32;
/// Components whose marks fill a word.
const WORD: usize = 64;
/// Rows that share each sweep over the weights.
const SWEEP: usize = 16;
/// The spread of each column is judged from at most so many components.
const MOST_JUDGES: usize = 64;
/// Float32 holds the estimates as long as ‖f‖² and the worth of a unit of w stay within these.
const MOST_SQUARED_LENGTH: f32 = 1e24;
const UNITS: std::ops::Range<f32> = 1e-20..1e15;

/// A model's weights w, rounded. Components past the last have a constant of −∞.
pub struct Screen {
    features: usize,
    /// What takes each centred column to standard units, padded with zeros.
    scales: Vec<f32>,
    /// For each group, column and component, the two weights as the halves of one word.
    weights: Buffer<i32>,
    constants: Buffer<f32>,
    /// What a unit of each component's weights is worth.
    units: Buffer<f32>,
}

/// One thread's scratch space, and the scores that the last [`Screen::list`] left to be computed.
pub struct Screening {
    pub wanted: Vec<Pair>,
    /// Where each of those is in the lists, if those hold estimates too.
    pub places: Vec<u32>,
    /// The rounded features of a sweep of rows, two to a word.
    words: Buffer<i32>,
    /// What a unit of each row's features is worth.
    units: [f32; SWEEP],
    estimates: Buffer<f32>,
    maxima: Buffer<f32>,
    /// A bit for each component that a row needs.
    marks: Vec<u64>,
}

impl Default for Screening {
    fn default() -> Self {
        Self {
            wanted: Vec::new(),
            places: Vec::new(),
            words: Buffer::new(64),
            units: [0.0; SWEEP],
            estimates: zeros(0),
            maxima: zeros(0),
            marks: Vec::new(),
        }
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
    /// Gives `None` if float32 cannot hold the estimates.
    pub fn new(parameters: &Parameters) -> Option<Self> {
        let d = parameters.features();
        let slots = parameters.count().next_multiple_of(WORD);
        let mut screen = Self {
            features: d,
            scales: column_scales(parameters)?,
            weights: Buffer::from_iter(64, std::iter::repeat_n(0, slots * d)),
            constants: zeros(slots),
            units: zeros(slots),
        };
        screen.constants.fill(f32::NEG_INFINITY);
        let spreads: Vec<f64> = screen.scales[..d].iter().map(|&s| f64::from(s).recip()).collect();
        let mut slopes = vec![0.0; d];
        let mut offsets = vec![0.0; d];
        let mut words = vec![0; d];
        vectorised!(_ => for k in 0..parameters.count() {
            // The score is the constant less Σ (a y + b)².
            parameters.offsets(k, k, &mut offsets);
            for ((slope, factor), spread) in slopes.iter_mut().zip(row(&parameters.factors, k)).zip(&spreads) {
                *slope = factor * spread;
            }
            let (a, b) = (&slopes[..d], &offsets[..d]);
            let linear = |j: usize| -2.0 * a[j] * b[j];
            let quadratic = |j: usize| -SQRT_2 * a[j] * a[j];
            let unit = sum(d, |j| linear(j).powi(2) + quadratic(j).powi(2)).sqrt() / LENGTH;
            let scale = unit.recip();
            for (j, slot) in words[..d].iter_mut().enumerate() {
                *slot = word((linear(j) * scale) as f32, (quadratic(j) * scale) as f32);
            }
            let group = &mut screen.weights[k / GROUP * GROUP * d..][..GROUP * d];
            for (column, &word) in group.chunks_exact_mut(GROUP).zip(&words) {
                column[k % GROUP] = word;
            }
            screen.constants[k] = (parameters.constants[k] - sum(d, |j| a[j] * a[j] + b[j] * b[j])) as f32;
            screen.units[k] = unit as f32;
        });
        screen.units[..parameters.count()].iter().all(|unit| UNITS.contains(unit)).then_some(screen)
    }

    /// In the units of both sides. The extra percent covers float32's own rounding.
    fn margin(&self) -> f32 {
        (1.01 * LENGTH * (2.0 * self.features as f64).sqrt()) as f32
    }

    /// Lists the components that `need` asks for, for each of the centred and padded `rows`.
    ///
    /// The scores that must be exact are left to the caller, as `scratch.wanted`. Returns false instead if a row is
    /// huge or not finite.
    pub fn list<T: Real>(
        &self,
        rows: &[T],
        need: Need,
        scratch: &mut Screening,
        lists: &mut Lists<T>,
    ) -> bool {
        let width = padded::<T>(self.features);
        lists.clear();
        scratch.wanted.clear();
        scratch.places.clear();
        vectorised!(simd => {
            for rows in rows.chunks(SWEEP * width) {
                if !round_features(simd, self, rows, scratch) {
                    return false;
                }
                estimate(simd, self, scratch);
                if !list_sweep(simd, self, rows.len() / width, need, scratch, lists) {
                    return false;
                }
            }
            if !need.lists_estimates {
                lists.set_components(0, &scratch.wanted);
            }
            true
        })
    }
}

/// One over the spread of each column, padded with zeros. `None` if float32 cannot hold that.
fn column_scales(parameters: &Parameters) -> Option<Vec<f32>> {
    let Parameters { means, factors, .. } = parameters;
    let centre = parameters.centre();
    let (count, d) = means.dim();
    let judges = (0..count).step_by(count.div_ceil(MOST_JUDGES));
    let mut scales = vec![0.0; padded::<f32>(d)];
    for (j, scale) in scales[..d].iter_mut().enumerate() {
        let square = |k| (means[[k, j]] - centre[j]).powi(2) + 0.5 / factors[[k, j]].powi(2);
        *scale = (judges.len() as f64 / judges.clone().map(square).sum::<f64>()).sqrt() as f32;
    }
    scales[..d].iter().all(|scale| UNITS.contains(scale)).then_some(scales)
}

/// Sets the scratch's `words` and `units`. Returns false if a row is huge or not finite.
#[simd]
fn round_features<T: Real, S: Simd>(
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
            let (low, high) = (y * inverse, square * inverse);
            for (lane, slot) in words[v * len..][..len].iter_mut().enumerate() {
                *slot = word(low.as_slice()[lane], high.as_slice()[lane]);
            }
        }
    }
    squares.iter().fold(true, |all, &square| all & (square < MOST_SQUARED_LENGTH))
}

/// Sets the scratch's `estimates`, a row after a row. Spare rows of a sweep get meaningless ones.
#[simd]
fn estimate<S: Simd>(simd: S, screen: &Screen, scratch: &mut Screening) {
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

/// Appends the lists of a sweep's rows. Returns false if too few components have any weight.
#[simd]
fn list_sweep<T: Real, S: Simd>(
    simd: S,
    screen: &Screen,
    rows: usize,
    need: Need,
    scratch: &mut Screening,
    lists: &mut Lists<T>,
) -> bool {
    let slots = screen.constants.len();
    let sweep = scratch.estimates.chunks_exact(slots).take(rows);
    let margins = scratch.units.map(|unit| unit * screen.margin());
    let mut assured = [0.0; SWEEP];
    for (row, estimates) in sweep.clone().enumerate() {
        assured[row] = assured_score(
            simd,
            estimates,
            &screen.units,
            margins[row],
            need.best,
            &mut scratch.maxima,
        );
        if assured[row] == f32::NEG_INFINITY {
            return false;
        }
    }
    scratch.marks.resize(slots / WORD, 0);
    let Screening { marks, wanted, places, .. } = scratch;
    for (row, estimates) in sweep.enumerate() {
        let to_depth = |depth: f64| Search {
            estimates,
            units: &screen.units,
            slack: CAUTION * margins[row],
            floor: assured[row] - depth as f32,
        };
        let mut exact = to_depth(need.exact_depth);
        if need.lists_estimates || need.exact_depth == need.depth {
            to_depth(need.depth).mark::<S, false>(simd, marks);
        } else {
            let mut sum = exact.mark::<S, true>(simd, marks);
            if sum > MOST_ESTIMATED {
                exact = to_depth(need.depth);
                sum = exact.mark::<S, true>(simd, marks);
            }
            lists
                .unlisted
                .push(Unlisted { reference: T::of(exact.floor.into()), sum: T::of(sum.into()) });
        }
        let known = wanted.len();
        let row = lists.ends.len() as u32;
        for (index, &bits) in marks.iter().enumerate() {
            list_lanes(bits, wanted, |bit| Pair { row, component: (index * WORD + bit) as u32 });
        }
        let span = lists.entries()..lists.entries() + wanted.len() - known;
        lists.ends.push(span.end);
        if need.lists_estimates {
            lists.set_components(span.start, &wanted[known..]);
            places.extend(span.start as u32..span.end as u32);
            if span.len() <= MOST_LISTED_ESTIMATES {
                let count = exact.narrow(
                    &mut lists.values[span],
                    &mut wanted[known..],
                    &mut places[known..],
                );
                wanted.truncate(known + count);
                places.truncate(known + count);
            }
        }
    }
    true
}

/// A search among one row's estimates for those that may reach `floor`.
struct Search<'a> {
    estimates: &'a [f32],
    units: &'a [f32],
    /// How much higher an estimate counts, in its component's units.
    slack: f32,
    floor: f32,
}

impl Search<'_> {
    /// Sets their bits. With `SUM`, it returns Σ exp(estimate − floor) over the others.
    #[inline(always)]
    fn mark<S: Simd, const SUM: bool>(&self, simd: S, marks: &mut [u64]) -> f32 {
        let len = lanes::<f32, S>(simd);
        let words =
            self.estimates.as_chunks::<WORD>().0.iter().zip(self.units.as_chunks::<WORD>().0);
        let mut sums = [S::f32s::splat(simd, 0.0); 2];
        for ((estimates, units), mark) in words.zip(marks) {
            let mut bits = 0;
            for v in 0..WORD / len {
                let gaps = load(simd, estimates, v) - self.floor;
                let reaches = load(simd, units, v).mul_add(self.slack, gaps).simd_ge(0.0);
                bits |= reaches.to_bitmask() << (v * len);
                if SUM {
                    sums[v % 2] = reaches.select(sums[v % 2], sums[v % 2] + rough_exp(simd, gaps));
                }
            }
            *mark = bits;
        }
        (sums[0] + sums[1]).reduce_sum()
    }

    /// Sets `values` to the estimates of `pairs`. Moves those that may reach the floor to the front,
    /// with their `places`, and returns how many they are.
    #[inline(always)]
    fn narrow<T: Real>(&self, values: &mut [T], pairs: &mut [Pair], places: &mut [u32]) -> usize {
        let units = &self.units[..self.estimates.len()];
        let pairs = &mut pairs[..values.len()];
        let places = &mut places[..values.len()];
        let first_place = places[0];
        let mut count = 0;
        for (position, value) in values.iter_mut().enumerate() {
            let k = pairs[position].component;
            let estimate = self.estimates[k as usize];
            *value = T::of(estimate.into());
            // Without a branch, which could not be foreseen.
            pairs[count].component = k;
            places[count] = first_place + position as u32;
            count += usize::from(units[k as usize] * self.slack + estimate >= self.floor);
        }
        count
    }
}

/// A score that at least `n` components surely reach, and not many more.
#[inline(always)]
fn assured_score<S: Simd>(
    simd: S,
    estimates: &[f32],
    units: &[f32],
    margin: f32,
    n: usize,
    maxima: &mut Buffer<f32>,
) -> f32 {
    let len = lanes::<f32, S>(simd);
    let lowest = |estimates: &[f32], units: &[f32], v: usize| {
        load(simd, units, v).mul_add(-margin, load(simd, estimates, v))
    };
    if n == 1 {
        let mut best = [S::f32s::splat(simd, f32::NEG_INFINITY); 2];
        for (estimates, units) in estimates.chunks_exact(2 * len).zip(units.chunks_exact(2 * len)) {
            for v in 0..2 {
                best[v] = lowest(estimates, units, v).max(best[v]);
            }
        }
        return best[0].max(best[1]).reduce_max();
    }
    // It is found by bisection among the maxima of about 4n groups of components.
    let maxima = room(maxima, (4 * n).next_multiple_of(len));
    maxima.fill(f32::NEG_INFINITY);
    for (estimates, units) in estimates.chunks(maxima.len()).zip(units.chunks(maxima.len())) {
        for v in 0..estimates.len() / len {
            store::<f32, S>(lowest(estimates, units, v).max(load(simd, maxima, v)), maxima, v);
        }
    }
    let mut least = S::f32s::splat(simd, f32::INFINITY);
    let mut most = S::f32s::splat(simd, f32::NEG_INFINITY);
    for vector in maxima.chunks_exact(len) {
        least = least.min(load(simd, vector, 0));
        most = most.max(load(simd, vector, 0));
    }
    let mut reached = least.reduce_min();
    let mut step = most.reduce_max() - reached;
    for _ in 0..if step.is_finite() { 7 } else { 0 } {
        step *= 0.5;
        let mut count = 0;
        for vector in maxima.chunks_exact(len) {
            count += load(simd, vector, 0).simd_ge(reached + step).to_bitmask().count_ones();
        }
        reached = std::hint::select_unpredictable(count as usize >= n, reached + step, reached);
    }
    reached
}
