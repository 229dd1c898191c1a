//! The starts that scikit-learn offers besides k-means.

use rand::{Rng, RngExt};

use super::{Source, Starter, seeding};
use crate::estimate::Floors;
use crate::model::check_size;
use crate::{Data, Gmm, Random, Result, Selection, Stats, Structure, ensure, linalg};

/// A first model that no k-means pass has refined.
#[derive(Clone, Copy, Debug)]
pub enum RoughStart {
    /// The means are the rows that k-means++ chooses.
    SpreadRows,
    /// The means are rows drawn at random.
    RandomRows,
    /// One update from random posteriors, which puts every component near the centre of the data.
    RandomPosteriors,
}

impl RoughStart {
    pub fn model(
        self,
        data: Data,
        k: usize,
        structure: Structure,
        floors: Floors,
        random: &mut Random,
    ) -> Result<Gmm> {
        let d = data.rows.width();
        check_size(structure.layout(), k, d)?;
        let size = match self {
            // Each of these rows has K posteriors in memory.
            Self::RandomPosteriors => k.max(4 * d).max(4096),
            _ => (64 * k).max(4 * d).max(16_384),
        };
        let sample = data.sample(size, random.next_u64())?;
        let (data, count) = (sample.data(), sample.data().rows.count());
        ensure!(count >= k, "{count} rows with a weight above zero are too few for {k} components");
        let mut starter = Starter::new(data, structure.clone(), floors)?;
        let chosen = match self {
            Self::SpreadRows => seeding::spread_rows(data, &starter.scales, k, random)?,
            Self::RandomRows => rand::seq::index::sample(random, count, k).into_vec(),
            Self::RandomPosteriors => return from_random_posteriors(starter, k, random),
        };
        let centres = linalg::stack(chosen.iter().map(|&row| data.rows.row(row)), d);
        let labels = starter.nearest(&centres)?;
        let cells = starter.clusters(centres.clone(), &labels)?;
        Gmm::new(structure, cells.weights().to_vec(), centres, cells.covariances().clone())
    }
}

fn from_random_posteriors(mut starter: Starter, k: usize, random: &mut Random) -> Result<Gmm> {
    let (data, count) = (starter.data, starter.data.rows.count());
    let centre = linalg::stack([&starter.scales.centres], data.rows.width());
    let whole = starter.clusters(centre, &vec![0; count])?;
    let shell = Gmm::from_components(whole.structure().clone(), &vec![whole.component(0); k])?;
    let mut posteriors: Vec<f64> = (0..count * k).map(|_| 1.0 - random.random::<f64>()).collect();
    for row in posteriors.chunks_exact_mut(k) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|posterior| *posterior /= total);
    }
    let components: Vec<i64> = (0..k as i64).cycle().take(count * k).collect();
    let all = Selection::uniform(&components, k)?;
    let stats =
        Stats::from_posteriors(shell.layout(), shell.means(), data, all, Some(&posteriors))?;
    Ok(starter.rule.settle_and_apply(&shell, &stats)?.0)
}
