//! k-means.

use ndarray::Array2;

use super::{Scales, seeding, views};
use crate::estimate::UpdateRule;
use crate::linalg::{add_scaled, row, row_mut};
use crate::{Data, Gmm, Layout, Random, Result, Rows, Selection, Stats, Structure};

/// Rows for each centre that seeding looks at, and the least that it looks at in all.
const SEEDING_ROWS_EACH: usize = 48;
const LEAST_SEEDING_ROWS: usize = 4096;
/// EM moves the centres anyway, so k-means only has to get near.
const KMEANS_PASSES: usize = 6;
/// It has, once no more than this share of the rows changes its centre.
const SETTLED_SHARE: f64 = 0.005;

/// A rough diagonal model: the Gaussians of `k` cells of k-means.
pub fn cells(data: Data, scales: &Scales, k: usize, random: &mut Random) -> Result<Gmm> {
    let cells = if k == 1 {
        Cells { seeds: vec![0], labels: vec![0; data.rows.count()] }
    } else {
        let points = views::standardised(data.rows, scales);
        Cells::by_kmeans(Data::new(points.view().into(), data.weights())?, k, random)?
    };
    let centres = crate::linalg::stack(
        cells.seeds.iter().map(|&seed| data.rows.row(seed)),
        scales.n_features(),
    );
    let stats = cell_sums(data, &centres, &cells.labels)?;
    let shell = scales.spheres(centres, &Structure::Diagonal)?;
    Ok(UpdateRule::default().apply(&shell, &stats)?.0)
}

pub struct Cells {
    /// The row that each cell began from.
    pub seeds: Vec<usize>,
    pub labels: Vec<i64>,
}

impl Cells {
    pub fn by_kmeans(points: Data, k: usize, random: &mut Random) -> Result<Self> {
        let count = points.rows.count();
        let first_rows = count.min((SEEDING_ROWS_EACH * k).max(LEAST_SEEDING_ROWS));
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

pub fn nearest(points: Rows, centres: Array2<f64>) -> Result<Vec<i64>> {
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
