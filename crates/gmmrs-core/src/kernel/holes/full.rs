//! Full covariances, by way of the precision matrix, so that a row costs what its few holes do.
//!
//! With G = Wᵀ W, and z the row less the mean, with zeros in its holes m, the holes' conditional
//! mean lies −G_mm⁻¹ (G z)_m from the mean, and their covariance is ½ G_mm⁻¹. The marginal density
//! is that of the row so completed, divided by that of the holes at their conditional mean.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::factor::{Factor, Spread, dot};
use super::group::Group;
use super::model::Model;
use super::strip::{Gammas, Strip, set_bits};
use crate::kernel::sum::{Deviations, Moments, Share, add_full};
use crate::kernel::tuning::FILLED_TOGETHER;
use crate::simd::bits::list_lanes;
use crate::simd::{Buffer, Lanes, Real, STRIP, Vector, lanes, load, room, splat, store, zeros};
use crate::vectorised;

/// Rows whitened at once. With two rows of W that is eight sums, which hides their latency.
const ROWS: usize = 4;

pub struct Scratch<T> {
    factor: Factor<T>,
    /// The group and the run of rows for which `factor` has been inverted.
    inverted: Option<(usize, usize)>,
    /// A vector for each column of the rows in hand.
    deviations: Buffer<T>,
    /// A vector for each hole of one row.
    solution: Buffer<T>,
    /// Conditional mean less centre: for each hole of the strip, `stride` components.
    fills: Buffer<T>,
    stride: usize,
    /// The strip's rows, with their holes filled under one component.
    completed: Buffer<T>,
    /// Where each hole of the strip is in those.
    places: Vec<u32>,
    /// For each group, a vector for each entry of Σ γ × the holes' covariance. They wait here until
    /// the end of a block, since each lane belongs to another component's moments.
    spreads: Vec<Buffer<T>>,
    is_waiting: Vec<bool>,
    origin: Buffer<T>,
    shares: Vec<Share<T>>,
    batch: Buffer<T>,
}

impl<T: Real> Default for Scratch<T> {
    fn default() -> Self {
        Self {
            factor: Factor::default(),
            inverted: None,
            deviations: zeros(0),
            solution: zeros(0),
            fills: zeros(0),
            stride: 0,
            completed: zeros(0),
            places: Vec::new(),
            spreads: Vec::new(),
            is_waiting: Vec::new(),
            origin: zeros(0),
            shares: Vec::new(),
            batch: zeros(0),
        }
    }
}

impl<T: Real> Scratch<T> {
    #[inline(always)]
    pub fn score<S: Simd>(
        &mut self,
        simd: S,
        model: Model,
        strip: &Strip<T>,
        densities: bool,
        table: &mut [Lanes<T>],
    ) {
        let len = lanes::<T, S>(simd);
        let groups = model.groups::<T>(len);
        let patterns = &strip.patterns;
        let count = strip.range.len();
        let zero = splat(simd, T::zero());
        self.inverted = None;
        self.stride = groups.len() * len;
        room(&mut self.fills, patterns.starts[count] * self.stride);
        room(&mut self.deviations, ROWS * groups[0].width * len);
        room(&mut self.solution, groups[0].width * len);
        for (index, (group, table)) in groups.iter().zip(table.chunks_mut(len)).enumerate() {
            let mut constant = zero;
            for first in (0..count).step_by(ROWS) {
                let rows = ROWS.min(count - first);
                let mut constants = [zero; ROWS];
                for slot in 0..rows {
                    let lane = first + slot;
                    if patterns.runs[lane] == lane {
                        self.factor.factorise(simd, group, patterns.of(lane));
                        if densities {
                            constant = self.factor.constant(simd, group, patterns.of(lane));
                        }
                    }
                    constants[slot] = constant;
                    self.complete(simd, group, index, strip, lane, slot);
                }
                let squares = whitened_squares(simd, group, &self.deviations);
                for slot in 0..rows {
                    let scores = constants[slot] - squares[slot];
                    for (lanes, score) in table.iter_mut().zip(scores.as_slice()) {
                        lanes[(first + slot) % STRIP] = *score;
                    }
                }
            }
        }
        if count < STRIP {
            for lanes in table {
                let filler = lanes[0];
                lanes[count..].fill(filler);
            }
        }
    }

    /// Puts a row less the means, with its holes at their conditional means, in one of the `ROWS`.
    #[inline(always)]
    fn complete<S: Simd>(
        &mut self,
        simd: S,
        group: &Group<T>,
        index: usize,
        strip: &Strip<T>,
        lane: usize,
        slot: usize,
    ) {
        let len = lanes::<T, S>(simd);
        let size = group.width * len;
        let holes = strip.patterns.of(lane);
        let z = &mut self.deviations[slot * size..][..size];
        let parameters = group.means.chunks_exact(len).zip(group.scales.chunks_exact(len));
        for ((out, &x), (mean, scale)) in
            z.chunks_exact_mut(len).zip(strip.row(lane)).zip(parameters)
        {
            store((splat(simd, x) - load(simd, mean, 0)) * load(simd, scale, 0), out, 0);
        }
        for &column in holes {
            store(splat(simd, T::zero()), z, column as usize);
        }
        let solution = &mut self.solution[..];
        for (a, &column) in holes.iter().enumerate() {
            store(-dot(simd, &group.gram[column as usize * size..][..size], z), solution, a);
        }
        self.factor.solve(simd, solution);
        for (a, &column) in holes.iter().enumerate() {
            let value = load(simd, solution, a);
            store(value, z, column as usize);
            let fills = &mut self.fills[(strip.patterns.starts[lane] + a) * self.stride..];
            let unit = load(simd, &group.units, column as usize);
            store(value.mul_add(unit, load(simd, &group.means, column as usize)), fills, index);
        }
    }

    /// The conditional mean of one of the strip's holes under component `k`, less the centre.
    #[inline(always)]
    pub fn fill(&self, hole: usize, k: usize) -> T {
        self.fills[hole * self.stride + k]
    }

    pub fn spread(
        &mut self,
        model: Model,
        strip: &Strip<T>,
        lane: usize,
        k: usize,
    ) -> Spread<'_, T> {
        let lanes = vectorised!(simd => {
            let len = lanes::<T, _>(simd);
            self.invert(simd, model.groups(len), k / len, strip, lane);
            len
        });
        Spread { factor: &self.factor, lane: k % lanes, lanes }
    }

    #[inline(always)]
    fn invert<S: Simd>(
        &mut self,
        simd: S,
        groups: &[Group<T>],
        index: usize,
        strip: &Strip<T>,
        lane: usize,
    ) {
        let wanted = Some((index, strip.patterns.runs[lane]));
        if std::mem::replace(&mut self.inverted, wanted) != wanted {
            self.factor.factorise(simd, &groups[index], strip.patterns.of(lane));
            self.factor.invert(simd, &groups[index], strip.patterns.of(lane));
        }
    }

    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        model: Model,
        strip: &Strip<T>,
        gammas: &Gammas<T>,
        moments: &mut Moments,
    ) {
        let len = lanes::<T, S>(simd);
        let groups = model.groups::<T>(len);
        room(&mut self.completed, strip.by_row.len()).copy_from_slice(&strip.by_row);
        self.places.clear();
        for lane in 0..strip.range.len() {
            let start = (lane * strip.centre.len()) as u32;
            self.places.extend(strip.patterns.of(lane).iter().map(|column| start + column));
        }
        self.spreads.resize_with(groups.len(), || zeros(0));
        self.is_waiting.resize(groups.len(), false);
        for (index, kept) in gammas.kept.chunks(len).enumerate() {
            let mut any = 0;
            for (member, &rows) in kept.iter().enumerate().filter(|(_, rows)| **rows != 0) {
                self.add_completed(
                    simd,
                    &groups[index],
                    index * len + member,
                    strip,
                    gammas,
                    moments,
                );
                any |= rows;
            }
            if any != 0 {
                self.add_spreads(simd, groups, index, strip, gammas, any);
            }
        }
    }

    /// Adds the rows that count in component `k`, with their holes at the conditional means.
    #[inline(always)]
    fn add_completed<S: Simd>(
        &mut self,
        simd: S,
        group: &Group<T>,
        k: usize,
        strip: &Strip<T>,
        gammas: &Gammas<T>,
        moments: &mut Moments,
    ) {
        let len = lanes::<T, S>(simd);
        let d = strip.rows.width();
        let centre = room(&mut self.origin, strip.centre.len());
        for (mean, means) in centre.iter_mut().zip(group.means.chunks_exact(len)) {
            *mean = means[k % len];
        }
        let rows = &mut self.completed[..];
        let fills = &self.fills[..];
        let places = &self.places[..];
        let stride = self.stride;
        let mut fill = |holes: Range<usize>| {
            for (&place, fills) in
                places[holes.clone()].iter().zip(fills[holes.start * stride..].chunks_exact(stride))
            {
                rows[place as usize] = fills[k];
            }
        };
        let kept = gammas.kept[k];
        let starts = &strip.patterns.starts;
        if kept.count_ones() >= FILLED_TOGETHER {
            fill(0..starts[strip.range.len()]);
        } else {
            for lane in set_bits(kept) {
                fill(starts[lane]..starts[lane + 1]);
            }
        }
        self.shares.clear();
        list_lanes(kept, &mut self.shares, |lane| Share {
            row: lane as u32,
            gamma: gammas.of(k, lane),
        });
        let deviations = Deviations { rows, centre, d };
        add_full(simd, deviations, &self.shares, moments.component(k), &mut self.batch);
    }

    /// Adds the conditional covariances of the rows in `kept` to those that wait for one group.
    #[inline(always)]
    fn add_spreads<S: Simd>(
        &mut self,
        simd: S,
        groups: &[Group<T>],
        index: usize,
        strip: &Strip<T>,
        gammas: &Gammas<T>,
        kept: u64,
    ) {
        let len = lanes::<T, S>(simd);
        let d = strip.rows.width();
        room(&mut self.spreads[index], d * d * len);
        self.is_waiting[index] = true;
        let table = &gammas.table[index * len..];
        let last = table.len() - 1;
        for lane in set_bits(kept) {
            self.invert(simd, groups, index, strip, lane);
            let exponential = |member: usize| table[member.min(last)][lane % STRIP];
            let gamma = Vector::<T, S>::from_fn(simd, exponential) * gammas.scales[lane % STRIP];
            let holes = strip.patterns.of(lane);
            let sums = &mut self.spreads[index][..];
            for (a, &i) in holes.iter().enumerate() {
                for (b, &j) in holes[..=a].iter().enumerate() {
                    let entry = i as usize * d + j as usize;
                    let sum =
                        self.factor.covariance(simd, a, b).mul_add(gamma, load(simd, sums, entry));
                    store(sum, sums, entry);
                }
            }
        }
    }

    /// Moves the conditional covariances that wait into the moments.
    pub fn finish(&mut self, model: Model, moments: &mut Moments) {
        let (count, d) = model.parameters.means.dim();
        for (index, sums) in self.spreads.iter_mut().enumerate() {
            if !std::mem::take(&mut self.is_waiting[index]) {
                continue;
            }
            let len = sums.len() / (d * d);
            for k in index * len..count.min((index + 1) * len) {
                let second = moments.component(k).second;
                for (entry, vector) in second.iter_mut().zip(sums.chunks_exact(len)) {
                    *entry += vector[k - index * len].wide();
                }
            }
            sums.fill(T::zero());
        }
    }
}

/// ‖W z‖² of each of the `ROWS` in `deviations`.
#[inline(always)]
fn whitened_squares<T: Real, S: Simd>(
    simd: S,
    group: &Group<T>,
    deviations: &[T],
) -> [Vector<T, S>; ROWS] {
    let len = lanes::<T, S>(simd);
    let zero = splat(simd, T::zero());
    let mut squares = [zero; ROWS];
    let mut panels = &group.panels[..];
    for end in (2..=group.width).step_by(2) {
        let panel;
        (panel, panels) = panels.split_at(2 * end * len);
        let [a, b, c, d] = std::array::from_fn(|slot| {
            deviations[slot * group.width * len..][..end * len].chunks_exact(len)
        });
        let mut y = [[zero; 2]; ROWS];
        for (weights, (((a, b), c), d)) in panel.chunks_exact(2 * len).zip(a.zip(b).zip(c).zip(d)) {
            for (y, z) in y.iter_mut().zip([a, b, c, d]) {
                for i in 0..2 {
                    y[i] = load(simd, weights, i).mul_add(load(simd, z, 0), y[i]);
                }
            }
        }
        for (square, y) in squares.iter_mut().zip(y) {
            *square = y[1].mul_add(y[1], y[0].mul_add(y[0], *square));
        }
    }
    squares
}
