//! Marginals, conditionals and regression.

use ndarray::{Array2, ArrayView2, Axis};

use super::{Component, Gmm};
use crate::base::pieces::{chunk_rows, cut};
use crate::linalg::{self, add_scaled, product};
use crate::{Layout, Real, Result, Rows, ensure, parallel};

/// The posteriors that a block of predictions holds, which should stay in the second-level cache.
const BLOCK_POSTERIORS: usize = 1 << 17;
const LEAST_BLOCK_ROWS: usize = 64;
const MOST_BLOCK_ROWS: usize = 2048;

/// A model seen as a predictor of its other columns y from some given columns x.
///
/// Under component k, y given x is Gaussian with mean μ_y + Σ_yx Σ_xx⁻¹ (x − μ_x) and covariance
/// Σ_yy − Σ_yx Σ_xx⁻¹ Σ_xy. Rows that share their holes are scored, summed and filled by this too.
pub struct Regression {
    pub given_columns: Vec<usize>,
    pub rest_columns: Vec<usize>,
    /// The model of x.
    pub given: Gmm,
    /// The model of y where each component has x at its own mean.
    pub rest: Gmm,
    /// Σ_xx⁻¹ Σ_xy of each component; none for diagonal models, where it is zero.
    pub slopes: Vec<Array2<f64>>,
}

impl Gmm {
    /// The model of these columns alone, in this order.
    pub fn marginal(&self, columns: &[usize]) -> Result<Self> {
        let d = self.n_features();
        ensure!(!columns.is_empty(), "no columns were given");
        super::check_size(self.layout(), self.n_components(), columns.len().min(d))?;
        let mut seen = vec![false; d];
        for &column in columns {
            ensure!(column < d, "there is no column {column} in a model of {d} columns");
            ensure!(!seen[column], "column {column} is given twice");
            seen[column] = true;
        }
        let entries = match self.layout() {
            Layout::Diagonal => columns.to_vec(),
            Layout::Full => {
                columns.iter().flat_map(|i| columns.iter().map(move |j| i * d + j)).collect()
            }
        };
        let means = self.means().select(Axis(1), columns);
        let covariances = self.covariances().select(Axis(1), &entries);
        Self::fitted(self.structure().of_marginal(), self.weights().to_vec(), means, covariances)
    }

    /// Prepares to predict the other columns, in their present order, from `columns`.
    pub fn regression(&self, columns: &[usize]) -> Result<Regression> {
        let d = self.n_features();
        self.check_room()?;
        let given = self.marginal(columns)?;
        let rest_columns: Vec<usize> = (0..d).filter(|column| !columns.contains(column)).collect();
        ensure!(!rest_columns.is_empty(), "all {d} columns are given, so none is left to predict");
        let rest = self.marginal(&rest_columns)?;
        let given_columns = columns.to_vec();
        let mut regression =
            Regression { given_columns, rest_columns, given, rest, slopes: Vec::new() };
        if self.layout() == Layout::Full {
            let cycles = self.n_components() * Layout::Full.factor_cycles(d);
            let condition = |k| Ok(regression.condition(k, self.covariance(k)));
            let parts = parallel::map(self.n_components(), cycles, condition)?;
            let components: Vec<Component>;
            (components, regression.slopes) = parts.into_iter().unzip();
            regression.rest = Self::from_components(self.structure().of_marginal(), &components)?;
        }
        Ok(regression)
    }
}

impl Regression {
    /// Component `k` of y given x, and its slope, while `rest` is still the marginal of y.
    fn condition(&self, k: usize, covariance: &[f64]) -> (Component, Array2<f64>) {
        let given = self.given_columns.len();
        let d = given + self.rest_columns.len();
        // The kernels' factor W has Σ_xx⁻¹ = 2 Wᵀ W.
        let factor = linalg::row(&self.given.gaussians().factors, k);
        let factor = ArrayView2::from_shape((given, given), factor).expect("full layout");
        let entry =
            |(i, j): (usize, usize)| covariance[self.given_columns[i] * d + self.rest_columns[j]];
        let cross = Array2::from_shape_fn((given, d - given), entry);
        let whitened = product(factor, cross.view());
        let explained = product(whitened.t(), whitened.view());
        let mut component = self.rest.component(k);
        add_scaled(&mut component.covariance, -2.0, explained.as_slice().expect("standard layout"));
        (component, product(factor.t(), whitened.view()) * 2.0)
    }

    /// E[y | x] under component `k`, for the rows at `indices`.
    pub fn component_means(&self, k: usize, rows: Rows, indices: &[usize]) -> Array2<f64> {
        let mut means = match self.slopes.get(k) {
            None => Array2::zeros((indices.len(), self.rest.n_features())),
            Some(slope) => {
                let centre = self.given.mean(k);
                let deviation = |(i, j)| rows.get(indices[i], j) - centre[j];
                let deviations = Array2::from_shape_fn((indices.len(), centre.len()), deviation);
                product(deviations.view(), slope.view())
            }
        };
        means += &self.rest.means().row(k);
        means
    }

    /// The distribution of y given one x.
    pub fn conditional(&self, values: &[f64]) -> Result<Gmm> {
        let row = ArrayView2::from_shape((1, values.len()), values).expect("one row").into();
        let mut weights = vec![0.0; self.given.n_components()];
        self.given.posteriors(row, &mut weights)?;
        let mean = |k| self.component_means(k, row, &[0]).into_raw_vec_and_offset().0;
        let means = linalg::stack((0..weights.len()).map(mean), self.rest.n_features());
        Gmm::fitted(self.rest.structure().clone(), weights, means, self.rest.covariances().clone())
    }

    /// E[y | x] of each row, over all components: (N, columns of y).
    pub fn predict<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        rows.check_shape(self.given.n_features())?;
        let count = rows.count();
        let (k, width) = self.rest.means().dim();
        assert_eq!(out.len(), count * width);
        let per_row = k as f64 * (self.given.gaussians().cycles::<f64>() + width as f64);
        let most = (BLOCK_POSTERIORS / k).clamp(LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
        let block = chunk_rows(count, per_row, 0).min(most);
        parallel::for_each(
            cut(0..count, block).zip(out.chunks_mut(block * width)),
            count * per_row as usize,
            || (),
            |(), (range, out)| {
                let means = self.predict_block(rows.slice(range.clone()), O::NEGLIGIBLE.exp());
                let means = means.map_err(|error| error.renumbered(|row| range.start + row))?;
                for (slot, mean) in out.iter_mut().zip(means) {
                    *slot = O::of(mean);
                }
                Ok(())
            },
        )
    }

    /// Each row x with its E[y | x], in the columns of the whole model.
    pub(super) fn complete<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        let width = self.rest_columns.len();
        let mut predicted = vec![O::zero(); rows.count() * width];
        self.predict(rows, &mut predicted)?;
        let whole_rows = out.chunks_exact_mut(rows.width() + width);
        for (row, (out, predicted)) in whole_rows.zip(predicted.chunks_exact(width)).enumerate() {
            for (j, &column) in self.given_columns.iter().enumerate() {
                out[column] = O::of(rows.get(row, j));
            }
            for (&column, &value) in self.rest_columns.iter().zip(predicted) {
                out[column] = value;
            }
        }
        Ok(())
    }

    fn predict_block(&self, rows: Rows, negligible: f64) -> Result<Array2<f64>> {
        let mut posteriors = Array2::zeros((rows.count(), self.given.n_components()));
        self.given.posteriors(rows, posteriors.as_slice_mut().expect("standard layout"))?;
        if self.slopes.is_empty() {
            return Ok(product(posteriors.view(), self.rest.means().view()));
        }
        let mut sum = Array2::zeros((rows.count(), self.rest.n_features()));
        for (k, shares) in posteriors.columns().into_iter().enumerate() {
            let indices: Vec<usize> =
                (0..rows.count()).filter(|&i| shares[i] > negligible).collect();
            let means = self.component_means(k, rows, &indices);
            for (position, &i) in indices.iter().enumerate() {
                add_scaled(linalg::row_mut(&mut sum, i), shares[i], linalg::row(&means, position));
            }
        }
        Ok(sum)
    }
}
