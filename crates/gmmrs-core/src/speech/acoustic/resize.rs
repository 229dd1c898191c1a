//! Mixing up and down: sharing a total number of Gaussians among the pdfs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::AmDiagGmm;
use crate::model::check_size;
use crate::{Layout, Result, ensure, random_stream};

/// Kaldi's rule: Gaussians in proportion to occupancy^power, each with more than `min_count`.
#[derive(Clone, Copy)]
pub struct PowerRule {
    pub total: usize,
    pub power: f64,
    pub min_count: f64,
}

impl AmDiagGmm {
    /// The number of Gaussians that the rule gives each pdf.
    pub fn targets(&self, rule: PowerRule, occupancies: &[f64]) -> Result<Vec<usize>> {
        let (PowerRule { total, power, min_count }, count) = (rule, self.pdfs.len());
        ensure!(
            occupancies.len() == count,
            "there are {} occupancies for {count} pdfs",
            occupancies.len()
        );
        let usable = |value: &f64| (0.0..f64::INFINITY).contains(value);
        ensure!(occupancies.iter().all(usable), "occupancies must be finite and not negative");
        ensure!(
            [power, min_count].iter().all(usable),
            "power and min_count must be finite and not negative"
        );
        check_size(Layout::Diagonal, total, self.n_features())?;
        // The bits of claims, which are not negative, sort as the claims do.
        let claim = |pdf: usize, has: usize| {
            ((occupancies[pdf].abs().powf(power) / has as f64).to_bits(), Reverse(pdf))
        };
        let mut open: BinaryHeap<_> = (0..count).map(|pdf| claim(pdf, 1)).collect();
        let (mut targets, mut given) = (vec![1; count], count);
        while given < total
            && let Some((_, Reverse(pdf))) = open.pop()
        {
            if (targets[pdf] + 1) as f64 * min_count < occupancies[pdf] {
                (targets[pdf], given) = (targets[pdf] + 1, given + 1);
                open.push(claim(pdf, targets[pdf]));
            }
        }
        Ok(targets)
    }

    /// Splits each pdf that is below its target.
    pub fn split(&self, targets: &[usize], perturb: f64, seed: u64) -> Result<Self> {
        Self::from_fn(self.pdfs.len(), self.building_cycles(), |index| match &self.pdfs[index] {
            pdf if pdf.n_components() >= targets[index] => Ok(pdf.clone()),
            pdf => pdf.split(targets[index], perturb, &mut random_stream(seed, index)),
        })
    }

    /// Merges each pdf that is above its target.
    pub fn merge(&self, targets: &[usize]) -> Result<Self> {
        Self::from_fn(self.pdfs.len(), self.building_cycles(), |index| {
            self.pdfs[index].merge(targets[index].min(self.pdfs[index].n_components()))
        })
    }
}
