//! Scoring a strip of rows with holes, and then summing or filling it.

use std::ops::Range;

use super::model::{HoleParameters, Model};
use super::strip::{Gammas, Strip};
use super::{diagonal, full};
use crate::base::pairs::Pair;
use crate::base::pieces::cut;
use crate::kernel::parameters::Parameters;
use crate::kernel::scores::{Exponentials, Posteriors};
use crate::kernel::sum::Moments;
use crate::linalg::row;
use crate::simd::{Lanes, Real, STRIP, first_not_finite, softmax};
use crate::{Data, Layout, Result, Rows, vectorised};

/// One thread's means of scoring a strip, and then of summing or filling that strip.
pub struct HoleScorer<'a, T> {
    /// Otherwise a score is just −½ the squared distance.
    pub(in crate::kernel) gives_densities: bool,
    model: Model<'a>,
    strip: Strip<'a, T>,
    full: full::Scratch<T>,
}

impl<'a, T: Real> HoleScorer<'a, T> {
    pub(in crate::kernel) fn new(
        parameters: &'a Parameters,
        holes: &'a HoleParameters,
        rows: Rows<'a>,
    ) -> Self {
        Self {
            gives_densities: true,
            model: Model { parameters, holes },
            strip: Strip::new(rows, parameters.centre()),
            full: full::Scratch::default(),
        }
    }

    /// Scores up to 64 rows into `table`, and returns each row's best score.
    pub(in crate::kernel) fn score_strip(
        &mut self,
        range: Range<usize>,
        table: &mut [Lanes<T>],
    ) -> Result<Lanes<T>> {
        let count = range.len();
        let densities = self.gives_densities;
        self.strip.range = range.clone();
        if self.is_diagonal() {
            self.strip.load_columns();
            vectorised!(simd => diagonal::score(simd, self.model, &self.strip, densities, table));
        } else {
            self.strip.find_patterns();
            vectorised!(simd => self.full.score(simd, self.model, &self.strip, densities, table));
        }
        let top = softmax::maximum(table, count);
        match first_not_finite(&top[..count]) {
            Some(lane) => Err(self.strip.rows.blame_beside_holes(range.start + lane, T::NAME)),
            None => Ok(top),
        }
    }

    /// Scores `pairs`, whose rows count from the start of `range` and never fall.
    pub(in crate::kernel) fn score_pairs(
        &mut self,
        range: Range<usize>,
        pairs: &[Pair],
        scores: &mut [T],
    ) {
        let mut table = vec![[T::zero(); STRIP]; self.model.parameters.count()];
        let mut entries = pairs.iter().zip(scores).peekable();
        for (index, rows) in cut(range, STRIP).enumerate() {
            // A faulty row leaves scores that are not finite, which the caller looks for.
            self.score_strip(rows, &mut table).ok();
            while let Some((pair, score)) = entries.next_if(|e| e.0.row as usize / STRIP == index) {
                *score = table[pair.component as usize][pair.row as usize % STRIP];
            }
        }
    }

    pub(in crate::kernel) fn finish(&mut self, moments: &mut Moments) {
        self.full.finish(self.model, moments);
    }

    /// Prepares the strip for the methods below, which describe its holes under one component.
    pub fn find_holes(&mut self) {
        if self.is_diagonal() {
            self.strip.find_patterns();
        }
    }

    pub fn holes(&self, lane: usize) -> &[u32] {
        self.strip.patterns.of(lane)
    }

    /// The conditional mean of each hole of a row.
    pub fn means(&self, lane: usize, k: usize, out: &mut Vec<f64>) {
        let parameters = self.model.parameters;
        let columns = self.holes(lane).iter().map(|&column| column as usize);
        out.clear();
        if self.is_diagonal() {
            let mean = row(&parameters.means, k);
            out.extend(columns.map(|j| mean[j]));
        } else {
            let centre = parameters.centre();
            let holes = columns.zip(self.strip.patterns.starts[lane]..);
            out.extend(holes.map(|(j, hole)| centre[j] + self.full.fill(hole, k).wide()));
        }
    }

    /// The conditional variance of each hole of a row.
    pub fn variances(&mut self, lane: usize, k: usize, out: &mut Vec<f64>) {
        out.clear();
        if self.is_diagonal() {
            let variances = row(&self.model.marginals().variances, k);
            out.extend(self.holes(lane).iter().map(|&column| variances[column as usize]));
        } else {
            let spread = self.full.spread(self.model, &self.strip, lane, k);
            out.extend((0..spread.holes()).map(|hole| spread.variance(hole)));
        }
    }

    /// Turns a standard normal value for each hole of a row into noise of the holes' covariance.
    pub fn colour(&mut self, lane: usize, k: usize, noise: &mut [f64]) {
        if self.is_diagonal() {
            for (value, &column) in noise.iter_mut().zip(self.holes(lane)) {
                *value *= self.model.marginals().variances[[k, column as usize]].sqrt();
            }
        } else {
            self.full.spread(self.model, &self.strip, lane, k).colour(noise);
        }
    }

    fn is_diagonal(&self) -> bool {
        self.model.parameters.layout == Layout::Diagonal
    }
}

/// A strip that has been scored and normalised.
pub struct HoledStrip<'s, 'a, T> {
    pub scorer: &'s mut HoleScorer<'a, T>,
    pub gammas: Gammas<'s, T>,
    log_likelihood: f64,
}

impl<'s, 'a, T: Real> HoledStrip<'s, 'a, T> {
    pub(in crate::kernel) fn new(
        scorer: &'s mut HoleScorer<'a, T>,
        posteriors: Posteriors<'s, T>,
        data: Data,
    ) -> Self {
        let Exponentials::Table { values, kept } = posteriors.exponentials else {
            unreachable!("the kernels for holes fill a table")
        };
        let rows = scorer.strip.range.clone();
        let mut scales = [T::zero(); STRIP];
        let log_likelihood = vectorised!(_ => {
            for (scale, sum) in scales.iter_mut().zip(posteriors.sums) {
                *scale = sum.recip();
            }
            if let Some(weights) = data.weights() {
                for (scale, &weight) in scales.iter_mut().zip(&weights[rows.clone()]) {
                    *scale *= T::of(weight);
                }
            }
            data.weighted_sum(rows.clone(), posteriors.log_likelihoods)
        });
        Self { scorer, gammas: Gammas { table: values, scales, kept }, log_likelihood }
    }

    /// Adds the rows about the means as these kernels hold them, and returns their log-likelihood.
    pub fn add(&mut self, moments: &mut Moments) -> f64 {
        let is_diagonal = self.scorer.is_diagonal();
        let HoleScorer { model, strip, full, .. } = &mut *self.scorer;
        if is_diagonal {
            vectorised!(simd => diagonal::add(simd, *model, strip, &self.gammas, moments));
        } else {
            vectorised!(simd => full.add(simd, *model, strip, &self.gammas, moments));
        }
        self.log_likelihood
    }
}
