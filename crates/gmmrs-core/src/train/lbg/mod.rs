//! The Linde-Buzo-Gray algorithm, with SPTK's random numbers and its order of operations.
//!
//! Twin codewords start so close that rounding decides some assignments. So means are summed in
//! the order of the rows, and distances that decide anything in the order of the coordinates.

mod clusters;
mod normals;

use std::cmp::Reverse;

use ndarray::{Array2, ArrayView2};

use crate::{Result, Rows, ensure, parallel};
use clusters::{Clusters, Tally};
use normals::Normals;

#[derive(Clone, Copy)]
pub struct Lbg {
    pub size: usize,
    pub seed: i32,
    /// A cluster of fewer rows gives up its codeword.
    pub min_rows: usize,
    pub max_passes: usize,
    /// The passes at one size end when the distortion changes by less than this share.
    pub tol: f64,
    /// How far a split moves each twin, in units of a normal draw.
    pub perturb: f64,
}

pub struct Codebook {
    pub codewords: Array2<f64>,
    pub labels: Vec<i64>,
    /// The mean squared distance in the last pass that could still move the codewords.
    pub distortion: f64,
}

impl Lbg {
    /// Doubles the codebook, from `start` or the mean, until it has `size` codewords.
    ///
    /// `values` and `start` hold rows of `width` columns, end to end.
    pub fn run(&self, values: &[f64], width: usize, start: Option<&[f64]>) -> Result<Codebook> {
        self.check(values, width)?;
        let codewords = start.map_or(vec![0.0; width], <[f64]>::to_vec);
        let mut clusters = Clusters::new(values, width, codewords);
        let mut normals = Normals::new(self.seed);
        let mut tally = clusters.assign()?;
        if start.is_none() {
            clusters.move_to_means(&tally, 1);
        }
        while clusters.size() < self.size {
            for parent in self.parents(&tally) {
                clusters.split(parent, clusters.size(), || self.perturb * normals.next());
            }
            tally = self.refine(&mut clusters, &mut normals)?;
        }
        clusters.assign()?;
        Ok(Codebook {
            codewords: clusters.codewords(),
            labels: clusters.labels(),
            distortion: tally.distortion,
        })
    }

    fn check(&self, values: &[f64], width: usize) -> Result<()> {
        let count = values.len() / width;
        let rows = Rows::from(ArrayView2::from_shape((count, width), values).expect("whole rows"));
        rows.check_shape(width)?;
        rows.check_finite()?;
        let size = self.size;
        let needed = size.saturating_mul(self.min_rows);
        ensure!(
            count >= needed,
            "{count} rows are too few for {size} clusters, which need {needed}"
        );
        Ok(())
    }

    /// The clusters to split: all, or if that would overshoot, those with the most rows.
    fn parents(&self, tally: &Tally) -> Vec<usize> {
        let mut parents: Vec<usize> = (0..tally.counts.len()).collect();
        let missing = self.size - parents.len();
        if missing < parents.len() {
            parents.sort_by_key(|&cluster| Reverse(tally.counts[cluster]));
            parents.truncate(missing);
        }
        parents
    }

    /// Runs Lloyd's passes at one size, and returns what the last one found.
    fn refine(&self, clusters: &mut Clusters, normals: &mut Normals) -> Result<Tally> {
        let mut before = f64::MAX;
        let mut passes = 0;
        loop {
            let tally = clusters.assign()?;
            let change = (before - tally.distortion).abs() / tally.distortion;
            if tally.distortion == 0.0 || change < self.tol {
                return Ok(tally);
            }
            clusters.move_to_means(&tally, self.min_rows);
            let largest = tally.largest();
            for (cluster, &count) in tally.counts.iter().enumerate() {
                if count < self.min_rows {
                    clusters.split(largest, cluster, || self.perturb * normals.next());
                }
            }
            before = tally.distortion;
            passes += 1;
            if passes >= self.max_passes {
                return Ok(tally);
            }
            parallel::poll_interrupt()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_bound_never_hides_a_nearer_codeword() {
        let mut random = crate::random_stream(0, 0);
        for (width, size) in [(1, 7), (3, 16), (13, 5)] {
            let values: Vec<f64> = (0..5000 * width).map(|_| random.random()).collect();
            let lbg = Lbg { size, seed: 1, min_rows: 1, max_passes: 30, tol: 1e-5, perturb: 1e-5 };
            let found = lbg.run(&values, width, None).unwrap();
            assert_eq!(found.codewords.nrows(), size);
            for (row, &label) in values.chunks(width).zip(&found.labels) {
                let distance = |k: usize| -> f64 {
                    row.iter().zip(found.codewords.row(k)).map(|(x, c)| (x - c).powi(2)).sum()
                };
                assert!((0..size).all(|k| distance(label as usize) <= distance(k)));
            }
        }
    }
}
