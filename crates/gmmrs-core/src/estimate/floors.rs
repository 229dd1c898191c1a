//! Keeping weights and covariances away from zero.

use ndarray::Array2;

use crate::model::{Component, CovarianceStep, FittedCovariances, raise_to};
use crate::{Gmm, Layout, Result, Structure, ensure, linalg};

/// The default floor, as a share of a column's smallest variance within a component.
const RELATIVE_FLOOR: f64 = 1e-6;
/// The least eigenvalue of a correlation matrix: below it, float64 scores lose their accuracy.
const LEAST_CORRELATION_EIGENVALUE: f64 = 1e-8;

/// Absolute limits. If none of those for covariances is given, a relative floor applies.
#[derive(Clone, Debug, Default)]
pub struct Floors {
    pub weight: Option<f64>,
    /// The least variance: one value, or one for each column. Other entries do not change.
    pub variance: Option<Vec<f64>>,
    /// The least eigenvalue of a covariance.
    pub eigenvalue: Option<f64>,
    /// The largest ratio of two eigenvalues of a full covariance.
    pub max_condition: Option<f64>,
    /// Added to every variance, like scikit-learn's `reg_covar`.
    pub ridge: Option<f64>,
    /// The relative floor of each column, once a fit has settled it. A floor that moved from one
    /// step to the next could lower the likelihood.
    pub relative: Option<Vec<f64>>,
}

impl Floors {
    pub fn check(&self, k: usize, d: usize) -> Result<()> {
        let variances = self.variance.iter().flatten().map(|&v| ("variance floor", Some(v)));
        let others = [
            ("weight floor", self.weight),
            ("eigenvalue floor", self.eigenvalue),
            ("reg_covar", self.ridge),
        ];
        for (name, value) in variances.chain(others) {
            let value = value.unwrap_or(0.0);
            ensure!(
                (0.0..f64::INFINITY).contains(&value),
                "the {name} must be finite and not negative, not {value}"
            );
        }
        ensure!(
            self.max_condition.is_none_or(|limit| limit >= 1.0),
            "the largest condition number must be at least 1"
        );
        let given = self.variance.as_ref().map_or(1, Vec::len);
        ensure!(given == 1 || given == d, "there are {given} variance floors for {d} columns");
        let weight = self.weight.unwrap_or(0.0);
        ensure!(
            weight <= 1.0 / k as f64,
            "a weight floor of {weight} is too large for {k} components; the limit is 1/{k}"
        );
        Ok(())
    }

    /// Sets the relative floor from estimated components, if one is needed and not yet set.
    ///
    /// A column with no spread within any component falls back on the spread of the means, then
    /// on their size, then on 1. Each component comes with its mean before the update, since what
    /// rounding leaves of a long move is neither spread nor size.
    pub(super) fn settle<'a>(
        &mut self,
        layout: Layout,
        components: impl Iterator<Item = (&'a Component, &'a [f64])>,
    ) {
        if self.relative.is_some()
            || self.variance.is_some()
            || self.eigenvalue.or(self.ridge).is_some()
        {
            return;
        }
        let mut components = components.peekable();
        let Some(d) = components.peek().map(|(component, _)| component.mean.len()) else { return };
        let mut columns = vec![[f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, 0.0]; d];
        for (Component { mean, covariance, .. }, before) in components {
            for (j, variance) in layout.variances(covariance, d).enumerate() {
                let [least, low, high, moved] = &mut columns[j];
                *least = if variance > 0.0 { least.min(variance) } else { *least };
                (*low, *high) = (low.min(mean[j]), high.max(mean[j]));
                *moved = moved.max((mean[j] - before[j]).abs());
            }
        }
        let floor = |[least, low, high, moved]: [f64; 4]| {
            let noise = 1e-6 * moved + 4.0 * f64::EPSILON * high.abs();
            let square = |length: f64| if length.abs() > noise { length * length } else { 0.0 };
            let scales = [least, square(0.5 * (high - low)), square(high)];
            RELATIVE_FLOOR
                * scales
                    .into_iter()
                    .find(|scale| (1e-300..f64::INFINITY).contains(scale))
                    .unwrap_or(1.0)
        };
        self.relative = Some(columns.into_iter().map(floor).collect());
    }

    /// The covariances of the model's structure that are nearest to `targets`, within the limits.
    pub fn fit(
        &self,
        model: &Gmm,
        mut targets: Array2<f64>,
        counts: &[f64],
    ) -> Result<FittedCovariances> {
        let (structure, layout, d) = (model.structure(), model.layout(), model.n_features());
        let mut widened = vec![0; counts.len()];
        let mut floor = self.relative.clone().unwrap_or_else(|| vec![0.0; d]);
        if layout == Layout::Full {
            for (k, widened) in widened.iter_mut().enumerate() {
                *widened = self.widen(linalg::row_mut(&mut targets, k), d);
            }
        }
        if layout == Layout::Diagonal || matches!(structure, Structure::Shared(_)) {
            for (j, least) in floor.iter_mut().enumerate() {
                *least = least.max(self.least_variance(j)).max(self.eigenvalue.unwrap_or(0.0));
            }
        }
        let least_correlation =
            if self.ridge.is_none() { LEAST_CORRELATION_EIGENVALUE } else { 0.0 };
        let step = CovarianceStep {
            floor: Some(&floor),
            least_correlation,
            previous: Some(model.covariances()),
            ..CovarianceStep::onto(structure)
        };
        let mut fitted = step.fit(targets, counts)?;
        for (raised, widened) in fitted.raised.iter_mut().zip(widened) {
            *raised += widened;
        }
        Ok(fitted)
    }

    fn least_variance(&self, column: usize) -> f64 {
        self.variance.as_ref().map_or(0.0, |floors| floors[column % floors.len()])
    }

    /// Applies SPTK's and Kaldi's limits to a full covariance, and counts the values raised.
    fn widen(&self, covariance: &mut [f64], d: usize) -> usize {
        let mut raised = 0;
        for (j, variance) in Layout::Full.variances_mut(covariance, d).enumerate() {
            raised += usize::from(*variance < self.least_variance(j));
            *variance = variance.max(self.least_variance(j));
        }
        let mut floor = self.eigenvalue.unwrap_or(0.0);
        if let Some(limit) = self.max_condition {
            let values = linalg::eigen(covariance, d).map(|(values, _)| values).unwrap_or_default();
            floor = values.into_iter().fold(floor, |top, value| top.max(value.abs() / limit));
        }
        raised + raise_to(Layout::Full, covariance, &vec![floor; d])
    }

    /// Rescales weights to sum to 1 while those below the floor rise to it and stay there.
    pub fn normalise_weights(&self, weights: &mut [f64]) {
        // By default a starved component keeps just enough weight for a finite logarithm.
        let floor = self.weight.unwrap_or(f64::EPSILON);
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight = (*weight / total - floor).max(0.0));
        let (excess, room): (f64, f64) = (weights.iter().sum(), 1.0 - floor * weights.len() as f64);
        let scale = if excess > 0.0 { room / excess } else { 0.0 };
        weights.iter_mut().for_each(|weight| *weight = floor + *weight * scale);
    }
}
