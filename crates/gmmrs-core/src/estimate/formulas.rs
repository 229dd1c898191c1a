//! The formulas that turn statistics and a prior into [`Targets`].

use super::UpdateRule;
use super::prior::Taus;
use super::targets::Targets;
use crate::linalg::{add_scaled, difference, row};
use crate::{Gmm, Layout, Result, Stats, parallel, vectorised};

/// A variance is rounding error if it is under this share of the second moment it came from.
const CANCELLATION: f64 = 1e-13;

/// The formulas of [`Prior`](super::Prior) for one component.
struct Formulas<'a> {
    stats: &'a Stats,
    prior: &'a Gmm,
    k: usize,
    taus: Taus,
}

impl Targets {
    pub fn of(rule: &UpdateRule, model: &Gmm, prior: &Gmm, stats: &Stats) -> Result<Self> {
        let (count, d) = model.means().dim();
        let size = model.layout().size(d);
        let total: f64 = stats.occupancy().iter().sum();
        let mut targets = Self {
            weights: model.weights().to_vec(),
            means: model.means().clone(),
            covariances: model.covariances().clone(),
            evidence: vec![0.0; count],
            starved: Vec::new(),
        };
        let mut moving = Vec::with_capacity(count);
        for (k, &occupancy) in stats.occupancy().iter().enumerate() {
            let share = if total > 0.0 { occupancy / total } else { 1.0 / count as f64 };
            let prior_weight = prior.weights()[k];
            let taus = rule.prior.as_ref().map(|own| own.taus(prior_weight, occupancy, total));
            let taus = taus.unwrap_or_default();
            if rule.parts.weights {
                targets.weights[k] =
                    (1.0 - taus.weight_share) * share + taus.weight_share * prior_weight;
            }
            let limits = rule.starvation;
            let has_rows = occupancy > limits.min_occupancy && share > limits.min_weight;
            let is_frozen = rule.frozen.contains(&k);
            let is_starved = !has_rows && taus.mean == 0.0 && !is_frozen;
            if is_starved {
                targets.starved.push(k);
            }
            moving.push((!is_starved && !is_frozen).then_some(Formulas { stats, prior, k, taus }));
        }

        let means = targets.means.as_slice_mut().expect("standard layout").chunks_exact_mut(d);
        let covariances = targets.covariances.as_slice_mut().expect("standard layout");
        let outputs = means.zip(covariances.chunks_exact_mut(size)).zip(&mut targets.evidence);
        parallel::for_each(
            moving.iter().zip(outputs),
            count * (40 + 2 * size),
            || vec![0.0; 2 * d],
            |scratch, (formulas, ((mean, covariance), evidence))| {
                let Some(formulas) = formulas else { return Ok(()) };
                vectorised!(_ => {
                    if rule.parts.means {
                        formulas.mean(mean);
                    }
                    if rule.parts.covariances {
                        *evidence = formulas.covariance(mean, covariance, scratch);
                    }
                });
                Ok(())
            },
        )?;
        Ok(targets)
    }
}

impl Formulas<'_> {
    #[inline(always)]
    fn mean(&self, mean: &mut [f64]) {
        let occupancy = self.stats.occupancy()[self.k];
        let towards = self.prior.mean(self.k);
        let centre = if occupancy > 0.0 { row(self.stats.centres(), self.k) } else { towards };
        let sums = row(self.stats.first(), self.k);
        for (mean, (centre, (towards, sum))) in
            mean.iter_mut().zip(centre.iter().zip(towards.iter().zip(sums)))
        {
            let pull = self.taus.mean * (towards - centre);
            *mean = centre + (sum + pull) / (occupancy + self.taus.mean);
        }
    }

    /// Sets the covariance about `mean` if there is any evidence for it, and returns how much.
    #[inline(always)]
    fn covariance(&self, mean: &[f64], covariance: &mut [f64], scratch: &mut [f64]) -> f64 {
        let Self { stats, prior, k, taus } = *self;
        let layout = stats.layout();
        let d = mean.len();
        let occupancy = stats.occupancy()[k];
        let evidence = occupancy + taus.variance;
        if evidence <= 0.0 {
            return 0.0;
        }
        let second = row(stats.second(), k);
        let centre = &row(stats.centres(), k)[..d];
        let sums = &row(stats.first(), k)[..d];
        let (shift, both_sums) = scratch[..2 * d].split_at_mut(d);
        for j in 0..d {
            shift[j] = centre[j] - mean[j];
            both_sums[j] = sums[j] + (sums[j] + occupancy * shift[j]);
        }
        covariance.copy_from_slice(second);
        layout.add_outer(covariance, 1.0, both_sums, shift);

        // Identical rows leave only rounding error, which must not pass for a variance.
        let clear = |variance: &mut f64, square: f64, mean: f64| {
            let residue = CANCELLATION * square + occupancy * (f64::EPSILON * mean).powi(2);
            *variance = if *variance <= residue { 0.0 } else { *variance };
        };
        if layout == Layout::Diagonal {
            // With a step that is known, this vectorises.
            for ((variance, &square), &mean) in covariance.iter_mut().zip(second).zip(mean) {
                clear(variance, square, mean);
            }
        } else {
            for (j, &mean) in mean.iter().enumerate() {
                clear(&mut covariance[j * (d + 1)], second[j * (d + 1)], mean);
            }
        }
        if taus.variance > 0.0 {
            add_scaled(covariance, taus.variance, prior.covariance(k));
        }
        if taus.shift > 0.0 {
            let departure = difference(prior.mean(k), mean);
            layout.add_outer(covariance, taus.shift, &departure, &departure);
        }
        for entry in covariance {
            *entry /= evidence;
        }
        evidence
    }
}
