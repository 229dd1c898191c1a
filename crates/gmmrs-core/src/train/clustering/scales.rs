//! A unit for each column, so that a start does not depend on how the data was measured.

use std::cmp::Ordering;

use ndarray::Array2;

use crate::estimate::Resolution;
use crate::{Gmm, Result, Rows, Structure, ensure, linalg, parallel};

/// Rows looked at; quantiles need no more.
const ROWS: usize = 1024;
/// How much finer than its whole range a column's unit may be.
const MOST_DETAIL: f64 = 8.0;
/// For a Gaussian, in standard deviations: the median distance between quantiles an eighth apart,
/// and the distance from the 2% quantile to the 98% one.
const GAUSSIAN_DETAIL: f64 = 0.41;
const GAUSSIAN_RANGE: f64 = 4.1;

/// The centre and unit of each column.
#[derive(Clone)]
pub struct Scales {
    pub centres: Vec<f64>,
    pub units: Vec<f64>,
}

impl Scales {
    /// Medians, and units that estimate the standard deviation *within* a cluster.
    ///
    /// Dividing by the plain standard deviation would shrink exactly those columns that separate
    /// the clusters, and one outlier would flatten its column. The typical distance between
    /// quantiles an eighth apart sees neither the gaps nor the outliers. The rows are in random order.
    pub fn of(rows: Rows) -> Result<Self> {
        let d = rows.width();
        let cycles = d * 40 * rows.count().min(ROWS);
        let columns = parallel::map(d, cycles, |column| centre_and_unit(rows, column))?;
        let (centres, units) = columns.into_iter().unzip();
        Ok(Self { centres, units })
    }

    /// Widens units to the steps of the ties, between whose quantiles there is no distance.
    pub fn respect(&mut self, resolution: &Resolution, rows: Rows) {
        let count = rows.count().min(ROWS);
        for (column, grid) in resolution.columns.iter().enumerate() {
            if !grid.ties.is_empty() {
                let step = |row| grid.step_at(rows.get(row, column));
                let mut steps: Vec<f64> = (0..count).map(step).collect();
                let upper_quartile = *steps.select_nth_unstable_by(3 * count / 4, f64::total_cmp).1;
                self.units[column] = self.units[column].max(2.0 * upper_quartile);
            }
        }
    }

    pub fn n_features(&self) -> usize {
        self.units.len()
    }

    /// A model of equal components at these centres, each one unit wide.
    pub fn spheres(&self, centres: Array2<f64>, structure: &Structure) -> Result<Gmm> {
        let (k, d) = centres.dim();
        let variances: Vec<f64> = self.units.iter().map(|unit| unit * unit).collect();
        let mut covariance = structure.layout().uncorrelated(&variances);
        structure.project(&mut covariance, d);
        let covariances = linalg::stack(std::iter::repeat_n(&covariance, k), covariance.len());
        Gmm::fitted(structure.clone(), vec![1.0 / k as f64; k], centres, covariances)
    }
}

fn centre_and_unit(rows: Rows, column: usize) -> Result<(f64, f64)> {
    let cells = (0..rows.count()).map(|row| rows.get(row, column));
    let mut values: Vec<f64> = cells.filter(|value| !value.is_nan()).take(ROWS).collect();
    ensure!(
        !values.is_empty(),
        "column {column} has no values in the {} rows that the fit starts from; leave it out",
        rows.count()
    );
    values.sort_unstable_by(f64::total_cmp);
    // Ranks count from the nearer end, so that a column and its negative have the same unit.
    let last = values.len() - 1;
    let rank = |p: f64| (p * last as f64).round() as usize;
    let quantile = |p: f64| match p.total_cmp(&0.5) {
        Ordering::Less => values[rank(p)],
        Ordering::Equal => values[last / 2].midpoint(values[last.div_ceil(2)]),
        Ordering::Greater => values[last - rank(1.0 - p)],
    };
    let eighth_from = |sixteenths: u8| {
        let start = f64::from(sixteenths) / 16.0;
        quantile(start + 0.125) - quantile(start)
    };
    let mut eighths: Vec<f64> = (0..15).map(eighth_from).collect();
    eighths.sort_unstable_by(f64::total_cmp);
    let detail = eighths[7] / GAUSSIAN_DETAIL;
    let range = (quantile(0.98) - quantile(0.02)) / GAUSSIAN_RANGE;
    let centre = quantile(0.5);

    let unit = if detail > 0.0 {
        detail.max(range / MOST_DETAIL)
    } else if range > 0.0 {
        2.0 * range
    } else {
        let distance = |row| (rows.get(row, column) - centre).abs();
        let extent = (0..rows.count()).map(distance).fold(0.0, f64::max);
        // A constant column has no unit, and any will do that its value's rounding cannot fill.
        if extent > 0.0 { extent } else { (1e-6 * centre.abs()).clamp(1.0, 1e100) }
    };
    ensure!(
        (1e-140..1e150).contains(&unit),
        "column {column} has a spread of about {unit:.0e}, whose square is too {} to represent; \
         rescale it",
        if unit < 1.0 { "small" } else { "large" }
    );
    Ok((centre, unit))
}
