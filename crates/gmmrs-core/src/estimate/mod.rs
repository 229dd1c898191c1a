//! The M-step. Maximum likelihood, MAP, and Kaldi's and SPTK's rules are settings of this one update.

mod floors;
mod prior;

pub use floors::Floors;
use prior::Taus;
pub use prior::{Prior, Strength};

use crate::linalg::{add_scaled, difference, row, row_mut, stack};
use crate::model::{Component, CovarianceStep, FittedCovariances};
use crate::{Error, Gmm, Result, Stats, Structure, ensure, parallel};

/// Which parameters an update changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub weights: bool,
    pub means: bool,
    pub covariances: bool,
}

impl Default for Parts {
    fn default() -> Self {
        Self { weights: true, means: true, covariances: true }
    }
}

impl Parts {
    /// Reads letters out of "w", "m" and "v".
    pub fn parse(letters: &str) -> Result<Self> {
        ensure!(
            letters.chars().all(|letter| "wmv".contains(letter)),
            "update takes the letters w (weights), m (means) and v (variances), not '{letters}'"
        );
        let has = |letter| letters.contains(letter);
        Ok(Self { weights: has('w'), means: has('m'), covariances: has('v') })
    }
}

/// What counts as too little data. A starved component keeps its mean and covariance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Starvation {
    /// A component needs more than this occupancy,
    pub min_occupancy: f64,
    /// and more than this share of the total.
    pub min_weight: f64,
    /// Deletes starved components, short of the last one.
    pub remove: bool,
    /// Lifts a starved weight to `min_weight` and leaves the sum above 1, as Kaldi does.
    pub lift_weights: bool,
}

#[derive(Clone, Default)]
pub struct UpdateRule {
    pub parts: Parts,
    pub prior: Option<Prior>,
    pub floors: Floors,
    pub starvation: Starvation,
}

/// What an update had to repair. Components are numbered as in the model before it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub starved: Vec<usize>,
    pub removed: Vec<usize>,
    /// Each component that met a floor, and in how many variances or eigenvalues.
    pub floored: Vec<(usize, usize)>,
}

/// A component before the floors.
struct Estimate {
    component: Component,
    /// The rows behind its covariance, the prior's included; zero if it was not estimated.
    evidence: f64,
    starved: bool,
}

impl UpdateRule {
    /// The next model, of the same structure, from the statistics of some rows.
    pub fn apply(&self, model: &Gmm, stats: &Stats) -> Result<(Gmm, Report)> {
        self.clone().settle_and_apply(model, stats)
    }

    /// Like [`Self::apply`], but keeps the relative floor that it finds for all later steps.
    pub fn settle_and_apply(&mut self, model: &Gmm, stats: &Stats) -> Result<(Gmm, Report)> {
        let (layout, (k, d)) = (model.layout(), model.means().dim());
        stats.check_shape(layout, (k, d))?;
        self.floors.check(k, d)?;
        let prior = self.prior.as_ref().and_then(|prior| prior.model.as_ref()).unwrap_or(model);
        ensure!(
            (prior.layout(), prior.means().dim()) == (layout, (k, d)),
            "the prior must have the model's kind of covariance, {k} components and {d} columns"
        );
        let total = stats.occupancy().iter().sum();
        let cycles = k * (300 + 8 * layout.size(d));
        let mut estimates =
            parallel::map(k, cycles, |i| Ok(self.estimate(model, prior, stats, i, total)))?;
        let starved = (0..k).filter(|&i| estimates[i].starved).collect();
        let floored = self.constrain_covariances(model, &mut estimates)?;

        let mut report = Report { starved, floored, removed: Vec::new() };
        let components = self.settle_weights(estimates, &mut report);
        let next =
            Gmm::from_components(model.structure().clone(), &components).map_err(|error| {
                match error {
                    Error::External(_) => error,
                    _ => Error::Collapsed(Box::new(error)),
                }
            })?;
        Ok((next, report))
    }

    /// The formulas of [`Prior`] for component `k`.
    fn estimate(&self, model: &Gmm, prior: &Gmm, stats: &Stats, k: usize, total: f64) -> Estimate {
        let (layout, d, count) = (model.layout(), model.n_features(), stats.occupancy()[k]);
        let share = if total > 0.0 { count / total } else { 1.0 / model.n_components() as f64 };
        let taus = self
            .prior
            .as_ref()
            .map_or(Taus::default(), |own| own.taus(prior.weights()[k], count, total));
        let enough = count > self.starvation.min_occupancy && share > self.starvation.min_weight;
        let starved = !enough && taus.mean == 0.0;
        let mut next = model.component(k);
        if self.parts.weights {
            next.weight =
                (1.0 - taus.weight_share) * share + taus.weight_share * prior.weights()[k];
        }
        if self.parts.means && !starved {
            let centre = if count > 0.0 { row(stats.centres(), k) } else { prior.mean(k) };
            let (sums, towards) = (row(stats.first(), k), prior.mean(k));
            for j in 0..d {
                next.mean[j] = centre[j]
                    + (sums[j] + taus.mean * (towards[j] - centre[j])) / (count + taus.mean);
            }
        }
        let evidence = if self.parts.covariances && !starved { count + taus.variance } else { 0.0 };
        if evidence > 0.0 {
            let mut scatter = stats.moments_about(k, &next.mean).1;
            let gross = layout.variances(row(stats.second(), k), d);
            for ((spread, gross), mean) in
                layout.variances_mut(&mut scatter, d).zip(gross).zip(&next.mean)
            {
                // Identical rows leave only rounding error, which must not pass for a variance.
                if *spread <= 1e-13 * gross + count * (f64::EPSILON * mean).powi(2) {
                    *spread = 0.0;
                }
            }
            if self.prior.is_some() {
                let shift = difference(prior.mean(k), &next.mean);
                add_scaled(&mut scatter, taus.variance, prior.covariance(k));
                layout.add_outer(&mut scatter, taus.shift, &shift, &shift);
            }
            scatter.iter_mut().for_each(|value| *value /= evidence);
            next.covariance = scatter;
        }
        Estimate { component: next, evidence, starved }
    }

    /// Imposes the structure and the floors on the covariances that were estimated.
    fn constrain_covariances(
        &mut self,
        model: &Gmm,
        estimates: &mut [Estimate],
    ) -> Result<Vec<(usize, usize)>> {
        let (structure, layout, d) = (model.structure(), model.layout(), model.n_features());
        let counts: Vec<f64> = estimates.iter().map(|estimate| estimate.evidence).collect();
        let mut targets = stack(estimates.iter().map(|e| &e.component.covariance), layout.size(d));
        // The limits are for what the structure makes of the targets, where that is an average.
        if structure.is_tied() || !matches!(structure, Structure::Shared(_)) {
            targets = CovarianceStep::onto(structure).fit(targets, &counts)?.covariances;
        }
        for (k, estimate) in estimates.iter_mut().enumerate() {
            estimate.component.covariance.copy_from_slice(row(&targets, k));
            for variance in layout.variances_mut(row_mut(&mut targets, k), d) {
                *variance += self.floors.ridge.unwrap_or(0.0);
            }
        }
        let fresh = || (0..counts.len()).filter(|&k| counts[k] > 0.0);
        self.floors.settle(layout, fresh().map(|k| (&estimates[k].component, model.mean(k))));
        let FittedCovariances { covariances, raised } = self.floors.fit(model, targets, &counts)?;
        for (k, estimate) in estimates.iter_mut().enumerate() {
            estimate.component.covariance.copy_from_slice(row(&covariances, k));
        }
        Ok(fresh().map(|k| (k, raised[k])).filter(|&(_, raised)| raised > 0).collect())
    }

    /// Removes starved components if the rule says so, and floors and normalises the weights.
    fn settle_weights(&self, estimates: Vec<Estimate>, report: &mut Report) -> Vec<Component> {
        let Starvation { remove, lift_weights, min_weight, .. } = self.starvation;
        let most_removed = if remove { estimates.len() - 1 } else { 0 };
        let mut components = Vec::with_capacity(estimates.len());
        for (k, Estimate { mut component, starved, .. }) in estimates.into_iter().enumerate() {
            if starved && report.removed.len() < most_removed {
                report.removed.push(k);
                continue;
            }
            if starved && lift_weights && self.parts.weights {
                component.weight = component.weight.max(min_weight);
            }
            components.push(component);
        }
        if !report.removed.is_empty() || (self.parts.weights && !lift_weights) {
            let mut weights: Vec<f64> =
                components.iter().map(|component| component.weight).collect();
            self.floors.normalise_weights(&mut weights);
            components
                .iter_mut()
                .zip(weights)
                .for_each(|(component, weight)| component.weight = weight);
        }
        components
    }
}
