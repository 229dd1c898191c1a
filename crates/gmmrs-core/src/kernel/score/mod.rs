//! Scoring: a [`Plan`] chooses the kernel for a pass, and each thread's [`Scorer`] runs it.

mod diagonal;
mod few;
mod full;
mod gaussians;
pub mod nearest;
mod need;
mod pairs;
mod plan;
mod rank;
mod refine;
mod scorer;
mod screen;
mod sieve;
mod strips;
#[cfg(test)]
mod tests;

pub use gaussians::Gaussians;
pub use need::Need;
pub use plan::Plan;
pub use rank::Ranking;
pub use scorer::{Route, Scorer};
