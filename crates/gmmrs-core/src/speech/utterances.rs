//! Utterances: runs of consecutive rows that are scored or summed as wholes.

use std::ops::Range;

use crate::linalg::{add_scaled, row};
use crate::{Gmm, Result, Rows, Selection, Stats, ensure, parallel};

/// The frames of some utterances, end to end. None is empty.
#[derive(Clone, Copy)]
pub struct Utterances<'a> {
    pub rows: Rows<'a>,
    offsets: &'a [usize],
}

impl<'a> Utterances<'a> {
    /// Utterance i has the rows from `offsets[i]` up to `offsets[i + 1]`.
    pub fn new(rows: Rows<'a>, offsets: &'a [usize]) -> Result<Self> {
        let whole = offsets.first() == Some(&0) && offsets.last() == Some(&rows.count());
        let rising = offsets.is_sorted_by(|a, b| a < b);
        ensure!(whole && rising, "offsets must rise from 0 to the number of rows");
        Ok(Self { rows, offsets })
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn range(&self, utterance: usize) -> Range<usize> {
        self.offsets[utterance]..self.offsets[utterance + 1]
    }

    /// Cuts `values`, of which each row has one, into those of each utterance.
    pub fn split<'v, T>(
        &self,
        mut values: &'v mut [T],
    ) -> impl ExactSizeIterator<Item = &'v mut [T]> {
        let lengths = self.offsets.windows(2).map(|ends| ends[1] - ends[0]);
        lengths.map(move |length| values.split_off_mut(..length).expect("one for each row"))
    }

    /// Each utterance that has rows in `range`, with those rows.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.offsets.partition_point(|&offset| offset <= range.start) - 1;
        (first..self.count()).map_while(move |utterance| {
            let own = self.range(utterance);
            let shared = own.start.max(range.start)..own.end.min(range.end);
            (!shared.is_empty()).then_some((utterance, shared))
        })
    }

    /// Runs `job` on the rows in `range`, and numbers a row that it blames among all rows.
    pub fn on<R>(&self, range: Range<usize>, job: impl FnOnce(Rows<'a>) -> Result<R>) -> Result<R> {
        on_range(self.rows, range, job)
    }
}

/// Runs `job` on the `rows` in `range`, and numbers a row that it blames among all of them.
pub(super) fn on_range<'a, R>(
    rows: Rows<'a>,
    range: Range<usize>,
    job: impl FnOnce(Rows<'a>) -> Result<R>,
) -> Result<R> {
    job(rows.slice(range.clone())).map_err(|error| error.renumbered(|row| range.start + row))
}

impl Gmm {
    /// Σ γ (utterances, K) and Σ γ x (utterances, K, D), or Σ γ (x − μ) if `centred`.
    ///
    /// With `top`, each frame is shared among that many of its best components.
    pub fn utterance_stats(
        &self,
        utterances: Utterances,
        top: Option<usize>,
        centred: bool,
        occupancy: &mut [f64],
        first: &mut [f64],
    ) -> Result<()> {
        let (k, d) = self.means().dim();
        utterances.rows.check_shape(d)?;
        let parts = occupancy.chunks_exact_mut(k).zip(first.chunks_exact_mut(k * d)).enumerate();
        let fill = |(): &mut (), (index, (occupancy, first)): (_, (&mut [f64], &mut [f64]))| {
            let stats = utterances.on(utterances.range(index), |rows| self.top_stats(rows, top))?;
            occupancy.copy_from_slice(stats.occupancy());
            for (component, first) in first.chunks_exact_mut(d).enumerate() {
                first.copy_from_slice(row(stats.first(), component));
                if !centred {
                    add_scaled(first, occupancy[component], self.mean(component));
                }
            }
            Ok(())
        };
        parallel::for_each(parts, self.scoring_cycles(utterances.rows.count()), || (), fill)
    }

    fn top_stats(&self, rows: Rows, top: Option<usize>) -> Result<Stats> {
        let Some(top) = top.filter(|&top| top < self.n_components()) else {
            return self.accumulate(rows.into(), None);
        };
        let mut best = vec![0; rows.count() * top];
        self.top_components(rows, top, &mut best)?;
        self.accumulate(rows.into(), Some(Selection::uniform(&best, top)?))
    }

    /// A rough count of CPU cycles to score this many rows.
    pub(crate) fn scoring_cycles(&self, rows: usize) -> usize {
        (self.gaussians().cycles::<f32>() * (self.n_components() * rows) as f64) as usize
    }
}
