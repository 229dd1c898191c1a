//! Sums of γ, γ d and γ d dᵀ in float64, where d is a row less its component's centre.

use ndarray::Array2;

use super::simd::{Buffer, padded, zeros};
use crate::linalg::add_scaled;
use crate::{Layout, Real, vectorised};

/// The sums of every component, padded to whole vectors.
pub struct Moments {
    pub occupancy: Vec<f64>,
    /// For each component, the first moment and then the second: one more row if diagonal, or a
    /// square of which the lower triangle counts.
    values: Buffer<f64>,
    layout: Layout,
    width: usize,
}

/// The sums of one component.
pub struct Sums<'a> {
    pub occupancy: &'a mut f64,
    pub first: &'a mut [f64],
    pub second: &'a mut [f64],
}

impl Moments {
    /// Rows are padded to whole vectors of `A`.
    pub fn zeros<A: Real>(layout: Layout, components: usize, features: usize) -> Self {
        let width = padded::<A>(features);
        let values = zeros(components * (width + layout.size(width)));
        Self { occupancy: vec![0.0; components], values, layout, width }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    fn stride(&self) -> usize {
        self.width + self.layout.size(self.width)
    }

    pub fn add(&mut self, other: &Self) {
        let stride = self.stride();
        let blocks = self.values.chunks_exact_mut(stride).zip(other.values.chunks_exact(stride));
        vectorised!(_ => for ((own, more), &count) in blocks.zip(&other.occupancy) {
            if count != 0.0 {
                own.iter_mut().zip(more).for_each(|(sum, value)| *sum += value);
            }
        });
        add_scaled(&mut self.occupancy, 1.0, &other.occupancy);
    }

    /// The first and second moments without padding, as (K, D) and (K, layout size).
    pub fn unpadded(&self, d: usize) -> (Array2<f64>, Array2<f64>) {
        let (count, width) = (self.occupancy.len(), self.width);
        let mut first = Vec::with_capacity(count * d);
        let mut second = Vec::with_capacity(count * self.layout.size(d));
        for values in self.values.chunks_exact(self.stride()) {
            let square = &values[width..];
            first.extend_from_slice(&values[..d]);
            match self.layout {
                Layout::Diagonal => second.extend_from_slice(&square[..d]),
                Layout::Full => {
                    for i in 0..d {
                        second.extend_from_slice(&square[i * width..][..=i]);
                        second.extend((i + 1..d).map(|j| square[j * width + i]));
                    }
                }
            }
        }
        let shaped =
            |values: Vec<f64>| Array2::from_shape_vec((count, values.len() / count), values);
        (shaped(first).expect("sized above"), shaped(second).expect("sized above"))
    }

    pub fn component(&mut self, k: usize) -> Sums<'_> {
        let stride = self.stride();
        let (first, second) = self.values[k * stride..][..stride].split_at_mut(self.width);
        Sums { occupancy: &mut self.occupancy[k], first, second }
    }
}
