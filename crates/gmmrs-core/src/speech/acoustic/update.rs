//! The M-step, pdf by pdf.

use super::AmDiagGmm;
use crate::estimate::{Report, UpdateRule};
use crate::linalg::{row, sum};
use crate::{Layout, Result, Stats, ensure, vectorised};

impl AmDiagGmm {
    /// Updates each pdf on its own. The report numbers Gaussians among all.
    pub fn update(&self, rule: &UpdateRule, stats: &Stats) -> Result<(Self, Report)> {
        self.check_stats(stats)?;
        let update_pdf = |index: usize| {
            let span = self.span(index);
            let own = stats.part(span.clone());
            // Only Kaldi's rule makes anything of the weights of a pdf that no frame reached.
            if own.totals.weight == 0.0 && !rule.starvation.lift_weights {
                let report = Report { starved: (0..span.len()).collect(), ..Report::default() };
                return Ok((None, (span.start, report)));
            }
            let (pdf, report) = rule.apply(&self.pdf(index), &own)?;
            Ok((Some(pdf), (span.start, report)))
        };
        let mut all = Report::default();
        let collect = |(first, report): (usize, Report)| {
            all.starved.extend(report.starved.iter().map(|k| first + k));
            all.removed.extend(report.removed.iter().map(|k| first + k));
            all.floored.extend(report.floored.iter().map(|&(k, raised)| (first + k, raised)));
        };
        let next = self.map_pdfs(self.n_gaussians(), update_pdf, collect)?;
        Ok((next, all))
    }

    /// Each pdf's share of the occupancy.
    pub fn occupancies(&self, stats: &Stats) -> Vec<f64> {
        (0..self.n_pdfs()).map(|pdf| stats.occupancy()[self.span(pdf)].iter().sum()).collect()
    }

    /// The rise in EM's objective from this model to `next`, which lacks the `removed` Gaussians.
    pub fn objective_gain(&self, next: &Self, stats: &Stats, removed: &[usize]) -> Result<f64> {
        self.check_stats(stats)?;
        let kept = (0..self.n_gaussians()).filter(|k| removed.binary_search(k).is_err());
        ensure!(
            kept.clone().count() == next.n_gaussians() && next.n_features() == self.n_features(),
            "the other model is not an update of this one"
        );
        let mut gain = 0.0;
        for (new, old) in kept.enumerate() {
            if stats.occupancy()[old] > 0.0 {
                gain += next.objective(new, stats, old) - self.objective(old, stats, old);
            }
        }
        Ok(gain)
    }

    /// Σ γ ln w N(x | μ, σ²) of Gaussian `k`, where γ is that of component `seen` of `stats`.
    fn objective(&self, k: usize, stats: &Stats, seen: usize) -> f64 {
        let cells = self.pool.cells(k..k + 1);
        let means = &self.pool.means[cells.clone()];
        let variances = &self.pool.variances[cells];
        let count = stats.occupancy()[seen];
        let centres = row(stats.centres(), seen);
        let first = row(stats.first(), seen);
        let second = row(stats.second(), seen);
        let squares = vectorised!(_ => sum(means.len(), |j| {
            let shift = centres[j] - means[j];
            (second[j] + shift * (2.0 * first[j] + count * shift)) / variances[j]
        }));
        count * self.pool.log_peak(k) - 0.5 * squares
    }

    pub(super) fn check_stats(&self, stats: &Stats) -> Result<()> {
        stats.check_shape(Layout::Diagonal, (self.n_gaussians(), self.n_features()))
    }
}
