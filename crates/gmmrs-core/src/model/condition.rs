//! Marginals, conditionals and regression.

use ndarray::{Array2, ArrayView2, Axis};

use super::{Component, Gmm};
use crate::base::pieces::{chunk_rows, cut};
use crate::linalg::{self, add_scaled, product};
use crate::{Layout, Real, Result, Rows, ensure, parallel};

/// A model seen as a predictor of its other columns y from some given columns x.
///
/// Under component k, y given x is Gaussian with mean μ_y + Σ_yx Σ_xx⁻¹ (x − μ_x) and covariance
/// Σ_yy − Σ_yx Σ_xx⁻¹ Σ_xy.
pub struct Regression {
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
        let mut seen = vec![false; d];
        for &column in columns {
            ensure!(column < d, "there is no column {column} in a model of {d} columns");
            ensure!(!std::mem::replace(&mut seen[column], true), "column {column} is given twice");
        }
        let entries = match self.layout() {
            Layout::Diagonal => columns.to_vec(),
            Layout::Full => {
                columns.iter().flat_map(|i| columns.iter().map(move |j| i * d + j)).collect()
            }
        };
        let structure = self.structure().of_marginal();
        let (means, covariances) =
            (self.means().select(Axis(1), columns), self.covariances().select(Axis(1), &entries));
        Self::new(structure, self.weights().to_vec(), means, covariances)
    }

    /// Prepares to predict the other columns, in their present order, from `columns`.
    pub fn regression(&self, columns: &[usize]) -> Result<Regression> {
        let (given, d) = (self.marginal(columns)?, self.n_features());
        let others: Vec<usize> = (0..d).filter(|column| !columns.contains(column)).collect();
        ensure!(!others.is_empty(), "all {d} columns are given, so none is left to predict");
        let rest = self.marginal(&others)?;
        if self.layout() == Layout::Diagonal {
            return Ok(Regression { given, rest, slopes: Vec::new() });
        }
        let square =
            |values, size| ArrayView2::from_shape((size, size), values).expect("full layout");
        let cycles = self.n_components() * Layout::Full.factor_cycles(d);
        let parts = parallel::map(self.n_components(), cycles, |k| {
            // The kernels' factor W has Σ_xx⁻¹ = 2 Wᵀ W.
            let factor = square(linalg::row(&given.gaussians().factors, k), columns.len());
            let cross =
                square(self.covariance(k), d).select(Axis(0), columns).select(Axis(1), &others);
            let whitened = product(factor, cross.view());
            let mut component = rest.component(k);
            let explained = product(whitened.t(), whitened.view());
            add_scaled(
                &mut component.covariance,
                -2.0,
                explained.as_slice().expect("standard layout"),
            );
            Ok((component, product(factor.t(), whitened.view()) * 2.0))
        })?;
        let (components, slopes): (Vec<Component>, _) = parts.into_iter().unzip();
        Ok(Regression {
            given,
            rest: Self::from_components(rest.structure().clone(), &components)?,
            slopes,
        })
    }
}

impl Regression {
    /// E[y | x] under component `k`, for the rows at `indices`.
    pub fn component_means(&self, k: usize, rows: Rows, indices: &[usize]) -> Array2<f64> {
        let mut means = match self.slopes.get(k) {
            None => Array2::zeros((indices.len(), self.rest.n_features())),
            Some(slope) => {
                let centre = self.given.mean(k);
                let deviation = |(i, j)| rows.get(indices[i], j) - centre[j];
                product(
                    Array2::from_shape_fn((indices.len(), centre.len()), deviation).view(),
                    slope.view(),
                )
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
        let means = (0..weights.len())
            .map(|k| self.component_means(k, row, &[0]).into_raw_vec_and_offset().0);
        let means = linalg::stack(means, self.rest.n_features());
        Gmm::new(self.rest.structure().clone(), weights, means, self.rest.covariances().clone())
    }

    /// E[y | x] of each row, over all components: (N, columns of y).
    pub fn predict<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        rows.check_shape(self.given.n_features())?;
        let (count, k, width) = (rows.count(), self.given.n_components(), self.rest.n_features());
        assert_eq!(out.len(), count * width);
        let per_row = k as f64 * (self.given.gaussians().cycles::<f64>() + width as f64);
        let block = chunk_rows(count, per_row, 0).min(((1 << 17) / k).clamp(64, 2048));
        let blocks = cut(0..count, block).zip(out.chunks_mut(block * width));
        parallel::for_each(
            blocks,
            count * per_row as usize,
            || (),
            |(), (range, out)| {
                let means = self.predict_block(rows.slice(range.clone()), O::NEGLIGIBLE.exp());
                let means = means.map_err(|error| error.renumbered(|row| range.start + row))?;
                out.iter_mut().zip(means).for_each(|(slot, mean)| *slot = O::of(mean));
                Ok(())
            },
        )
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
