//! The two float types.

use fearless_simd::SimdFloatElement;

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
    fn from_singles(_: &[f32]) -> Option<&[Self]> {
        None
    }
    fn from_doubles(_: &[f64]) -> Option<&[Self]> {
        None
    }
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

    fn from_singles(values: &[f32]) -> Option<&[Self]> {
        Some(values)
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

    fn from_doubles(values: &[f64]) -> Option<&[Self]> {
        Some(values)
    }

    fn pick<F: Family>(both: &Both<F>) -> &F::Of<Self> {
        &both.1
    }
}
