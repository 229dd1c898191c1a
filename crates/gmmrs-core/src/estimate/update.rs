//! From statistics to the next model: targets, shrinkage, structure and floors, then weights.

use ndarray::{Array2, ArrayView1, Axis};

use super::shrinkage::Samples;
use super::targets::Targets;
use super::{Regulariser, Report, UpdateRule};
use crate::linalg::{add_scaled, row, row_mut};
use crate::model::{CovarianceStep, FittedCovariances, Sharing};
use crate::{Error, Gmm, Layout, Result, Stats, Structure, ensure};

/// The least eigenvalue of a correlation matrix: below it, float64 scores lose their accuracy.
const LEAST_CORRELATION_EIGENVALUE: f64 = 1e-8;
/// Less shrinkage than this is not worth reporting.
const LEAST_REPORTED_SHARE: f64 = 1e-3;

impl UpdateRule {
    /// The next model, of the same structure, from the statistics of some rows.
    pub fn apply(&self, model: &Gmm, stats: &Stats) -> Result<(Gmm, Report)> {
        self.clone().apply_in_fit(model, stats)
    }

    /// Like [`Self::apply`], but keeps the relative floor that it finds for all later steps.
    pub fn apply_in_fit(&mut self, model: &Gmm, stats: &Stats) -> Result<(Gmm, Report)> {
        let layout = model.layout();
        let (k, d) = model.means().dim();
        stats.check_shape(layout, (k, d))?;
        self.floors.check(k, d)?;
        let prior = self.prior.as_ref().and_then(|prior| prior.model.as_ref()).unwrap_or(model);
        ensure!(
            (prior.layout(), prior.means().dim()) == (layout, (k, d)),
            "the prior must have the model's kind of covariance, {k} components and {d} columns"
        );
        let mut targets = Targets::of(self, model, prior, stats)?;
        let mut report =
            Report { starved: std::mem::take(&mut targets.starved), ..Report::default() };
        if targets.evidence.iter().any(|&evidence| evidence > 0.0) {
            self.fit_covariances(model, stats, &mut targets, &mut report)
                .map_err(Error::in_update)?;
        }
        self.fit_weights(&mut targets, &mut report);
        let Targets { weights, means, covariances, .. } = targets;
        let next = Gmm::fitted(model.structure().clone(), weights, means, covariances);
        Ok((next.map_err(Error::in_update)?, report))
    }

    /// The model nearest to these parameters that obeys the floors and is structured like `model`.
    pub fn admit(
        &self,
        model: &Gmm,
        mut weights: Vec<f64>,
        means: Array2<f64>,
        mut covariances: Array2<f64>,
    ) -> Result<Gmm> {
        if self.parts.weights {
            self.floors.normalise_weights(&mut weights);
        }
        if self.parts.covariances {
            let floors = self.floors_at(model.structure(), &means);
            covariances = self.constrain(model, covariances, &weights, &floors)?.covariances;
        }
        Gmm::fitted(model.structure().clone(), weights, means, covariances)
    }

    fn fit_covariances(
        &mut self,
        model: &Gmm,
        stats: &Stats,
        targets: &mut Targets,
        report: &mut Report,
    ) -> Result<()> {
        let structure = model.structure();
        let layout = model.layout();
        let d = model.n_features();
        project(structure, targets);
        self.floors.fix_relative(layout, targets, model.means());
        let mut floors = self.floors_at(structure, &targets.means);
        if let Some(regulariser) = &self.regulariser {
            if regulariser.resolution.has_ties() {
                report.tied_columns = tied_columns(layout, targets, &floors);
            }
            let borrowed = shrink(regulariser, structure, stats, targets, &floors)?;
            let reported = |(_, share): &(usize, f64)| *share >= LEAST_REPORTED_SHARE;
            report.shrunk = borrowed.into_iter().enumerate().filter(reported).collect();
            if model.n_components() == 1 {
                let least = self.floors.of_columns(structure, d);
                let covariance = row(&targets.covariances, 0);
                regulariser.spare_own_spread(layout, covariance, &least, row_mut(&mut floors, 0));
            }
        }
        if let Some(ridge) = self.floors.ridge {
            for k in 0..model.n_components() {
                for variance in layout.variances_mut(row_mut(&mut targets.covariances, k), d) {
                    *variance += ridge;
                }
            }
        }
        let covariances = std::mem::take(&mut targets.covariances);
        let fitted = self.constrain(model, covariances, &targets.evidence, &floors)?;
        let is_floored = |&(k, raised): &(usize, usize)| raised > 0 && targets.evidence[k] > 0.0;
        report.floored = fitted.raised.into_iter().enumerate().filter(is_floored).collect();
        targets.covariances = fitted.covariances;
        Ok(())
    }

    /// The floors that hold in every direction: a row for each component, or one for all.
    fn floors_at(&self, structure: &Structure, means: &Array2<f64>) -> Array2<f64> {
        let columns = self.floors.of_columns(structure, means.ncols());
        let columns = ArrayView1::from(&columns).insert_axis(Axis(0));
        match &self.regulariser {
            Some(regulariser) if regulariser.resolution.has_ties() => {
                let mut floors = Array2::zeros(means.dim());
                floors.assign(&columns);
                regulariser.raise_floors(means, &mut floors);
                floors
            }
            _ => columns.to_owned(),
        }
    }

    /// The covariances of the model's structure that are nearest to `targets`, within the limits.
    fn constrain(
        &self,
        model: &Gmm,
        mut targets: Array2<f64>,
        counts: &[f64],
        floors: &Array2<f64>,
    ) -> Result<FittedCovariances> {
        let mut widened = vec![0; counts.len()];
        if model.layout() == Layout::Full {
            for (k, widened) in widened.iter_mut().enumerate() {
                *widened = self.floors.widen(row_mut(&mut targets, k), model.n_features());
            }
        }
        let has_ridge = self.floors.ridge.is_some();
        let step = CovarianceStep {
            structure: model.structure(),
            floor: floors.as_slice(),
            least_correlation: if has_ridge { 0.0 } else { LEAST_CORRELATION_EIGENVALUE },
            previous: Some(model.covariances()),
            frozen: &self.frozen,
        };
        let mut fitted = step.fit(targets, counts)?;
        for (raised, widened) in fitted.raised.iter_mut().zip(widened) {
            *raised += widened;
        }
        Ok(fitted)
    }

    /// Removes starved components if the rule says so, and floors and normalises the weights.
    fn fit_weights(&self, targets: &mut Targets, report: &mut Report) {
        let limits = self.starvation;
        let count = targets.weights.len();
        if limits.lift_weights && self.parts.weights {
            for &k in &report.starved {
                targets.weights[k] = targets.weights[k].max(limits.min_weight);
            }
        }
        if limits.remove {
            report.removed = report.starved.iter().copied().take(count - 1).collect();
        }
        if !report.removed.is_empty() {
            let is_kept = |k: &usize| report.removed.binary_search(k).is_err();
            let kept: Vec<usize> = (0..count).filter(is_kept).collect();
            targets.weights = kept.iter().map(|&k| targets.weights[k]).collect();
            targets.means = targets.means.select(Axis(0), &kept);
            targets.covariances = targets.covariances.select(Axis(0), &kept);
        }
        if !report.removed.is_empty() || (self.parts.weights && !limits.lift_weights) {
            self.floors.normalise_weights(&mut targets.weights);
        }
    }
}

/// Averages the targets where the structure does, since floors and shrinkage are for the averages.
fn project(structure: &Structure, targets: &mut Targets) {
    let d = targets.means.ncols();
    if structure.is_tied() {
        let total: f64 = targets.evidence.iter().sum();
        let mut pooled = vec![0.0; targets.covariances.ncols()];
        for (k, evidence) in targets.evidence.iter().enumerate() {
            add_scaled(&mut pooled, evidence / total, row(&targets.covariances, k));
        }
        targets.covariances.assign(&ArrayView1::from(&pooled));
    }
    for k in 0..targets.evidence.len() {
        structure.project(row_mut(&mut targets.covariances, k), d);
    }
}

/// The mean, over rows, of Σ (1 − variance / floor) for the columns that are under their floors.
fn tied_columns(layout: Layout, targets: &Targets, floors: &Array2<f64>) -> f64 {
    let total: f64 = targets.evidence.iter().sum();
    let mut columns = 0.0;
    for (k, evidence) in targets.evidence.iter().enumerate() {
        let variances = layout.variances(row(&targets.covariances, k), floors.ncols());
        let shortfall = |(variance, floor): (f64, &f64)| (1.0 - variance / floor).max(0.0);
        columns += evidence / total * variances.zip(row(floors, k)).map(shortfall).sum::<f64>();
    }
    columns
}

/// Shrinks the targets, and returns the share of each that is borrowed.
fn shrink(
    regulariser: &Regulariser,
    structure: &Structure,
    stats: &Stats,
    targets: &mut Targets,
    floors: &Array2<f64>,
) -> Result<Vec<f64>> {
    let layout = structure.layout();
    let total: f64 = stats.occupancy().iter().sum();
    let d = targets.means.ncols();
    let sharing = if structure.is_tied() { Sharing::Equal } else { Sharing::Variable };
    let own_share = structure.covariance_parameters(sharing, d) as f64 / (d * (d + 1) / 2) as f64;
    let rows_of = |evidence: &f64| regulariser.rows * (evidence / total);
    let rows: Vec<f64> = targets.evidence.iter().map(rows_of).collect();
    if !structure.is_tied() {
        return Samples {
            layout,
            own_share,
            covariances: &mut targets.covariances,
            rows: &rows,
            floors,
        }
        .shrink();
    }
    // Each mean but the first costs the pooled covariance another row.
    let pooled_rows = rows.iter().map(|rows| (rows - 1.0).max(0.0)).sum::<f64>() + 1.0;
    let mut pooled = targets.covariances.select(Axis(0), &[0]);
    let borrowed =
        Samples { layout, own_share, covariances: &mut pooled, rows: &[pooled_rows], floors }
            .shrink()?;
    targets.covariances.assign(&pooled);
    Ok(vec![borrowed[0]; rows.len()])
}
