//! Acoustic models: one diagonal mixture for each pdf.
//!
//! Their statistics are one [`Stats`](crate::Stats) with every pdf's Gaussians end to end.

mod accumulate;
mod few;
mod pool;
mod resize;
mod score;
pub mod stored;
mod update;

use std::ops::Range;

use once_cell::race::OnceBox;

pub use pool::Pool;
pub use resize::PowerRule;

use crate::model::check_size;
use crate::{Error, Gmm, Layout, Result, ensure, parallel};

pub struct AmDiagGmm {
    pool: Pool,
    // These are built on first use.
    pdfs: OnceBox<Vec<Gmm>>,
    groups: OnceBox<Vec<Group>>,
}

/// Consecutive pdfs, with their Gaussians as one mixture.
struct Group {
    pdfs: Range<usize>,
    pooled: Gmm,
}

impl AmDiagGmm {
    pub fn new(pdfs: Vec<Gmm>) -> Result<Self> {
        ensure!(!pdfs.is_empty(), "an acoustic model needs at least one pdf");
        let width = pdfs[0].n_features();
        let count = pdfs.iter().map(Gmm::n_components).sum();
        check_size(Layout::Diagonal, count, width)?;
        let mut pool = Pool::with_capacity(count, width);
        for (index, pdf) in pdfs.iter().enumerate() {
            ensure!(pdf.layout() == Layout::Diagonal, "pdf {index} is not diagonal");
            let own = pdf.n_features();
            ensure!(own == width, "pdf {index} has {own} columns, but pdf 0 has {width}");
            pool.push(pdf);
        }
        Ok(Self::of_valid(pool))
    }

    pub fn from_pool(pool: Pool) -> Result<Self> {
        let model = Self::of_valid(pool);
        for pdf in 0..model.n_pdfs() {
            model.pool.check(model.span(pdf)).map_err(|error| blame(pdf, error))?;
        }
        Ok(model)
    }

    fn of_valid(pool: Pool) -> Self {
        Self { pool, pdfs: OnceBox::new(), groups: OnceBox::new() }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// One pdf as a mixture of its own.
    pub fn pdf(&self, index: usize) -> Gmm {
        self.pool.mixture(self.span(index)).expect("checked when the model was built")
    }

    /// Every pdf as a mixture of its own. The model keeps them from then on.
    pub fn pdfs(&self) -> &[Gmm] {
        self.pdfs.get_or_init(|| Box::new((0..self.n_pdfs()).map(|pdf| self.pdf(pdf)).collect()))
    }

    pub fn n_pdfs(&self) -> usize {
        self.pool.offsets.len() - 1
    }

    pub fn n_features(&self) -> usize {
        self.pool.width
    }

    pub fn n_gaussians(&self) -> usize {
        self.pool.weights.len()
    }

    /// The positions of one pdf's Gaussians among all.
    pub fn span(&self, pdf: usize) -> Range<usize> {
        self.pool.offsets[pdf]..self.pool.offsets[pdf + 1]
    }

    /// Some of the pdfs as a model of their own.
    pub fn part(&self, pdfs: Range<usize>) -> Self {
        let count = self.pool.offsets[pdfs.end] - self.pool.offsets[pdfs.start];
        let mut pool = Pool::with_capacity(count, self.n_features());
        for pdf in pdfs {
            pool.push_from(&self.pool, self.span(pdf));
        }
        Self::of_valid(pool)
    }

    /// The Gaussians of some pdfs as one mixture, whose weights sum to the number of pdfs.
    pub fn pooled(&self, pdfs: Range<usize>) -> Result<Gmm> {
        self.pool.mixture(self.pool.offsets[pdfs.start]..self.pool.offsets[pdfs.end])
    }

    /// The model of about `count` Gaussians whose pdfs `change` makes from this one's, in parallel.
    ///
    /// Where `change` makes none, the pdf stays. What else it returns goes to `note`, in order.
    fn map_pdfs<Note: Send>(
        &self,
        count: usize,
        change: impl Fn(usize) -> Result<(Option<Gmm>, Note)> + Sync,
        mut note: impl FnMut(Note) + Send,
    ) -> Result<Self> {
        let mut pool = Pool::with_capacity(count, self.n_features());
        let cycles = 10_000 * self.n_pdfs() + 40 * count * self.n_features();
        parallel::in_order(
            self.n_pdfs(),
            cycles,
            || (),
            |(), index| change(index).map_err(|error| blame(index, error)),
            |(pdf, remark)| {
                match pdf {
                    Some(pdf) => pool.push(&pdf),
                    None => pool.push_from(&self.pool, self.span(pool.offsets.len() - 1)),
                }
                note(remark);
            },
        )?;
        check_size(Layout::Diagonal, pool.weights.len(), pool.width)?;
        Ok(Self::of_valid(pool))
    }
}

/// Names the pdf in an error.
fn blame(pdf: usize, error: Error) -> Error {
    match error {
        Error::External(_) => error,
        _ => Error::Invalid(format!("pdf {pdf}: {error}")),
    }
}
