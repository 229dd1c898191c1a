//! Keeping weights and covariances away from zero.

use ndarray::Array2;

use super::targets::Targets;
use crate::linalg::{self, row};
use crate::model::raise_to;
use crate::{Layout, Result, Structure, ensure, vectorised};

/// The default floor, as a share of a column's smallest variance within a component.
const RELATIVE_FLOOR: f64 = 1e-6;
/// Rounding leaves about this share of a mean's move behind, when float32 rows were summed.
const RESIDUE_OF_A_MOVE: f64 = 1e-6;
/// A constant column's standard deviation is at least so many roundings of its value.
const LEAST_ROUNDINGS: f64 = 64.0;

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
    /// The relative floor of each column, once a fit has fixed it. A floor that moved from one
    /// step to the next could lower the likelihood.
    pub relative: Option<Vec<f64>>,
}

impl Floors {
    pub fn check(&self, k: usize, d: usize) -> Result<()> {
        for &floor in self.variance.iter().flatten() {
            check_floor("variance floor", Some(floor))?;
        }
        check_floor("weight floor", self.weight)?;
        check_floor("eigenvalue floor", self.eigenvalue)?;
        check_floor("reg_covar", self.ridge)?;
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

    /// Sets the relative floor from the estimated components, if one is needed and not yet set.
    pub(super) fn fix_relative(&mut self, layout: Layout, targets: &Targets, before: &Array2<f64>) {
        let is_absolute = self.variance.is_some() || self.eigenvalue.or(self.ridge).is_some();
        if is_absolute || self.relative.is_some() {
            return;
        }
        let d = targets.means.ncols();
        let estimated: Vec<usize> =
            (0..targets.evidence.len()).filter(|&k| targets.evidence[k] > 0.0).collect();
        let mut least = vec![f64::INFINITY; d];
        vectorised!(_ => for &k in &estimated {
            let covariance = row(&targets.covariances, k);
            match layout {
                // Only a plain slice vectorises.
                Layout::Diagonal => lower_to_positive(&mut least, covariance.iter().copied()),
                Layout::Full => lower_to_positive(&mut least, layout.variances(covariance, d)),
            }
        });
        let floor = |j: usize| {
            if is_usable(least[j]) {
                return RELATIVE_FLOOR * least[j];
            }
            floor_of_means(estimated.iter().map(|&k| (targets.means[[k, j]], before[[k, j]])))
        };
        self.relative = Some((0..d).map(floor).collect());
    }

    /// The floor of each column that is to hold in every direction.
    pub(super) fn of_columns(&self, structure: &Structure, d: usize) -> Vec<f64> {
        let mut floors = self.relative.clone().unwrap_or_else(|| vec![0.0; d]);
        // For the other structures, `widen` applies the absolute limits as SPTK and Kaldi do.
        if structure.layout() == Layout::Diagonal || matches!(structure, Structure::Shared(_)) {
            for (j, floor) in floors.iter_mut().enumerate() {
                *floor = floor.max(self.least_variance(j)).max(self.eigenvalue.unwrap_or(0.0));
            }
        }
        floors
    }

    fn least_variance(&self, column: usize) -> f64 {
        self.variance.as_ref().map_or(0.0, |floors| floors[column % floors.len()])
    }

    /// Applies the absolute limits to a full covariance, and counts the values raised.
    pub(super) fn widen(&self, covariance: &mut [f64], d: usize) -> usize {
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
        if floor > 0.0 {
            raised += raise_to(Layout::Full, covariance, &vec![floor; d]);
        }
        raised
    }

    /// Rescales weights to sum to 1 while those below the floor rise to it and stay there.
    pub fn normalise_weights(&self, weights: &mut [f64]) {
        // By default a starved component keeps just enough weight for a finite logarithm.
        let floor = self.weight.unwrap_or(f64::EPSILON);
        let total: f64 = weights.iter().sum();
        let excess = |weight: f64| (weight / total - floor).max(0.0);
        let all_excess: f64 = weights.iter().map(|&weight| excess(weight)).sum();
        let room = 1.0 - floor * weights.len() as f64;
        let scale = if all_excess > 0.0 { room / all_excess } else { 0.0 };
        for weight in weights {
            *weight = floor + excess(*weight) * scale;
        }
    }
}

fn check_floor(name: &str, floor: Option<f64>) -> Result<()> {
    let floor = floor.unwrap_or(0.0);
    ensure!(
        (0.0..f64::INFINITY).contains(&floor),
        "the {name} must be finite and not negative, not {floor}"
    );
    Ok(())
}

/// Lowers each of `least` to its variance, unless that is zero.
#[inline(always)]
fn lower_to_positive(least: &mut [f64], variances: impl Iterator<Item = f64>) {
    for (least, variance) in least.iter_mut().zip(variances) {
        let is_lower = (variance > 0.0) & (variance < *least);
        *least = if is_lower { variance } else { *least };
    }
}

fn is_usable(variance: f64) -> bool {
    (1e-300..f64::INFINITY).contains(&variance)
}

/// The floor of a column with no spread within any component, from each one's new and old mean. It
/// is relative to the spread of the means, or else to 1.
fn floor_of_means(means: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut lowest = f64::INFINITY;
    let mut highest = f64::NEG_INFINITY;
    let mut longest_move = 0.0f64;
    for (mean, before) in means {
        lowest = lowest.min(mean);
        highest = highest.max(mean);
        longest_move = longest_move.max((mean - before).abs());
    }
    let rounding = LEAST_ROUNDINGS * f64::EPSILON * highest.abs();
    let half_range = 0.5 * (highest - lowest);
    let noise = RESIDUE_OF_A_MOVE * longest_move + rounding;
    if half_range > noise && is_usable(half_range.powi(2)) {
        return RELATIVE_FLOOR * half_range.powi(2);
    }
    RELATIVE_FLOOR.max(rounding.powi(2)).min(f64::MAX)
}
