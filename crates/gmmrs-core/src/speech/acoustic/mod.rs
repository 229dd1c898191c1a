//! Acoustic models: one diagonal mixture for each pdf.
//!
//! Their statistics are one [`Stats`] with every pdf's Gaussians end to end.

mod accumulate;
mod resize;
mod score;

use std::ops::Range;

use once_cell::race::OnceBox;

pub use resize::PowerRule;

use crate::estimate::{Report, UpdateRule};
use crate::model::check_size;
use crate::{Error, Gmm, Layout, Result, Stats, ensure, parallel};

pub struct AmDiagGmm {
    pdfs: Vec<Gmm>,
    /// Where each pdf's Gaussians start among all, and where the last ones end.
    offsets: Vec<usize>,
    groups: OnceBox<Vec<score::Group>>,
}

impl AmDiagGmm {
    pub fn new(pdfs: Vec<Gmm>) -> Result<Self> {
        ensure!(!pdfs.is_empty(), "an acoustic model needs at least one pdf");
        let (d, mut offsets) = (pdfs[0].n_features(), vec![0]);
        for (index, pdf) in pdfs.iter().enumerate() {
            ensure!(pdf.layout() == Layout::Diagonal, "pdf {index} is not diagonal");
            ensure!(
                pdf.n_features() == d,
                "pdf {index} has {} columns, but pdf 0 has {d}",
                pdf.n_features()
            );
            offsets.push(offsets[index] + pdf.n_components());
        }
        check_size(Layout::Diagonal, offsets[pdfs.len()], d)?;
        Ok(Self { pdfs, offsets, groups: OnceBox::new() })
    }

    /// Makes each pdf by `make`, in parallel, and names the pdf in any error.
    pub fn from_fn(
        count: usize,
        cycles: usize,
        make: impl Fn(usize) -> Result<Gmm> + Sync,
    ) -> Result<Self> {
        Self::new(parallel::map(count, cycles, |pdf| make(pdf).map_err(|error| blame(pdf, error)))?)
    }

    pub fn pdfs(&self) -> &[Gmm] {
        &self.pdfs
    }

    pub fn n_features(&self) -> usize {
        self.pdfs[0].n_features()
    }

    pub fn n_gaussians(&self) -> usize {
        self.offsets[self.pdfs.len()]
    }

    /// The positions of one pdf's Gaussians among all.
    pub fn span(&self, pdf: usize) -> Range<usize> {
        self.offsets[pdf]..self.offsets[pdf + 1]
    }

    /// The Gaussians of some pdfs as one mixture, whose weights sum to the number of pdfs.
    pub fn pooled(&self, pdfs: Range<usize>) -> Result<Gmm> {
        let components: Vec<_> = self.pdfs[pdfs].iter().flat_map(Gmm::components).collect();
        Gmm::from_components(crate::Structure::Diagonal, &components)
    }

    /// A rough count of CPU cycles to rebuild every pdf.
    fn building_cycles(&self) -> usize {
        10_000 * self.pdfs.len() + 40 * self.n_gaussians() * self.n_features()
    }

    /// Updates each pdf on its own. The report numbers Gaussians among all.
    pub fn update(&self, rule: &UpdateRule, stats: &Stats) -> Result<(Self, Report)> {
        stats.check_shape(Layout::Diagonal, (self.n_gaussians(), self.n_features()))?;
        let updated = parallel::map(self.pdfs.len(), self.building_cycles(), |index| {
            let (pdf, own) = (&self.pdfs[index], stats.part(self.span(index)));
            // Only Kaldi's rule makes anything of the weights of a pdf that no frame reached.
            if own.totals.weight == 0.0 && !rule.starvation.lift_weights {
                let starved = (0..pdf.n_components()).collect();
                return Ok((pdf.clone(), Report { starved, ..Report::default() }));
            }
            rule.apply(pdf, &own).map_err(|error| blame(index, error))
        })?;
        let (mut pdfs, mut all) = (Vec::new(), Report::default());
        for ((pdf, report), first) in updated.into_iter().zip(&self.offsets) {
            pdfs.push(pdf);
            all.starved.extend(report.starved.iter().map(|k| first + k));
            all.removed.extend(report.removed.iter().map(|k| first + k));
            all.floored.extend(report.floored.iter().map(|&(k, raised)| (first + k, raised)));
        }
        Ok((Self::new(pdfs)?, all))
    }

    /// Each pdf's share of the occupancy.
    pub fn occupancies(&self, stats: &Stats) -> Vec<f64> {
        (0..self.pdfs.len()).map(|pdf| stats.occupancy()[self.span(pdf)].iter().sum()).collect()
    }
}

fn blame(pdf: usize, error: Error) -> Error {
    match error {
        Error::External(_) => error,
        _ => Error::Invalid(format!("pdf {pdf}: {error}")),
    }
}
