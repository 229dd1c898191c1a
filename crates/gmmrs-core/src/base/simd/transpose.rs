//! Moving values between rows as they are stored and strips, which hold one row in each lane.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::real::Real;
use super::vectors::{Lanes, MOST_LANES, STRIP, Vector, cast, lanes, load, splat, store};
use crate::vectorised;

/// With the width a constant, the compiler turns this into loads and shuffles.
#[simd]
pub fn transpose_narrow<T: Real, S: Simd, const D: usize>(
    _: S,
    values: &[T],
    centre: &[T],
    strip: &mut [Lanes<T>],
) {
    let values = &values[..STRIP * D];
    let centre = &centre[..D];
    let strip = &mut strip[..D];
    for lane in 0..STRIP {
        for j in 0..D {
            strip[j][lane] = values[lane * D + j] - centre[j];
        }
    }
}

/// Transposes whole vectors of rows, less `centre`. Slack must follow the last row.
#[simd]
pub fn transpose_wide<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    rows: usize,
    centre: &[T],
    strip: &mut [Lanes<T>],
) {
    let d = strip.len();
    let len = lanes::<T, S>(simd);
    for v in 0..rows.min(STRIP) / len {
        for (block, columns) in strip.chunks_mut(len).enumerate() {
            let centre = load(simd, centre, block);
            let mut square = [centre; MOST_LANES];
            for i in 0..len {
                square[i] = load(simd, &values[(v * len + i) * d..], block) - centre;
            }
            let square = transpose_square::<T, S>(square);
            for j in 0..len {
                if let Some(column) = columns.get_mut(j) {
                    store(square[j], column, v);
                }
            }
        }
    }
}

/// Transposes the first `LEN` vectors by log₂ `LEN` rounds of perfect shuffles.
#[inline(always)]
fn transpose_square<T: Real, S: Simd>(
    mut square: [Vector<T, S>; MOST_LANES],
) -> [Vector<T, S>; MOST_LANES] {
    let half = Vector::<T, S>::LEN / 2;
    // Written out because the compiler would keep a loop, and the square in memory with it.
    macro_rules! round {
        ($($least:literal)+) => {$(
            if half >= $least {
                let before = square;
                for i in 0..half {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + half]);
                }
            }
        )+};
    }
    round!(1 2 4 8);
    square
}

/// Writes the first lanes of `table`, one entry a column, to `out` as whole rows.
pub fn store_rows<T: Real, O: Real>(table: &[Lanes<T>], out: &mut [O]) {
    vectorised!(simd => untranspose(simd, table, out));
}

#[simd]
fn untranspose<T: Real, O: Real, S: Simd>(simd: S, table: &[Lanes<T>], out: &mut [O]) {
    let width = table.len();
    let len = lanes::<T, S>(simd);
    for (v, rows) in out.chunks_mut(len * width).enumerate() {
        // A ragged block spills into the next row, so it goes first and is then overwritten.
        for (block, columns) in table.chunks(len).enumerate().rev() {
            let mut square = [splat(simd, T::zero()); MOST_LANES];
            for j in 0..len {
                square[j] = load(simd, &columns[j.min(columns.len() - 1)], v);
            }
            let square = transpose_square::<T, S>(square);
            for i in 0..len {
                let Some(row) = rows.get_mut(i * width + block * len..) else { break };
                match row.get_mut(..len) {
                    Some(whole) => cast(square[i].as_slice(), whole),
                    None => cast(square[i].as_slice(), row),
                }
            }
        }
    }
}
