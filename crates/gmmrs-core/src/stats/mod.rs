//! Sufficient statistics: all that an update needs to know about the rows.

mod accumulate;
mod candidates;
mod centres;
mod groups;
mod incomplete;
mod near;
mod neighbours;
mod rounding;

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, s};

pub use candidates::Candidates;
pub use neighbours::Neighbour;

use crate::kernel::{Finished, Moments};
use crate::linalg::{add_scaled, difference, first_where, row, row_mut};
use crate::model::{check_size, contiguous};
use crate::{Data, Layout, Result, ensure};

/// Sums over rows, for each component, of γ = row weight × posterior.
///
/// Moments are taken about `centres`, normally the model's means, so an offset in the data costs
/// no precision.
#[derive(Clone, Debug)]
pub struct Stats {
    layout: Layout,
    occupancy: Vec<f64>,
    /// Shared with the model, for as long as they are its means.
    centres: Arc<Array2<f64>>,
    first: Array2<f64>,
    second: Array2<f64>,
    pub totals: Totals,
}

/// Sums over rows that do not depend on the component.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Σ weight × log-likelihood
    pub log_likelihood: f64,
    pub weight: f64,
    /// How many rows had a weight above zero.
    pub rows: usize,
}

impl Totals {
    pub fn mean_log_likelihood(&self) -> f64 {
        self.log_likelihood / self.weight
    }
}

impl Stats {
    /// Statistics from Σ γ (K), centres c (K, D), Σ γ (x − c) (K, D) and Σ γ (x − c)(x − c)ᵀ
    /// (K, layout size). Raw moments have centres of zero.
    pub fn new(
        layout: Layout,
        occupancy: Vec<f64>,
        [centres, first, second]: [Array2<f64>; 3],
        totals: Totals,
    ) -> Result<Self> {
        let (k, d) = centres.dim();
        check_size(layout, k, d)?;
        ensure!(
            occupancy.len() == k && first.dim() == (k, d) && second.dim() == (k, layout.size(d)),
            "the statistics do not all have {k} components and {d} columns"
        );
        let [centres, first, second] = [centres, first, second].map(contiguous);
        let stats = Self { layout, occupancy, centres: Arc::new(centres), first, second, totals };
        stats.check_values(&[stats.centres(), &stats.first, &stats.second])?;
        Ok(stats)
    }

    /// The statistics of a pass over `data`.
    fn of_pass(
        layout: Layout,
        centres: Arc<Array2<f64>>,
        moments: Moments,
        log_likelihood: f64,
        data: Data,
    ) -> Result<Self> {
        let Finished { occupancy, first, second } = moments.finish();
        let (weight, rows) = data.totals();
        let totals = Totals { log_likelihood, weight, rows };
        let stats = Self { layout, occupancy, centres, first, second, totals };
        // Whatever spoils a centre or a first moment spoils the second moment too.
        stats.check_values(&[&stats.second])?;
        Ok(stats)
    }

    /// Checks the occupancies, the totals and some of the `arrays`.
    fn check_values(&self, arrays: &[&Array2<f64>]) -> Result<()> {
        let first_faulty =
            |array: &&Array2<f64>| first_where(array.view(), |value| !value.is_finite());
        let faulty = arrays.iter().filter_map(first_faulty).map(|(k, _)| k).min();
        for (component, &count) in self.occupancy.iter().enumerate() {
            ensure!(
                count.is_finite() && faulty != Some(component),
                "the statistics of component {component} are not finite, or too large to represent"
            );
            ensure!(count >= 0.0, "component {component} has a negative occupancy, {count}");
        }
        ensure!(
            self.totals.log_likelihood.is_finite() && self.totals.weight.is_finite(),
            "the total log-likelihood is not finite, or too large to represent"
        );
        Ok(())
    }

    /// The statistics of no rows.
    pub fn empty(layout: Layout, centres: Array2<f64>) -> Self {
        let (k, d) = centres.dim();
        let first = Array2::zeros((k, d));
        let second = Array2::zeros((k, layout.size(d)));
        Self {
            layout,
            occupancy: vec![0.0; k],
            centres: Arc::new(centres),
            first,
            second,
            totals: Totals::default(),
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn occupancy(&self) -> &[f64] {
        &self.occupancy
    }

    pub fn centres(&self) -> &Array2<f64> {
        &self.centres
    }

    pub fn first(&self) -> &Array2<f64> {
        &self.first
    }

    pub fn second(&self) -> &Array2<f64> {
        &self.second
    }

    /// Fails unless these statistics could have come from a model of this layout and (K, D).
    pub fn check_shape(&self, layout: Layout, shape: (usize, usize)) -> Result<()> {
        let describe = |layout, (k, d)| {
            let kind = if layout == Layout::Full { "full" } else { "diagonal" };
            format!("{k} {kind} components of {d} columns")
        };
        ensure!(
            (self.layout, self.centres.dim()) == (layout, shape),
            "statistics of {} do not match {}",
            describe(self.layout, self.centres.dim()),
            describe(layout, shape)
        );
        Ok(())
    }

    /// Σ γ (x − point) and Σ γ (x − point)(x − point)ᵀ of component `k`.
    pub fn moments_about(&self, k: usize, point: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let shift = difference(row(&self.centres, k), point);
        let old = row(&self.first, k);
        let mut first = old.to_vec();
        let mut second = row(&self.second, k).to_vec();
        if shift.iter().any(|&value| value != 0.0) {
            add_scaled(&mut first, self.occupancy[k], &shift);
            let both: Vec<f64> = old.iter().zip(&first).map(|(old, new)| old + new).collect();
            self.layout.add_outer(&mut second, 1.0, &both, &shift);
        }
        (first, second)
    }

    /// The same statistics about other centres.
    pub fn recentred(&self, centres: Array2<f64>) -> Result<Self> {
        self.check_shape(self.layout, centres.dim())?;
        let centres = contiguous(centres);
        let mut moved = self.clone();
        for k in 0..self.occupancy.len() {
            let (first, second) = self.moments_about(k, row(&centres, k));
            row_mut(&mut moved.first, k).copy_from_slice(&first);
            row_mut(&mut moved.second, k).copy_from_slice(&second);
        }
        Self::new(self.layout, moved.occupancy, [centres, moved.first, moved.second], self.totals)
    }

    /// Adds the statistics of more rows.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        other.check_shape(self.layout, self.centres.dim())?;
        self.add_at(0, other);
        Ok(())
    }

    /// Adds statistics of the same kind to the components from `start` on.
    pub fn add_at(&mut self, start: usize, other: &Self) {
        for (own, &count) in other.occupancy.iter().enumerate().filter(|(_, count)| **count != 0.0)
        {
            let k = start + own;
            let same_centre = row(&self.centres, k) == row(&other.centres, own);
            if same_centre || self.occupancy[k] == 0.0 {
                if !same_centre {
                    row_mut(Arc::make_mut(&mut self.centres), k)
                        .copy_from_slice(row(&other.centres, own));
                }
                add_scaled(row_mut(&mut self.first, k), 1.0, row(&other.first, own));
                add_scaled(row_mut(&mut self.second, k), 1.0, row(&other.second, own));
            } else {
                let (first, second) = other.moments_about(own, row(&self.centres, k));
                add_scaled(row_mut(&mut self.first, k), 1.0, &first);
                add_scaled(row_mut(&mut self.second, k), 1.0, &second);
            }
            self.occupancy[k] += count;
        }
        self.totals.log_likelihood += other.totals.log_likelihood;
        self.totals.weight += other.totals.weight;
        self.totals.rows += other.totals.rows;
    }

    /// The statistics of some components alone. Of the totals, only the weight is known.
    pub fn part(&self, span: Range<usize>) -> Self {
        let [centres, first, second] = [self.centres(), &self.first, &self.second]
            .map(|all| all.slice(s![span.clone(), ..]).to_owned());
        let occupancy = self.occupancy[span].to_vec();
        let totals = Totals { weight: occupancy.iter().sum(), ..Totals::default() };
        Self { layout: self.layout, occupancy, centres: Arc::new(centres), first, second, totals }
    }

    /// Multiplies the weight of every row by `factor`.
    pub fn scale(&mut self, factor: f64) -> Result<()> {
        ensure!((0.0..f64::INFINITY).contains(&factor), "cannot scale statistics by {factor}");
        for count in &mut self.occupancy {
            *count *= factor;
        }
        self.first *= factor;
        self.second *= factor;
        self.totals.log_likelihood *= factor;
        self.totals.weight *= factor;
        Ok(())
    }
}
