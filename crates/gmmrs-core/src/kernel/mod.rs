//! The SIMD kernels, behind a [`Scorer`] and an [`Accumulator`]. Each is written once, for both
//! float types and every instruction set. [`Codewords`] is the scorer of k-means.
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
pub use score::{Codewords, Gaussians, Need, Plan, Ranking, Route, Scorer};
pub use scores::{Lists, Scores};
pub use sum::{Accumulator, Finished, Moments, Summing};
