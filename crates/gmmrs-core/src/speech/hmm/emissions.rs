//! Scoring a block of frames under just the pdfs that its band needs.

use crate::speech::acoustic::AmDiagGmm;
use crate::{Result, Rows};

/// The least Gaussians that are scored together. Fewer would not pay for transposing the frames.
const GROUP_GAUSSIANS: usize = 64;

/// An acoustic model, cut into groups of consecutive pdfs.
pub struct Emissions {
    groups: Vec<AmDiagGmm>,
    /// For each pdf, its group and its place in that.
    places: Vec<(usize, usize)>,
}

/// The scores of one block.
#[derive(Default)]
pub struct Scores {
    /// A table of (frames, pdfs) for each group that has been asked for.
    pub values: Vec<f64>,
    starts: Vec<Option<usize>>,
}

/// Where one pdf's scores are among the [`Scores::values`].
#[derive(Clone, Copy)]
pub struct Column {
    pub first: usize,
    /// The distance from one frame's score to the next one's.
    pub stride: usize,
}

impl Scores {
    pub fn clear(&mut self) {
        self.values.clear();
        self.starts.clear();
    }
}

impl Emissions {
    pub fn new(model: &AmDiagGmm) -> Result<Self> {
        let pdfs = model.pdfs();
        let mut groups = Vec::new();
        let mut places = Vec::with_capacity(pdfs.len());
        let mut first = 0;
        for pdf in 0..pdfs.len() {
            places.push((groups.len(), pdf - first));
            let gaussians = model.span(pdf).end - model.span(first).start;
            if gaussians >= GROUP_GAUSSIANS || pdf + 1 == pdfs.len() {
                groups.push(AmDiagGmm::new(pdfs[first..=pdf].to_vec())?);
                first = pdf + 1;
            }
        }
        Ok(Self { groups, places })
    }

    /// The scores of `frames` under `pdf`, which are added to `scores` if it lacks them.
    pub fn column(&self, pdf: usize, frames: Rows, scores: &mut Scores) -> Result<Column> {
        let (group, place) = self.places[pdf];
        let stride = self.groups[group].pdfs().len();
        scores.starts.resize(self.groups.len(), None);
        let start = match scores.starts[group] {
            Some(start) => start,
            None => {
                let start = scores.values.len();
                scores.values.resize(start + frames.count() * stride, 0.0);
                self.groups[group].log_likelihood(frames, &mut scores.values[start..])?;
                scores.starts[group] = Some(start);
                start
            }
        };
        Ok(Column { first: start + place, stride })
    }
}
