//! Kernels for rows with holes, which are cells of NaN, each row in a pattern of its own.
//!
//! A row is scored by the marginal of the cells that it has. It adds to the sums as if its holes
//! held their conditional means, and their conditional covariance is added too.

mod diagonal;
mod factor;
mod full;
mod group;

use std::ops::Range;

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::scores::Exponentials;
use super::{Gaussians, Moments, Posteriors, Precision};
use crate::base::pairs::Pair;
use crate::base::pieces::cut;
use crate::base::stage::Stage;
use crate::linalg::{row, stack, sum};
use crate::simd::{
    Both, Buffer, Family, Lanes, Real, STRIP, cast, first_not_finite, padded, softmax, zeros,
};
use crate::{Data, Layout, Result, Rows, vectorised};

/// A conditional mean and a log-determinant err by ε times the largest ratio of a column's
/// variance to what the other columns leave of it. Up to this ratio, float32 errs by 1e-4.
const SINGLE_INFLATION: f64 = 1e3;
/// Past this ratio float64 would err by 1e-10, and a slower factorisation takes over.
const DOUBLE_INFLATION: f64 = 1e5;

/// What these kernels need of a model, beyond its [`Gaussians`].
pub struct Marginals {
    log_weights: Vec<f64>,
    /// (K, D)
    variances: Array2<f64>,
    /// (K, D): the lengths of the columns of each factor W.
    scales: Array2<f64>,
    inflation: f64,
    packed: Both<Lazy>,
}

struct Lazy;

impl Family for Lazy {
    type Of<T: Real> = Packings<T>;
}

#[derive(Default)]
struct Packings<T> {
    diagonal: OnceBox<diagonal::Packed<T>>,
    /// For vectors of 16, 32 and 64 bytes.
    groups: [OnceBox<Vec<group::Group<T>>>; 3],
}

impl Marginals {
    pub fn new(gaussians: &Gaussians, weights: &[f64], covariances: &Array2<f64>) -> Self {
        let layout = gaussians.layout;
        let (count, d) = gaussians.means.dim();
        let own_variances = |k| layout.variances(row(covariances, k), d).collect::<Vec<_>>();
        let variances = stack((0..count).map(own_variances), d);
        let scales = Array2::from_shape_fn((count, d), |(k, j)| {
            let factor = row(&gaussians.factors, k);
            match layout {
                Layout::Diagonal => factor[j],
                Layout::Full => sum(d - j, |i| factor[(j + i) * d + j].powi(2)).sqrt(),
            }
        });
        let inflations = scales.iter().zip(&variances).map(|(s, variance)| 2.0 * s * variance * s);
        Self {
            log_weights: weights.iter().map(|weight| weight.ln()).collect(),
            inflation: inflations.fold(1.0, f64::max),
            variances,
            scales,
            packed: Both(Packings::default(), Packings::default()),
        }
    }

    /// Whether float32 will do, for a model that scores complete rows in this `precision`.
    pub fn allow_single(&self, precision: &Precision) -> bool {
        let Precision::Single { delicate, cancelling: None } = precision else { return false };
        delicate.is_empty() && self.inflation <= SINGLE_INFLATION
    }
}

/// A model as these kernels see it.
#[derive(Clone, Copy)]
struct Model<'a> {
    gaussians: &'a Gaussians,
    marginals: &'a Marginals,
}

/// The columns in which each row of a strip has holes.
#[derive(Default)]
struct Patterns {
    columns: Vec<u32>,
    /// Where each row's columns start, and where the last row's end.
    starts: Vec<usize>,
    /// The first lane of each row's run of rows with one pattern.
    runs: Vec<usize>,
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
    fn of(&self, lane: usize) -> &[u32] {
        &self.columns[self.starts[lane]..self.starts[lane + 1]]
    }
}

/// The rows in hand, less the model's centre, in the forms that have been asked for.
struct Strip<'a, T> {
    rows: Rows<'a>,
    range: Range<usize>,
    centre: Buffer<T>,
    stage: Stage<T>,
    by_column: Buffer<T>,
    /// Each row is padded to the length of `centre`.
    by_row: Buffer<T>,
    patterns: Patterns,
}

impl<T: Real> Strip<'_, T> {
    fn load_columns(&mut self) {
        self.by_column.resize(self.rows.width() * STRIP, T::zero());
        let columns = self.by_column.as_chunks_mut().0;
        self.stage.load_strip(&self.rows, self.range.clone(), &self.centre, columns);
    }

    fn load_rows(&mut self) {
        self.by_row.resize(self.range.len() * self.centre.len(), T::zero());
        self.stage.load_padded(
            &self.rows,
            self.range.clone().into(),
            &self.centre,
            &mut self.by_row,
        );
    }

    fn find_patterns(&mut self) {
        self.load_rows();
        vectorised!(_ => self.patterns.find(&self.by_row, self.centre.len(), self.rows.width()));
    }

    #[inline(always)]
    fn row(&self, lane: usize) -> &[T] {
        &self.by_row[lane * self.centre.len()..][..self.centre.len()]
    }
}

/// One thread's means of scoring a strip, and then of summing or filling that strip.
pub struct HoleScorer<'a, T> {
    /// Otherwise a score is just −½ the squared distance.
    pub(super) gives_densities: bool,
    model: Model<'a>,
    strip: Strip<'a, T>,
    full: full::Scratch<T>,
}

impl<'a, T: Real> HoleScorer<'a, T> {
    /// `None` unless the Gaussians are those of a model for rows with holes.
    pub(super) fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Option<Box<Self>> {
        let model = Model { gaussians, marginals: gaussians.marginals.as_ref()? };
        let mut centre = zeros(padded::<T>(gaussians.features()));
        cast(gaussians.centre(), &mut centre);
        let strip = Strip {
            rows,
            range: 0..0,
            centre,
            stage: Stage::default(),
            by_column: zeros(0),
            by_row: zeros(0),
            patterns: Patterns::default(),
        };
        Some(Box::new(Self { gives_densities: true, model, strip, full: full::Scratch::default() }))
    }

    /// Scores up to 64 rows into `table`, and returns each row's best score.
    pub(super) fn score_strip(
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
    pub(super) fn score_pairs(&mut self, range: Range<usize>, pairs: &[Pair], scores: &mut [T]) {
        let mut table = vec![[T::zero(); STRIP]; self.model.gaussians.count()];
        let mut entries = pairs.iter().zip(scores).peekable();
        for (index, rows) in cut(range, STRIP).enumerate() {
            // A faulty row leaves scores that are not finite, which the caller looks for.
            self.score_strip(rows, &mut table).ok();
            while let Some((pair, score)) = entries.next_if(|e| e.0.row as usize / STRIP == index) {
                *score = table[pair.component as usize][pair.row as usize % STRIP];
            }
        }
    }

    pub(super) fn finish(&mut self, moments: &mut Moments) {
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
        let gaussians = self.model.gaussians;
        let columns = self.holes(lane).iter().map(|&column| column as usize);
        out.clear();
        if self.is_diagonal() {
            let mean = row(&gaussians.means, k);
            out.extend(columns.map(|j| mean[j]));
        } else {
            let centre = gaussians.centre();
            let holes = columns.zip(self.strip.patterns.starts[lane]..);
            out.extend(holes.map(|(j, hole)| centre[j] + self.full.fill(hole, k).wide()));
        }
    }

    /// The conditional variance of each hole of a row.
    pub fn variances(&mut self, lane: usize, k: usize, out: &mut Vec<f64>) {
        out.clear();
        if self.is_diagonal() {
            let variances = row(&self.model.marginals.variances, k);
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
                *value *= self.model.marginals.variances[[k, column as usize]].sqrt();
            }
        } else {
            self.full.spread(self.model, &self.strip, lane, k).colour(noise);
        }
    }

    fn is_diagonal(&self) -> bool {
        self.model.gaussians.layout == Layout::Diagonal
    }
}

/// A strip that has been scored and normalised.
pub struct HoledStrip<'s, 'a, T> {
    pub scorer: &'s mut HoleScorer<'a, T>,
    pub gammas: Gammas<'s, T>,
    log_likelihood: f64,
}

impl<'s, 'a, T: Real> HoledStrip<'s, 'a, T> {
    pub(super) fn new(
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

    /// Adds the rows about [`Gaussians::held_means`], and returns their log-likelihood.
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

/// Weight times posterior, of a strip's rows under each component.
pub struct Gammas<'a, T> {
    table: &'a [Lanes<T>],
    scales: Lanes<T>,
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
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}
