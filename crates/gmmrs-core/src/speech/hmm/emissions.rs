//! Scoring a block of frames under the pdfs that its band needs.

use std::ops::Range;

use crate::speech::acoustic::AmDiagGmm;
use crate::{Result, Rows};

/// Transposing the frames, which scoring a unit alone repeats, costs about this many Gaussians.
const TRANSPOSE_GAUSSIANS: usize = 16;

/// An acoustic model, as a whole and by unit.
pub struct Emissions {
    whole: Part,
    units: Vec<Part>,
    /// One for each pdf.
    owners: Vec<usize>,
}

struct Part {
    pdfs: Range<usize>,
    model: AmDiagGmm,
}

/// The scores of one block.
#[derive(Default)]
pub struct Scores {
    /// A table of (frames, pdfs) for each part of the model that was scored.
    pub values: Vec<f64>,
    /// One for each pdf. Only those that were asked for mean anything.
    pub columns: Vec<Column>,
}

/// Where one pdf's scores are among the [`Scores::values`].
#[derive(Clone, Copy, Default)]
pub struct Column {
    pub first: usize,
    /// The distance from one frame's score to the next one's.
    pub stride: usize,
}

impl Emissions {
    /// `units` holds the pdfs of each unit.
    pub fn new(model: &AmDiagGmm, units: &[Range<usize>]) -> Self {
        let part = |pdfs: Range<usize>| Part { model: model.part(pdfs.clone()), pdfs };
        let mut owners = Vec::with_capacity(model.n_pdfs());
        for (unit, pdfs) in units.iter().enumerate() {
            owners.resize(pdfs.end, unit);
        }
        Self {
            whole: part(0..model.n_pdfs()),
            units: units.iter().cloned().map(part).collect(),
            owners,
        }
    }

    /// Scores `frames` under the `wanted` pdfs: unit by unit, or all at once if that is cheaper.
    pub fn score(
        &self,
        frames: Rows,
        wanted: impl Iterator<Item = usize>,
        scores: &mut Scores,
    ) -> Result<()> {
        let mut is_wanted = vec![false; self.units.len()];
        for pdf in wanted {
            is_wanted[self.owners[pdf]] = true;
        }
        let units = self.units.iter().zip(&is_wanted).filter(|&(_, &is_wanted)| is_wanted);
        let units = units.map(|(unit, _)| unit);
        scores.values.clear();
        scores.columns.resize(self.owners.len(), Column::default());
        if self.whole.cost() <= units.clone().map(Part::cost).sum() {
            return self.whole.score(frames, scores);
        }
        for unit in units {
            unit.score(frames, scores)?;
        }
        Ok(())
    }
}

impl Part {
    fn cost(&self) -> usize {
        TRANSPOSE_GAUSSIANS + self.model.n_gaussians()
    }

    /// Appends its table to `scores`.
    fn score(&self, frames: Rows, scores: &mut Scores) -> Result<()> {
        let start = scores.values.len();
        let stride = self.pdfs.len();
        for (first, pdf) in (start..).zip(self.pdfs.clone()) {
            scores.columns[pdf] = Column { first, stride };
        }
        scores.values.resize(start + frames.count() * stride, 0.0);
        self.model.log_likelihood(frames, &mut scores.values[start..])
    }
}
