//! The mathematics of gmmrs: arrays in and out, with no Python, files or printing.
//!
//! ```text
//! model + rows --accumulate--> Stats      Stats + Stats --> Stats      model + Stats --estimate--> model
//! ```
//!
//! The layers are `base`, [`kernel`], [`model`], [`stats`], [`estimate`], [`train`] and [`speech`],
//! and each uses only those before it.

mod base;
#[cfg(test)]
mod testing;

pub mod estimate;
pub mod kernel;
pub mod model;
pub mod speech;
pub mod stats;
pub mod train;

pub use base::data::{Data, OwnedData};
pub use base::error::{Error, Result, RowFault, unless_invalid};
pub use base::layout::Layout;
pub use base::rows::{OwnedRows, Rows};
pub use base::simd::Real;
pub use base::{linalg, memory, parallel, simd};
pub use model::{Gmm, Selection, Structure};
pub use stats::Stats;

/// The one random generator: fast, and the same on every platform.
pub type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// The generator for one of many independent streams of a seed.
pub fn random_stream(seed: u64, stream: usize) -> Random {
    use rand::{Rng, SeedableRng};
    // Scrambling the seed first keeps stream 1 of seed 0 apart from stream 0 of seed 1.
    Random::seed_from_u64(Random::seed_from_u64(seed).next_u64() ^ stream as u64)
}
