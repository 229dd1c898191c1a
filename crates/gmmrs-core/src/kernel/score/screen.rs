//! Estimates of the scores under a large diagonal model, in 16-bit integers.
//!
//! With y the row in standard units, a score is a constant plus w·f, where f = [y, (y² − 1) / √2].
//! Scaling w and f to a length of [`LENGTH`] and rounding them lets one instruction do two
//! multiply-adds, and moves the product by at most √(2D) ‖w‖ ‖f‖ / [`LENGTH`]: the *margin*, which
//! is about 0.1 on speech. That tells which few scores matter, and which of those must be exact.
//!
//! The components are in the lanes, so that each row's estimates lie together and become a list.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::need::Need;
use crate::base::pairs::Pair;
use crate::kernel::parameters::Parameters;
use crate::kernel::scores::Lists;
use crate::linalg::{row, sum};
use crate::simd::{Buffer, MOST_LANES, Real, cast, lanes, load, padded, room, store, zeros};
use crate::vectorised;

/// No entry of a vector this long overflows 16 bits, and no product of two overflows 32.
const LENGTH: f64 = 32_000.0;
/// An estimate counts as this many margins higher than it is. As m e^m ≤ e^5m / 4e for any margin
/// m, one that stays `depth` below the best is wrong by less than e^−depth / 10 of the sum.
const CAUTION: f32 = 5.0;
/// Components whose weights lie together: two vectors of AVX-512.
const GROUP: usize = 32;
/// Rows that share each sweep over the weights.
const SWEEP: usize = 16;
/// The spread of each column is judged from at most so many components.
const MOST_JUDGES: usize = 64;
/// Float32 holds the estimates as long as ‖f‖² and the worth of a unit of w stay within these.
const MOST_SQUARED_LENGTH: f32 = 1e24;
const UNITS: std::ops::Range<f32> = 1e-20..1e15;
/// Stands in a list for a score that must be computed exactly.
const WANTED: f32 = f32::INFINITY;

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
    /// Where each of those is in the lists.
    pub places: Vec<u32>,
    /// The rounded features of a sweep of rows, two to a word.
    words: Buffer<i32>,
    /// What a unit of each row's features is worth.
    units: [f32; SWEEP],
    estimates: Buffer<f32>,
    maxima: Buffer<f32>,
    /// The estimates that have been listed, or [`WANTED`].
    listed: Buffer<f32>,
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
            listed: zeros(0),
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
        let slots = parameters.count().next_multiple_of(GROUP);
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
    /// Each has its estimate, unless it is among `scratch.wanted`. Returns false instead if a
    /// row is huge or not finite.
    pub fn list<T: Real>(
        &self,
        rows: &[T],
        need: Need,
        scratch: &mut Screening,
        lists: &mut Lists<T>,
    ) -> bool {
        let width = padded::<T>(self.features);
        lists.ends.clear();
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
            find_wanted(simd, scratch, lists);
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
                            sums[r][v] += f.pairwise_dot_product(w);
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
    let len = lanes::<f32, S>(simd);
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
    let mut end = lists.entries();
    for (row, estimates) in sweep.enumerate() {
        let listed_floor = assured[row] - need.listed_depth() as f32;
        let exact_floor = assured[row] - need.exact_depth as f32;
        let cautious = CAUTION * margins[row];
        let values = room(&mut scratch.listed, end + slots + MOST_LANES);
        let components = room(&mut lists.components, values.len());
        let mut indices = S::u32s::from_fn(simd, |lane| lane as u32);
        for (estimates, units) in estimates.chunks_exact(len).zip(screen.units.chunks_exact(len)) {
            let estimates = load(simd, estimates, 0);
            let highest = load(simd, units, 0).mul_add(cautious, estimates);
            let matters = highest.simd_ge(listed_floor);
            let marked =
                highest.simd_ge(exact_floor).select(S::f32s::splat(simd, WANTED), estimates);
            marked.compress(matters).store_slice(&mut values[end..end + len]);
            indices.compress(matters).store_slice(&mut components[end..end + len]);
            end += matters.to_bitmask().count_ones() as usize;
            indices += len as u32;
        }
        lists.ends.push(end);
    }
    true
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

/// Copies the listed estimates into `lists`, and notes the entries that are [`WANTED`].
#[simd]
fn find_wanted<T: Real, S: Simd>(simd: S, scratch: &mut Screening, lists: &mut Lists<T>) {
    let len = lanes::<f32, S>(simd);
    let entries = lists.entries();
    lists.make_room(entries);
    let listed = &mut scratch.listed[..entries.next_multiple_of(len)];
    listed[entries..].fill(0.0);
    cast(listed, &mut lists.values);
    scratch.places.resize(listed.len(), 0);
    let mut count = 0;
    let mut places = S::u32s::from_fn(simd, |lane| lane as u32);
    for values in listed.chunks_exact(len) {
        let is_wanted = load(simd, values, 0).simd_eq(WANTED);
        places.compress(is_wanted).store_slice(&mut scratch.places[count..count + len]);
        count += is_wanted.to_bitmask().count_ones() as usize;
        places += len as u32;
    }
    scratch.places.truncate(count);
    let mut row = 0;
    scratch.wanted.clear();
    scratch.wanted.extend(scratch.places.iter().map(|&place| {
        while place as usize >= lists.ends[row] {
            row += 1;
        }
        Pair { row: row as u32, component: lists.components[place as usize] }
    }));
}
