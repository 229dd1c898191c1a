//! Sets of a strip's lanes, held as the bits of a word.

use super::vectors::STRIP;

/// The first `rows` lanes, of which there is at least one.
#[inline(always)]
pub fn lanes_in_use(rows: usize) -> u64 {
    u64::MAX >> (STRIP - rows)
}

/// Appends `entry(lane)` for each bit that is set, lowest first.
///
/// It writes four at a time and takes back the excess, because a loop of unforeseeable length
/// costs more than that.
#[inline(always)]
pub fn list_lanes<E: Copy>(mut bits: u64, list: &mut Vec<E>, entry: impl Fn(usize) -> E) {
    let end = list.len() + bits.count_ones() as usize;
    loop {
        let mut four = [entry(0); 4];
        for slot in &mut four {
            *slot = entry(bits.trailing_zeros() as usize % STRIP);
            bits &= bits.wrapping_sub(1);
        }
        list.extend_from_slice(&four);
        if bits == 0 {
            return list.truncate(end);
        }
    }
}

/// The positions of the words that are not zero.
#[inline(always)]
pub fn positions_in_use<'a>(words: &[u64], positions: &'a mut Vec<u32>) -> &'a [u32] {
    positions_where(words, |word| word != 0, positions)
}

/// The positions of the words that pass a test, found without a branch.
#[inline(always)]
pub fn positions_where<'a>(
    words: &[u64],
    test: impl Fn(u64) -> bool,
    positions: &'a mut Vec<u32>,
) -> &'a [u32] {
    positions.resize(words.len(), 0);
    let slots = &mut positions[..];
    let mut count = 0;
    for (position, &word) in (0..).zip(words) {
        slots[count] = position;
        count += usize::from(test(word));
    }
    &slots[..count]
}
