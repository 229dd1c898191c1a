//! Vector `exp` and `ln`, for the narrow domains that a log-sum-exp needs.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

use super::real::Real;
use super::vectors::{Vector, splat};

/// A float whose last place is worth 1, so adding it leaves an integer in the low bits.
#[inline(always)]
fn integer_shifter<T: Real, S: Simd>(simd: S) -> Vector<T, S> {
    splat(simd, T::of(1.5 * (1u64 << T::MANTISSA_BITS) as f64))
}

/// e^x for x ≤ 0, as 2ⁿ · 2^r with |r| ≤ ½. Arguments below `T::EXP_FLOOR` are raised to it.
#[inline(always)]
pub fn exp<T: Real, S: Simd, const N: usize>(simd: S, x: [Vector<T, S>; N]) -> [Vector<T, S>; N] {
    let log2_e = splat(simd, T::of(LOG2_E));
    let shifter = integer_shifter::<T, S>(simd);
    let mut shifted = x;
    let mut r = x;
    let mut series = [splat(simd, T::of(T::EXP2_SERIES[0])); N];
    for v in 0..N {
        let x = x[v].max(T::of(T::EXP_FLOOR));
        shifted[v] = x.mul_add(log2_e, shifter);
        r[v] = x.mul_sub(log2_e, shifted[v] - shifter);
    }
    // The vectors take turns, since each step waits for the one before it.
    for &coefficient in &T::EXP2_SERIES[1..] {
        for v in 0..N {
            series[v] = series[v].mul_add(r[v], T::of(coefficient));
        }
    }
    for v in 0..N {
        let fraction = series[v].mul_add(r[v], T::one());
        series[v] =
            SimdFloat::from_bits(fraction.to_bits() + (shifted[v].to_bits() << T::MANTISSA_BITS));
    }
    series
}

/// Like [`exp`] in float32, but with a relative error of 2e-3.
#[inline(always)]
pub fn rough_exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let shifter = integer_shifter::<f32, S>(simd);
    let x = x.max(f32::EXP_FLOOR as f32);
    let shifted = x.mul_add(LOG2_E as f32, shifter);
    let r = x.mul_sub(LOG2_E as f32, shifted - shifter);
    // The minimax quadratic for 2^r on [−½, ½].
    let fraction = r.mul_add(0.238_43, 0.703_45).mul_add(r, 1.000_44);
    SimdFloat::from_bits(fraction.to_bits() + (shifted.to_bits() << f32::MANTISSA_BITS))
}

/// ln x for finite x ≥ 1, as n ln 2 + 2 atanh((m − 1) / (m + 1)) with √½ ≤ m < √2.
#[inline(always)]
pub fn ln<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let shifter = integer_shifter::<T, S>(simd);
    let power = (x.to_bits() - splat(simd, T::of(FRAC_1_SQRT_2)).to_bits()) >> T::MANTISSA_BITS;
    let m = Vector::<T, S>::from_bits(x.to_bits() - (power << T::MANTISSA_BITS));
    let n = Vector::<T, S>::from_bits(shifter.to_bits() + power) - shifter;
    let s = (m - T::one()) / (m + T::one());
    let coefficient = |term: usize| T::of(2.0 / (2 * term + 1) as f64);
    let mut series = splat(simd, coefficient(T::LOG_TERMS - 1));
    for term in (0..T::LOG_TERMS - 1).rev() {
        series = series.mul_add(s * s, coefficient(term));
    }
    n.mul_add(T::of(LN_2), series * s)
}
