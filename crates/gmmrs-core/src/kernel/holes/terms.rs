//! Diagonal Gaussians, packed so that the term of any column can be left out.

use std::f64::consts::PI;

use super::marginals::Marginals;
use crate::kernel::parameters::Parameters;
use crate::simd::{Buffer, Real, padded, zeros};

/// One column of one component: a cell x takes ((x − mean) scale)² + constant from the score.
#[derive(Clone, Copy)]
pub struct Term<T> {
    pub mean: T,
    pub scale: T,
    pub constant: T,
}

pub struct Terms<T> {
    /// (K, D)
    pub cells: Vec<Term<T>>,
    /// (K, D padded), as are the variances.
    pub means: Buffer<T>,
    pub variances: Buffer<T>,
}

impl<T: Real> Terms<T> {
    pub fn new(parameters: &Parameters, marginals: &Marginals) -> Self {
        let width = padded::<T>(parameters.features());
        let mut cells = Vec::with_capacity(parameters.means.len());
        let mut means = zeros(parameters.count() * width);
        let mut variances = zeros(parameters.count() * width);
        for ((k, j), &scale) in marginals.scales.indexed_iter() {
            let mean = T::of(parameters.means[[k, j]] - parameters.centre()[j]);
            let constant = T::of((PI.sqrt() / scale).ln());
            cells.push(Term { mean, scale: T::of(scale), constant });
            means[k * width + j] = mean;
            variances[k * width + j] = T::of(marginals.variances[[k, j]]);
        }
        Self { cells, means, variances }
    }
}
