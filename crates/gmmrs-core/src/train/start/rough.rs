//! The starts that scikit-learn offers besides k-means.

use rand::RngExt;

use super::Starter;
use crate::train::RoughStart;
use crate::train::clustering::{seeding, views};
use crate::{Data, Gmm, Result, Selection, Stats, linalg};

/// Random posteriors are drawn for at least so many rows, each of which has K of them in memory.
const POSTERIOR_ROWS: usize = 4096;

impl Starter<'_> {
    pub fn rough(&mut self, start: RoughStart, k: usize) -> Result<Gmm> {
        let chosen = match start {
            RoughStart::SpreadRows => {
                let points = views::standardised(self.data().rows, &self.survey.scales);
                let points = Data::new(points.view().into(), self.batch.data.view().weights())?;
                seeding::spread_rows(points, k, &mut self.random)?
            }
            RoughStart::RandomRows => self.draw_rows(k),
            RoughStart::RandomPosteriors => return self.of_random_posteriors(k),
        };
        let cells = self.around(&chosen)?;
        let weights = cells.weights().to_vec();
        Gmm::fitted(self.structure.clone(), weights, self.rows(chosen), cells.covariances().clone())
    }

    fn of_random_posteriors(&mut self, k: usize) -> Result<Gmm> {
        let d = self.n_features();
        let count = self.data().rows.count().min(POSTERIOR_ROWS.max(k).max(4 * d));
        let mut posteriors: Vec<f64> =
            (0..count * k).map(|_| 1.0 - self.random.random::<f64>()).collect();
        for of_row in posteriors.chunks_exact_mut(k) {
            let total: f64 = of_row.iter().sum();
            for posterior in of_row {
                *posterior /= total;
            }
        }
        let components: Vec<i64> = (0..k as i64).cycle().take(count * k).collect();
        let all = Selection::uniform(&components, k)?;
        let scales = &self.survey.scales;
        let centres = linalg::stack(std::iter::repeat_n(&scales.centres, k), d);
        let data = self.data().slice(0..count);
        let layout = self.structure.layout();
        let stats = Stats::from_posteriors(layout, &centres, data, all, Some(&posteriors))?;
        Ok(self.rule.apply_in_fit(&scales.spheres(centres, &self.structure)?, &stats)?.0)
    }
}
