//! Bringing rows of any type and strides into the forms that kernels read.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, s};
use prefetch_index::prefetch_index;

use super::rows::Rows;
use super::simd::transpose::{transpose_narrow, transpose_wide};
use super::simd::{
    Lanes, MOST_LANES, Real, STRIP, cast, first_lanes, lanes, load, padded, splat, store,
    with_constant,
};
use super::subset::Subset;
use crate::{vectorised, with_rows};

/// Whole vectors are read from the last row, so this many values must follow it.
const SLACK: usize = MOST_LANES;
/// Up to this width, shuffling whole rows beats transposing squares that are mostly empty.
const NARROW: usize = 4;
const CACHE_LINE: usize = 64;
/// The CPU keeps up with a strip of narrower rows unasked, and one of wider rows would push the
/// present strip out of the first-level cache.
const PREFETCHED_ROW_BYTES: RangeInclusive<usize> = 32..=512;

/// Presents rows as contiguous values of `T`, copying only if it must.
#[derive(Default)]
pub struct Stage<T>(Vec<T>);

impl<T: Real> Stage<T> {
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
        let d = strip.len();
        let capacity = match chosen {
            Subset::Listed(indices) if d > NARROW => padded::<T>(indices.len()),
            _ => STRIP,
        };
        let values = self.values(rows, chosen, capacity);
        vectorised!(simd => if d <= NARROW {
            with_constant!(d, D in [1, 2, 3, 4] => {
                transpose_narrow::<T, _, D>(simd, values, centre, strip)
            })
        } else {
            transpose_wide(simd, values, capacity, centre, strip)
        });
    }

    /// Fills `out` with rows less `centre`, each padded with zeros to the length of `centre`.
    pub fn load_padded(&mut self, rows: &Rows, chosen: Subset, centre: &[T], out: &mut [T]) {
        let values = self.values(rows, chosen, chosen.len());
        let out = &mut out[..chosen.len() * centre.len()];
        vectorised!(simd => pad_rows(simd, values, rows.width(), centre, out));
    }

    /// The values of the `chosen` rows, then finite filler up to `capacity` rows and the slack.
    fn values<'a>(&'a mut self, rows: &Rows<'a>, chosen: Subset, capacity: usize) -> &'a [T] {
        let d = rows.width();
        let len = capacity * d + SLACK;
        if let Subset::Run { start, .. } = chosen
            && chosen.len() == capacity
            && let Some(all) = in_place(rows)
            && let Some(values) = all.get(start * d..start * d + len)
        {
            return values;
        }
        self.0.resize(self.0.len().max(len), T::zero());
        let used = chosen.len() * d;
        with_rows!(rows, view => match chosen {
            Subset::Run { start, len } => {
                convert(view.slice(s![start..start + len, ..]), &mut self.0[..used])
            }
            Subset::Listed(indices) => {
                vectorised!(simd => gather(simd, view.view(), indices, &mut self.0))
            }
        });
        for filler in (used..capacity * d).step_by(d) {
            self.0.copy_within(..d, filler);
        }
        &self.0[..len]
    }
}

/// Does `work` while the `next` rows are on their way from memory.
///
/// The CPU reads ahead unasked only while rows are being read, which is a small part of a pass.
#[inline]
pub fn while_fetching<R>(rows: &Rows, next: Subset, work: impl FnOnce() -> R) -> R {
    // A whole strip is more than the CPU can have under way.
    let half = next.len() / 2;
    prefetch(rows, next.part(0..half));
    let result = work();
    prefetch(rows, next.part(half..next.len()));
    result
}

fn prefetch(rows: &Rows, chosen: Subset) {
    with_rows!(rows, view => {
        let Some(values) = view.as_slice() else { return };
        prefetch_rows(values, view.ncols(), chosen);
    });
}

fn prefetch_rows<X>(values: &[X], d: usize, chosen: Subset) {
    if !PREFETCHED_ROW_BYTES.contains(&(d * size_of::<X>())) {
        return;
    }
    let line = CACHE_LINE / size_of::<X>();
    let fetch = |start: usize, len: usize| {
        // One more, since the values need not begin with a line. No index can fault.
        for offset in (0..len + line).step_by(line) {
            prefetch_index(values, start + offset.min(len - 1));
        }
    };
    match chosen {
        Subset::Run { len: 0, .. } => {}
        Subset::Run { start, len } => fetch(start * d, len * d),
        Subset::Listed(indices) => {
            for &index in indices {
                fetch(index as usize * d, d);
            }
        }
    }
}

/// All the values, if they are contiguous and of type `T` already.
fn in_place<'a, T: Real>(rows: &Rows<'a>) -> Option<&'a [T]> {
    match rows {
        Rows::F32(view) => T::from_singles(view.to_slice()?),
        Rows::F64(view) => T::from_doubles(view.to_slice()?),
    }
}

fn convert<X: Real, T: Real>(view: ArrayView2<X>, out: &mut [T]) {
    let d = view.ncols();
    if let Some(values) = view.as_slice() {
        vectorised!(_ => cast(values, out));
    } else if view.strides()[1] == 1 && d > NARROW {
        for (row, out) in view.rows().into_iter().zip(out.chunks_exact_mut(d)) {
            cast(row.to_slice().expect("unit stride"), out);
        }
    } else {
        for (j, column) in view.columns().into_iter().enumerate() {
            for i in 0..column.len() {
                out[i * d + j] = T::of(column[i].wide());
            }
        }
    }
}

/// Copies the listed rows end to end into `out`, which has slack after them.
#[simd]
fn gather<X: Real, T: Real, S: Simd>(_: S, view: ArrayView2<X>, indices: &[u32], out: &mut [T]) {
    let d = view.ncols();
    let whole = d.next_multiple_of(SLACK);
    let all = view.as_slice().unwrap_or_default();
    for (position, &index) in indices.iter().enumerate() {
        let start = index as usize * d;
        let out = &mut out[position * d..];
        let Some(values) = all.get(start..start + whole) else {
            for (slot, x) in out.iter_mut().zip(view.row(index as usize)) {
                *slot = T::of(x.wide());
            }
            continue;
        };
        // Whole pieces spill into the next row, which then overwrites them.
        let pieces = out[..whole].as_chunks_mut::<SLACK>().0;
        for (piece, values) in pieces.iter_mut().zip(values.as_chunks::<SLACK>().0) {
            let mut converted = [T::zero(); SLACK];
            cast(values, &mut converted);
            *piece = converted;
            // Without this the compiler calls `memcpy`, or vectorises across the pieces.
            std::hint::black_box(());
        }
    }
}

#[simd]
fn pad_rows<T: Real, S: Simd>(simd: S, values: &[T], d: usize, centre: &[T], out: &mut [T]) {
    let len = lanes::<T, S>(simd);
    let whole = d / len;
    let tail = first_lanes::<T, S>(simd, d % len);
    for (index, out) in out.chunks_exact_mut(centre.len()).enumerate() {
        let row = &values[index * d..];
        for v in 0..whole {
            store(load(simd, row, v) - load(simd, centre, v), out, v);
        }
        if whole * len < d {
            let last = load(simd, row, whole) - load(simd, centre, whole);
            store(tail.select(last, splat(simd, T::zero())), out, whole);
        }
    }
}
