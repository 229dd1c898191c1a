//! Moving values between rows as they are stored and strips, which hold one row in each lane.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::s;

use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, splat, store, with_constant};
use crate::{Rows, vectorised, with_rows};

/// Whole vectors are read from the last row, so this many values must follow it.
const SLACK: usize = 16;

/// Presents rows of any type and layout as contiguous values of `T`, copying only if it must.
#[derive(Default)]
pub struct Stage<T>(Vec<T>);

impl<T: Real> Stage<T> {
    /// The values of the rows in `range`, then finite filler up to `capacity` rows and the slack.
    fn values<'a>(&'a mut self, rows: &Rows<'a>, range: Range<usize>, capacity: usize) -> &'a [T] {
        let d = rows.width();
        let (start, len) = (range.start * d, capacity * d + SLACK);
        let in_place = T::borrow(rows).and_then(|all| all.get(start..start + len));
        if let Some(values) = in_place.filter(|_| range.len() == capacity) {
            return values;
        }
        self.0.resize(len, T::zero());
        let used = range.len() * d;
        with_rows!(rows, view => convert(view.slice(s![range, ..]), &mut self.0[..used]));
        for filler in (used..capacity * d).step_by(d) {
            self.0.copy_within(..d, filler);
        }
        &self.0
    }

    /// Fills `strip`, one entry a column, with up to 64 rows less `centre`.
    ///
    /// Spare lanes repeat the first row.
    pub fn load_strip(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        centre: &[T],
        strip: &mut [Lanes<T>],
    ) {
        let values = self.values(rows, range, STRIP);
        vectorised!(simd => match strip.len() {
            d @ 1..=4 => with_constant!(d, D in [1, 2, 3, 4] => {
                transpose_narrow::<T, _, D>(simd, values, centre, strip)
            }),
            _ => transpose_wide(simd, values, centre, strip),
        });
    }

    /// Fills `out` with rows less `centre`, each padded with zeros to the length of `centre`.
    pub fn load_padded(&mut self, rows: &Rows, range: Range<usize>, centre: &[T], out: &mut [T]) {
        let (d, count) = (rows.width(), range.len());
        let values = self.values(rows, range, count);
        vectorised!(simd => pad_rows(simd, values, d, centre, &mut out[..count * centre.len()]));
    }
}

fn convert<X: Real, T: Real>(view: ndarray::ArrayView2<X>, out: &mut [T]) {
    let cast = |(slot, x): (&mut T, &X)| *slot = T::of(x.wide());
    let d = view.ncols();
    if let Some(values) = view.as_slice() {
        vectorised!(_ => out.iter_mut().zip(values).for_each(cast));
    } else if view.strides()[1] == 1 && d > 4 {
        for (row, out) in view.rows().into_iter().zip(out.chunks_exact_mut(d)) {
            out.iter_mut().zip(row.to_slice().expect("unit stride")).for_each(cast);
        }
    } else {
        for (j, column) in view.columns().into_iter().enumerate() {
            for i in 0..column.len() {
                cast((&mut out[i * d + j], &column[i]));
            }
        }
    }
}

#[simd]
fn pad_rows<T: Real, S: Simd>(simd: S, values: &[T], d: usize, centre: &[T], out: &mut [T]) {
    let len = lanes::<T, S>(simd);
    let (whole, zero) = (d / len, splat(simd, T::zero()));
    let tail = <Vector<T, S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << (d % len)) - 1);
    for (index, out) in out.chunks_exact_mut(centre.len()).enumerate() {
        let row = &values[index * d..];
        for v in 0..whole {
            store(load(simd, row, v) - load(simd, centre, v), out, v);
        }
        if whole * len < d {
            store(
                tail.select(load(simd, row, whole) - load(simd, centre, whole), zero),
                out,
                whole,
            );
        }
    }
}

/// With the width a constant, the compiler turns this into loads and shuffles.
#[simd]
fn transpose_narrow<T: Real, S: Simd, const D: usize>(
    _: S,
    values: &[T],
    centre: &[T],
    strip: &mut [Lanes<T>],
) {
    let (values, centre, strip) = (&values[..STRIP * D], &centre[..D], &mut strip[..D]);
    for lane in 0..STRIP {
        for j in 0..D {
            strip[j][lane] = values[lane * D + j] - centre[j];
        }
    }
}

#[simd]
fn transpose_wide<T: Real, S: Simd>(simd: S, values: &[T], centre: &[T], strip: &mut [Lanes<T>]) {
    let (d, len) = (strip.len(), lanes::<T, S>(simd));
    for v in 0..STRIP / len {
        for (block, columns) in strip.chunks_mut(len).enumerate() {
            let centre = load(simd, centre, block);
            let mut square = [centre; 16];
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
fn transpose_square<T: Real, S: Simd>(mut square: [Vector<T, S>; 16]) -> [Vector<T, S>; 16] {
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
    let (width, len) = (table.len(), lanes::<T, S>(simd));
    for (v, rows) in out.chunks_mut(len * width).enumerate() {
        // A ragged block spills into the next row, so it goes first and is then overwritten.
        for (block, columns) in table.chunks(len).enumerate().rev() {
            let mut square = [splat(simd, T::zero()); 16];
            for j in 0..len {
                square[j] = load(simd, &columns[j.min(columns.len() - 1)], v);
            }
            let square = transpose_square::<T, S>(square);
            for i in 0..len {
                let Some(row) = rows.get_mut(i * width + block * len..) else { break };
                let cast = |(slot, x): (&mut O, &T)| *slot = O::of(x.wide());
                match row.get_mut(..len) {
                    Some(whole) => whole.iter_mut().zip(square[i].as_slice()).for_each(cast),
                    None => row.iter_mut().zip(square[i].as_slice()).for_each(cast),
                }
            }
        }
    }
}
