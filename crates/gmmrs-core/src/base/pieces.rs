//! Cutting a job into pieces.

use std::ops::Range;

use super::simd::STRIP;

/// Enough chunks to balance many cores.
const BALANCED_CHUNKS: usize = 128;
/// A chunk this long still gives a prompt answer to Ctrl-C.
const MOST_CHUNK_CYCLES: f64 = 2e7;
/// Handing out a chunk costs about a fiftieth of this.
const LEAST_CHUNK_CYCLES: usize = 40_000;
/// A chunk's work is at least so many times the cost of starting and finishing it.
const WORK_PER_OVERHEAD: usize = 24;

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

/// How many rows a thread takes at a time. It depends on the job and never on the thread count.
///
/// `overhead` is the cost in cycles of starting and finishing one chunk.
pub fn chunk_rows(rows: usize, cycles_per_row: f64, overhead: usize) -> usize {
    let prompt = (MOST_CHUNK_CYCLES / cycles_per_row) as usize;
    let balanced = prompt.min(rows / BALANCED_CHUNKS);
    let least_cycles = LEAST_CHUNK_CYCLES + WORK_PER_OVERHEAD * overhead;
    let worthwhile = (least_cycles as f64 / cycles_per_row) as usize;
    // However high the overhead, two threads still beat one.
    let size = balanced.max(worthwhile.min(rows.div_ceil(2)));
    size.max(1).next_multiple_of(STRIP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_pieces_cover_the_range_and_are_as_few_as_can_be() {
        for count in 1..60 {
            for most in 1..20 {
                let pieces: Vec<_> = cut(5..5 + count, even_size(count, most)).collect();
                assert_eq!(pieces.len(), count.div_ceil(most));
                assert!(pieces.into_iter().flatten().eq(5..5 + count));
            }
        }
    }
}
