//! What every layer stands on: errors, the input, storage, linear algebra, threads and SIMD types.

pub mod error;
pub mod layout;
pub mod linalg;
pub mod parallel;
pub mod rows;
pub mod simd;
pub mod subset;
