//! The ways in which a strip can be scored.

use super::gaussians::Gaussians;
use super::need::Need;
use crate::Layout;
use crate::kernel::tuning;
use crate::simd::STRIP;

/// The kernel that scores a strip.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Every score, with the rows in the lanes.
    Strips,
    /// Every score, a row at a time.
    Rows,
    /// The needed scores under a diagonal model, found from estimates in 16 bits.
    Screen(Need),
    /// The needed scores under a full model, with the others dropped part of the way through.
    Sieve(Need),
}

impl Route {
    /// The better way to find every score of so many rows.
    pub fn dense(gaussians: &Gaussians, rows: usize) -> Self {
        let many_diagonal = gaussians.layout == Layout::Diagonal && gaussians.count() >= STRIP;
        let few = if many_diagonal { tuning::FEW_ROWS_MANY_DIAGONAL } else { tuning::FEW_ROWS };
        if rows <= few && !gaussians.are_for_holes() { Self::Rows } else { Self::Strips }
    }
}
