//! Estimates of the scores under a large diagonal model, in 16-bit integers.
//!
//! With y the row in standard units, a score is a constant plus w·f, where f = [y, (y² − 1) / √2].
//! Scaling w and f to a length of `LENGTH` and rounding them lets one instruction do two
//! multiply-adds, and moves the product by at most √(2D) ‖w‖ ‖f‖ / `LENGTH`: the *margin*, which
//! is about 0.1 on speech. That tells which few scores have to be computed exactly.
//!
//! The components are in the lanes, so that each row's estimates lie together and become a list.

mod estimate;
mod found;
mod list;
mod scratch;
mod weights;

pub use scratch::Screening;
pub use weights::Screen;
