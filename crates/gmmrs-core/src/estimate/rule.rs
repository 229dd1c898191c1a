//! The settings of an update, and its account of what it did.

use super::{Floors, Prior, Regulariser};
use crate::{Result, ensure};

#[derive(Clone, Default)]
pub struct UpdateRule {
    pub parts: Parts,
    pub prior: Option<Prior>,
    pub floors: Floors,
    pub starvation: Starvation,
    /// Components that keep their mean and covariance.
    pub frozen: Vec<usize>,
    /// A fit supplies this. Statistics alone say too little about the rows.
    pub regulariser: Option<Regulariser>,
}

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

/// What an update had to repair. Components are numbered as in the model before it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub starved: Vec<usize>,
    pub removed: Vec<usize>,
    /// Each component that met a floor, and in how many variances or eigenvalues.
    pub floored: Vec<(usize, usize)>,
    /// Each component that was shrunk, and the share of its covariance that is borrowed.
    pub shrunk: Vec<(usize, f64)>,
    /// In how many columns an average row's component is made of one tied value.
    pub tied_columns: f64,
}
