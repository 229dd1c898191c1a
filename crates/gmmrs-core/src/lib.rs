//! The mathematics of gmmrs: arrays in and out, with no Python, files or printing.
//!
//! ```text
//! model + rows --accumulate--> Stats      Stats + Stats --> Stats      model + Stats --estimate--> model
//! ```
//!
//! The layers are [`kernel`], [`model`], [`stats`], [`estimate`], [`train`] and [`acoustic`], and
//! each uses only those before it. [`verify`], [`hmm`], [`trajectory`] and [`masks`] are jobs built
//! on them.

mod error;
mod layout;
mod rows;
mod utterances;

pub mod linalg;
pub mod parallel;

pub mod acoustic;
pub mod estimate;
pub mod hmm;
pub mod kernel;
pub mod masks;
pub mod model;
pub mod stats;
pub mod train;
pub mod trajectory;
pub mod verify;

pub use error::{Error, Result, RowFault, unless_invalid};
pub use kernel::simd::Real;
pub use layout::Layout;
pub use model::{Gmm, Selection, Structure};
pub use rows::{Data, OwnedData, OwnedRows, Rows};
pub use stats::Stats;
pub use utterances::Utterances;

/// The one random generator: fast, and the same on every platform.
pub type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// The generator for one of many independent streams of a seed.
pub fn random_stream(seed: u64, stream: usize) -> Random {
    use rand::{Rng, SeedableRng};
    // Scrambling the seed first keeps stream 1 of seed 0 apart from stream 0 of seed 1.
    Random::seed_from_u64(Random::seed_from_u64(seed).next_u64() ^ stream as u64)
}
