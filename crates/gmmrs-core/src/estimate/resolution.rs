//! How finely each column was recorded, read from its tied values.
//!
//! Decimals say nothing once a column has been scaled or its logarithm taken, but ties survive. A
//! tied value stands for an interval, whose width shows in how far away the neighbouring rows are.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use crate::{Result, Rows, parallel};

/// A tie reaches to where other rows amount to this share of its own. A few values off the grid
/// then do not count, and a heap of zeros is as wide as it takes to look like its neighbours.
const REACH: f64 = 0.25;
/// Neighbouring gaps of a grid differ by less than this in their logarithms. Those of ln 1, ln 2,
/// ln 3, … do from the second on, and one pair in six of random points.
const EVEN_GAPS: f64 = 0.35;
/// Both neighbours on an even grid are this near to one distance, in whatever units.
const EQUALLY_FAR: f64 = 1.0 - 1e-3;
/// As shares of a column's widest gap: the most that arithmetic leaves between values that were
/// recorded alike, and the least that a step of their grid can then be.
const RESIDUE: f64 = 1e-8;
const LEAST_STEP: f64 = 1e-4;
/// Fewer groups of nearly equal values than this may be tight clusters.
const LEAST_RESIDUE_LEVELS: usize = 5;

/// The recording steps of a table.
#[derive(Clone, Debug, Default)]
pub struct Resolution {
    pub columns: Vec<Grid>,
}

/// The recording steps of one column. A column without ties has none.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// A step that holds everywhere, even far from any tie.
    pub finest: f64,
    /// By rising value.
    pub ties: Vec<Tie>,
}

#[derive(Clone, Copy, Debug)]
pub struct Tie {
    pub value: f64,
    pub step: f64,
}

/// A value of a column, with the rows that have it.
struct Level {
    value: f64,
    rows: usize,
    distinct_rows: usize,
}

impl Resolution {
    pub fn of(rows: Rows) -> Result<Self> {
        let is_new = first_occurrences(rows);
        let cycles = 60 * rows.count() * rows.width();
        let grid = |column| Ok(Grid::of(&without_residues(levels(rows, column, &is_new))));
        Ok(Self { columns: parallel::map(rows.width(), cycles, grid)? })
    }

    pub fn has_ties(&self) -> bool {
        self.columns.iter().any(|grid| !grid.ties.is_empty())
    }
}

impl Grid {
    fn of(levels: &[Level]) -> Self {
        if levels.len() < 2 || !is_rounded(levels) {
            return Self::default();
        }
        let rows = levels.iter().map(|level| level.rows).sum();
        let tied = (0..levels.len()).filter(|&index| levels[index].rows > 1);
        let ties =
            tied.map(|index| Tie { value: levels[index].value, step: step(levels, index, rows) });

        let mut gaps = gaps(levels);
        let lowest_decile = gaps.len() / 10;
        let finest = *gaps.select_nth_unstable_by(lowest_decile, f64::total_cmp).1;
        Self { finest, ties: ties.collect() }
    }

    /// The step at a place in the column. A tie's holds up to half a step away, and then fades.
    pub fn step_at(&self, place: f64) -> f64 {
        let above = self.ties.partition_point(|tie| tie.value < place);
        // Two on each side, so that a place on a tie sees the same ones however it was rounded.
        let adjacent = &self.ties[above.saturating_sub(2)..self.ties.len().min(above + 2)];
        let faded = |tie: &Tie| tie.step.min(2.0 * (tie.step - (place - tie.value).abs()));
        adjacent.iter().map(faded).fold(self.finest, f64::max)
    }
}

/// The width of the interval that the tied level at `index` stands for, among `all_rows`.
fn step(levels: &[Level], index: usize, all_rows: usize) -> f64 {
    let own = &levels[index];
    let others = all_rows - own.rows;
    let wanted = ((REACH * own.rows as f64).ceil() as usize).min(others.div_ceil(3));
    let edge = edge(levels, index, wanted);
    let reach = (levels[edge].value - own.value).abs();
    // Beyond a void, such as the one around a code for "unknown", the rows' own spacing counts.
    let mut found = 0;
    let is_enough = |level: &&Level| {
        found += level.rows;
        found >= wanted
    };
    let beyond = if edge > index {
        levels[edge + 1..].iter().find(is_enough)
    } else {
        levels[..edge].iter().rev().find(is_enough)
    };
    beyond.map_or(reach, |level| reach.min(2.0 * (level.value - levels[edge].value).abs()))
}

/// The nearest level up to which there are `wanted` other rows around the one at `index`.
fn edge(levels: &[Level], index: usize, wanted: usize) -> usize {
    let distance = |other: usize| (levels[other].value - levels[index].value).abs();
    let mut lowest = index;
    let mut highest = index;
    let mut found = 0;
    loop {
        let down = lowest.checked_sub(1).map_or(f64::INFINITY, distance);
        let up = if highest + 1 < levels.len() { distance(highest + 1) } else { f64::INFINITY };
        let next = if down < EQUALLY_FAR * up {
            lowest -= 1;
            lowest
        } else {
            highest += 1;
            highest
        };
        found += levels[next].rows;
        if found >= wanted {
            return next;
        }
    }
}

/// Tells ties that rounding made from those of a few rows that were repeated whole.
fn is_rounded(levels: &[Level]) -> bool {
    if levels.iter().any(|level| level.distinct_rows > 1) {
        return true;
    }
    let repeated = levels.iter().filter(|level| level.rows > 1).count();
    repeated >= 3 && (repeated < levels.len() || is_evenly_spaced(levels))
}

fn is_evenly_spaced(levels: &[Level]) -> bool {
    let change = |pair: &[f64]| (pair[1] / pair[0]).ln().abs();
    let mut changes: Vec<f64> = gaps(levels).windows(2).map(change).collect();
    // Three or four points are too often near even by chance.
    let tolerance = if changes.len() < 3 { 1e-3 } else { EVEN_GAPS };
    let middle = changes.len() / 2;
    *changes.select_nth_unstable_by(middle, f64::total_cmp).1 < tolerance
}

fn gaps(levels: &[Level]) -> Vec<f64> {
    levels.windows(2).map(|pair| pair[1].value - pair[0].value).collect()
}

/// The distinct values of a column, in rising order.
fn levels(rows: Rows, column: usize, is_new: &[bool]) -> Vec<Level> {
    let cells = is_new.iter().enumerate().map(|(row, &is_new)| (rows.get(row, column), is_new));
    let mut cells: Vec<_> = cells.filter(|(value, _)| !value.is_nan()).collect();
    cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let level = |run: &[(f64, bool)]| Level {
        value: run[0].0,
        rows: run.len(),
        distinct_rows: run.iter().filter(|(_, is_new)| *is_new).count(),
    };
    cells.chunk_by(|a, b| a.0 == b.0).map(level).collect()
}

/// Joins the levels of a grid that arithmetic has parted, as 0.3 − 0.2 is not quite 0.2 − 0.1.
fn without_residues(levels: Vec<Level>) -> Vec<Level> {
    let gaps = gaps(&levels);
    let widest = gaps.iter().copied().fold(0.0, f64::max);
    let is_residue = |gap: f64| gap < RESIDUE * widest;
    if gaps.iter().any(|&gap| !is_residue(gap) && gap < LEAST_STEP * widest) {
        return levels;
    }
    let join = |run: &[Level]| Level {
        value: run[0].value,
        rows: run.iter().map(|level| level.rows).sum(),
        distinct_rows: run.iter().map(|level| level.distinct_rows).sum(),
    };
    let runs = levels.chunk_by(|a, b| is_residue(b.value - a.value));
    let joined: Vec<Level> = runs.map(join).collect();
    if joined.len() >= LEAST_RESIDUE_LEVELS && is_evenly_spaced(&joined) { joined } else { levels }
}

/// For each row, whether it differs from all earlier ones.
pub fn first_occurrences(rows: Rows) -> Vec<bool> {
    let mut seen = HashSet::with_capacity(rows.count());
    let is_new = |row| {
        let mut hasher = DefaultHasher::new();
        for column in 0..rows.width() {
            // Adding zero turns −0 into 0.
            hasher.write_u64((rows.get(row, column) + 0.0).to_bits());
        }
        seen.insert(hasher.finish())
    };
    (0..rows.count()).map(is_new).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::random_stream;

    /// The grid of a column made from normal draws, beside a column without ties.
    fn grid(make: impl Fn(usize, f64) -> f64) -> Grid {
        let mut random = random_stream(0, 0);
        let rows = Array2::from_shape_fn((3000, 2), |(row, column)| {
            let draw: f64 = random.sample(StandardNormal);
            if column == 0 { make(row, draw) } else { draw }
        });
        Resolution::of(rows.view().into()).unwrap().columns.remove(0)
    }

    #[test]
    fn a_step_survives_scaling_and_a_few_values_off_the_grid() {
        let rounded =
            |row, draw: f64| if row % 100 == 0 { 4.0 * draw } else { (4.0 * draw).round() };
        let grid = grid(|row, draw| 32.0 + 1.8 * rounded(row, draw));
        for place in [25.0, 32.0, 33.0, 40.0] {
            assert!((grid.step_at(place) - 1.8).abs() < 1e-9);
        }
    }

    #[test]
    fn the_step_of_a_logarithm_follows_the_value() {
        let grid = grid(|_, draw| (2.5 + draw).exp().round().max(1.0).ln());
        for count in [3.0f64, 10.0, 30.0] {
            assert!((0.8..1.2).contains(&(grid.step_at(count.ln()) * count)));
        }
    }

    #[test]
    fn a_code_far_from_the_values_does_not_blur_them() {
        let grid = grid(|row, draw| if row % 10 == 0 { -999.0 } else { draw });
        assert!(grid.step_at(0.0) < 0.01);
        assert!(grid.step_at(-999.0) < 2.0);
    }

    #[test]
    fn repeated_rows_are_no_grid() {
        let rows = Array2::from_shape_fn((90, 2), |(row, _)| [0.0, 1.0, 7.0][row % 3]);
        assert!(!Resolution::of(rows.view().into()).unwrap().has_ties());
    }
}
