//! First models, made from a sample of the rows.

use ndarray::Array2;
use rand::Rng;

use super::{Codebook, Lbg, Scales, sample_rows, seeding};
use crate::estimate::{Floors, UpdateRule};
use crate::linalg;
use crate::{Data, Gmm, Layout, Random, Result, Selection, Stats, Structure};

/// Rows for each centre that seeding looks at, and the least that it looks at in all.
const SEEDING_ROWS: (usize, usize) = (48, 4096);
/// EM moves the centres anyway, so k-means only has to get near.
const KMEANS_PASSES: usize = 6;

/// Makes models of one structure from one sample.
pub struct Starter<'a> {
    pub data: Data<'a>,
    pub scales: Scales,
    pub structure: Structure,
    /// A maximum-likelihood rule with the fit's floors.
    pub rule: UpdateRule,
    /// How many rows at the end of the data are too rare for a smaller sample to leave out.
    pub strays: usize,
}

impl<'a> Starter<'a> {
    pub fn new(data: Data<'a>, structure: Structure, floors: Floors) -> Result<Self> {
        let rule = UpdateRule { floors, ..UpdateRule::default() };
        Ok(Self { data, scales: Scales::of(data.rows)?, structure, rule, strays: 0 })
    }

    /// The clusters that k-means finds from a k-means++ seeding.
    pub fn kmeans(&mut self, k: usize, random: &mut Random) -> Result<Gmm> {
        let (count, size) = (self.data.rows.count(), (SEEDING_ROWS.0 * k).max(SEEDING_ROWS.1));
        let mut picks = sample_rows(count - self.strays, size, random.next_u64());
        picks.extend(count - self.strays..count);
        let chosen =
            seeding::spread_rows(self.data.select(&picks).view(), &self.scales, k, random)?;
        let mut centres = linalg::stack(
            chosen.iter().map(|&row| self.data.rows.row(picks[row])),
            self.data.rows.width(),
        );
        let mut labels = self.nearest(&centres)?;
        for _ in 1..KMEANS_PASSES {
            let stats = self.statistics(Layout::Diagonal, &centres, &labels)?;
            for (i, &count) in
                stats.occupancy().iter().enumerate().filter(|(_, count)| **count > 0.0)
            {
                centres
                    .row_mut(i)
                    .zip_mut_with(&stats.first().row(i), |centre, sum| *centre += sum / count);
            }
            let before = std::mem::replace(&mut labels, self.nearest(&centres)?);
            if before.iter().zip(&labels).filter(|(old, new)| old != new).count()
                <= labels.len() / 200
            {
                break;
            }
        }
        self.clusters(centres, &labels)
    }

    /// The clusters that the Linde-Buzo-Gray algorithm finds, in the columns' own units.
    pub fn lbg(&mut self, k: usize, random: &mut Random) -> Result<Gmm> {
        let (rows, Scales { centres, units }) = (self.data.rows, &self.scales);
        let standard =
            |row| (0..units.len()).map(move |j| (rows.get(row, j) - centres[j]) / units[j]);
        let values: Vec<f64> = (0..rows.count()).flat_map(standard).collect();
        let seed = random.next_u32() as i32;
        let lbg = Lbg { size: k, seed, min_rows: 1, max_passes: 50, tol: 1e-3, perturb: 1e-3 };
        let Codebook { mut codewords, labels, .. } = lbg.run(&values, units.len(), None)?;
        codewords
            .indexed_iter_mut()
            .for_each(|((_, j), value)| *value = centres[j] + *value * units[j]);
        self.clusters(codewords, &labels)
    }

    /// The clusters around `k` rows drawn at random.
    pub fn random_rows(&mut self, k: usize, random: &mut Random) -> Result<Gmm> {
        let chosen = rand::seq::index::sample(random, self.data.rows.count(), k);
        let centres =
            linalg::stack(chosen.iter().map(|row| self.data.rows.row(row)), self.data.rows.width());
        let labels = self.nearest(&centres)?;
        self.clusters(centres, &labels)
    }

    /// The Gaussians of labelled rows. A centre with no rows stays where it is.
    pub fn clusters(&mut self, centres: Array2<f64>, labels: &[i64]) -> Result<Gmm> {
        let stats = self.statistics(self.structure.layout(), &centres, labels)?;
        let shell = self.equal_spheres(centres)?.with_structure(&self.structure)?;
        Ok(self.rule.settle_and_apply(&shell, &stats)?.0)
    }

    /// Each row's nearest centre, in the columns' own units.
    pub fn nearest(&self, centres: &Array2<f64>) -> Result<Vec<i64>> {
        let mut labels = vec![0; self.data.rows.count()];
        self.equal_spheres(centres.clone())?.predict(self.data.rows, &mut labels)?;
        Ok(labels)
    }

    fn equal_spheres(&self, centres: Array2<f64>) -> Result<Gmm> {
        let (k, d) = centres.dim();
        let variances = linalg::stack(std::iter::repeat_n(self.scales.variances(), k), d);
        Gmm::new(Structure::Diagonal, vec![1.0 / k as f64; k], centres, variances)
    }

    fn statistics(&self, layout: Layout, centres: &Array2<f64>, labels: &[i64]) -> Result<Stats> {
        Stats::from_posteriors(layout, centres, self.data, Selection::uniform(labels, 1)?, None)
    }
}
