//! What every layer stands on: errors, the input, storage, linear algebra, threads and SIMD.

pub mod data;
pub mod error;
mod holes;
pub mod layout;
pub mod linalg;
pub mod memory;
pub mod pairs;
pub mod parallel;
pub mod pieces;
pub mod rows;
pub mod simd;
pub mod stage;
pub mod subset;
