//! The mixture model: checked once when it is built, and never changed.

mod condition;
mod constrain;
mod covariance;
mod geometry;
mod impute;
mod merge;
mod patterns;
mod sample;
mod score;
mod selection;
mod split;
mod structure;

use std::sync::Arc;

use ndarray::{Array2, s};
use once_cell::race::OnceBox;

pub use condition::Regression;
pub use covariance::{CovarianceStep, FittedCovariances, raise_to};
pub use geometry::{Geometry, Sharing};
pub use impute::Filling;
pub(crate) use patterns::{Part, unless_holes};
pub use selection::{Selection, SelectionScorer};
pub use structure::Structure;

use crate::kernel::Gaussians;
use crate::linalg::{self, first_where, row, row_mut};
use crate::{Error, Layout, Result, ensure};

/// Limits far beyond any model in use, within which no product of sizes overflows.
pub const MAX_COMPONENTS: usize = 1 << 20;
pub const MAX_FEATURES: usize = 1 << 16;
/// Covariance entries in one model: 1 GiB of float64, of which training holds several copies.
pub const MAX_ENTRIES: usize = 1 << 27;

/// The parameters, their factors, and the kernels' tables in both precisions.
const COPIES_IN_USE: usize = 5;

/// How far a given covariance may be from symmetric or from its structure, as a correlation.
/// It admits matrices that were computed in float32.
const TOLERANCE: f64 = 1e-4;

/// A Gaussian mixture of K components in D dimensions. Clones share their parameters.
#[derive(Clone)]
pub struct Gmm(Arc<Parameters>);

struct Parameters {
    structure: Structure,
    weights: Vec<f64>,
    /// (K, layout size)
    covariances: Array2<f64>,
    gaussians: Gaussians,
    /// Cholesky factors of the covariances, which only sampling and splitting need.
    roots: OnceBox<Array2<f64>>,
    for_holes: OnceBox<Gmm>,
}

/// One weighted Gaussian, for code that assembles a model piece by piece.
#[derive(Clone, Debug)]
pub struct Component {
    pub weight: f64,
    pub mean: Vec<f64>,
    pub covariance: Vec<f64>,
}

/// Refuses a model that is empty, past the limits or too large for memory, before it is built.
pub fn check_size(layout: Layout, k: usize, d: usize) -> Result<()> {
    ensure!(
        (1..=MAX_COMPONENTS).contains(&k),
        "a model has 1 to {MAX_COMPONENTS} components, not {k}"
    );
    ensure!((1..=MAX_FEATURES).contains(&d), "a model has 1 to {MAX_FEATURES} columns, not {d}");
    ensure!(
        k * layout.size(d) <= MAX_ENTRIES,
        "{k} covariances of {} entries pass the limit of {MAX_ENTRIES} entries in a model",
        layout.size(d)
    );
    crate::memory::check_room_for(COPIES_IN_USE, layout, k, d)
}

impl Gmm {
    /// Builds a model from weights (K), means (K, D) and covariances (K, layout size).
    ///
    /// Weights may be zero and need not sum to 1, as in Kaldi's and SPTK's files.
    pub fn new(
        structure: Structure,
        weights: Vec<f64>,
        means: Array2<f64>,
        covariances: Array2<f64>,
    ) -> Result<Self> {
        let model = Self::fitted(structure, weights, means, covariances)?;
        model.check_sharing()?;
        Ok(model)
    }

    /// Like [`Self::new`], for covariances that come from the [`CovarianceStep`] or from a model of
    /// this structure. Checking what they share would cost as much as the step, and where columns
    /// differ greatly in scale, rounding hides it.
    pub fn fitted(
        structure: Structure,
        weights: Vec<f64>,
        means: Array2<f64>,
        covariances: Array2<f64>,
    ) -> Result<Self> {
        let layout = structure.layout();
        let (k, d) = means.dim();
        check_size(layout, k, d)?;
        structure.check_width(d)?;
        ensure!(weights.len() == k, "there are {} weights for {k} means", weights.len());
        ensure!(
            covariances.dim() == (k, layout.size(d)),
            "{k} means of {d} columns need {k} covariances of {} entries, not {} of {}",
            layout.size(d),
            covariances.nrows(),
            covariances.ncols()
        );
        let means = contiguous(means);
        let mut covariances = contiguous(covariances);
        check_values(layout, &weights, &means, &covariances)?;
        impose(&structure, &mut covariances, d)?;
        ensure!(weights.iter().any(|&w| w > 0.0), "every weight is zero");
        let gaussians = Gaussians::new(layout, &weights, means, &covariances)?;
        Ok(Self(Arc::new(Parameters {
            structure,
            weights,
            covariances,
            gaussians,
            roots: OnceBox::new(),
            for_holes: OnceBox::new(),
        })))
    }

    /// [`Self::fitted`], from components.
    pub(crate) fn from_components(structure: Structure, components: &[Component]) -> Result<Self> {
        let d = components.first().map_or(1, |component| component.mean.len());
        let weights = components.iter().map(|component| component.weight).collect();
        let means = linalg::stack(components.iter().map(|component| &component.mean), d);
        let covariances = components.iter().map(|component| &component.covariance);
        let covariances = linalg::stack(covariances, structure.layout().size(d));
        Self::fitted(structure, weights, means, covariances)
    }

    /// For a job that makes another model, or statistics, of about this one's size.
    pub fn check_room(&self) -> Result<()> {
        check_size(self.layout(), self.n_components(), self.n_features())
    }

    pub fn component(&self, k: usize) -> Component {
        Component {
            weight: self.weights()[k],
            mean: self.mean(k).to_vec(),
            covariance: self.covariance(k).to_vec(),
        }
    }

    pub fn components(&self) -> Vec<Component> {
        (0..self.n_components()).map(|k| self.component(k)).collect()
    }

    pub fn structure(&self) -> &Structure {
        &self.0.structure
    }

    pub fn layout(&self) -> Layout {
        self.gaussians().layout
    }

    pub fn n_components(&self) -> usize {
        self.0.weights.len()
    }

    pub fn n_features(&self) -> usize {
        self.gaussians().features()
    }

    pub fn n_parameters(&self) -> usize {
        self.structure().parameters(self.n_components(), self.n_features())
    }

    pub fn weights(&self) -> &[f64] {
        &self.0.weights
    }

    pub fn means(&self) -> &Array2<f64> {
        &self.gaussians().means
    }

    pub fn covariances(&self) -> &Array2<f64> {
        &self.0.covariances
    }

    pub fn mean(&self, k: usize) -> &[f64] {
        row(self.means(), k)
    }

    pub fn covariance(&self, k: usize) -> &[f64] {
        row(self.covariances(), k)
    }

    /// The model as the kernels see it.
    pub fn gaussians(&self) -> &Gaussians {
        &self.0.gaussians
    }

    /// The same model, with the kernels that take NaN for a missing cell in place of the others.
    fn for_holes(&self) -> &Self {
        self.0.for_holes.get_or_init(|| {
            Box::new(Self(Arc::new(Parameters {
                structure: self.structure().clone(),
                weights: self.weights().to_vec(),
                covariances: self.covariances().clone(),
                gaussians: self.gaussians().for_holes(self.weights(), self.covariances()),
                roots: OnceBox::new(),
                for_holes: OnceBox::new(),
            })))
        })
    }

    /// The lower triangular L with L Lᵀ = covariance `k`, stored by column.
    fn root(&self, k: usize) -> &[f64] {
        let layout = self.layout();
        let d = self.n_features();
        let root = |k| {
            let lower = layout.cholesky(self.covariance(k), d).expect("factorised when built");
            (0..d).flat_map(|j| lower[j..].iter().step_by(d).copied()).collect::<Vec<_>>()
        };
        let all = || Box::new(linalg::stack((0..self.n_components()).map(root), layout.size(d)));
        row(self.0.roots.get_or_init(all), k)
    }
}

pub(crate) fn contiguous(array: Array2<f64>) -> Array2<f64> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() }
}

/// Says which component has a weight, mean or variance that is out of range.
fn check_values(
    layout: Layout,
    weights: &[f64],
    means: &Array2<f64>,
    covariances: &Array2<f64>,
) -> Result<()> {
    for (k, weight) in weights.iter().enumerate() {
        ensure!(
            (0.0..f64::INFINITY).contains(weight),
            "component {k} has weight {weight}; weights must be finite and not negative"
        );
    }
    if let Some((k, j)) = first_where(means.view(), |mean| !mean.is_finite()) {
        let mean = means[[k, j]];
        return Err(Error::Invalid(format!(
            "component {k} has mean {mean} in column {j}; means must be finite"
        )));
    }
    let variances = covariances.slice(s![.., ..;layout.diagonal_step(means.ncols())]);
    let is_faulty = |variance: f64| !((variance > 0.0) & variance.is_finite());
    if let Some((k, j)) = first_where(variances, is_faulty) {
        let variance = variances[[k, j]];
        return Err(Error::Invalid(format!(
            "component {k} has variance {variance} in column {j}; variances must be positive and finite"
        )));
    }
    Ok(())
}

/// Makes each covariance exactly symmetric and structured, or says why it is too far from that.
fn impose(structure: &Structure, covariances: &mut Array2<f64>, d: usize) -> Result<()> {
    let mut given = Vec::new();
    let mut deviations = Vec::new();
    for k in 0..covariances.nrows() {
        let covariance = row_mut(covariances, k);
        ensure!(
            !structure.is_spherical() || covariance.iter().all(|&v| v == covariance[0]),
            "component {k} has unequal variances, so it is not spherical"
        );
        if structure.layout() == Layout::Diagonal {
            continue;
        }
        given.clear();
        given.extend_from_slice(covariance);
        deviations.clear();
        deviations.extend(Layout::Full.variances(covariance, d).map(f64::sqrt));
        structure.project(covariance, d);
        for i in 0..d {
            for j in 0..i {
                let lower = given[i * d + j];
                let upper = given[j * d + i];
                let kept = covariance[i * d + j];
                let allowed = TOLERANCE * deviations[i] * deviations[j];
                ensure!(
                    (lower - upper).abs() <= allowed,
                    "component {k} has {lower} at ({i}, {j}) of its covariance and {upper} at \
                     ({j}, {i}); it must be finite and symmetric"
                );
                ensure!(
                    (lower - kept).abs() <= allowed,
                    "component {k} has {lower} at ({i}, {j}) of its covariance, outside the blocks"
                );
                covariance[j * d + i] = kept;
            }
        }
    }
    Ok(())
}
