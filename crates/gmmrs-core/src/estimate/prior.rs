//! What a MAP update leans towards, and how hard.

use crate::{Gmm, Result, ensure};

/// A prior model, and its strength in rows for each kind of parameter.
///
/// With n, F and S(μ) the occupancy, the sum and the scatter about the new mean, and N = Σ n:
///
/// ```text
/// w ∝ (n + τ_w w₀) / (N + τ_w)
/// μ = (F + τ_m μ₀) / (n + τ_m)
/// Σ = (S(μ) + τ_v Σ₀ + τ_s (μ₀ − μ)(μ₀ − μ)ᵀ) / (n + τ_v)
/// ```
#[derive(Clone)]
pub struct Prior {
    /// Without a model, the prior is the model being updated.
    pub model: Option<Gmm>,
    strength: Strength,
}

#[derive(Clone, Copy, Debug)]
pub enum Strength {
    /// Speaker recognition's relevance factor: every τ is r, and a weight's evidence is its own
    /// n in place of N, so τ_w = r N / n.
    Relevance(f64),
    /// Kaldi's three strengths, with τ_s = 0.
    Taus { weight: f64, mean: f64, variance: f64 },
    /// SPTK's Dirichlet and normal-Wishart prior: τ_w = α, and the others are α w₀.
    Alpha(f64),
}

/// The strengths for one component. All zeros give maximum likelihood.
#[derive(Clone, Copy, Default)]
pub(super) struct Taus {
    /// The prior's share of the new weight: τ_w / (N + τ_w).
    pub weight_share: f64,
    pub mean: f64,
    pub variance: f64,
    pub shift: f64,
}

impl Prior {
    pub fn new(model: Option<Gmm>, strength: Strength) -> Result<Self> {
        let values = match strength {
            Strength::Relevance(value) | Strength::Alpha(value) => [value; 3],
            Strength::Taus { weight, mean, variance } => [weight, mean, variance],
        };
        for value in values {
            ensure!(
                (0.0..f64::INFINITY).contains(&value),
                "a prior's strength must be finite and not negative, not {value}"
            );
        }
        Ok(Self { model, strength })
    }

    pub(super) fn taus(&self, prior_weight: f64, occupancy: f64, total: f64) -> Taus {
        let share = |tau: f64, evidence: f64| if tau > 0.0 { tau / (evidence + tau) } else { 0.0 };
        let all = |weight_share, tau| Taus { weight_share, mean: tau, variance: tau, shift: tau };
        match self.strength {
            Strength::Relevance(r) => all(share(r, occupancy), r),
            Strength::Alpha(alpha) => all(share(alpha, total), alpha * prior_weight),
            Strength::Taus { weight, mean, variance } => {
                Taus { weight_share: share(weight, total), mean, variance, shift: 0.0 }
            }
        }
    }
}
