//! Vectors, strips of them, and the aligned buffers that hold them.

use aligned_vec::{AVec, ConstAlign};
use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;

use super::real::Real;

/// Rows in a strip: the unit in which rows are transposed and scored, one row to a lane.
pub const STRIP: usize = 64;
/// The most values that any vector holds.
pub const MOST_LANES: usize = 16;
/// Vectors that a kernel works on at once. With two sums for each, that hides the latency of two
/// FMA units, and still fits the sixteen registers of AVX2.
pub const VECTORS: usize = 4;

/// One value for each row of a strip.
pub type Lanes<T> = [T; STRIP];

/// The widest vector of `T` on the instruction set `S`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;
pub type Mask<T, S> = <Vector<T, S> as SimdBase<S>>::Mask;

/// A vector whose start is aligned for the widest loads.
pub type Buffer<T> = AVec<T, ConstAlign<64>>;

pub fn zeros<T: Real>(len: usize) -> Buffer<T> {
    let mut buffer = Buffer::with_capacity(64, len);
    buffer.resize(len, T::zero());
    buffer
}

/// The first `len` values of a scratch buffer, which grows if it must and never shrinks.
#[inline]
pub fn room<T: Copy + Default>(buffer: &mut Buffer<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}

/// Like [`room`], for `count` entries that each have a value for every row of a strip.
#[inline]
pub fn room_for_lanes<T: Copy + Default>(buffer: &mut Buffer<T>, count: usize) -> &mut [Lanes<T>] {
    room(buffer, count * STRIP).as_chunks_mut().0
}

/// Rounds a count of values up to whole vectors of the widest instruction set.
pub fn padded<T>(len: usize) -> usize {
    len.next_multiple_of(64 / size_of::<T>())
}

/// Turns a small run-time count into the constant `$name`, so that loops over it unroll.
macro_rules! with_constant {
    ($count:expr, $name:ident in [$($value:literal),+] => $body:expr) => {
        match $count {
            $($value => {
                const $name: usize = $value;
                $body
            })+
            other => unreachable!("no kernel for a count of {other}"),
        }
    };
}
pub(crate) use with_constant;

/// How many values of `T` one vector holds.
#[inline(always)]
pub fn lanes<T: Real, S: Simd>(_: S) -> usize {
    Vector::<T, S>::LEN
}

#[inline(always)]
pub fn splat<T: Real, S: Simd>(simd: S, value: T) -> Vector<T, S> {
    SimdBase::splat(simd, value)
}

/// Loads the `index`th vector of a slice.
#[inline(always)]
pub fn load<T: Real, S: Simd>(simd: S, values: &[T], index: usize) -> Vector<T, S> {
    let len = Vector::<T, S>::LEN;
    Vector::<T, S>::from_slice(simd, &values[index * len..][..len])
}

/// Stores the `index`th vector of a slice.
#[inline(always)]
pub fn store<T: Real, S: Simd>(vector: Vector<T, S>, values: &mut [T], index: usize) {
    let len = Vector::<T, S>::LEN;
    vector.store_slice(&mut values[index * len..][..len]);
}

/// The mask of the first `count` lanes, or of all if there are fewer.
#[inline(always)]
pub fn first_lanes<T: Real, S: Simd>(simd: S, count: usize) -> Mask<T, S> {
    Mask::<T, S>::from_bitmask(simd, (1 << count.min(MOST_LANES)) - 1)
}

/// Loads up to `count` values from the start of a slice, with `filler` in the other lanes.
///
/// It is fastest if the slice runs on for a whole vector.
#[inline(always)]
pub fn load_first<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    count: usize,
    filler: T,
) -> Vector<T, S> {
    let len = Vector::<T, S>::LEN;
    if values.len() >= len {
        return first_lanes::<T, S>(simd, count).select(load(simd, values, 0), splat(simd, filler));
    }
    let mut whole = [filler; MOST_LANES];
    whole[..count].copy_from_slice(&values[..count]);
    load(simd, &whole, 0)
}

/// Adds a vector to the `index`th one of some float64 sums.
#[inline(always)]
pub fn add_wide<A: Real, S: Simd>(vector: Vector<A, S>, sums: &mut [f64], index: usize) {
    let simd = vector.token();
    let values = vector.as_slice();
    let sums = &mut sums[index * values.len()..][..values.len()];
    let len = lanes::<f64, S>(simd);
    for part in 0..values.len() / len {
        let wide = Vector::<f64, S>::from_fn(simd, |lane| values[part * len + lane].wide());
        store::<f64, S>(load(simd, sums, part) + wide, sums, part);
    }
}

/// Lane i of the result is the sum of vector i: far cheaper than `LEN` separate reductions.
#[inline(always)]
pub fn sum_each<T: Real, S: Simd>(mut vectors: [Vector<T, S>; MOST_LANES]) -> Vector<T, S> {
    // Written out because the compiler would keep a loop, and the vectors in memory with it.
    macro_rules! halve {
        ($($count:literal)+) => {$(
            if Vector::<T, S>::LEN > $count {
                for i in 0..$count {
                    let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
                    vectors[i] = even + odd;
                }
            }
        )+};
    }
    halve!(8 4 2 1);
    vectors[0]
}

/// The position of the first value that is NaN or infinite.
#[inline(always)]
pub fn first_not_finite<T: Real>(values: &[T]) -> Option<usize> {
    // A fold without an early exit vectorises, and spares nearly every call the search.
    if values.iter().fold(true, |all, value| all & value.is_finite()) {
        return None;
    }
    values.iter().position(|value| !value.is_finite())
}

/// Copies as many values as both slices have, from one float type to another.
#[inline(always)]
pub fn cast<X: Real, T: Real>(values: &[X], out: &mut [T]) {
    for (slot, value) in out.iter_mut().zip(values) {
        *slot = T::of(value.wide());
    }
}

/// ‖a − b‖², in whichever order is fastest.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let a = a.chunks_exact(lanes::<f64, S>(simd));
    let b = b.chunks_exact(lanes::<f64, S>(simd));
    let mut sums = splat(simd, 0.0);
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| (a - b) * (a - b)).sum();
    for (a, b) in a.zip(b) {
        let gap = load(simd, a, 0) - load(simd, b, 0);
        sums = gap.mul_add(gap, sums);
    }
    sums.reduce_sum() + rest
}
