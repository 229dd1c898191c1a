//! Starts that cut the rows into cells: k-means, LBG, and the cells of random rows.

use ndarray::{Array2, Axis};
use rand::Rng;

use super::Starter;
use crate::train::clustering::{Cells, Scales, nearest, views};
use crate::train::{Codebook, Lbg};
use crate::{Data, Gmm, Result};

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
