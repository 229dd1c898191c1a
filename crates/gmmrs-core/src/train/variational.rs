//! Variational Bayes (Bishop, "Pattern Recognition and Machine Learning", 10.2), with the
//! stick-breaking weights of Blei and Jordan (2006) as a choice.
//!
//! The E-step is the usual one. The expectations that it needs are the scores of a mixture with
//! the posterior's means, the inverses of its expected precisions, and other weights. So each step
//! returns that mixture. With n and F a component's occupancy and sum, and S(m) its scatter:
//!
//! ```text
//! β = β₀ + n        m = (β₀ m₀ + F) / β
//! ν = ν₀ + n        Σ = (Ψ₀ + S(m) + n r I + β₀ (m − m₀)(m − m₀)ᵀ) / ν
//! ln w = E[ln π] + ½ (Σᵢ ψ((ν − i) / 2) − D ln (ν / 2) − D / β)
//! ```
//!
//! As in scikit-learn, a tied Σ and its ν are the components' means, a spherical Σ is the mean of
//! the diagonal, and the bound leaves out the terms that no step changes.

use std::f64::consts::{LN_2, PI};

use ndarray::ArrayView2;
use special::Gamma;

use super::{History, Step, online};
use crate::estimate::{Report, UpdateRule};
use crate::linalg::{self, add_scaled, difference, row};
use crate::model::Component;
use crate::{Error, Gmm, Layout, Result, Stats, Structure, ensure, parallel};

/// The prior on the weights.
#[derive(Clone, Copy, Debug)]
pub enum WeightPrior {
    /// A symmetric Dirichlet distribution with this parameter for each component.
    Dirichlet(f64),
    /// Each component takes a Beta(1, this) share of what those before it left.
    Process(f64),
}

/// A prior on the weights, and one normal-Wishart prior for every component.
#[derive(Clone, Debug)]
pub struct VariationalPrior {
    pub weights: WeightPrior,
    /// m₀: (D)
    pub mean: Vec<f64>,
    /// β₀
    pub mean_precision: f64,
    /// ν₀
    pub degrees_of_freedom: f64,
    /// Ψ₀, the inverse of the Wishart's scale: (layout size)
    pub covariance: Vec<f64>,
    /// r, which is added to each variance of the rows.
    pub ridge: f64,
}

impl VariationalPrior {
    pub fn check(&self, structure: &Structure, d: usize) -> Result<()> {
        use Structure::{Diagonal, Full, Spherical, Tied};
        ensure!(
            matches!(structure, Spherical | Diagonal | Tied | Full),
            "variational Bayes takes covariance 'diag', 'spherical', 'tied' or 'full'"
        );
        ensure!(
            self.mean.len() == d && self.covariance.len() == structure.layout().size(d),
            "the variational prior does not have the shape of a '{}' component of {d} columns",
            structure.name()
        );
        ensure!(
            self.degrees_of_freedom > d as f64 - 1.0,
            "degrees_of_freedom must be above {}, one less than the columns",
            d - 1
        );
        Ok(())
    }
}

/// What the weights' posterior gives to the E-step and to the bound.
struct WeightPosterior {
    /// E[ln π] of each component.
    expected_logs: Vec<f64>,
    /// ln of the integral of its unnormalised density.
    log_normaliser: f64,
}

impl WeightPrior {
    fn posterior(self, occupancy: &[f64]) -> WeightPosterior {
        match self {
            Self::Dirichlet(concentration) => dirichlet(concentration, occupancy),
            Self::Process(concentration) => stick_breaking(concentration, occupancy),
        }
    }
}

fn dirichlet(concentration: f64, occupancy: &[f64]) -> WeightPosterior {
    let counts: Vec<f64> = occupancy.iter().map(|n| concentration + n).collect();
    let total: f64 = counts.iter().sum();
    let log_gammas: f64 = counts.iter().map(|&count| log_gamma(count)).sum();
    WeightPosterior {
        expected_logs: counts.iter().map(|count| count.digamma() - total.digamma()).collect(),
        log_normaliser: log_gammas - log_gamma(total),
    }
}

fn stick_breaking(concentration: f64, occupancy: &[f64]) -> WeightPosterior {
    // Summing from the end keeps the digits of a nearly empty tail.
    let mut later = vec![0.0; occupancy.len()];
    for k in (1..occupancy.len()).rev() {
        later[k - 1] = later[k] + occupancy[k];
    }
    let mut posterior = WeightPosterior { expected_logs: Vec::new(), log_normaliser: 0.0 };
    let mut log_left = 0.0;
    for (own, later) in occupancy.iter().zip(later) {
        let taken = 1.0 + own;
        let passed = concentration + later;
        let whole = taken + passed;
        posterior.expected_logs.push(log_left + taken.digamma() - whole.digamma());
        posterior.log_normaliser += log_gamma(taken) + log_gamma(passed) - log_gamma(whole);
        log_left += passed.digamma() - whole.digamma();
    }
    posterior
}

fn log_gamma(value: f64) -> f64 {
    Gamma::ln_gamma(value).0
}

/// The step of a variational fit.
pub struct Variational<'a> {
    prior: &'a VariationalPrior,
    /// Of the last step. With the prior and the model, it gives the whole posterior.
    occupancy: Vec<f64>,
    bound: Option<f64>,
}

impl<'a> Variational<'a> {
    pub fn new(prior: &'a VariationalPrior) -> Self {
        Self { prior, occupancy: Vec::new(), bound: None }
    }

    /// The first posterior, from the clusters of `rows` rows that `start` describes.
    pub fn start(&mut self, start: &Gmm, rows: f64) -> Result<Gmm> {
        let stats = online::implied_stats(start, &UpdateRule::default(), rows, rows as usize)?;
        self.update(start.structure(), &stats)
    }

    /// The mixture whose posteriors are the variational ones.
    fn update(&mut self, structure: &Structure, stats: &Stats) -> Result<Gmm> {
        self.occupancy = stats.occupancy().to_vec();
        let (k, d) = stats.centres().dim();
        let mut components: Vec<Component> = (0..k).map(|i| self.component(stats, i)).collect();
        share_covariances(structure, &mut components);

        let mut log_weights = self.prior.weights.posterior(&self.occupancy).expected_logs;
        for (i, component) in components.iter_mut().enumerate() {
            let freedom = self.degrees_of_freedom(structure, i);
            for value in &mut component.covariance {
                *value /= freedom;
            }
            let digammas = sum_over_halves(freedom, d, Gamma::digamma);
            let uncertainty = d as f64 * ((freedom / 2.0).ln() + 1.0 / self.mean_precision(i));
            log_weights[i] += 0.5 * (digammas - uncertainty);
        }
        let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = log_weights.iter().map(|log| (log - largest).exp()).sum();
        for (component, log) in components.iter_mut().zip(log_weights) {
            component.weight = (log - largest).exp() / total;
        }
        Gmm::from_components(structure.clone(), &components).map_err(Error::in_update)
    }

    /// Component `k` with its mean m, and with ν Σ in the place of its covariance.
    fn component(&self, stats: &Stats, k: usize) -> Component {
        let prior = self.prior;
        let layout = stats.layout();
        let centre = row(stats.centres(), k);
        let mut pull = row(stats.first(), k).to_vec();
        add_scaled(&mut pull, prior.mean_precision, &difference(&prior.mean, centre));
        let mut mean = centre.to_vec();
        add_scaled(&mut mean, 1.0 / self.mean_precision(k), &pull);

        let (_, mut covariance) = stats.moments_about(k, &mean);
        let shift = difference(&mean, &prior.mean);
        layout.add_outer(&mut covariance, prior.mean_precision, &shift, &shift);
        add_scaled(&mut covariance, 1.0, &prior.covariance);
        for variance in layout.variances_mut(&mut covariance, mean.len()) {
            *variance += self.occupancy[k] * prior.ridge;
        }
        Component { weight: 0.0, mean, covariance }
    }

    fn mean_precision(&self, k: usize) -> f64 {
        self.prior.mean_precision + self.occupancy[k]
    }

    fn degrees_of_freedom(&self, structure: &Structure, k: usize) -> f64 {
        let rows = match structure {
            Structure::Tied => self.occupancy.iter().sum::<f64>() / self.occupancy.len() as f64,
            _ => self.occupancy[k],
        };
        self.prior.degrees_of_freedom + rows
    }

    /// The part of the bound that comes from the posterior of the parameters, which `model` holds.
    fn log_normaliser(&self, model: &Gmm) -> f64 {
        let d = model.n_features();
        let mut total = self.prior.weights.posterior(&self.occupancy).log_normaliser;
        for k in 0..model.n_components() {
            let freedom = self.degrees_of_freedom(model.structure(), k);
            let log_det_scale = -log_determinant(model, k) - d as f64 * freedom.ln();
            total += 0.5 * freedom * (log_det_scale + d as f64 * LN_2);
            total += sum_over_halves(freedom, d, log_gamma);
            total -= 0.5 * d as f64 * self.mean_precision(k).ln();
        }
        total
    }
}

impl Step for Variational<'_> {
    fn next(&mut self, model: &Gmm, stats: &Stats, _is_last: bool) -> Result<(Gmm, Report)> {
        let next = self.update(model.structure(), stats)?;
        self.bound = Some(entropy(model, stats)? + self.log_normaliser(&next));
        Ok((next, Report::default()))
    }

    fn record(&self, history: &mut History) {
        history.lower_bound.extend(self.bound);
        history.occupancy.clone_from(&self.occupancy);
    }
}

/// Σᵢ f((ν − i) / 2) over the D columns, as in the multivariate gamma function.
fn sum_over_halves(freedom: f64, d: usize, function: impl Fn(f64) -> f64) -> f64 {
    (0..d).map(|i| function((freedom - i as f64) / 2.0)).sum()
}

fn share_covariances(structure: &Structure, components: &mut [Component]) {
    if *structure == Structure::Tied {
        let mut mean = vec![0.0; components[0].covariance.len()];
        for component in components.iter() {
            add_scaled(&mut mean, 1.0 / components.len() as f64, &component.covariance);
        }
        for component in components {
            component.covariance.clone_from(&mean);
        }
    } else if *structure == Structure::Spherical {
        for Component { covariance, .. } in components {
            let mean = covariance.iter().sum::<f64>() / covariance.len() as f64;
            covariance.fill(mean);
        }
    }
}

/// −Σ γ ln γ over all rows and components, for the statistics of those rows under `model`.
///
/// ln γ is a component's score less the row's log-likelihood, and the statistics give the sums of
/// both, so no table of posteriors is needed.
fn entropy(model: &Gmm, stats: &Stats) -> Result<f64> {
    let k = model.n_components();
    let d = model.n_features();
    let scores = parallel::map(k, k * model.layout().factor_cycles(d), |i| {
        let count = stats.occupancy()[i];
        if count == 0.0 {
            return Ok(0.0);
        }
        let log_volume = d as f64 * (2.0 * PI).ln() + log_determinant(model, i);
        let (_, scatter) = stats.moments_about(i, model.mean(i));
        let distances = half_whitened_trace(model, i, &scatter);
        Ok(count * (model.weights()[i].ln() - 0.5 * log_volume) - distances)
    })?;
    Ok(stats.totals.log_likelihood - scores.iter().sum::<f64>())
}

/// ln det Σ of component `k`, from its factor W = L⁻¹ / √2.
fn log_determinant(model: &Gmm, k: usize) -> f64 {
    let d = model.n_features();
    let diagonal = model.layout().variances(row(&model.gaussians().factors, k), d);
    -2.0 * diagonal.map(f64::ln).sum::<f64>() - d as f64 * LN_2
}

/// ½ tr(Σ⁻¹ S) = tr(W S Wᵀ).
fn half_whitened_trace(model: &Gmm, k: usize, scatter: &[f64]) -> f64 {
    let factor = row(&model.gaussians().factors, k);
    match model.layout() {
        Layout::Diagonal => factor.iter().zip(scatter).map(|(w, s)| w * w * s).sum(),
        Layout::Full => {
            let d = model.n_features();
            let square = |values| ArrayView2::from_shape((d, d), values).expect("a full layout");
            let whitened = linalg::product(square(factor), square(scatter));
            whitened.iter().zip(factor).map(|(left, right)| left * right).sum()
        }
    }
}
