//! One thread's means of scoring rows: the kernels and their scratch space.

use std::ops::Range;

use super::gaussians::{Gaussians, Precision};
use super::pairs::{ByComponent, Pair};
use super::simd::{Buffer, Lanes, Real, STRIP, zeros};
use super::softmax::maximum;
use super::transpose::Stage;
use crate::{Layout, Result, Rows};

/// Up to this many rows, scoring pair by pair beats a strip that is mostly empty.
pub const FEW_ROWS: usize = 12;

pub struct Scorer<'a, T> {
    gaussians: &'a Gaussians,
    rows: Rows<'a>,
    /// What each component's squared distance is subtracted from.
    pub constants: &'a [T],
    stage: Stage<T>,
    strips: Buffer<T>,
    padded: Buffer<T>,
    pairs: Vec<Pair>,
    scores: Vec<T>,
    groups: ByComponent,
}

impl<'a, T: Real> Scorer<'a, T> {
    pub fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Self {
        Self {
            gaussians,
            rows,
            constants: &gaussians.packed().constants,
            stage: Stage::default(),
            strips: zeros(0),
            padded: zeros(0),
            pairs: Vec::new(),
            scores: Vec::new(),
            groups: ByComponent::default(),
        }
    }

    /// Scores up to 64 rows into `table`, one entry a component, and returns each row's best score.
    ///
    /// A row with no finite score is an error, which is how NaN and infinity in the data are found
    /// without a pass of their own.
    pub fn score_strip(&mut self, range: Range<usize>, table: &mut [Lanes<T>]) -> Result<Lanes<T>> {
        if self.rows.count() <= FEW_ROWS || self.gaussians.precision == Precision::Uncentred {
            for (lane, row) in range.clone().enumerate() {
                let scores = self.score_row(row);
                table.iter_mut().zip(scores).for_each(|(lanes, score)| lanes[lane] = *score);
            }
        } else {
            let d = self.gaussians.features();
            self.strips.resize(2 * d * STRIP, T::zero());
            let (strip, spare) = self.strips.as_chunks_mut().0.split_at_mut(d);
            self.stage.load_strip(
                &self.rows,
                range.clone(),
                &self.gaussians.packed().centre,
                strip,
            );
            self.gaussians.strip_kernel().score(strip, spare, self.constants, table);
        }
        let top = maximum(table, range.len());
        check_scores(&self.rows, range.start, &top[..range.len()])?;
        Ok(top)
    }

    /// The scores of one row under every component.
    pub fn score_row(&mut self, row: usize) -> &mut [T] {
        self.load(row..row + 1);
        let count = self.gaussians.count();
        self.pairs.clear();
        self.pairs.extend((0..count as u32).map(|component| Pair { row: 0, component }));
        self.scores.resize(count, T::zero());
        self.gaussians.pair_kernel().score(
            &self.padded,
            &self.pairs,
            self.constants,
            &mut self.scores,
        );
        &mut self.scores
    }

    /// Scores `pairs`, whose rows count from the start of `range`.
    pub fn score_pairs(&mut self, range: Range<usize>, pairs: &[Pair], scores: &mut [T]) {
        self.load(range);
        let kernel = self.gaussians.pair_kernel();
        if self.gaussians.layout == Layout::Diagonal {
            return kernel.score(&self.padded, pairs, self.constants, scores);
        }
        // A full factor is large, so it serves all its rows while it is in the cache.
        self.groups.sort(pairs, self.gaussians.count());
        self.pairs.clear();
        self.pairs.extend(self.groups.order.iter().map(|&position| pairs[position as usize]));
        self.scores.resize(pairs.len(), T::zero());
        kernel.score(&self.padded, &self.pairs, self.constants, &mut self.scores);
        for (&position, &score) in self.groups.order.iter().zip(&self.scores) {
            scores[position as usize] = score;
        }
    }

    fn load(&mut self, range: Range<usize>) {
        let centre = &self.gaussians.packed().centre;
        self.padded.resize(range.len() * centre.len(), T::zero());
        self.stage.load_padded(&self.rows, range, centre, &mut self.padded);
    }
}

/// Fails, naming the cause, unless the scores of the rows from `first_row` on are all finite.
#[inline]
pub fn check_scores<T: Real>(rows: &Rows, first_row: usize, scores: &[T]) -> Result<()> {
    if scores.iter().fold(true, |all, score| all & score.is_finite()) {
        return Ok(());
    }
    let offset = scores.iter().take_while(|score| score.is_finite()).count();
    Err(rows.blame(first_row + offset, T::NAME))
}
