//! Starts that cut the rows into cells: k-means, LBG, and the cells of random rows.

use ndarray::{Array2, Axis};
use rand::Rng;

use super::{Scales, Starter, seeding, views};
use crate::estimate::UpdateRule;
use crate::linalg::{add_scaled, row, row_mut};
use crate::train::{Codebook, Lbg};
use crate::{Data, Gmm, Layout, Random, Result, Rows, Selection, Stats, Structure};

/// Rows for each centre that seeding looks at, and the least that it looks at in all.
const SEEDING_ROWS: (usize, usize) = (48, 4096);
/// EM moves the centres anyway, so k-means only has to get near.
const KMEANS_PASSES: usize = 6;
/// It has, once no more than this share of the rows changes its centre.
const SETTLED_SHARE: f64 = 0.005;

impl Starter<'_> {
    /// The clusters that k-means finds from a k-means++ seeding, in the columns' own units.
    pub fn kmeans(&mut self, k: usize) -> Result<Gmm> {
        let points = views::standardised(self.data().rows, &self.survey.scales);
        self.kmeans_of(&points, k)
    }

    /// The same in some other coordinates of the rows at work.
    pub(super) fn kmeans_of(&mut self, points: &Array2<f32>, k: usize) -> Result<Gmm> {
        let data = Data::new(points.view().into(), self.batch.data.view().weights())?;
        let cells = Cells::by_kmeans(data, k, &mut self.random)?;
        self.clusters(self.rows(cells.seeds), &cells.labels)
    }

    /// The clusters that the Linde-Buzo-Gray algorithm finds, in the columns' own units.
    pub fn lbg(&mut self, k: usize) -> Result<Gmm> {
        let Scales { centres, units } = &self.survey.scales;
        let points = views::standardised(self.data().rows, &self.survey.scales).mapv(f64::from);
        let seed = self.random.next_u32() as i32;
        let lbg = Lbg { size: k, seed, min_rows: 1, max_passes: 50, tol: 1e-3, perturb: 1e-3 };
        let values = points.as_slice().expect("standard layout");
        let Codebook { mut codewords, labels, .. } = lbg.run(values, units.len(), None)?;
        for ((_, j), value) in codewords.indexed_iter_mut() {
            *value = centres[j] + *value * units[j];
        }
        self.clusters(codewords, &labels)
    }

    /// The clusters around `k` rows drawn at random.
    pub fn random_rows(&mut self, k: usize) -> Result<Gmm> {
        let chosen = self.draw_rows(k);
        self.around(&chosen)
    }

    /// `k` of the rows at work, which repeat only if there are too few.
    pub(super) fn draw_rows(&mut self, k: usize) -> Vec<usize> {
        let count = self.data().rows.count();
        let drawn = rand::seq::index::sample(&mut self.random, count, k.min(count)).into_vec();
        drawn.into_iter().cycle().take(k).collect()
    }

    /// The clusters of the rows that are nearest to each of some of them.
    pub(super) fn around(&mut self, chosen: &[usize]) -> Result<Gmm> {
        let points = views::standardised(self.data().rows, &self.survey.scales);
        let centres = points.select(Axis(0), chosen).mapv(f64::from);
        let labels = nearest(points.view().into(), centres)?;
        self.clusters(self.rows(chosen.iter().copied()), &labels)
    }
}

/// A rough diagonal model: the Gaussians of `k` cells of k-means.
pub fn cells(data: Data, scales: &Scales, k: usize, random: &mut Random) -> Result<Gmm> {
    let points = views::standardised(data.rows, scales);
    let cells = Cells::by_kmeans(Data::new(points.view().into(), data.weights())?, k, random)?;
    let centres =
        crate::linalg::stack(cells.seeds.iter().map(|&seed| data.rows.row(seed)), scales.len());
    let stats = cell_sums(data, &centres, &cells.labels)?;
    let shell = scales.spheres(centres, &Structure::Diagonal)?;
    Ok(UpdateRule::default().apply(&shell, &stats)?.0)
}

struct Cells {
    /// The row that each cell began from.
    seeds: Vec<usize>,
    labels: Vec<i64>,
}

impl Cells {
    fn by_kmeans(points: Data, k: usize, random: &mut Random) -> Result<Self> {
        let count = points.rows.count();
        let first_rows = count.min((SEEDING_ROWS.0 * k).max(SEEDING_ROWS.1));
        let seeds = seeding::spread_rows(points.slice(0..first_rows), k, random)?;
        let seed_rows = seeds.iter().map(|&seed| points.rows.row(seed));
        let mut centres = crate::linalg::stack(seed_rows, points.rows.width());
        let mut labels = nearest(points.rows, centres.clone())?;
        for _ in 1..KMEANS_PASSES {
            let sums = cell_sums(points, &centres, &labels)?;
            for (cell, &weight) in sums.occupancy().iter().enumerate() {
                if weight > 0.0 {
                    add_scaled(
                        row_mut(&mut centres, cell),
                        weight.recip(),
                        row(sums.first(), cell),
                    );
                }
            }
            let before = std::mem::replace(&mut labels, nearest(points.rows, centres.clone())?);
            let changed = before.iter().zip(&labels).filter(|(old, new)| old != new).count();
            if changed as f64 <= SETTLED_SHARE * count as f64 {
                break;
            }
        }
        Ok(Self { seeds, labels })
    }
}

fn nearest(points: Rows, centres: Array2<f64>) -> Result<Vec<i64>> {
    let (k, d) = centres.dim();
    let weights = vec![1.0 / k as f64; k];
    let spheres = Gmm::new(Structure::Diagonal, weights, centres, Array2::ones((k, d)))?;
    let mut labels = vec![0; points.count()];
    spheres.predict(points, &mut labels)?;
    Ok(labels)
}

fn cell_sums(data: Data, centres: &Array2<f64>, labels: &[i64]) -> Result<Stats> {
    Stats::from_posteriors(Layout::Diagonal, centres, data, Selection::uniform(labels, 1)?, None)
}
