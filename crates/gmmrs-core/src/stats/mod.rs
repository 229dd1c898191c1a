//! Sufficient statistics: all that an update needs to know about the rows.

mod accumulate;
mod candidates;
mod near;
mod neighbours;
mod rounding;

use std::ops::Range;

use ndarray::{Array2, Zip, s};

pub use candidates::Candidates;
pub use neighbours::Neighbour;

use crate::linalg::{add_scaled, difference, first_where, row, row_mut};
use crate::model::{check_size, contiguous};
use crate::{Layout, Result, ensure};

/// Sums over rows, for each component, of γ = row weight × posterior.
///
/// Moments are taken about `centres`, normally the model's means, so an offset in the data costs
/// no precision.
#[derive(Clone, Debug)]
pub struct Stats {
    layout: Layout,
    occupancy: Vec<f64>,
    centres: Array2<f64>,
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
        let faulty = [&centres, &first, &second]
            .map(|array| first_where(array.view(), |v| !v.is_finite()).map(|(k, _)| k));
        for (component, &count) in occupancy.iter().enumerate() {
            ensure!(
                count.is_finite() && !faulty.contains(&Some(component)),
                "the statistics of component {component} are not finite, or too large to represent"
            );
            ensure!(count >= 0.0, "component {component} has a negative occupancy, {count}");
        }
        ensure!(
            totals.log_likelihood.is_finite() && totals.weight.is_finite(),
            "the total log-likelihood is not finite, or too large to represent"
        );
        Ok(Self { layout, occupancy, centres, first, second, totals })
    }

    /// The statistics of no rows.
    pub fn empty(layout: Layout, centres: Array2<f64>) -> Self {
        let (k, d) = centres.dim();
        let (first, second) = (Array2::zeros((k, d)), Array2::zeros((k, layout.size(d))));
        Self { layout, occupancy: vec![0.0; k], centres, first, second, totals: Totals::default() }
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
        let (shift, old) = (difference(row(&self.centres, k), point), row(&self.first, k));
        let (mut first, mut second) = (old.to_vec(), row(&self.second, k).to_vec());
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
        let (mut moved, centres) = (self.clone(), contiguous(centres));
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
            if self.occupancy[k] == 0.0 {
                self.centres.row_mut(k).assign(&other.centres.row(own));
            }
            if row(&self.centres, k) == row(&other.centres, own) {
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
        let [centres, first, second] = [&self.centres, &self.first, &self.second]
            .map(|all| all.slice(s![span.clone(), ..]).to_owned());
        let occupancy = self.occupancy[span].to_vec();
        let totals = Totals { weight: occupancy.iter().sum(), ..Totals::default() };
        Self { layout: self.layout, occupancy, centres, first, second, totals }
    }

    /// Multiplies the weight of every row by `factor`.
    pub fn scale(&mut self, factor: f64) -> Result<()> {
        ensure!((0.0..f64::INFINITY).contains(&factor), "cannot scale statistics by {factor}");
        self.occupancy.iter_mut().for_each(|count| *count *= factor);
        for moments in [&mut self.first, &mut self.second] {
            Zip::from(moments).for_each(|value| *value *= factor);
        }
        self.totals.log_likelihood *= factor;
        self.totals.weight *= factor;
        Ok(())
    }
}
