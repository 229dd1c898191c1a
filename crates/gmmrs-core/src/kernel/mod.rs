//! The SIMD kernels. Each is written once, for both float types and every instruction set.
//!
//! Rows are scored in *strips* of 64, transposed so that each row has a lane; then D = 1 and K = 2
//! vectorise as well as D = 39 and K = 512. A strip's scores stay in the cache until they have
//! been used, so no table of all rows by all components ever exists.

pub mod diagonal;
pub mod full;
pub mod gaussians;
pub mod math;
pub mod moments;
pub mod nearest;
pub mod pairs;
pub mod scorer;
pub mod simd;
pub mod softmax;
pub mod top;
pub mod transpose;

use std::ops::Range;

/// Cuts a range into consecutive pieces of `size`; the last may be shorter.
pub fn cut(
    range: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// How many rows a thread takes at a time. It depends on the job and never on the thread count.
///
/// `overhead` is the cost in cycles of starting and finishing one chunk.
pub fn chunk_rows(rows: usize, cycles_per_row: f64, overhead: usize) -> usize {
    // Enough chunks to balance many cores, each short enough for a prompt answer to Ctrl-C.
    let balanced = (rows / 128).min((2e7 / cycles_per_row) as usize);
    let worthwhile = ((40_000 + 24 * overhead) as f64 / cycles_per_row) as usize;
    balanced.max(worthwhile.min(rows.div_ceil(2))).max(1).next_multiple_of(simd::STRIP)
}
