//! The SIMD kernels, behind a [`Scorer`] and an [`Accumulator`]. Each is written once, for both
//! float types and every instruction set.
//!
//! ```text
//! rows --Scorer--> Scores --normalise--> Posteriors --Accumulator--> Moments
//! ```
//!
//! Rows are taken in *strips* of 64. A strip's scores stay in the cache until they have been used,
//! so no table of all rows by all components ever exists.

mod holes;
mod parameters;
mod precision;
mod score;
mod scores;
mod sum;
pub mod tuning;

pub use holes::{HoleScorer, HoledStrip};
pub use precision::Precision;
pub use score::{Gaussians, Need, Plan, Ranking, Route, Scorer, nearest};
pub use scores::{Lists, Posteriors, Scores, Table};
pub use sum::{Accumulator, Finished, Moments, Summing};

// OLD PATHS
pub(crate) use crate::base::pieces::cut;
