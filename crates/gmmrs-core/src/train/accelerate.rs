//! Taking longer steps than EM does, along the path that EM is following.

use crate::Gmm;
use crate::estimate::UpdateRule;
use crate::linalg::{add_scaled, difference};
use crate::model::Component;

#[derive(Default)]
pub struct Accelerator {
    previous: Option<Gmm>,
    streak: usize,
}

impl Accelerator {
    /// A model to try in place of `next`, the plain update of `model`.
    pub fn propose(&mut self, _model: &Gmm, next: &Gmm, rule: &UpdateRule) -> Option<Gmm> {
        let previous = self.previous.replace(next.clone());
        let previous =
            previous.filter(|previous| previous.n_components() == next.n_components())?;
        self.streak += 1;
        let momentum = self.streak as f64 / (self.streak as f64 + 2.0);
        extrapolate(&previous, next, momentum, rule)
    }

    pub fn reject(&mut self) {
        self.streak = 0;
    }
}

/// `to + step × (to − from)`, except for weights and covariances that this would more than halve.
fn extrapolate(from: &Gmm, to: &Gmm, step: f64, rule: &UpdateRule) -> Option<Gmm> {
    let (layout, d) = (to.layout(), to.n_features());
    let mut components = to.components();
    for (k, Component { weight, mean, covariance }) in components.iter_mut().enumerate() {
        *weight = (*weight + step * (*weight - from.weights()[k])).max(0.5 * *weight);
        add_scaled(mean, step, &difference(to.mean(k), from.mean(k)));
        let change = difference(to.covariance(k), from.covariance(k));
        let mut twice_as_far = covariance.clone();
        add_scaled(&mut twice_as_far, 2.0 * step, &change);
        if layout.cholesky(&twice_as_far, d).is_some() {
            add_scaled(covariance, step, &change);
        }
    }
    if rule.parts.weights {
        let mut weights: Vec<f64> = components.iter().map(|component| component.weight).collect();
        rule.floors.normalise_weights(&mut weights);
        components
            .iter_mut()
            .zip(weights)
            .for_each(|(component, weight)| component.weight = weight);
    }
    Gmm::from_components(to.structure().clone(), &components).ok()
}
