//! The exact E-step for rows with holes.

use ndarray::{Array1, Array2, ArrayView2};

use super::Stats;
use crate::linalg::{product, row, row_mut};
use crate::model::{Part, Regression};
use crate::{Data, Gmm, Layout, Result};

impl Gmm {
    pub(super) fn accumulate_incomplete(&self, data: Data) -> Result<Stats> {
        let of_part = |part: &Part| {
            let stats = part.model.accumulate(part.data, None)?;
            Ok(match part.regression {
                Some(regression) => stats.completed(regression, self),
                None => stats,
            })
        };
        let mut total = Stats::empty(self.layout(), self.means().clone());
        self.sum_by_pattern(data, of_part, |stats| total.add_at(0, &stats))?;
        Ok(total)
    }
}

impl Stats {
    /// The expected statistics of whole rows under `model`, from those of the given columns.
    ///
    /// About the means, the other columns are the given ones times the slopes B, plus noise of the
    /// conditional covariance C. So their moments are F B, S B and Bᵀ S B + n C.
    fn completed(&self, regression: &Regression, model: &Gmm) -> Self {
        let Regression { given_columns, rest_columns, given, rest, slopes } = regression;
        let mut whole = Self::empty(self.layout, model.means().clone());
        whole.occupancy.clone_from(&self.occupancy);
        whole.totals = self.totals;
        for (k, &count) in self.occupancy.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            let (first, second) = self.moments_about(k, given.mean(k));
            let noise = &rest.covariances().row(k) * count;
            put(row_mut(&mut whole.first, k), given_columns, &first);
            let out = row_mut(&mut whole.second, k);
            if self.layout == Layout::Diagonal {
                put(out, given_columns, &second);
                put(out, rest_columns, &noise);
                continue;
            }
            let slope = slopes[k].view();
            let second = square(Array1::from(second));
            let cross = product(second.view(), slope);
            let own = product(slope.t(), cross.view()) + square(noise);
            put_block(out, model.n_features(), [given_columns, given_columns], second.view());
            put_block(out, model.n_features(), [given_columns, rest_columns], cross.view());
            put_block(out, model.n_features(), [rest_columns, rest_columns], own.view());
            let first = ArrayView2::from_shape((1, first.len()), &first).expect("one row");
            put(row_mut(&mut whole.first, k), rest_columns, row(&product(first, slope), 0));
        }
        whole
    }
}

fn square(values: Array1<f64>) -> Array2<f64> {
    let side = values.len().isqrt();
    values.into_shape_with_order((side, side)).expect("full layout")
}

fn put<'a>(out: &mut [f64], columns: &[usize], values: impl IntoIterator<Item = &'a f64>) {
    for (&column, &value) in columns.iter().zip(values) {
        out[column] = value;
    }
}

/// Writes a block of a symmetric `d` x `d` matrix, and its mirror image.
fn put_block(out: &mut [f64], d: usize, [rows, columns]: [&[usize]; 2], block: ArrayView2<f64>) {
    for ((i, j), &value) in block.indexed_iter() {
        out[rows[i] * d + columns[j]] = value;
        out[columns[j] * d + rows[i]] = value;
    }
}
