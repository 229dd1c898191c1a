//! Fitting a model: a start from a sample, then EM on all the rows.

mod accelerate;
mod em;
pub mod online;
mod rough;
mod scales;
mod seeding;
mod source;
mod start;
mod stopping;

use rand::Rng;

pub use em::{Em, History, Observer};
pub use rough::RoughStart;
pub use scales::Scales;
pub use source::{Sample, Source, sample_rows};
pub use start::Starter;

use crate::estimate::UpdateRule;
use crate::model::check_size;
use crate::{Error, Gmm, Random, Result, Structure, ensure, random_stream};

/// How a fit gets its first model.
#[derive(Clone)]
pub enum Init {
    KMeans,
    RandomRows,
    Model(Gmm),
}

impl Init {
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "kmeans++" => Ok(Self::KMeans),
            "random" => Ok(Self::RandomRows),
            _ => Err(Error::Invalid(format!(
                "init must be 'kmeans++', 'random' or a model, not '{name}'"
            ))),
        }
    }
}

#[derive(Clone)]
pub struct Trainer {
    pub n_components: Vec<usize>,
    pub structure: Structure,
    pub init: Init,
    pub rule: UpdateRule,
    pub max_iter: usize,
    pub tol: Option<f64>,
    pub accelerate: bool,
    pub search: bool,
    pub restarts: usize,
    pub seed: u64,
}

impl Trainer {
    pub fn fit(
        &self,
        source: &dyn Source,
        valid: Option<&dyn Source>,
        observer: Observer,
    ) -> Result<(Gmm, History)> {
        let (k, d) = (self.n_components[0], source.n_features());
        check_size(self.structure.layout(), k, d)?;
        self.structure.check_width(d)?;
        let em = Em {
            source,
            valid,
            max_iter: self.max_iter,
            tol: self.tol,
            accelerate: self.accelerate,
        };
        let mut rule = self.rule.clone();
        if let Init::Model(start) = &self.init {
            return em.run_observed(start.with_structure(&self.structure)?, &mut rule, observer);
        }
        let mut random: Random = random_stream(self.seed, 0);
        let sample = source.sample((256 * k).max(16_384), random.next_u64())?;
        let rows = sample.data().rows.count();
        ensure!(rows > 0, "the data has no rows with a weight above zero");
        ensure!(rows >= k, "{rows} rows are too few for {k} components");
        let mut starter = Starter::new(sample.data(), self.structure.clone(), rule.floors.clone())?;
        let start = match self.init {
            Init::RandomRows => starter.random_rows(k, &mut random)?,
            _ => starter.kmeans(k, &mut random)?,
        };
        rule.floors = starter.rule.floors;
        em.run_observed(start, &mut rule, observer)
    }
}
