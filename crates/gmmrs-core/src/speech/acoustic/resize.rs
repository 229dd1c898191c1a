//! Mixing up and down: sharing a total number of Gaussians among the pdfs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::AmDiagGmm;
use crate::model::check_size;
use crate::{Gmm, Layout, Result, ensure, random_stream};

/// Kaldi's rule: Gaussians in proportion to occupancy^power, each with more than `min_count`.
#[derive(Clone, Copy)]
pub struct PowerRule {
    pub total: usize,
    pub power: f64,
    pub min_count: f64,
}

/// A pdf's claim to one more Gaussian. The strongest is the greatest, and then the first pdf's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    /// The bits of a float that is not negative, which sort as the float does.
    strength: u64,
    pdf: Reverse<usize>,
}

impl AmDiagGmm {
    /// The number of Gaussians that the rule gives each pdf.
    pub fn targets(&self, rule: PowerRule, occupancies: &[f64]) -> Result<Vec<usize>> {
        let PowerRule { total, power, min_count } = rule;
        let count = self.n_pdfs();
        let usable = |value: &f64| (0.0..f64::INFINITY).contains(value);
        let found = occupancies.len();
        ensure!(found == count, "there are {found} occupancies for {count} pdfs");
        ensure!(occupancies.iter().all(usable), "occupancies must be finite and not negative");
        ensure!(
            usable(&power) && usable(&min_count),
            "power and min_count must be finite and not negative"
        );
        check_size(Layout::Diagonal, total, self.n_features())?;

        let claim = |pdf: usize, has: usize| {
            let strength = occupancies[pdf].abs().powf(power) / has as f64;
            Claim { strength: strength.to_bits(), pdf: Reverse(pdf) }
        };
        let mut open: BinaryHeap<Claim> = (0..count).map(|pdf| claim(pdf, 1)).collect();
        let mut targets = vec![1; count];
        let mut given = count;
        while given < total
            && let Some(Claim { pdf: Reverse(pdf), .. }) = open.pop()
        {
            let frames_needed = (targets[pdf] + 1) as f64 * min_count;
            if frames_needed < occupancies[pdf] {
                targets[pdf] += 1;
                given += 1;
                open.push(claim(pdf, targets[pdf]));
            }
        }
        Ok(targets)
    }

    /// Splits each pdf that is below its target.
    pub fn split(&self, targets: &[usize], perturb: f64, seed: u64) -> Result<Self> {
        self.resize(targets, usize::max, |index, pdf, size| {
            pdf.split(size, perturb, &mut random_stream(seed, index))
        })
    }

    /// Merges each pdf that is above its target.
    pub fn merge(&self, targets: &[usize]) -> Result<Self> {
        self.resize(targets, usize::min, |_, pdf, size| pdf.merge(size))
    }

    /// Has `change` bring each pdf to the size that `choose` picks from its own and its target.
    fn resize(
        &self,
        targets: &[usize],
        choose: fn(usize, usize) -> usize,
        change: impl Fn(usize, &Gmm, usize) -> Result<Gmm> + Sync,
    ) -> Result<Self> {
        let size_of = |index: usize| choose(self.span(index).len(), targets[index]);
        let resize_pdf = |index: usize| {
            let size = size_of(index);
            if size == self.span(index).len() {
                return Ok((None, ()));
            }
            Ok((Some(change(index, &self.pdf(index), size)?), ()))
        };
        self.map_pdfs((0..self.n_pdfs()).map(size_of).sum(), resize_pdf, drop)
    }
}
