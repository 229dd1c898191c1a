//! A model as the kernels for holes see it, packed for each of them on first use.

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::group::Group;
use super::marginals::Marginals;
use super::terms::Terms;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::Precision;
use crate::simd::{Both, Family, Real};

/// What a set of Gaussians keeps for rows with holes.
pub struct HoleParameters {
    marginals: Marginals,
    packed: Both<Lazy>,
}

struct Lazy;

impl Family for Lazy {
    type Of<T: Real> = Packed<T>;
}

#[derive(Default)]
struct Packed<T> {
    terms: OnceBox<Terms<T>>,
    /// For vectors of 16, 32 and 64 bytes.
    groups: [OnceBox<Vec<Group<T>>>; 3],
}

impl HoleParameters {
    pub fn new(parameters: &Parameters, weights: &[f64], covariances: &Array2<f64>) -> Self {
        let marginals = Marginals::new(parameters, weights, covariances);
        Self { marginals, packed: Both(Packed::default(), Packed::default()) }
    }

    /// Whether float32 will do, for a model that scores complete rows in this `precision`.
    pub fn allow_single(&self, precision: &Precision) -> bool {
        self.marginals.allow_single(precision)
    }
}

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub parameters: &'a Parameters,
    pub holes: &'a HoleParameters,
}

impl<'a> Model<'a> {
    pub fn marginals(self) -> &'a Marginals {
        &self.holes.marginals
    }

    /// The packing of a diagonal model.
    pub fn terms<T: Real>(self) -> &'a Terms<T> {
        let pack = || Box::new(Terms::new(self.parameters, self.marginals()));
        T::pick(&self.holes.packed).terms.get_or_init(pack)
    }

    /// The packing of a full model, for vectors of `lanes` values.
    pub fn groups<T: Real>(self, lanes: usize) -> &'a [Group<T>] {
        let size = (lanes * size_of::<T>() / 16).ilog2() as usize;
        T::pick(&self.holes.packed).groups[size].get_or_init(|| {
            let starts = (0..self.parameters.count()).step_by(lanes);
            let group = |start| Group::new(self.parameters, self.marginals(), start, lanes);
            Box::new(starts.map(group).collect())
        })
    }
}
