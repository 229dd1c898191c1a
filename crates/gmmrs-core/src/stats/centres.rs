//! The points that a pass takes its moments about.

use std::sync::Arc;

use ndarray::Array2;

use crate::simd::cast;
use crate::{Real, vectorised};

/// Values that `A` holds exactly.
pub struct Centres<A> {
    wide: Arc<Array2<f64>>,
    /// Empty if `A` is float64.
    narrow: Vec<A>,
}

impl<A: Real> Centres<A> {
    /// The means, rounded to `A`.
    pub fn near(means: &Arc<Array2<f64>>) -> Self {
        let values = means.as_slice().expect("standard layout");
        if A::from_doubles(values).is_some() {
            return Self { wide: means.clone(), narrow: Vec::new() };
        }
        let mut narrow = vec![A::zero(); values.len()];
        let mut wide = Array2::zeros(means.dim());
        vectorised!(_ => {
            cast(values, &mut narrow);
            cast(&narrow, wide.as_slice_mut().expect("standard layout"));
        });
        Self { wide: Arc::new(wide), narrow }
    }

    /// (K, D)
    pub fn values(&self) -> &[A] {
        A::from_doubles(self.wide.as_slice().expect("standard layout")).unwrap_or(&self.narrow)
    }

    pub fn into_wide(self) -> Arc<Array2<f64>> {
        self.wide
    }
}
