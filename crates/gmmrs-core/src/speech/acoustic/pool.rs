//! The parameters of all the pdfs, end to end.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::base::layout::log_product;
use crate::model::check_size;
use crate::{Gmm, Layout, Result, Structure, ensure, vectorised};

/// Weights, means and variances, and nothing derived from them: thousands of small [`Gmm`]s would
/// take several times the memory.
pub struct Pool {
    /// Where each pdf's Gaussians start, and where the last ones end.
    pub(super) offsets: Vec<usize>,
    pub(super) width: usize,
    pub(super) weights: Vec<f64>,
    /// (Gaussians, width), by row
    pub(super) means: Vec<f64>,
    pub(super) variances: Vec<f64>,
}

impl Pool {
    /// `sizes` is the number of Gaussians of each pdf.
    pub fn new(
        sizes: &[usize],
        width: usize,
        weights: Vec<f64>,
        means: Vec<f64>,
        variances: Vec<f64>,
    ) -> Result<Self> {
        let count = weights.len();
        check_size(Layout::Diagonal, count, width)?;
        let mut offsets = vec![0_usize];
        for size in sizes {
            offsets.push(offsets[offsets.len() - 1].saturating_add(*size));
        }
        ensure!(
            offsets[sizes.len()] == count && [means.len(), variances.len()] == [count * width; 2],
            "the pdfs' sizes do not add up to the number of Gaussians"
        );
        Ok(Self { offsets, width, weights, means, variances })
    }

    /// No pdfs yet, and room for `count` Gaussians.
    pub(super) fn with_capacity(count: usize, width: usize) -> Self {
        Self {
            offsets: vec![0],
            width,
            weights: Vec::with_capacity(count),
            means: Vec::with_capacity(count * width),
            variances: Vec::with_capacity(count * width),
        }
    }

    pub(super) fn push(&mut self, pdf: &Gmm) {
        self.weights.extend_from_slice(pdf.weights());
        for k in 0..pdf.n_components() {
            self.means.extend_from_slice(pdf.mean(k));
            self.variances.extend_from_slice(pdf.covariance(k));
        }
        self.offsets.push(self.weights.len());
    }

    /// Adds some Gaussians of another pool as a pdf.
    pub(super) fn push_from(&mut self, other: &Self, span: Range<usize>) {
        let cells = other.cells(span.clone());
        self.weights.extend_from_slice(&other.weights[span]);
        self.means.extend_from_slice(&other.means[cells.clone()]);
        self.variances.extend_from_slice(&other.variances[cells]);
        self.offsets.push(self.weights.len());
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub fn means(&self, span: Range<usize>) -> ArrayView2<'_, f64> {
        self.rows_of(&self.means, span)
    }

    pub fn variances(&self, span: Range<usize>) -> ArrayView2<'_, f64> {
        self.rows_of(&self.variances, span)
    }

    fn rows_of<'a>(&self, values: &'a [f64], span: Range<usize>) -> ArrayView2<'a, f64> {
        let shape = (span.len(), self.width);
        ArrayView2::from_shape(shape, &values[self.cells(span)]).expect("whole rows")
    }

    /// The positions of some Gaussians' means or variances.
    pub(super) fn cells(&self, span: Range<usize>) -> Range<usize> {
        span.start * self.width..span.end * self.width
    }

    /// Some Gaussians as one mixture.
    pub(super) fn mixture(&self, span: Range<usize>) -> Result<Gmm> {
        let weights = self.weights[span.clone()].to_vec();
        let means = self.means(span.clone()).to_owned();
        Gmm::new(Structure::Diagonal, weights, means, self.variances(span).to_owned())
    }

    /// Fails as [`Self::mixture`] would, without building it unless it fails.
    pub(super) fn check(&self, span: Range<usize>) -> Result<()> {
        let weights = &self.weights[span.clone()];
        let cells = self.cells(span.clone());
        let pairs = self.means[cells.clone()].iter().zip(&self.variances[cells]);
        let usable_gaussians = vectorised!(_ => pairs.fold(true, |all, (mean, variance)| {
            all & mean.is_finite() & variance.is_finite() & (*variance > 0.0)
        }));
        let usable_weights = weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight))
            && weights.iter().any(|weight| *weight > 0.0);
        if usable_gaussians && usable_weights { Ok(()) } else { self.mixture(span).map(drop) }
    }

    /// ln w − ½ ln det 2πΣ of Gaussian `k`.
    pub(super) fn log_peak(&self, k: usize) -> f64 {
        let variances = &self.variances[self.cells(k..k + 1)];
        let log_determinant = log_product(variances.iter().copied());
        let log_volume = self.width as f64 * std::f64::consts::TAU.ln() + log_determinant;
        self.weights[k].ln() - 0.5 * log_volume
    }
}
