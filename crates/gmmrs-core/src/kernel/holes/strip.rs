//! A strip of rows with holes: their values, their patterns and their posteriors.

use std::ops::Range;

use crate::base::stage::Stage;
use crate::simd::{Buffer, Lanes, Real, STRIP, cast, padded, zeros};
use crate::{Rows, vectorised};

/// The columns in which each row of a strip has holes.
#[derive(Default)]
pub struct Patterns {
    columns: Vec<u32>,
    /// Where each row's columns start, and where the last row's end.
    pub starts: Vec<usize>,
    /// The first lane of each row's run of rows with one pattern.
    pub runs: Vec<usize>,
}

impl Patterns {
    #[inline(always)]
    fn find<T: Real>(&mut self, rows: &[T], width: usize, d: usize) {
        self.columns.resize(STRIP * d + 1, 0);
        self.starts.clear();
        self.starts.push(0);
        self.runs.clear();
        let mut end = 0;
        for (lane, values) in rows.chunks_exact(width).enumerate() {
            for (column, value) in (0..).zip(&values[..d]) {
                self.columns[end] = column;
                end += usize::from(value.is_nan());
            }
            self.starts.push(end);
            let repeats = lane > 0 && self.of(lane).iter().eq(self.of(lane - 1));
            self.runs.push(if repeats { self.runs[lane - 1] } else { lane });
        }
    }

    #[inline(always)]
    pub fn of(&self, lane: usize) -> &[u32] {
        &self.columns[self.starts[lane]..self.starts[lane + 1]]
    }
}

/// The rows in hand, less the model's centre, in the forms that have been asked for.
pub struct Strip<'a, T> {
    pub rows: Rows<'a>,
    pub range: Range<usize>,
    pub centre: Buffer<T>,
    stage: Stage<T>,
    pub by_column: Buffer<T>,
    /// Each row is padded to the length of `centre`.
    pub by_row: Buffer<T>,
    pub patterns: Patterns,
}

impl<'a, T: Real> Strip<'a, T> {
    pub fn new(rows: Rows<'a>, centre: &[f64]) -> Self {
        let mut padded_centre = zeros(padded::<T>(centre.len()));
        cast(centre, &mut padded_centre);
        Self {
            rows,
            range: 0..0,
            centre: padded_centre,
            stage: Stage::default(),
            by_column: zeros(0),
            by_row: zeros(0),
            patterns: Patterns::default(),
        }
    }

    pub fn load_columns(&mut self) {
        self.by_column.resize(self.rows.width() * STRIP, T::zero());
        let columns = self.by_column.as_chunks_mut().0;
        self.stage.load_strip(&self.rows, self.range.clone(), &self.centre, columns);
    }

    pub fn load_rows(&mut self) {
        self.by_row.resize(self.range.len() * self.centre.len(), T::zero());
        self.stage.load_padded(
            &self.rows,
            self.range.clone().into(),
            &self.centre,
            &mut self.by_row,
        );
    }

    pub fn find_patterns(&mut self) {
        self.load_rows();
        vectorised!(_ => self.patterns.find(&self.by_row, self.centre.len(), self.rows.width()));
    }

    #[inline(always)]
    pub fn row(&self, lane: usize) -> &[T] {
        &self.by_row[lane * self.centre.len()..][..self.centre.len()]
    }
}

/// Weight times posterior, of a strip's rows under each component.
pub struct Gammas<'a, T> {
    pub(super) table: &'a [Lanes<T>],
    pub(super) scales: Lanes<T>,
    /// Bit i says whether lane i counts.
    pub kept: &'a [u64],
}

impl<T: Real> Gammas<'_, T> {
    #[inline(always)]
    pub fn of(&self, k: usize, lane: usize) -> T {
        self.table[k][lane % STRIP] * self.scales[lane % STRIP]
    }
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}
