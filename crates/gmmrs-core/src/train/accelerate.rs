//! Taking longer steps than EM does. The loop keeps a step only if the likelihood does not fall.
//!
//! Anderson's method jumps to the fixed point that the last few updates point at, which is best
//! near an optimum with few slow directions. Elsewhere it heads for saddles, so momentum serves
//! whenever those updates do not explain the present one.

use std::collections::VecDeque;

use crate::estimate::UpdateRule;
use crate::linalg::{add_scaled, difference, row, stack, sum};
use crate::model::Component;
use crate::{Gmm, Result, parallel, unless_invalid};

/// Earlier updates that Anderson's method combines.
const DEPTH: usize = 3;
/// The share of the present update's squared length that they may leave unexplained.
const UNEXPLAINED: f64 = 0.02;
/// Larger models have too many slow directions for that ever to hold.
const MOST_ANDERSON_PARAMETERS: usize = 2000;
/// How much momentum lengthens each update. From 4/3 on, it makes the fast directions unstable.
const STRETCH: f64 = 1.3;

/// One EM update, as vectors of all weights, means and covariances.
struct Update {
    target: Vec<f64>,
    step: Vec<f64>,
}

#[derive(Default)]
pub struct Accelerator {
    /// The latest is first.
    updates: VecDeque<Update>,
    /// Proposals since the last one that failed.
    streak: usize,
}

impl Accelerator {
    /// A model to try in place of `next`, the plain update of `model`.
    pub fn propose(&mut self, model: &Gmm, next: &Gmm, rule: &UpdateRule) -> Result<Option<Gmm>> {
        if model.n_components() != next.n_components() {
            self.updates.clear();
            return Ok(None);
        }
        let target = flatten(next);
        let small = target.len() <= MOST_ANDERSON_PARAMETERS;
        self.updates.truncate(if small { DEPTH } else { 1 });
        self.updates.push_front(Update { step: difference(&target, &flatten(model)), target });
        if self.updates.len() < 2 {
            return Ok(None);
        }
        self.streak += 1;
        let anderson = (small && self.streak > 1).then(|| self.anderson(&metric(next))).flatten();
        advance(next, &anderson.unwrap_or_else(|| self.momentum()), rule)
    }

    pub fn reject(&mut self) {
        self.streak = 0;
    }

    /// Nesterov's step, from the plain update.
    fn momentum(&self) -> Vec<f64> {
        let (now, before) = (&self.updates[0], &self.updates[1]);
        let (inertia, extra) = (self.streak as f64 / (self.streak as f64 + 2.0), STRETCH - 1.0);
        let leap = |i: usize| {
            let moved = now.target[i] - before.target[i] + extra * (now.step[i] - before.step[i]);
            extra * now.step[i] + inertia * moved
        };
        (0..now.step.len()).map(leap).collect()
    }

    /// The way from the plain update to the combination of updates whose steps cancel best.
    fn anderson(&self, metric: &[f64]) -> Option<Vec<f64>> {
        let dot = |u: &[f64], v: &[f64]| sum(metric.len(), |i| metric[i] * u[i] * v[i]);
        let now = &self.updates[0];
        let (mut left, mut leap) = (now.step.clone(), vec![0.0; metric.len()]);
        // Least squares by Gram-Schmidt, with each change of step carrying its change of target.
        let mut basis: Vec<Update> = Vec::new();
        for earlier in self.updates.iter().skip(1) {
            let mut step = difference(&now.step, &earlier.step);
            let mut target = difference(&now.target, &earlier.target);
            let length = dot(&step, &step);
            for other in &basis {
                let along = dot(&step, &other.step) / dot(&other.step, &other.step);
                add_scaled(&mut step, -along, &other.step);
                add_scaled(&mut target, -along, &other.target);
            }
            if dot(&step, &step) > 1e-6 * length {
                let along = dot(&left, &step) / dot(&step, &step);
                add_scaled(&mut left, -along, &step);
                add_scaled(&mut leap, -along, &target);
                basis.push(Update { target, step });
            }
        }
        let explained = dot(&left, &left) < UNEXPLAINED * dot(&now.step, &now.step);
        (explained && dot(&leap, &now.step) > 0.0).then_some(leap)
    }
}

/// Each component's weight, mean and covariance in turn.
fn flatten(model: &Gmm) -> Vec<f64> {
    let mut values = Vec::new();
    for (k, &weight) in model.weights().iter().enumerate() {
        values.push(weight);
        values.extend_from_slice(model.mean(k));
        values.extend_from_slice(model.covariance(k));
    }
    values
}

/// The diagonal of the Fisher information, which makes lengths independent of the columns' units.
fn metric(model: &Gmm) -> Vec<f64> {
    let (layout, mut values) = (model.layout(), Vec::new());
    for (k, &weight) in model.weights().iter().enumerate() {
        let variances = layout.variances(model.covariance(k), model.n_features());
        let precisions: Vec<f64> = variances.map(f64::recip).collect();
        let mut products = vec![0.0; model.covariance(k).len()];
        layout.add_outer(&mut products, 0.5 * weight, &precisions, &precisions);
        values.push(weight.recip());
        values.extend(precisions.iter().map(|precision| weight * precision));
        values.extend(products);
    }
    values
}

/// `model + leap`, except for weights and covariances that this would more than halve.
fn advance(model: &Gmm, leap: &[f64], rule: &UpdateRule) -> Result<Option<Gmm>> {
    let (layout, (count, d)) = (model.layout(), model.means().dim());
    let moved = |k: usize| {
        let leap = &leap[k * leap.len() / count..][..leap.len() / count];
        let Component { weight, mut mean, mut covariance } = model.component(k);
        add_scaled(&mut mean, 1.0, &leap[1..=d]);
        let mut twice_as_far = covariance.clone();
        add_scaled(&mut twice_as_far, 2.0, &leap[d + 1..]);
        if rule.parts.covariances && layout.cholesky(&twice_as_far, d).is_some() {
            add_scaled(&mut covariance, 1.0, &leap[d + 1..]);
        }
        Ok(Component { weight: (weight + leap[0]).max(0.5 * weight), mean, covariance })
    };
    let mut components = parallel::map(count, count * layout.factor_cycles(d), moved)?;
    if rule.parts.weights {
        let mut weights: Vec<f64> = components.iter().map(|component| component.weight).collect();
        rule.floors.normalise_weights(&mut weights);
        components
            .iter_mut()
            .zip(weights)
            .for_each(|(component, weight)| component.weight = weight);
    }
    if rule.parts.covariances {
        // Below a floor, a leap could reach a likelihood that the next update cannot keep.
        let targets = stack(components.iter().map(|c| &c.covariance), layout.size(d));
        let Some(fitted) = unless_invalid(rule.floors.fit(model, targets, model.weights()))? else {
            return Ok(None);
        };
        for (k, component) in components.iter_mut().enumerate() {
            component.covariance.copy_from_slice(row(&fitted.covariances, k));
        }
    }
    unless_invalid(Gmm::from_components(model.structure().clone(), &components))
}
