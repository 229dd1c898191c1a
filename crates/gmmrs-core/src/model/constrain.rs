//! Putting a model under a structure, and checking that given covariances are under theirs.

use ndarray::Array2;

use super::{Component, CovarianceStep, Gmm, Structure, TOLERANCE, check_size};
use crate::linalg::{row, stack};
use crate::{Error, Layout, Result, ensure};

impl Gmm {
    /// The nearest model of another structure, with the same weights and means.
    pub fn with_structure(&self, structure: &Structure) -> Result<Self> {
        if structure == self.structure() {
            return Ok(self.clone());
        }
        let layout = structure.layout();
        let d = self.n_features();
        check_size(layout, self.n_components(), d)?;
        let mut components = self.components();
        if layout != self.layout() {
            for Component { covariance, .. } in &mut components {
                let variances: Vec<f64> = self.layout().variances(covariance, d).collect();
                *covariance = layout.uncorrelated(&variances);
            }
        }
        Self::constrained(structure.clone(), components)
    }

    /// Builds a model from the covariances of the structure that are nearest to the components'.
    pub fn constrained(structure: Structure, components: Vec<Component>) -> Result<Self> {
        let d = components[0].mean.len();
        structure.check_width(d)?;
        let weights: Vec<f64> = components.iter().map(|component| component.weight).collect();
        let means = stack(components.iter().map(|component| &component.mean), d);
        let targets = components.iter().map(|component| &component.covariance);
        let targets = stack(targets, structure.layout().size(d));
        let fitted = CovarianceStep::onto(&structure).fit(targets, &weights)?;
        Self::fitted(structure, weights, means, fitted.covariances)
    }

    /// Refuses covariances that do not share what their structure says.
    pub(super) fn check_sharing(&self) -> Result<()> {
        let structure = self.structure();
        let given = self.covariances();
        if structure.is_tied() {
            for k in 1..self.n_components() {
                ensure!(
                    row(given, k) == row(given, 0),
                    "tied covariances must be equal, but 0 and {k} differ"
                );
            }
        } else if let Structure::Shared(geometry) = structure {
            // Covariances of the structure are those that the step leaves where they are.
            let step = CovarianceStep { previous: Some(given), ..CovarianceStep::onto(structure) };
            let nearest = step.fit(given.clone(), &vec![1.0; self.n_components()])?.covariances;
            if let Some(k) = (0..self.n_components()).find(|&k| !self.is_near(k, &nearest)) {
                return Err(Error::Invalid(format!(
                    "{} covariances must have the same {}, but that of component {k} differs",
                    geometry.code(),
                    geometry.shared_parts().join(" and ")
                )));
            }
        }
        Ok(())
    }

    fn is_near(&self, k: usize, others: &Array2<f64>) -> bool {
        let d = self.n_features();
        let own = self.covariance(k);
        let deviations: Vec<f64> = self.layout().variances(own, d).map(f64::sqrt).collect();
        let scale = |i: usize| match self.layout() {
            Layout::Diagonal => own[i],
            Layout::Full => deviations[i / d] * deviations[i % d],
        };
        let other = row(others, k);
        (0..own.len()).all(|i| (own[i] - other[i]).abs() <= TOLERANCE * scale(i))
    }
}
