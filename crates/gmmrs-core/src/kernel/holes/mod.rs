//! Kernels for rows with holes, which are cells of NaN, each row in a pattern of its own.
//!
//! A row is scored by the marginal of the cells that it has. It adds to the sums as if its holes
//! held their conditional means, and their conditional covariance is added too.

mod diagonal;
mod factor;
mod full;
mod group;
mod marginals;
mod model;
mod scorer;
mod strip;
mod terms;
#[cfg(test)]
mod tests;

pub use model::HoleParameters;
pub use scorer::{HoleScorer, HoledStrip};
