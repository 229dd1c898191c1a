//! How much of a model's likelihood is its own doing, so that a search does not chase spikes.

use crate::estimate::Report;
use crate::linalg::sum;
use crate::model::Sharing;
use crate::{Gmm, Layout};

/// About the most that one row gains in one direction when a variance collapses onto the relative
/// floor, and when shrinkage holds it.
const COLLAPSE_GAIN: f64 = 10.0;
const SHRUNK_GAIN: f64 = 1.5;
/// A component that has this share of an average one's rows is never idle.
const AMPLE_SHARE: f64 = 0.1;
/// A component with fewer rows than this always is, unless that is nearly the average.
const LEAST_ROWS: f64 = 3.0;
/// A whole number of rows may come out this much too low, depending on the columns' units.
const ROUNDED_ROWS: f64 = 1e-4;

/// More than the last rows of a heavy tail gain in each column from a component of their own.
const TAIL_GAIN: f64 = 3.0;
/// The price stops rising here, so that an empty component is dearer than one with a single row.
const EMPTY_ROWS: f64 = 0.25;
/// A component pays the full price for its rows once it lacks this share of those that it needs.
const FULLY_IDLE: f64 = 0.25;

/// So many rows can be a cluster, if they are so many of their own deviations from every other mean.
const CLUSTER_ROWS: f64 = 2.5;
const APART: f64 = 6.0;

pub struct Judge {
    rows: f64,
    d: f64,
    /// The parameters of one component.
    parameters: f64,
    is_correlated: bool,
    is_regularised: bool,
    /// With no more rows than this, the inverse of a sample covariance has no finite mean.
    rows_needed: f64,
    /// With fewer rows than this, a component is idle.
    least_rows: f64,
}

impl Judge {
    /// For models of this one's structure, with `size` components for so many `rows`.
    pub fn new(model: &Gmm, size: usize, rows: f64, is_regularised: bool) -> Self {
        let d = model.n_features();
        let own_covariance = model.structure().covariance_parameters(Sharing::Variable, d);
        let is_correlated = model.layout() == Layout::Full && own_covariance > d;
        let rows_needed = if is_correlated { d as f64 + 2.0 } else { 3.0 };
        let average = rows / size as f64;
        Self {
            rows,
            d: d as f64,
            parameters: (1 + d + own_covariance) as f64,
            is_correlated,
            is_regularised,
            rows_needed,
            least_rows: (AMPLE_SHARE * average).clamp(LEAST_ROWS.min(0.75 * average), rows_needed),
        }
    }

    pub fn has_few_rows(&self, weight: f64) -> bool {
        weight * self.rows + ROUNDED_ROWS < self.least_rows
    }

    /// Whether component `k` has few rows, and is not a cluster apart from all the others either.
    pub fn is_idle(&self, model: &Gmm, k: usize) -> bool {
        let weight = model.weights()[k];
        self.has_few_rows(weight) && (weight * self.rows < CLUSTER_ROWS || !is_apart(model, k))
    }

    pub fn count_idle(&self, model: &Gmm) -> usize {
        (0..model.n_components()).filter(|&k| self.is_idle(model, k)).count()
    }

    /// What to take off the mean log-likelihood of a model that an update made with this report.
    pub fn spurious(&self, model: &Gmm, report: &Report) -> f64 {
        let mut borrowed = vec![0.0; model.n_components()];
        for &(k, share) in &report.shrunk {
            borrowed[k] = share;
        }
        let price = |k: usize| self.price(model.weights()[k], borrowed[k], self.is_idle(model, k));
        let mut spurious = (0..model.n_components()).map(price).sum();
        if !self.is_regularised {
            for &(k, raised) in &report.floored {
                spurious += COLLAPSE_GAIN * raised as f64 * model.weights()[k];
            }
        }
        spurious
    }

    /// The price of a component that no update has seen yet.
    pub fn expected_price(&self, weight: f64, may_be_idle: bool) -> f64 {
        let rows = weight * self.rows;
        let usual_share = self.rows_needed / (rows + self.rows_needed);
        self.price(weight, if self.is_regularised { usual_share } else { 0.0 }, may_be_idle)
    }

    fn price(&self, weight: f64, borrowed: f64, may_be_idle: bool) -> f64 {
        let rows = weight * self.rows;
        let idle_price = if may_be_idle { self.idle_price(rows) } else { 0.0 };
        self.optimism(rows, borrowed).max(idle_price) / self.rows
    }

    /// What a component must gain to stay with too few rows. A far outlier does, and the last few
    /// rows of a heavy tail do not.
    fn idle_price(&self, rows: f64) -> f64 {
        let idleness = (1.0 - rows / self.least_rows).max(0.0);
        // What the component would cost elsewhere, and the luck of being the farthest row.
        let for_place = self.parameters + self.d * self.rows.ln() / rows.max(EMPTY_ROWS);
        (idleness / FULLY_IDLE).min(1.0) * (TAIL_GAIN * rows * self.d + for_place)
    }

    /// How much likelihood a component gains by fitting the noise of its rows.
    ///
    /// It is AICc's term, with what is borrowed counted as more rows and as fewer correlations.
    fn optimism(&self, rows: f64, borrowed: f64) -> f64 {
        let borrowed = if self.is_correlated { borrowed.min(0.999) } else { 0.0 };
        let uncorrelated = self.parameters.min(1.0 + 2.0 * self.d);
        let parameters = (1.0 - borrowed) * self.parameters + borrowed * uncorrelated;
        let evidence = rows / (1.0 - borrowed);
        let gain = if self.is_regularised { SHRUNK_GAIN } else { COLLAPSE_GAIN };
        let most = gain * rows * self.d;
        if evidence <= self.rows_needed {
            return most;
        }
        most.min(parameters * evidence / (evidence - self.rows_needed))
    }
}

fn is_apart(model: &Gmm, k: usize) -> bool {
    let d = model.n_features();
    let variances_of = |k| model.layout().variances(model.covariance(k), d).collect::<Vec<f64>>();
    let variances = variances_of(k);
    let own = model.mean(k);
    let is_far = |other: usize| {
        let mean = model.mean(other);
        // Some variances of a few rows are small by chance. The other's shape, at their scale, is not.
        let shape = variances_of(other);
        let scale = (sum(d, |j| (variances[j] / shape[j]).ln()) / d as f64).exp();
        let distance = sum(d, |j| (own[j] - mean[j]).powi(2) / variances[j].max(scale * shape[j]));
        // In many columns, the mean of a few rows is this far from their centre by chance alone.
        let by_chance = d as f64 / CLUSTER_ROWS;
        distance > APART * APART + by_chance
    };
    (0..model.n_components()).all(|other| other == k || is_far(other))
}
