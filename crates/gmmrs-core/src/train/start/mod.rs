//! First models, made from a sample of the rows.
//!
//! A small model is the best of several starts, improved by split-and-merge moves. A large one grows
//! from a small one, while its batch of rows grows with it.

mod draft;
mod growth;
mod holes;
mod judge;
mod kmeans;
mod labelled;
mod moves;
mod polish;
mod regroup;
mod rough;
mod search;
mod sizes;
mod split;

pub use draft::Draft;
pub use labelled::{from_partition, matched_to_classes};
pub use moves::SETTLE_ITERATIONS;
pub use polish::Polished;
pub use search::Effort;
pub use sizes::sample_size;

use ndarray::Array2;

use super::Trainer;
use super::batch::Batch;
use super::survey::Survey;
use crate::estimate::{Floors, UpdateRule};
use crate::{Data, Gmm, Random, Result, Selection, Stats, Structure, linalg};

/// Hears of each model in the making: its size, and its mean log-likelihood on the rows at work.
pub type Progress<'a> = &'a (dyn Fn(usize, f64) -> Result<()> + Sync);

/// Makes models of one structure from one survey.
pub struct Starter<'a> {
    survey: &'a Survey,
    batch: Batch,
    structure: Structure,
    /// The fit's floors and regulariser, in a rule that changes every parameter.
    rule: UpdateRule,
    random: Random,
    progress: Progress<'a>,
    /// Split-and-merge moves that were kept.
    pub moves: usize,
    /// Components that were moved for having too few rows.
    pub reseeded: usize,
}

impl<'a> Starter<'a> {
    /// A starter whose batch suits a model of `k` components.
    pub fn new(
        trainer: &Trainer,
        survey: &'a Survey,
        structure: &Structure,
        k: usize,
        random: Random,
        progress: Progress<'a>,
    ) -> Self {
        let batch =
            survey.batch(sizes::batch_size(structure.layout(), k, survey.scales.n_features()));
        let rule = UpdateRule {
            // A start passes through larger models, which could not all have the least weight.
            floors: Floors { weight: None, ..trainer.rule.floors.clone() },
            frozen: trainer.rule.frozen.clone(),
            regulariser: trainer.regularises().then(|| survey.regulariser(batch.rows)),
            ..UpdateRule::default()
        };
        let structure = structure.clone();
        Self { survey, batch, structure, rule, random, progress, moves: 0, reseeded: 0 }
    }

    /// The floors, with the relative one that the start has fixed.
    pub fn floors(&self) -> &Floors {
        &self.rule.floors
    }

    /// Leaves covariances to the default floor, because they are about to be replaced.
    pub fn disregard_floors(&mut self) {
        self.rule.floors = Floors::default();
    }

    /// The rows at work.
    pub fn data(&self) -> Data<'_> {
        self.batch.data.view()
    }

    /// The same with any holes that they have.
    pub fn observed(&self) -> Data<'_> {
        self.batch.observed()
    }

    /// How many rows they count for.
    pub fn rows_at_work(&self) -> f64 {
        self.batch.rows
    }

    /// How many of them are the survey's first rows, and not strays.
    fn sampled_rows(&self) -> usize {
        self.data().rows.count() - self.batch.strays
    }

    fn n_features(&self) -> usize {
        self.survey.scales.n_features()
    }

    /// Takes the first `size` rows of the survey as the rows at work.
    fn use_rows(&mut self, size: usize) {
        if size.min(self.survey.size()) != self.sampled_rows() {
            self.use_batch(self.survey.batch(size));
        }
    }

    fn use_batch(&mut self, batch: Batch) {
        if let Some(regulariser) = &mut self.rule.regulariser {
            regulariser.rows = batch.rows;
        }
        self.batch = batch;
    }

    fn one_gaussian(&mut self) -> Result<Gmm> {
        let centre = linalg::stack([&self.survey.scales.centres], self.n_features());
        self.clusters(centre, &vec![0; self.data().rows.count()])
    }

    /// The Gaussians of labelled rows. A centre with no rows stays where it is.
    fn clusters(&mut self, centres: Array2<f64>, labels: &[i64]) -> Result<Gmm> {
        let each_row = Selection::uniform(labels, 1)?;
        let stats =
            Stats::from_posteriors(self.structure.layout(), &centres, self.data(), each_row, None)?;
        let shell = self.survey.scales.spheres(centres, &self.structure)?;
        Ok(self.rule.apply_in_fit(&shell, &stats)?.0)
    }

    /// Some of the rows at work, as a matrix.
    fn rows(&self, chosen: impl IntoIterator<Item = usize>) -> Array2<f64> {
        let rows = self.data().rows;
        linalg::stack(chosen.into_iter().map(|row| rows.row(row)), rows.width())
    }
}
