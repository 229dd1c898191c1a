//! The float types, the instruction sets and the aligned buffers that kernels work with.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use aligned_vec::{AVec, ConstAlign};
use fearless_simd::{Level, Simd, SimdBase, SimdFloatElement};

use crate::{Error, Result, Rows};

/// Rows in a strip: the unit in which rows are transposed and scored, one row to a lane.
pub const STRIP: usize = 64;

/// One value for each row of a strip.
pub type Lanes<T> = [T; STRIP];

/// The widest vector of `T` on the instruction set `S`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// A vector whose start is aligned for the widest loads.
pub type Buffer<T> = AVec<T, ConstAlign<64>>;

pub fn zeros<T: Real>(len: usize) -> Buffer<T> {
    let mut buffer = Buffer::with_capacity(64, len);
    buffer.resize(len, T::zero());
    buffer
}

/// Rounds a count of values up to whole vectors of the widest instruction set.
pub fn padded<T>(len: usize) -> usize {
    len.next_multiple_of(64 / size_of::<T>())
}

/// A working precision: `f32` or `f64`.
pub trait Real: SimdFloatElement + num_traits::Float + Send + Sync + 'static {
    const NAME: &'static str;
    const MANTISSA_BITS: u32;
    /// The logarithm of half an epsilon. A posterior this far below its row's largest changes no
    /// sum beyond rounding.
    const NEGLIGIBLE: f64 = -(Self::MANTISSA_BITS as f64 + 1.0) * std::f64::consts::LN_2;
    /// Below this, `exp` would leave the normal numbers.
    const EXP_FLOOR: f64;
    /// Chebyshev fit of (2^r − 1) / r on [−½, ½], highest power first.
    const EXP2_SERIES: &'static [f64];
    /// Terms of the series for atanh that reach this precision.
    const LOG_TERMS: usize;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    /// The values themselves if they have this type, which saves a copy.
    fn borrow<'a>(rows: &Rows<'a>) -> Option<&'a [Self]>;
    /// Whichever of two values belongs to this precision.
    fn pick<F: Family>(both: &Both<F>) -> &F::Of<Self>;
}

/// A type that exists once for each precision.
pub trait Family {
    type Of<T: Real>;
}

pub struct Both<F: Family>(pub F::Of<f32>, pub F::Of<f64>);

impl Real for f32 {
    const NAME: &'static str = "float32";
    const MANTISSA_BITS: u32 = 23;
    const EXP_FLOOR: f64 = -87.0;
    // Relative error 2e-7.
    const EXP2_SERIES: &'static [f64] = &[
        0.0013381302537320797,
        0.009666368515385448,
        0.05550381013796457,
        0.2402234903802036,
        std::f64::consts::LN_2,
    ];
    const LOG_TERMS: usize = 4;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }

    fn borrow<'a>(rows: &Rows<'a>) -> Option<&'a [Self]> {
        if let Rows::F32(view) = rows { view.to_slice() } else { None }
    }

    fn pick<F: Family>(both: &Both<F>) -> &F::Of<Self> {
        &both.0
    }
}

impl Real for f64 {
    const NAME: &'static str = "float64";
    const MANTISSA_BITS: u32 = 52;
    const EXP_FLOOR: f64 = -708.0;
    // Relative error 6e-16.
    const EXP2_SERIES: &'static [f64] = &[
        7.070977866508138e-09,
        1.0205905413765595e-07,
        1.3215451633221434e-06,
        1.5252672924850737e-05,
        0.00015403530424776529,
        0.0013333558200794592,
        0.009618129107618665,
        0.05550410866465167,
        0.24022650695910075,
        0.6931471805599462,
    ];
    const LOG_TERMS: usize = 10;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }

    fn borrow<'a>(rows: &Rows<'a>) -> Option<&'a [Self]> {
        if let Rows::F64(view) = rows { view.to_slice() } else { None }
    }

    fn pick<F: Family>(both: &Both<F>) -> &F::Of<Self> {
        &both.1
    }
}

const LEVEL_NAMES: [&str; 4] = ["portable", "neon", "avx2", "avx512"];
static LEVEL_CAP: AtomicU8 = AtomicU8::new(3);

/// Caps the instruction set at "portable", "neon", "avx2" or "avx512".
pub fn set_simd_cap(name: &str) -> Result<()> {
    let cap = LEVEL_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
    let unknown = || Error::Invalid(format!("'{name}' is not one of {}", LEVEL_NAMES.join(", ")));
    LEVEL_CAP.store(cap.ok_or_else(unknown)? as u8, Relaxed);
    Ok(())
}

/// The best instruction set that the CPU offers and the cap allows.
#[inline]
pub fn level() -> Level {
    let best = Level::new();
    match LEVEL_CAP.load(Relaxed) {
        3 => best,
        #[cfg(target_arch = "x86_64")]
        2 => best.as_avx2().map_or(best, Level::Avx2),
        _ => Level::baseline(),
    }
}

/// The name of the instruction set in use.
pub fn simd_name() -> &'static str {
    match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "portable",
    }
}

/// Runs `$body` with `$simd` bound to the instruction set in use, and compiled for it.
///
/// Unlike `fearless_simd::dispatch!` it leaves out SSE4.2, which would add a third to the build
/// for CPUs that have no fused multiply-add anyway.
#[macro_export]
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {{
        let level = $crate::simd::level();
        #[cfg(target_arch = "x86_64")]
        let result = match level {
            fearless_simd::Level::Avx512(token) => $crate::vectorised!(@with token, $simd => $body),
            fearless_simd::Level::Avx2(token) => $crate::vectorised!(@with token, $simd => $body),
            _ => $crate::vectorised!(@with level.as_sse2().expect("part of x86-64"), $simd => $body),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
    (@with $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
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

#[inline(always)]
pub fn splat<T: Real, S: Simd>(simd: S, value: T) -> Vector<T, S> {
    SimdBase::splat(simd, value)
}

/// How many values of `T` one vector holds.
#[inline(always)]
pub fn lanes<T: Real, S: Simd>(_: S) -> usize {
    Vector::<T, S>::LEN
}
