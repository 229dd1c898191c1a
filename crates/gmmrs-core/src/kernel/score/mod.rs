//! Scoring: a [`Plan`] chooses the kernel for a pass, and each thread's [`Scorer`] runs it.

mod codewords;
mod diagonal;
mod exact;
mod few;
mod full;
mod gaussians;
mod need;
mod pairs;
mod plan;
mod rank;
mod refine;
mod route;
mod scorer;
mod screen;
mod sieve;
mod strips;
#[cfg(test)]
mod tests;

pub use codewords::Codewords;
pub use gaussians::Gaussians;
pub use need::Need;
pub use plan::Plan;
pub use rank::Ranking;
pub use route::Route;
pub use scorer::Scorer;
