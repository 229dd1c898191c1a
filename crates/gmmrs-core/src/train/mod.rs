//! Fitting a model: a start from a sample, then EM on all the rows.

mod accelerate;
mod em;
mod lbg;
pub mod online;
mod regroup;
mod rough;
mod scales;
mod search;
mod seeding;
mod source;
mod start;
mod stopping;
mod strays;

use rand::Rng;

pub use em::{Em, History, Observer};
pub use lbg::{Codebook, Lbg};
pub use rough::RoughStart;
pub use scales::Scales;
pub use source::{Sample, Source, sample_rows};
pub use start::Starter;
pub use strays::least_likely;

use crate::estimate::{Floors, UpdateRule};
use crate::model::check_size;
use crate::{Error, Gmm, Layout, Random, Result, Structure, ensure, random_stream};

/// How a fit gets its first model.
#[derive(Clone)]
pub enum Init {
    KMeans,
    Lbg,
    Split,
    RandomRows,
    Model(Gmm),
}

impl Init {
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "kmeans++" => Ok(Self::KMeans),
            "lbg" => Ok(Self::Lbg),
            "split" => Ok(Self::Split),
            "random" => Ok(Self::RandomRows),
            _ => Err(Error::Invalid(format!(
                "init must be 'kmeans++', 'lbg', 'split', 'random' or a model, not '{name}'"
            ))),
        }
    }
}

#[derive(Clone)]
pub struct Trainer {
    /// One size, or several in rising order for BIC to choose from.
    pub n_components: Vec<usize>,
    pub structure: Structure,
    pub init: Init,
    pub rule: UpdateRule,
    pub max_iter: usize,
    pub tol: Option<f64>,
    /// Whether to take the first iterations on the sample, and longer steps than EM does.
    pub accelerate: bool,
    /// Whether to try split-and-merge moves.
    pub search: bool,
    pub restarts: usize,
    pub seed: u64,
    /// How far an interrupted fit got with each size and restart, in their order.
    pub saved: Vec<(Gmm, History)>,
}

type Fit = (Gmm, History);

impl Trainer {
    pub fn fit(
        &self,
        source: &dyn Source,
        valid: Option<&dyn Source>,
        observer: Observer,
    ) -> Result<Fit> {
        let (largest, d) =
            (*self.n_components.last().expect("there is a size"), source.n_features());
        check_size(self.structure.layout(), largest, d)?;
        self.structure.check_width(d)?;
        self.rule.floors.check(largest, d)?;
        let em = Em {
            source,
            valid,
            max_iter: self.max_iter,
            tol: self.tol,
            accelerate: self.accelerate,
        };
        if let Init::Model(start) = &self.init {
            if start.n_features() != d {
                return Err(Error::Width { expected: start.n_features(), found: d });
            }
            if !self.search {
                return self.finish(
                    em,
                    0,
                    start.with_structure(&self.structure)?,
                    &self.rule.floors,
                    observer,
                );
            }
        }
        let mut random: Random = random_stream(self.seed, 0);
        let sample = source.sample(self.sample_size(largest, d), random.next_u64())?;
        let rows = sample.data().rows.count();
        ensure!(rows > 0, "the data has no rows with a weight above zero");
        ensure!(rows >= largest, "{rows} rows are too few for {largest} components");
        let extended =
            strays::with_strays(source, sample.data(), &mut random_stream(self.seed, 1))?;
        let (data, strays) =
            extended.as_ref().map_or((sample.data(), 0), |(all, n)| (all.view(), *n));
        let starter = Starter {
            strays,
            ..Starter::new(data, self.structure.clone(), self.rule.floors.clone())?
        };
        self.choose(em, starter, &mut random, observer)
    }

    /// Fits every size from every start, and keeps the model with the lowest BIC.
    fn choose(
        &self,
        em: Em,
        mut starter: Starter,
        random: &mut Random,
        observer: Observer,
    ) -> Result<Fit> {
        let only = self.n_components.len() == 1 && self.restarts == 1;
        let (mut best, mut curve, mut smaller) = (None::<(f64, Fit)>, Vec::new(), None);
        'sizes: for (size, &k) in self.n_components.iter().enumerate() {
            let mut own = None::<(f64, Gmm)>;
            for restart in 0..self.restarts {
                let from = smaller.take().filter(|_| restart == 0 && self.search);
                let (start, moves) = self.start(&mut starter, k, from, random)?;
                let mut stopped = false;
                let mut watch = |history: &History, model: &Gmm| {
                    observer(history, model).inspect(|&stop| stopped = stop)
                };
                let attempt = size * self.restarts + restart;
                let (model, history) =
                    self.finish(em, attempt, start, &starter.rule.floors, &mut watch)?;
                let bic = if only { 0.0 } else { bic(&model, em.source)? };
                if own.as_ref().is_none_or(|(least, _)| bic < *least) {
                    own = Some((bic, model.clone()));
                }
                if best.as_ref().is_none_or(|(least, _)| bic < *least) {
                    best = Some((bic, (model, History { moves, ..history })));
                }
                if stopped {
                    break 'sizes;
                }
            }
            curve.extend(own.as_ref().map(|(bic, _)| (k, *bic)));
            smaller = own.map(|(_, model)| model);
        }
        let (model, mut history) = best.expect("there is a start").1;
        if self.n_components.len() > 1 {
            history.bic = curve;
        }
        Ok((model, history))
    }

    /// A model of `k` components for EM to start from, and the moves that it took.
    fn start(
        &self,
        starter: &mut Starter,
        k: usize,
        smaller: Option<Gmm>,
        random: &mut Random,
    ) -> Result<(Gmm, usize)> {
        let mut model = match (smaller, &self.init) {
            (Some(smaller), _) => starter.grow(smaller, k, random)?,
            (_, Init::KMeans) => starter.kmeans(k, random)?,
            (_, Init::Lbg) => starter.lbg(k, random)?,
            (_, Init::Split) => {
                let whole = starter.kmeans(1, random)?;
                starter.grow(whole, k, random)?
            }
            (_, Init::RandomRows) => starter.random_rows(k, random)?,
            (_, Init::Model(model)) => model.with_structure(&self.structure)?,
        };
        let mut moves = 0;
        if self.max_iter > 0 && (self.search || self.accelerate) {
            let settled = starter.settle(model)?;
            (model, moves) =
                if self.search { starter.search(settled, random)? } else { (settled.model, 0) };
        }
        // Only a made start may be reordered, and a prior's components must keep their partners.
        let free = self.search && self.rule.prior.is_none() && !matches!(self.init, Init::Model(_));
        Ok((if free { sorted(&model)? } else { model }, moves))
    }

    /// EM on all the rows, from `start` or from where this attempt was interrupted.
    fn finish(
        &self,
        em: Em,
        attempt: usize,
        start: Gmm,
        floors: &Floors,
        observer: Observer,
    ) -> Result<Fit> {
        let mut rule = UpdateRule { floors: floors.clone(), ..self.rule.clone() };
        if let Some(prior) = &mut rule.prior {
            prior.model.get_or_insert_with(|| start.clone());
        }
        let (model, history) =
            self.saved.get(attempt).cloned().unwrap_or((start, History::default()));
        em.resume(model, history, &mut rule, observer)
    }

    /// Rows enough to place `k` components, and more where that is cheap, to catch small clusters.
    fn sample_size(&self, k: usize, d: usize) -> usize {
        let layout = self.structure.layout();
        let least = if layout == Layout::Full { 32 * d } else { 0 }.max(256);
        let cheap = (SAMPLE_WORK / (k * k * (8 + layout.size(d)))).min(1024);
        (k * least.max(cheap)).max(8192).min(SAMPLE_VALUES / d).max(16 * k)
    }
}

/// Operations in a pass over the sample that take too little time to matter.
const SAMPLE_WORK: usize = 50_000_000;
/// Values in the sample: 48 MiB of float64.
const SAMPLE_VALUES: usize = 6 << 20;

/// The weights of rows are taken to average 1, so that only their ratios matter.
fn bic(model: &Gmm, source: &dyn Source) -> Result<f64> {
    let totals = source.score(model)?;
    let rows = totals.rows as f64;
    Ok(model.n_parameters() as f64 * rows.ln() - 2.0 * rows * totals.mean_log_likelihood())
}

/// The components in the order of their means, so that fits which agree are numbered alike.
fn sorted(model: &Gmm) -> Result<Gmm> {
    let mut components = model.components();
    components.sort_by(|a, b| a.mean.partial_cmp(&b.mean).expect("means are finite"));
    Gmm::from_components(model.structure().clone(), &components)
}
