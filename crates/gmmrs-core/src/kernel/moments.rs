//! Sums of γ, γ d and γ d dᵀ in float64, where d is a row less its component's centre.

use ndarray::Array2;

use crate::base::subset::Subset;
use crate::linalg::add_scaled;
use crate::{Layout, vectorised};

/// Kernels add whole vectors and groups of four rows, so zeros spill past a component's sums.
const SPILL: (usize, usize) = (16, 3);

/// The sums of every component. Of a full second moment, only the lower triangle counts.
pub struct Moments {
    pub occupancy: Vec<f64>,
    first: Vec<f64>,
    second: Vec<f64>,
    layout: Layout,
    features: usize,
}

/// The sums of one component, followed by others.
pub struct Sums<'a> {
    pub occupancy: &'a mut f64,
    pub first: &'a mut [f64],
    pub second: &'a mut [f64],
}

impl Moments {
    pub fn zeros(layout: Layout, components: usize, features: usize) -> Self {
        let zeros = |size: usize| vec![0.0; components * size + SPILL.0 + SPILL.1 * features];
        let (first, second) = (zeros(features), zeros(layout.size(features)));
        Self { occupancy: vec![0.0; components], first, second, layout, features }
    }

    pub fn component(&mut self, k: usize) -> Sums<'_> {
        let (first, second) = (
            &mut self.first[k * self.features..],
            &mut self.second[k * self.layout.size(self.features)..],
        );
        Sums { occupancy: &mut self.occupancy[k], first, second }
    }

    /// Appends a component with no rows, and gives its index.
    pub fn push(&mut self) -> usize {
        self.first.resize(self.first.len() + self.features, 0.0);
        self.second.resize(self.second.len() + self.layout.size(self.features), 0.0);
        self.occupancy.push(0.0);
        self.occupancy.len() - 1
    }

    /// Adds each component of `other` to the one that `places` names.
    pub fn add(&mut self, other: &Self, places: Subset) {
        let (d, size) = (self.features, self.layout.size(self.features));
        vectorised!(_ => for (k, &count) in other.occupancy.iter().enumerate() {
            if count != 0.0 {
                let sums = self.component(places.get(k));
                *sums.occupancy += count;
                add_scaled(sums.first, 1.0, &other.first[k * d..][..d]);
                add_scaled(sums.second, 1.0, &other.second[k * size..][..size]);
            }
        });
    }

    /// The occupancies, and the first and second moments as (K, D) and (K, layout size).
    pub fn finish(self) -> (Vec<f64>, Array2<f64>, Array2<f64>) {
        let Self { occupancy, first, mut second, layout, features: d } = self;
        if layout == Layout::Full {
            let squares = second.chunks_exact_mut(d * d).zip(&occupancy);
            for (square, _) in squares.filter(|(_, count)| **count != 0.0) {
                (0..d).for_each(|i| (0..i).for_each(|j| square[j * d + i] = square[i * d + j]));
            }
        }
        let shaped = |mut values: Vec<f64>, size: usize| {
            values.truncate(occupancy.len() * size);
            Array2::from_shape_vec((occupancy.len(), size), values).expect("sized above")
        };
        let (first, second) = (shaped(first, d), shaped(second, layout.size(d)));
        (occupancy, first, second)
    }
}
