//! The instruction set in use, and running code that is compiled for it.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use fearless_simd::Level;

use crate::{Error, Result};

const LEVEL_NAMES: [&str; 4] = ["portable", "neon", "avx2", "avx512"];
static LEVEL_CAP: AtomicU8 = AtomicU8::new(3);

/// Caps the instruction set at "portable", "neon", "avx2" or "avx512".
pub fn set_simd_cap(name: &str) -> Result<()> {
    let Some(cap) = LEVEL_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
        return Err(Error::Invalid(format!("'{name}' is not one of {}", LEVEL_NAMES.join(", "))));
    };
    LEVEL_CAP.store(cap as u8, Relaxed);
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

/// How many values of `T` a vector of the instruction set in use holds.
pub fn vector_len<T>() -> usize {
    let bytes = match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => 64,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => 32,
        _ => 16,
    };
    bytes / size_of::<T>()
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
