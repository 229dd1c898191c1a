//! The SIMD kernels. Each is written once, for both float types and every instruction set.
//!
//! Rows are scored in *strips* of 64, transposed so that each row has a lane; then D = 1 and K = 2
//! vectorise as well as D = 39 and K = 512. A strip's scores stay in the cache until they have
//! been used, so no table of all rows by all components ever exists.

pub mod accumulator;
pub mod dense_sums;
pub mod diagonal;
pub mod few;
pub mod full;
pub mod gaussians;
pub mod math;
pub mod moments;
pub mod nearest;
pub mod pairs;
pub mod precision;
pub mod scorer;
pub mod screen;
pub mod softmax;
pub mod sparse_sums;
pub mod strips;
pub mod top;
pub mod transpose;

use std::ops::Range;

use crate::simd;

/// Cuts a range into consecutive pieces of `size`; the last may be shorter.
pub fn cut(
    range: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// The size that cuts `count` items into the fewest pieces of at most `most`, as evenly as it can.
#[inline(always)]
pub fn even_size(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most))
}

/// Appends `entry(lane)` for each bit that is set, lowest first.
///
/// It writes four at a time and takes back the excess, because a loop of unforeseeable length
/// costs more than that.
#[inline(always)]
pub fn list_lanes<E: Copy>(mut bits: u64, list: &mut Vec<E>, entry: impl Fn(usize) -> E) {
    let end = list.len() + bits.count_ones() as usize;
    list.reserve(32);
    while bits != 0 {
        let mut four = [entry(0); 4];
        for slot in &mut four {
            *slot = entry(bits.trailing_zeros() as usize % simd::STRIP);
            bits &= bits.wrapping_sub(1);
        }
        list.extend_from_slice(&four);
    }
    list.truncate(end);
}

/// The positions of the words that are not zero, found without a branch.
#[inline(always)]
pub fn positions_in_use<'a>(words: &[u64], positions: &'a mut Vec<u32>) -> &'a [u32] {
    positions.resize(words.len(), 0);
    let mut count = 0;
    for (position, &word) in (0..).zip(words) {
        positions[count] = position;
        count += usize::from(word != 0);
    }
    &positions[..count]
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
