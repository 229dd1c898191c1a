//! What kernels are written with: float types, instruction sets, vectors and their elementary maths.

pub(crate) mod bits;
mod level;
pub(crate) mod math;
mod real;
pub(crate) mod softmax;
pub(crate) mod transpose;
mod vectors;

pub use level::{level, set_simd_cap, simd_name, vector_len};
pub use real::{Both, Family, Real};
pub use vectors::*;
