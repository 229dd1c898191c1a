//! The exact kernels, and the rows in the forms that they read.

use super::diagonal::Wanted;
use super::gaussians::Gaussians;
use super::refine::Refiner;
use crate::base::pairs::Pair;
use crate::base::stage::Stage;
use crate::base::subset::Subset;
use crate::kernel::precision::Precision;
use crate::simd::{
    Buffer, Lanes, Real, STRIP, first_not_finite, padded, room, room_for_lanes, zeros,
};
use crate::{Layout, Result, Rows, vectorised};

pub struct Kernels<'a, T> {
    pub gaussians: &'a Gaussians,
    pub rows: Rows<'a>,
    /// What each component's squared distance is subtracted from.
    pub constants: &'a [T],
    pub refiner: Refiner<'a, T>,
    stage: Stage<T>,
    by_column: Buffer<T>,
    by_row: Buffer<T>,
    spare: Buffer<T>,
}

impl<'a, T: Real> Kernels<'a, T> {
    pub fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Self {
        let constants = &gaussians.packed().constants;
        Self {
            gaussians,
            rows,
            constants,
            refiner: Refiner::new(gaussians, rows, constants),
            stage: Stage::default(),
            by_column: zeros(0),
            by_row: zeros(0),
            spare: zeros(0),
        }
    }

    pub fn set_constants(&mut self, constants: &'a [T]) {
        self.constants = constants;
        self.refiner = Refiner::new(self.gaussians, self.rows, constants);
    }

    pub fn load_columns(&mut self, rows: Subset) {
        let strip = room_for_lanes(&mut self.by_column, self.gaussians.features());
        self.stage.load_strip(&self.rows, rows, &self.gaussians.packed().centre, strip);
    }

    pub fn load_rows(&mut self, rows: Subset) {
        let centre = &self.gaussians.packed().centre;
        let out = room(&mut self.by_row, rows.len() * centre.len());
        self.stage.load_padded(&self.rows, rows, centre, out);
    }

    pub fn loaded_columns(&self) -> &[Lanes<T>] {
        self.by_column.as_chunks().0
    }

    pub fn loaded_rows(&self, rows: Subset) -> &[T] {
        &self.by_row[..rows.len() * padded::<T>(self.gaussians.features())]
    }

    /// Scores rows whose columns have been loaded.
    pub fn score_strip(&mut self, rows: Subset, components: Subset, table: &mut [Lanes<T>]) {
        let wanted = Wanted { rows: rows.len(), components, constants: self.constants };
        let strip = self.by_column.as_chunks().0;
        self.gaussians.strip_kernel().score(strip, wanted, &mut self.spare, table);
        self.refiner.mend_delicate(rows, components, table);
    }

    /// Scores pairs whose rows have been loaded.
    pub fn score_pairs(&mut self, rows: Subset, pairs: &[Pair], scores: &mut [T]) {
        self.gaussians.pair_kernel().score(&self.by_row, pairs, self.constants, scores);
        self.refiner.mend_pairs(rows, pairs, scores);
    }

    /// The scores of each of a few rows under every component.
    pub fn score_rows<'s>(
        &mut self,
        rows: Subset,
        pairs: &mut Vec<Pair>,
        scores: &'s mut Buffer<T>,
    ) -> impl Iterator<Item = &'s [T]> + use<'s, T> {
        let gaussians = self.gaussians;
        let count = gaussians.count();
        let by_component =
            gaussians.layout == Layout::Diagonal && *gaussians.precision() != Precision::Uncentred;
        let stride = if by_component { count.next_multiple_of(STRIP) } else { count };
        let scores = room(scores, rows.len() * stride);
        self.load_rows(rows);
        if by_component {
            gaussians.few_kernel().score(self.loaded_rows(rows), self.constants, scores);
            for (row, scores) in rows.iter().zip(scores.chunks_exact_mut(stride)) {
                self.refiner.mend_row(row, &mut scores[..count]);
            }
        } else {
            pairs.clear();
            for row in 0..rows.len() as u32 {
                pairs.extend((0..count as u32).map(|component| Pair { row, component }));
            }
            self.score_pairs(rows, pairs, scores);
        }
        scores.chunks_exact(stride).map(move |scores| &scores[..count])
    }

    /// Fails, naming the cause, unless the best score of each row is finite.
    pub fn check(&self, rows: Subset, top: &[T]) -> Result<()> {
        match vectorised!(_ => first_not_finite(top)) {
            Some(position) => Err(self.rows.blame(rows.get(position), T::NAME)),
            None => Ok(()),
        }
    }
}
