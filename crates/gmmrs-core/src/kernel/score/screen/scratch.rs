//! What each thread keeps between the steps of screening.

use super::found::Found;
use crate::simd::{Buffer, zeros};

/// Rows that share each sweep over the weights.
pub const SWEEP: usize = 16;

/// One thread's scratch space, and the scores that the last screening left to be computed.
pub struct Screening {
    pub found: Found,
    /// The rounded features of a sweep of rows, two to a word.
    pub(super) words: Buffer<i32>,
    /// What a unit of each row's features is worth.
    pub(super) units: [f32; SWEEP],
    pub(super) estimates: Buffer<f32>,
    pub(super) maxima: Buffer<f32>,
    /// A bit for each component that a row needs.
    pub(super) marks: Vec<u64>,
    /// The words of those that are not zero.
    pub(super) marked_words: Vec<u32>,
}

impl Default for Screening {
    fn default() -> Self {
        Self {
            found: Found::default(),
            words: Buffer::new(64),
            units: [0.0; SWEEP],
            estimates: zeros(0),
            maxima: zeros(0),
            marks: Vec::new(),
            marked_words: Vec::new(),
        }
    }
}
