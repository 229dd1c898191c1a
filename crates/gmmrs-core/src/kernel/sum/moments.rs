//! Sums of γ, γ d and γ d dᵀ in float64, where d is a row less its component's centre.

use ndarray::Array2;

use crate::linalg::add_scaled;
use crate::simd::MOST_LANES;
use crate::{Layout, vectorised};

/// Kernels add whole vectors and groups of four rows, so zeros spill past a component's sums.
const SPILLED_ROWS: usize = 3;

/// The sums of every component, or of those that have been touched. Of a full second moment, only
/// the lower triangle counts.
pub struct Moments {
    occupancy: Vec<f64>,
    first: Vec<f64>,
    second: Vec<f64>,
    layout: Layout,
    features: usize,
    /// Without this, every component has a place, in order.
    touched: Option<Touched>,
}

struct Touched {
    /// The component at each place.
    components: Vec<u32>,
    /// The place of each component.
    places: Vec<Option<u32>>,
}

/// The sums of one component, followed by others.
pub struct Sums<'a> {
    pub occupancy: &'a mut f64,
    pub first: &'a mut [f64],
    pub second: &'a mut [f64],
}

/// Σ γ (K), Σ γ d (K, D) and Σ γ d dᵀ (K, layout size).
pub struct Finished {
    pub occupancy: Vec<f64>,
    pub first: Array2<f64>,
    pub second: Array2<f64>,
}

impl Moments {
    pub fn zeros(layout: Layout, components: usize, features: usize) -> Self {
        let zeros =
            |size: usize| vec![0.0; components * size + MOST_LANES + SPILLED_ROWS * features];
        Self {
            occupancy: vec![0.0; components],
            first: zeros(features),
            second: zeros(layout.size(features)),
            layout,
            features,
            touched: None,
        }
    }

    /// Moments that hold a component only once it has been touched.
    pub fn sparse(layout: Layout, components: usize, features: usize) -> Self {
        let touched = Touched { components: Vec::new(), places: vec![None; components] };
        Self { touched: Some(touched), ..Self::zeros(layout, 0, features) }
    }

    /// Moves the sums out of sparse moments, at a cost that follows their number and not K.
    pub fn take(&mut self) -> Self {
        let mut touched = self.touched.take().expect("sparse moments");
        let components = std::mem::take(&mut touched.components);
        for &k in &components {
            touched.places[k as usize] = None;
        }
        let mut next =
            Self { touched: Some(touched), ..Self::zeros(self.layout, 0, self.features) };
        // The next chunk will be much like this one.
        next.first.reserve(self.first.len());
        next.second.reserve(self.second.len());
        let taken = std::mem::replace(self, next);
        Self { touched: Some(Touched { components, places: Vec::new() }), ..taken }
    }

    #[inline(always)]
    pub fn component(&mut self, k: usize) -> Sums<'_> {
        let size = self.layout.size(self.features);
        let place = match &self.touched {
            None => k,
            Some(touched) => {
                touched.places[k].map_or_else(|| self.make_place(k), |place| place as usize)
            }
        };
        Sums {
            occupancy: &mut self.occupancy[place],
            first: &mut self.first[place * self.features..],
            second: &mut self.second[place * size..],
        }
    }

    fn make_place(&mut self, k: usize) -> usize {
        let touched = self.touched.as_mut().expect("sparse moments");
        let place = self.occupancy.len();
        touched.places[k] = Some(place as u32);
        touched.components.push(k as u32);
        self.occupancy.push(0.0);
        self.first.resize(self.first.len() + self.features, 0.0);
        self.second.resize(self.second.len() + self.layout.size(self.features), 0.0);
        place
    }

    pub fn add(&mut self, other: &Self) {
        let d = self.features;
        let size = self.layout.size(d);
        vectorised!(_ => for (place, &count) in other.occupancy.iter().enumerate() {
            if count == 0.0 {
                continue;
            }
            let k = other.touched.as_ref().map_or(place, |touched| touched.components[place] as usize);
            let sums = self.component(k);
            *sums.occupancy += count;
            add_scaled(sums.first, 1.0, &other.first[place * d..][..d]);
            add_scaled(sums.second, 1.0, &other.second[place * size..][..size]);
        });
    }

    /// The sums of moments that are not sparse, with full second moments made symmetric.
    pub fn finish(self) -> Finished {
        let Self { occupancy, first, mut second, layout, features: d, .. } = self;
        if layout == Layout::Full {
            for (square, _) in
                second.chunks_exact_mut(d * d).zip(&occupancy).filter(|(_, count)| **count != 0.0)
            {
                mirror_lower(square, d);
            }
        }
        let shaped = |mut values: Vec<f64>, size: usize| {
            values.truncate(occupancy.len() * size);
            Array2::from_shape_vec((occupancy.len(), size), values).expect("sized above")
        };
        Finished { first: shaped(first, d), second: shaped(second, layout.size(d)), occupancy }
    }
}

fn mirror_lower(square: &mut [f64], d: usize) {
    for i in 0..d {
        for j in 0..i {
            square[j * d + i] = square[i * d + j];
        }
    }
}
