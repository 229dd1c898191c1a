//! Moving values between rows as they are stored and strips, which hold one row in each lane.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::s;

use crate::base::subset::Subset;
use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, padded, splat, store, with_constant};
use crate::{Rows, vectorised, with_rows};

/// Whole vectors are read from the last row, so this many values must follow it.
const SLACK: usize = 16;

/// Presents rows of any type and layout as contiguous values of `T`, copying only if it must.
#[derive(Default)]
pub struct Stage<T>(Vec<T>);

impl<T: Real> Stage<T> {
    /// The values of the `chosen` rows, then finite filler up to `capacity` rows and the slack.
    fn values<'a>(&'a mut self, rows: &Rows<'a>, chosen: Subset, capacity: usize) -> &'a [T] {
        let d = rows.width();
        let len = capacity * d + SLACK;
        if let Subset::Run { start, .. } = chosen
            && chosen.len() == capacity
            && let Some(values) =
                T::borrow(rows).and_then(|all| all.get(start * d..start * d + len))
        {
            return values;
        }
        self.0.resize(self.0.len().max(len), T::zero());
        let used = chosen.len() * d;
        with_rows!(rows, view => match chosen {
            Subset::Run { start, len } => convert(view.slice(s![start..start + len, ..]), &mut self.0[..used]),
            Subset::Listed(indices) => vectorised!(simd => gather(simd, view.view(), indices, &mut self.0)),
        });
        for filler in (used..capacity * d).step_by(d) {
            self.0.copy_within(..d, filler);
        }
        &self.0[..len]
    }

    /// Fills `strip`, one entry a column, with up to 64 rows less `centre`.
    ///
    /// Spare lanes repeat the first row. For listed rows that holds only in the vectors in use.
    pub fn load_strip<'a>(
        &mut self,
        rows: &Rows,
        chosen: impl Into<Subset<'a>>,
        centre: &[T],
        strip: &mut [Lanes<T>],
    ) {
        let chosen = chosen.into();
        let capacity = match chosen {
            Subset::Listed(indices) if strip.len() > 4 => padded::<T>(indices.len()),
            _ => STRIP,
        };
        let values = self.values(rows, chosen, capacity);
        vectorised!(simd => match strip.len() {
            d @ 1..=4 => with_constant!(d, D in [1, 2, 3, 4] => {
                transpose_narrow::<T, _, D>(simd, values, centre, strip)
            }),
            _ => transpose_wide(simd, values, capacity, centre, strip),
        });
    }

    /// Fills `out` with rows less `centre`, each padded with zeros to the length of `centre`.
    pub fn load_padded(&mut self, rows: &Rows, chosen: Subset, centre: &[T], out: &mut [T]) {
        let values = self.values(rows, chosen, chosen.len());
        let out = &mut out[..chosen.len() * centre.len()];
        vectorised!(simd => pad_rows(simd, values, rows.width(), centre, out));
    }
}

/// Copies the listed rows end to end into `out`, which has slack after them.
#[simd]
fn gather<X: Real, T: Real, S: Simd>(
    _: S,
    view: ndarray::ArrayView2<X>,
    indices: &[u32],
    out: &mut [T],
) {
    let d = view.ncols();
    let whole = d.next_multiple_of(SLACK);
    let all = view.as_slice().unwrap_or(&[]);
    for (position, &index) in indices.iter().enumerate() {
        let start = index as usize * d;
        let out = &mut out[position * d..];
        // Whole vectors spill into the next row, which then overwrites them.
        if let Some(values) = all.get(start..start + whole) {
            let pieces = out[..whole].as_chunks_mut::<SLACK>().0;
            for (piece, values) in pieces.iter_mut().zip(values.as_chunks::<SLACK>().0) {
                let mut converted = [T::zero(); SLACK];
                for i in 0..SLACK {
                    converted[i] = T::of(values[i].wide());
                }
                *piece = converted;
                // Without this the compiler calls `memcpy`, or vectorises across the pieces.
                std::hint::black_box(());
            }
        } else {
            for (slot, x) in out.iter_mut().zip(view.row(index as usize)) {
                *slot = T::of(x.wide());
            }
        }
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
fn transpose_wide<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    rows: usize,
    centre: &[T],
    strip: &mut [Lanes<T>],
) {
    let (d, len) = (strip.len(), lanes::<T, S>(simd));
    for v in 0..rows.min(STRIP) / len {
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
