//! Empirical Bayes for the variances, with limited translation (Efron and Morris, 1972).
//!
//! The logarithm of a variance is taken to be its column's usual level, plus its component's scale,
//! plus a part of its own, plus sampling noise. How much the scales and the own parts really vary is
//! what is left of their observed spread once the noise has been taken off.

use ndarray::Array2;

use super::samples::{Samples, fading, freedom, unearned};
use crate::linalg::{row, row_mut};
use crate::{Result, parallel};

/// From here on, no variance could move by more than 2%.
pub const ENOUGH_ROWS: f64 = 400.0;
/// No variance moves by more than so many rows could move it.
const MOST_PSEUDO_ROWS: f64 = 8.0;
/// An unseen row varies about (1 + 2 / rows) times as much as the geometric estimate says, because the
/// mean and the variance are uncertain too.
const PREDICTIVE_ROWS: f64 = 2.0;
/// With less freedom than this, a sample variance says nothing that is worth pooling.
const LEAST_FREEDOM: f64 = 0.5;
/// Two neighbouring values in equal shares have the variance of their floor, but for rounding.
const ON_FLOOR: f64 = 1.0 + 1e-6;

pub struct Shrunk {
    /// (K, D)
    pub variances: Array2<f64>,
    /// The factor that is common to the moves of each component's variances.
    pub scales: Vec<f64>,
    /// About the share of each component's variances that comes from the others.
    pub borrowed: Vec<f64>,
}

/// How a component's log-variances depart from the usual ones.
#[derive(Clone, Copy, Default)]
struct Departure {
    /// Their mean.
    scale: f64,
    /// Their variance about it.
    spread: f64,
    /// The variance that sampling alone gives each.
    noise: f64,
    /// How many there are: those of a column that is constant in the component do not count.
    columns: f64,
}

/// The true variances, across components, of the scales and of the own parts.
struct Diversity {
    scale: f64,
    own: f64,
}

pub fn shrink(samples: &Samples) -> Result<Shrunk> {
    let (count, d) = samples.shape();
    let mut variances = Array2::zeros((count, d));
    for k in 0..count {
        let own = samples.layout.variances(row(samples.covariances, k), d);
        for (slot, variance) in row_mut(&mut variances, k).iter_mut().zip(own) {
            *slot = variance;
        }
    }
    let mut shrunk = Shrunk { variances, scales: vec![1.0; count], borrowed: vec![0.0; count] };
    if samples.rows.iter().filter(|&&rows| rows > 0.0).count() < 2 {
        return Ok(shrunk);
    }

    let logarithms = unbiased_logarithms(samples, &shrunk.variances)?;
    let usual = usual_levels(samples, &logarithms);
    let departure = |k| Departure::of(row(&logarithms, k), &usual, samples.rows[k]);
    let departures: Vec<Departure> = (0..count).map(departure).collect();
    let diversity = Diversity::of(&departures, samples.rows);
    let usual_variances: Vec<f64> = usual.iter().map(|level| level.exp()).collect();

    let each = shrunk.variances.as_slice_mut().expect("standard layout").chunks_exact_mut(d);
    let each = each.zip(shrunk.scales.iter_mut().zip(&mut shrunk.borrowed)).enumerate();
    parallel::for_each(
        each,
        30 * count * d,
        || (),
        |(), (k, (variances, (scale, borrowed)))| {
            let rows = samples.rows[k];
            let fading = fading(rows, ENOUGH_ROWS);
            if fading == 0.0 {
                return Ok(());
            }
            let departure = departures[k];
            let scale_pull = pull(departure.noise / departure.columns, diversity.scale);
            let own_pull = pull(departure.noise, diversity.own);
            let limit = (MOST_PSEUDO_ROWS / rows).min((2.0 / rows).sqrt()).ln_1p();
            let common_move = PREDICTIVE_ROWS / rows - bias(rows) - scale_pull * departure.scale;
            let least_share = unearned(freedom(rows));
            for (j, variance) in variances.iter_mut().enumerate() {
                let own_part = logarithms[[k, j]] - usual[j] - departure.scale;
                if own_part.is_finite() {
                    let wanted = common_move - own_pull * own_part;
                    *variance *= (fading * wanted.clamp(-limit, limit)).exp();
                }
                *variance = variance.max(least_share * usual_variances[j]);
            }
            if departure.columns > 0.0 {
                *scale = (fading * common_move.clamp(-limit, limit)).exp();
            }
            *borrowed = least_share.max(fading * own_pull.max(scale_pull).min(limit));
            Ok(())
        },
    )?;
    Ok(shrunk)
}

/// The share of an observed departure that is noise.
fn pull(noise: f64, diversity: f64) -> f64 {
    if noise > 0.0 && noise.is_finite() { noise / (noise + diversity) } else { 0.0 }
}

/// E ln(s² / σ²) for the maximum-likelihood variance s², from the series of the digamma function.
fn bias(rows: f64) -> f64 {
    let freedom = freedom(rows).max(LEAST_FREEDOM);
    -(1.0 / freedom).ln_1p() - 1.0 / freedom - 1.0 / (3.0 * freedom * freedom)
}

/// The variance of ln s², from the series of the trigamma function.
fn noise(rows: f64) -> f64 {
    let freedom = freedom(rows).max(LEAST_FREEDOM);
    2.0 / freedom + 2.0 / (freedom * freedom)
}

/// Estimates of ln σ², and NaN where a variance is on its floor and so was not measured.
fn unbiased_logarithms(samples: &Samples, variances: &Array2<f64>) -> Result<Array2<f64>> {
    let mut logarithms = variances.clone();
    let each =
        logarithms.as_slice_mut().expect("standard layout").chunks_exact_mut(variances.ncols());
    parallel::for_each(
        each.enumerate(),
        25 * variances.len(),
        || (),
        |(), (k, values)| {
            let bias = bias(samples.rows[k]);
            let has_rows = freedom(samples.rows[k]) > LEAST_FREEDOM;
            for (value, &floor) in values.iter_mut().zip(samples.floors_of(k)) {
                *value = if has_rows && *value > ON_FLOOR * floor {
                    value.ln() - bias
                } else {
                    f64::NAN
                };
            }
            Ok(())
        },
    )?;
    Ok(logarithms)
}

/// The mean logarithm of each column, or that of its floor if no component has measured it.
fn usual_levels(samples: &Samples, logarithms: &Array2<f64>) -> Vec<f64> {
    let d = logarithms.ncols();
    let mut sums = vec![0.0; d];
    let mut weights = vec![0.0; d];
    for (k, &rows) in samples.rows.iter().enumerate() {
        for (j, logarithm) in row(logarithms, k).iter().enumerate() {
            if logarithm.is_finite() {
                sums[j] += freedom(rows) * logarithm;
                weights[j] += freedom(rows);
            }
        }
    }
    let least_floor = |j| samples.floors.column(j).fold(f64::INFINITY, |least, &f| f.min(least));
    let level =
        |j: usize| if weights[j] > 0.0 { sums[j] / weights[j] } else { least_floor(j).ln() };
    (0..d).map(level).collect()
}

impl Departure {
    fn of(logarithms: &[f64], usual: &[f64], rows: f64) -> Self {
        let mut columns = 0.0;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for (logarithm, level) in logarithms.iter().zip(usual) {
            if logarithm.is_finite() {
                columns += 1.0;
                sum += logarithm - level;
                squares += (logarithm - level).powi(2);
            }
        }
        if columns == 0.0 {
            return Self::default();
        }
        let scale = sum / columns;
        let spread = (squares - sum * scale) / f64::max(columns - 1.0, 1.0);
        Self { scale, spread, noise: noise(rows), columns }
    }
}

impl Diversity {
    /// By the method of moments.
    fn of(departures: &[Departure], rows: &[f64]) -> Self {
        let total: f64 = rows.iter().sum();
        let mut scale = 0.0;
        let mut own = 0.0;
        let mut independence = 0.0;
        for (departure, rows) in departures.iter().zip(rows) {
            if departure.columns > 0.0 {
                // A component departs less from the usual levels for being part of them.
                let share = rows / total;
                let noise = (1.0 - share) * departure.noise;
                scale += share * (departure.scale.powi(2) - noise / departure.columns);
                own += share * (departure.spread - noise);
                independence += share * (1.0 - share);
            }
        }
        let rescaled = |excess: f64| (excess / f64::max(independence, 1e-9)).max(0.0);
        Self { scale: rescaled(scale), own: rescaled(own) }
    }
}
