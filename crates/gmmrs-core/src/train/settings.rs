//! What a fit is asked to do.

use ndarray::Array2;

use super::VariationalPrior;
use crate::estimate::UpdateRule;
use crate::{Error, Gmm, Result, Structure};

#[derive(Clone)]
pub struct Trainer {
    /// One size, or several in rising order to choose from.
    pub sizes: Vec<usize>,
    /// One structure, or several to choose from.
    pub structures: Vec<Structure>,
    pub criterion: Criterion,
    pub init: Init,
    pub given: Given,
    pub rule: UpdateRule,
    /// Makes each step variational Bayes, so that the rule serves only the start.
    pub variational: Option<VariationalPrior>,
    pub max_iter: usize,
    pub tol: Option<f64>,
    /// Whether to take the first iterations on few rows, and longer steps than EM does.
    pub accelerate: bool,
    /// Whether to try several starts, and split-and-merge moves.
    pub search: bool,
    pub restarts: usize,
    pub seed: u64,
}

impl Trainer {
    /// Whether any of the first model's parameters come from the user.
    pub fn is_given(&self) -> bool {
        matches!(self.init, Init::Model(_)) || self.given.is_any()
    }

    /// Whether updates have the default's resolution and shrinkage.
    ///
    /// A ridge or a prior takes their place, and a given model with a `tol` asks for plain EM.
    pub fn regularises(&self) -> bool {
        let is_plain = self.is_given() && self.tol.is_some();
        let has_prior = self.rule.prior.is_some() || self.variational.is_some();
        let has_own = self.rule.floors.ridge.is_some() || has_prior;
        // A start estimates covariances even if the updates after it do not.
        let has_covariances = self.rule.parts.covariances || !self.is_given();
        has_covariances && !is_plain && !has_own
    }
}

/// How a fit gets its first model.
#[derive(Clone)]
pub enum Init {
    KMeans,
    Lbg,
    Split,
    RandomRows,
    Rough(RoughStart),
    /// One update from the labels of [`Job::partition`](super::Job).
    Partition,
    Model(Gmm),
}

impl Init {
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "kmeans++" => Ok(Self::KMeans),
            "lbg" => Ok(Self::Lbg),
            "split" => Ok(Self::Split),
            "random" => Ok(Self::RandomRows),
            "spread-rows" => Ok(Self::Rough(RoughStart::SpreadRows)),
            "rows" => Ok(Self::Rough(RoughStart::RandomRows)),
            "posteriors" => Ok(Self::Rough(RoughStart::RandomPosteriors)),
            _ => Err(Error::Invalid(format!(
                "init must be 'kmeans++', 'lbg', 'split', 'random', 'spread-rows', 'rows', \
                 'posteriors', labels or a model, not '{name}'"
            ))),
        }
    }
}

/// A first model that no k-means pass has refined.
#[derive(Clone, Copy, Debug)]
pub enum RoughStart {
    /// The means are the rows that k-means++ chooses.
    SpreadRows,
    /// The means are rows drawn at random.
    RandomRows,
    /// One update from random posteriors, which puts every component near the centre of the data.
    RandomPosteriors,
}

/// Parameters that replace those of each start.
#[derive(Clone, Default)]
pub struct Given {
    pub weights: Option<Vec<f64>>,
    /// (K, D)
    pub means: Option<Array2<f64>>,
    /// (K, layout size)
    pub covariances: Option<Array2<f64>>,
}

impl Given {
    pub fn is_any(&self) -> bool {
        self.weights.is_some() || self.means.is_some() || self.covariances.is_some()
    }

    pub fn laid_over(&self, start: &Gmm) -> Result<Gmm> {
        Gmm::new(
            start.structure().clone(),
            self.weights.as_deref().unwrap_or(start.weights()).to_vec(),
            self.means.as_ref().unwrap_or(start.means()).clone(),
            self.covariances.as_ref().unwrap_or(start.covariances()).clone(),
        )
    }
}

/// What chooses among sizes and structures. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    Bic,
    /// BIC of the rows together with their most probable labels, which favours clusters apart.
    Icl,
}

impl Criterion {
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "bic" => Ok(Self::Bic),
            "icl" => Ok(Self::Icl),
            _ => Err(Error::Invalid(format!("criterion must be 'bic' or 'icl', not '{name}'"))),
        }
    }
}
