//! Summing: each thread's [`Accumulator`] adds blocks of rows to [`Moments`].

mod accumulator;
mod listed;
mod moments;
mod strips;
#[cfg(test)]
mod tests;

pub use accumulator::{Accumulator, Summing};
pub(super) use listed::{Deviations, Share, add_full};
pub(super) use moments::Sums;
pub use moments::{Finished, Moments};
