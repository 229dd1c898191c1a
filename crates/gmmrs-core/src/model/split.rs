//! Growing a model by splitting its heaviest components.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Gmm, check_size};
use crate::linalg::add_scaled;
use crate::{Random, Result, ensure};

/// A component in the queue for splitting. The fields are in order of priority.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Queued {
    /// The bits of weights, which are not negative, sort as the weights do.
    weight_bits: u64,
    index: Reverse<usize>,
    /// The component of the given model that it comes from.
    ancestor: usize,
}

impl Queued {
    fn new(weight: f64, index: usize, ancestor: usize) -> Self {
        Self { weight_bits: weight.abs().to_bits(), index: Reverse(index), ancestor }
    }
}

impl Gmm {
    /// Halves the heaviest component, the lowest on a tie, until there are `target`.
    ///
    /// The copy is appended. The two means move apart by ± `perturb` times a draw from N(0, Σ).
    pub fn split(&self, target: usize, perturb: f64, random: &mut Random) -> Result<Self> {
        let (k, d) = self.means().dim();
        ensure!(target >= k, "cannot split {k} components into {target}; merge them instead");
        ensure!(perturb.is_finite(), "the perturbation must be finite, not {perturb}");
        check_size(self.layout(), target, d)?;
        let mut components = self.components();
        let mut queue: BinaryHeap<_> =
            (0..k).map(|i| Queued::new(components[i].weight, i, i)).collect();
        for new in k..target {
            let Queued { index: Reverse(index), ancestor, .. } =
                queue.pop().expect("a model has components");
            let noise: Vec<f64> = (0..d).map(|_| random.sample(StandardNormal)).collect();
            let mut step = vec![0.0; d];
            self.add_noise(ancestor, &noise, &mut step);
            components[index].weight /= 2.0;
            components.push(components[index].clone());
            for (half, sign) in [(index, -1.0), (new, 1.0)] {
                add_scaled(&mut components[half].mean, sign * perturb, &step);
                queue.push(Queued::new(components[half].weight, half, ancestor));
            }
        }
        Self::from_components(self.structure().clone(), &components)
    }
}
