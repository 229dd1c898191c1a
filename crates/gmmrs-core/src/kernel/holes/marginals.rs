//! The scale of each column under each component, and the precision that holes leave room for.

use ndarray::Array2;

use crate::Layout;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::Precision;
use crate::linalg::{row, stack, sum};

/// A conditional mean and a log-determinant err by ε times the largest ratio of a column's
/// variance to what the other columns leave of it. Up to this ratio, float32 errs by 1e-4.
const SINGLE_INFLATION: f64 = 1e3;
/// Past this ratio float64 would err by 1e-10, and a slower factorisation takes over.
const DOUBLE_INFLATION: f64 = 1e5;

/// What these kernels need of a model, beyond its [`Parameters`].
pub struct Marginals {
    pub log_weights: Vec<f64>,
    /// (K, D)
    pub variances: Array2<f64>,
    /// (K, D): the lengths of the columns of each factor W.
    pub scales: Array2<f64>,
    /// The largest ratio of a column's variance to what the other columns leave of it.
    inflation: f64,
}

impl Marginals {
    pub fn new(parameters: &Parameters, weights: &[f64], covariances: &Array2<f64>) -> Self {
        let layout = parameters.layout;
        let (count, d) = parameters.means.dim();
        let own_variances = |k| layout.variances(row(covariances, k), d).collect::<Vec<_>>();
        let variances = stack((0..count).map(own_variances), d);
        let scales = Array2::from_shape_fn((count, d), |(k, j)| {
            let factor = row(&parameters.factors, k);
            match layout {
                Layout::Diagonal => factor[j],
                Layout::Full => sum(d - j, |i| factor[(j + i) * d + j].powi(2)).sqrt(),
            }
        });
        let inflations = scales.iter().zip(&variances).map(|(s, variance)| 2.0 * s * variance * s);
        Self {
            log_weights: weights.iter().map(|weight| weight.ln()).collect(),
            inflation: inflations.fold(1.0, f64::max),
            variances,
            scales,
        }
    }

    /// Whether float32 will do, for a model that scores complete rows in this `precision`.
    pub fn allow_single(&self, precision: &Precision) -> bool {
        let Precision::Single { delicate, cancelling: None } = precision else { return false };
        delicate.is_empty() && self.inflation <= SINGLE_INFLATION
    }

    /// Whether a Gram matrix would lose too many digits to be factorised, even in float64.
    pub fn are_ill_conditioned(&self) -> bool {
        self.inflation > DOUBLE_INFLATION
    }
}
