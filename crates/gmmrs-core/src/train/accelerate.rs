//! Taking longer steps than EM does. The loop keeps a step only if the likelihood does not fall.
//!
//! Anderson's method jumps to the fixed point that the last few updates point at, which is best
//! near an optimum with few slow directions. Elsewhere it heads for saddles, so momentum serves
//! whenever those updates do not explain the present one.

use std::collections::VecDeque;

use crate::estimate::UpdateRule;
use crate::linalg::{add_scaled, difference, sum};
use crate::{Gmm, Layout, Result, ensure, parallel, unless_invalid};

/// Earlier updates that Anderson's method combines.
const DEPTH: usize = 3;
/// The share of the present update's squared length that they may leave unexplained.
const UNEXPLAINED: f64 = 0.02;
/// An earlier update is left out if the others explain all but this share of its squared length.
const DEPENDENT: f64 = 1e-6;
/// Larger models have too many slow directions for that ever to hold.
const MOST_ANDERSON_PARAMETERS: usize = 2000;
/// How much momentum lengthens each update. From 4/3 on, it makes the fast directions unstable.
const STRETCH: f64 = 1.3;

/// One EM update, as vectors of all weights, then all means, then all covariances.
#[derive(Clone)]
struct Update {
    target: Vec<f64>,
    step: Vec<f64>,
}

#[derive(Clone, Default)]
pub struct Accelerator {
    /// The latest is first.
    updates: VecDeque<Update>,
    /// Proposals since the last one that failed.
    streak: usize,
}

impl Accelerator {
    /// A model to try in place of `next`, the plain update of `model`.
    pub(super) fn propose(
        &mut self,
        model: &Gmm,
        next: &Gmm,
        rule: &UpdateRule,
    ) -> Result<Option<Gmm>> {
        let target = flatten(next);
        let is_small = target.len() <= MOST_ANDERSON_PARAMETERS;
        let step = difference(&target, &flatten(model));
        self.updates.truncate(if is_small { DEPTH } else { 1 });
        self.updates.push_front(Update { target, step });
        if self.updates.len() < 2 {
            return Ok(None);
        }
        self.streak += 1;
        let anderson =
            if is_small && self.streak > 1 { self.anderson(&metric(next)) } else { None };
        let leap = anderson.unwrap_or_else(|| self.momentum());
        unless_invalid(advance(next, &leap, rule))
    }

    pub(super) fn reject(&mut self) {
        self.streak = 0;
    }

    /// Its memory as numbers, with which a checkpoint goes on exactly as the fit would have.
    pub fn to_numbers(&self) -> Vec<f64> {
        let mut numbers = vec![self.streak as f64];
        for update in &self.updates {
            numbers.extend_from_slice(&update.target);
            numbers.extend_from_slice(&update.step);
        }
        numbers
    }

    /// The inverse of [`Self::to_numbers`], for a fit of this model.
    pub fn from_numbers(numbers: &[f64], model: &Gmm) -> Result<Self> {
        let Some((&streak, vectors)) = numbers.split_first() else { return Ok(Self::default()) };
        let length = flatten(model).len();
        ensure!(vectors.len().is_multiple_of(2 * length), "the saved steps do not fit the model");
        let update = |pair: &[f64]| Update {
            target: pair[..length].to_vec(),
            step: pair[length..].to_vec(),
        };
        Ok(Self {
            updates: vectors.chunks(2 * length).map(update).collect(),
            streak: streak as usize,
        })
    }

    /// Nesterov's step, from the plain update.
    fn momentum(&self) -> Vec<f64> {
        let now = &self.updates[0];
        let before = &self.updates[1];
        let inertia = self.streak as f64 / (self.streak as f64 + 2.0);
        let extra = STRETCH - 1.0;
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
        let mut left = now.step.clone();
        let mut leap = vec![0.0; metric.len()];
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
            if dot(&step, &step) > DEPENDENT * length {
                let along = dot(&left, &step) / dot(&step, &step);
                add_scaled(&mut left, -along, &step);
                add_scaled(&mut leap, -along, &target);
                basis.push(Update { target, step });
            }
        }
        let is_explained = dot(&left, &left) < UNEXPLAINED * dot(&now.step, &now.step);
        let is_onwards = dot(&leap, &now.step) > 0.0;
        (is_explained && is_onwards).then_some(leap)
    }
}

fn flatten(model: &Gmm) -> Vec<f64> {
    let means = model.means().as_slice().expect("standard layout");
    let covariances = model.covariances().as_slice().expect("standard layout");
    [model.weights(), means, covariances].concat()
}

/// The diagonal of the Fisher information, which makes lengths independent of the columns' units.
fn metric(model: &Gmm) -> Vec<f64> {
    let layout = model.layout();
    let (count, d) = model.means().dim();
    let of_weights: Vec<f64> = model.weights().iter().map(|weight| weight.recip()).collect();
    let mut of_means = Vec::with_capacity(count * d);
    let mut of_covariances = vec![0.0; count * layout.size(d)];
    for (k, products) in of_covariances.chunks_exact_mut(layout.size(d)).enumerate() {
        let weight = model.weights()[k];
        let precisions: Vec<f64> =
            layout.variances(model.covariance(k), d).map(f64::recip).collect();
        of_means.extend(precisions.iter().map(|precision| weight * precision));
        layout.add_outer(products, 0.5 * weight, &precisions, &precisions);
    }
    [of_weights, of_means, of_covariances].concat()
}

/// `model + leap`, except for weights and covariances that this would more than halve.
fn advance(model: &Gmm, leap: &[f64], rule: &UpdateRule) -> Result<Gmm> {
    let layout = model.layout();
    let (count, d) = model.means().dim();
    let (weight_leaps, rest) = leap.split_at(count);
    let (mean_leaps, covariance_leaps) = rest.split_at(count * d);

    let moved = |(weight, leap): (&f64, &f64)| (weight + leap).max(0.5 * weight);
    let weights = model.weights().iter().zip(weight_leaps).map(moved).collect();
    let mut means = model.means().clone();
    add_scaled(means.as_slice_mut().expect("standard layout"), 1.0, mean_leaps);
    let mut covariances = model.covariances().clone();
    let each =
        covariances.as_slice_mut().expect("standard layout").chunks_exact_mut(layout.size(d));
    parallel::for_each(
        each.zip(covariance_leaps.chunks_exact(layout.size(d))),
        count * layout.factor_cycles(d) / 2,
        Vec::new,
        |twice_as_far, (covariance, leap)| {
            twice_as_far.clear();
            twice_as_far
                .extend(covariance.iter().zip(leap).map(|(entry, leap)| entry + 2.0 * leap));
            let is_safe = match layout {
                Layout::Diagonal => twice_as_far.iter().all(|&variance| variance > 0.0),
                Layout::Full => layout.cholesky(twice_as_far, d).is_some(),
            };
            if is_safe {
                add_scaled(covariance, 1.0, leap);
            }
            Ok(())
        },
    )?;
    // Below a floor, a leap could reach a likelihood that the next update cannot keep.
    rule.admit(model, weights, means, covariances)
}
