//! Full Gaussians side by side, one to a lane, so that one row's holes index them all alike.

use std::f64::consts::PI;

use ndarray::Array2;

use super::marginals::Marginals;
use crate::kernel::parameters::Parameters;
use crate::linalg::{product, row};
use crate::simd::{Buffer, Real, zeros};

/// As many components as a vector has lanes. Each entry of each field is one vector.
///
/// Columns are measured in units that give those of the factor W length 1, and are padded with
/// zeros to an even number.
pub struct Group<T> {
    pub width: usize,
    pub means: Buffer<T>,
    /// What takes a deviation into those units, and back.
    pub scales: Buffer<T>,
    pub units: Buffer<T>,
    /// The score at the mean, and what a hole in each column adds to it.
    pub constant: Buffer<T>,
    pub hole_constants: Buffer<T>,
    /// Each two rows of W, column by column up to the diagonal.
    pub panels: Buffer<T>,
    /// Wᵀ W, which is half the precision matrix, and has a diagonal of ones.
    pub gram: Buffer<T>,
    /// W by column, kept only if its Gram matrix has lost too many digits to be factorised.
    pub columns: Option<Buffer<T>>,
}

impl<T: Real> Group<T> {
    /// The `lanes` components from `start` on.
    pub fn new(parameters: &Parameters, marginals: &Marginals, start: usize, lanes: usize) -> Self {
        let width = parameters.features().next_multiple_of(2);
        let vectors = |count: usize| zeros(count * lanes);
        let mut group = Self {
            width,
            means: vectors(width),
            scales: vectors(width),
            units: vectors(width),
            constant: vectors(1),
            hole_constants: vectors(width),
            panels: vectors(width * (width / 2 + 1)),
            gram: vectors(width * width),
            columns: marginals.are_ill_conditioned().then(|| vectors(width * width)),
        };
        let count = lanes.min(parameters.count() - start);
        for lane in 0..count {
            group.put(parameters, marginals, start + lane, lane, lanes);
        }
        // Spare lanes are left uncorrelated, so that they factorise too.
        if let Some(columns) = &mut group.columns {
            for j in 0..width {
                columns[j * (width + 1) * lanes..][count..lanes].fill(T::one());
            }
        }
        group
    }

    /// Writes component `k` into one lane.
    fn put(
        &mut self,
        parameters: &Parameters,
        marginals: &Marginals,
        k: usize,
        lane: usize,
        lanes: usize,
    ) {
        let d = parameters.features();
        let scales = row(&marginals.scales, k);
        let write = |buffer: &mut Buffer<T>, values: &mut dyn Iterator<Item = f64>| {
            for (vector, value) in buffer.chunks_exact_mut(lanes).zip(values) {
                vector[lane] = T::of(value);
            }
        };
        let means = row(&parameters.means, k).iter().zip(parameters.centre());
        write(&mut self.means, &mut means.map(|(mean, centre)| mean - centre));
        write(&mut self.scales, &mut scales.iter().copied());
        write(&mut self.units, &mut scales.iter().map(|scale| scale.recip()));
        write(&mut self.hole_constants, &mut scales.iter().map(|scale| (PI.sqrt() / scale).ln()));
        self.constant[lane] = T::of(parameters.constants[k]);

        let given = row(&parameters.factors, k);
        let entry = |(i, j)| if j <= i && i < d { given[i * d + j] / scales[j] } else { 0.0 };
        let factor = Array2::from_shape_fn((self.width, self.width), entry);
        let mut panels = Vec::with_capacity(self.panels.len() / lanes);
        for i in (0..self.width).step_by(2) {
            panels.extend((0..i + 2).flat_map(|j| [factor[[i, j]], factor[[i + 1, j]]]));
        }
        write(&mut self.panels, &mut panels.into_iter());
        write(&mut self.gram, &mut product(factor.t(), factor.view()).into_iter());
        if let Some(columns) = &mut self.columns {
            write(columns, &mut factor.t().into_iter().copied());
        }
    }
}
