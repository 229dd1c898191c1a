//! A unit for each column, so that a start does not depend on how the data was measured.

use crate::{Result, Rows, ensure, parallel};

/// Rows looked at; quantiles need no more.
const ROWS: usize = 1024;
/// How much finer than its whole range a column's unit may be.
const MOST_DETAIL: f64 = 8.0;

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
    /// quantiles an eighth apart sees neither the gaps nor the outliers.
    pub fn of(rows: Rows) -> Result<Self> {
        let (count, d) = (rows.count(), rows.width());
        let columns = parallel::map(d, d * 40 * count.min(ROWS), |column| {
            let taken = count.min(ROWS);
            let mut values: Vec<f64> =
                (0..taken).map(|i| rows.get(i * count / taken, column)).collect();
            values.sort_unstable_by(f64::total_cmp);
            let quantile = |p: f64| values[(p * (taken - 1) as f64).round() as usize];
            let mut steps: Vec<f64> = (0..15)
                .map(|i| f64::from(i) / 16.0)
                .map(|p| quantile(p + 0.125) - quantile(p))
                .collect();
            steps.sort_unstable_by(f64::total_cmp);
            // Both are scaled to give the standard deviation of a Gaussian.
            let (detail, range) = (steps[7] / 0.41, (quantile(0.98) - quantile(0.02)) / 4.1);
            let centre = quantile(0.5);
            let extent =
                || (0..count).map(|row| (rows.get(row, column) - centre).abs()).fold(0.0, f64::max);
            let unit = match (detail > 0.0, range > 0.0) {
                (true, _) => detail.max(range / MOST_DETAIL),
                (_, true) => 2.0 * range,
                _ => [extent(), centre.abs().min(1e100), 1.0]
                    .into_iter()
                    .find(|&v| v > 0.0)
                    .expect("1 is"),
            };
            ensure!(
                (1e-140..1e150).contains(&unit),
                "column {column} has a spread of about {unit:.0e}, whose square is too {} to represent; rescale it",
                if unit < 1.0 { "small" } else { "large" }
            );
            Ok((centre, unit))
        })?;
        let (centres, units) = columns.into_iter().unzip();
        Ok(Self { centres, units })
    }

    pub fn variances(&self) -> Vec<f64> {
        self.units.iter().map(|unit| unit * unit).collect()
    }
}
