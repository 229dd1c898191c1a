//! Blending a full covariance S with a target T, as Σ = (1 − ρ) S + ρ T.
//!
//! T has the component's own shrunk variances, and the correlations of the other components, which
//! are in turn blended with none at all. Each ρ is the one under which a row that is left out is
//! predicted best. With all rows taken to have the same leverage, that has a closed form in the
//! eigenvalues of T⁻¹ S (after Hoffbeck and Landgrebe, 1996).

use super::samples::{Samples, fading, freedom, unearned};
use super::variances::Shrunk;
use crate::base::layout::log_product;
use crate::linalg::{self, Tridiagonal, add_scaled, row};
use crate::{Layout, Result, parallel};

/// A target counts for at most so many rows for each column.
const MOST_PSEUDO_ROWS: f64 = 4.0;
/// The share of the best strength that is used. The loss is flat near its minimum, so half has three
/// quarters of the gain, at a quarter of the cost in likelihood, which BIC would hold against it.
const CAUTION: f64 = 0.5;
/// The search for a target's strength goes down in steps of this ratio, and takes at most so many.
const STRENGTH_RATIO: f64 = 2.5;
const MOST_STRENGTHS: usize = 16;
/// Leaving a row out must leave some spread to predict it by. That takes three rows, less rounding.
const LEAST_LEFT_OUT_ROWS: f64 = 2.9999;
/// Keeps the target of collinear columns positive definite.
const LEAST_POOLED_SHARE: f64 = 1e-9;

/// From here on, the best blend gains under 0.001 nats for each row and column.
pub fn enough_rows(d: usize) -> f64 {
    200.0 + 30.0 * d as f64
}

/// The correlations of all the components together.
struct Pool {
    /// Σ freedom × correlations, with those of the identity for the rows that it counts for.
    sum: Vec<f64>,
    rows: f64,
}

/// Blends each covariance with its target, and returns the target's shares.
pub fn shrink(samples: &mut Samples, shrunk: &Shrunk) -> Result<Vec<f64>> {
    let (count, d) = samples.shape();
    let cycles = 2 * count * Layout::Full.factor_cycles(d);
    let standardise = |k| Ok(Standardised::of(samples, shrunk, k));
    let components = parallel::map(count, 4 * count * d * d, standardise)?;
    let pool = Pool::of(&components, d);

    let caution = CAUTION * samples.own_share;
    let mut shares = vec![0.0; count];
    let covariances = samples.covariances.as_slice_mut().expect("standard layout");
    let each = covariances.chunks_exact_mut(d * d).zip(&mut shares).enumerate();
    parallel::for_each(
        each,
        cycles,
        || (),
        |(), (k, (covariance, share))| {
            let own = &components[k];
            if fading(own.rows, enough_rows(d)) == 0.0 {
                return Ok(());
            }
            let target = pool.without(own);
            let best = best_strength(&own.covariance, &target, own.rows, d);
            let strength = (caution * best).max(unearned(freedom(own.rows) - d as f64));
            *share = strength / (strength + freedom(own.rows));
            let kept = (1.0 - *share) * shrunk.scales[k];
            for (i, (entries, targets)) in
                covariance.chunks_mut(d).zip(target.chunks(d)).enumerate()
            {
                for (j, (entry, target)) in entries.iter_mut().zip(targets).enumerate() {
                    *entry = kept * *entry + *share * target * (own.targeted[i] * own.targeted[j]);
                }
            }
            Ok(())
        },
    )?;
    Ok(shares)
}

/// A component's covariance in units of its shrunk standard deviations.
struct Standardised {
    rows: f64,
    covariance: Vec<f64>,
    /// The standard deviations of its target, which leave a variance under its floor as it is.
    targeted: Vec<f64>,
}

impl Standardised {
    fn of(samples: &Samples, shrunk: &Shrunk, k: usize) -> Self {
        let variances = row(&shrunk.variances, k);
        let floors = samples.floors_of(k);
        let d = floors.len();
        let inverse_unit =
            |j: usize| variances[j].max(floors[j]).max(f64::MIN_POSITIVE).sqrt().recip();
        let inverse_units: Vec<f64> = (0..d).map(inverse_unit).collect();
        let mut covariance = row(samples.covariances, k).to_vec();
        for (i, entries) in covariance.chunks_exact_mut(d).enumerate() {
            for (entry, inverse_unit) in entries.iter_mut().zip(&inverse_units) {
                *entry *= shrunk.scales[k] * (inverse_units[i] * inverse_unit);
            }
            // A column that is constant here must not pass for a shape of the component's own.
            entries[i] = entries[i].max(floors[i] * inverse_units[i].powi(2));
        }
        let targeted = variances.iter().map(|variance| variance.sqrt()).collect();
        Self { rows: samples.rows[k], covariance, targeted }
    }
}

impl Pool {
    fn of(components: &[Standardised], d: usize) -> Self {
        let mut sum = vec![0.0; d * d];
        let mut rows = 0.0;
        for component in components {
            add_scaled(&mut sum, freedom(component.rows), &component.covariance);
            rows += freedom(component.rows);
        }
        let identity = Layout::Full.uncorrelated(&vec![1.0; d]);
        let mut strength = LEAST_POOLED_SHARE * rows.max(1.0);
        if components.len() > 1 && fading(rows, enough_rows(d)) > 0.0 {
            let mean: Vec<f64> = sum.iter().map(|entry| entry / rows).collect();
            strength = strength.max(best_strength(&mean, &identity, rows + 1.0, d));
        }
        add_scaled(&mut sum, strength, &identity);
        Self { sum, rows: rows + strength }
    }

    /// The correlation matrix of the other components.
    fn without(&self, own: &Standardised) -> Vec<f64> {
        let d = own.targeted.len();
        if self.rows - freedom(own.rows) < 1.0 {
            return Layout::Full.uncorrelated(&vec![1.0; d]);
        }
        let mut others = self.sum.clone();
        add_scaled(&mut others, -freedom(own.rows), &own.covariance);
        let inverse_units: Vec<f64> =
            Layout::Full.variances(&others, d).map(|variance| variance.sqrt().recip()).collect();
        for (entries, own_unit) in others.chunks_exact_mut(d).zip(&inverse_units) {
            for (entry, other_unit) in entries.iter_mut().zip(&inverse_units) {
                *entry *= own_unit * other_unit;
            }
        }
        others
    }
}

/// How many rows the target should count for, beside a sample covariance of so many `rows`.
fn best_strength(sample: &[f64], target: &[f64], rows: f64, d: usize) -> f64 {
    let least = unearned(freedom(rows) - d as f64);
    let most = MOST_PSEUDO_ROWS * d as f64 * fading(rows, enough_rows(d));
    if rows < LEAST_LEFT_OUT_ROWS || most <= least {
        return most.max(least);
    }
    let Some(spectrum) = linalg::relative_spectrum(sample, target, d) else { return least };
    let loss = |strength| left_out_loss(&spectrum, d, rows, strength);

    let mut strength = most;
    let mut here = loss(strength);
    let mut above = loss(strength * STRENGTH_RATIO);
    for _ in 0..MOST_STRENGTHS {
        let below = loss(strength / STRENGTH_RATIO);
        if below >= here {
            // The vertex of the parabola keeps the choice continuous from one iteration to the next.
            let curvature = above + below - 2.0 * here;
            let steps = if curvature > 0.0 { 0.5 * (below - above) / curvature } else { 1.0 };
            return (strength * STRENGTH_RATIO.powf(steps.min(1.0))).clamp(least, most);
        }
        strength /= STRENGTH_RATIO;
        above = std::mem::replace(&mut here, below);
    }
    least
}

/// −2 ln of the density of a row under the blend made without it, up to a constant.
///
/// `spectrum` has the eigenvalues of T⁻¹ S that are not zero.
fn left_out_loss(spectrum: &Tridiagonal, d: usize, rows: f64, strength: f64) -> f64 {
    let freedom = freedom(rows);
    let remaining = freedom - 1.0 + strength;
    // The pivots of strength × I + freedom × spectrum multiply to its determinant. The leverage,
    // Σ λ / (strength + freedom λ), is the derivative of that one's logarithm by the freedom.
    let mut pivot = 1.0;
    let mut slope = 0.0;
    let mut leverage = 0.0;
    let pivots = spectrum.diagonal.iter().zip(&spectrum.beside).map(|(diagonal, beside)| {
        let multiplier = freedom * beside / pivot;
        slope = diagonal - multiplier * (2.0 * beside - multiplier * slope);
        // No pivot is below the least eigenvalue, but for rounding.
        pivot = strength.max(strength + freedom * (diagonal - multiplier * beside));
        leverage += slope / pivot;
        pivot / remaining
    });
    let within_rank = log_product(pivots);
    let beyond_rank = (d - spectrum.diagonal.len()) as f64 * (strength / remaining).ln();
    let unexplained = (1.0 - leverage).max(f64::EPSILON);
    let log_determinant = within_rank + beyond_rank + unexplained.ln();
    log_determinant + remaining * (rows / freedom) * leverage / unexplained
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::random_model;

    #[test]
    fn the_loss_is_that_of_the_eigenvalues() {
        for d in [1, 2, 5, 30] {
            let model = random_model(Layout::Full, 1, d, 1.0);
            let sample = model.covariance(0);
            let identity = Layout::Full.uncorrelated(&vec![1.0; d]);
            let banded = linalg::relative_spectrum(sample, &identity, d).unwrap();
            let (values, _) = linalg::eigen(sample, d).unwrap();
            let diagonal = Tridiagonal { diagonal: values, beside: vec![0.0; d] };
            for strength in [1e-3, 1.0, 40.0] {
                let loss = |spectrum| left_out_loss(spectrum, d, 50.0, strength);
                assert!((loss(&banded) - loss(&diagonal)).abs() < 1e-9);
            }
        }
    }
}
