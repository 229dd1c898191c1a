//! A set of Gaussians, with its parameters packed for each kernel that has been used.

use std::ops::Deref;

use ndarray::Array2;
use once_cell::race::OnceBox;

use super::few::FewKernel;
use super::pairs::PairKernel;
use super::screen::Screen;
use super::sieve::Sieve;
use super::strips::StripKernel;
use crate::kernel::holes::HoleParameters;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::Precision;
use crate::simd::{Both, Buffer, Family, Real, cast, padded, zeros};
use crate::{Error, Layout, Result, RowFault, Rows};

pub struct Gaussians {
    parameters: Parameters,
    /// Present if these Gaussians are for rows with holes.
    pub(super) holes: Option<HoleParameters>,
    // These are built on first use, and without a lock that a fork could leave held.
    packed: Both<Lazy>,
    screen: OnceBox<Option<Screen>>,
}

struct Lazy;

impl Family for Lazy {
    type Of<T: Real> = OnceBox<Packed<T>>;
}

/// Parameters in a working precision.
pub(super) struct Packed<T> {
    /// Padded with zeros to whole vectors.
    pub centre: Buffer<T>,
    pub constants: Vec<T>,
    strips: OnceBox<StripKernel<T>>,
    few: OnceBox<FewKernel<T>>,
    pairs: OnceBox<PairKernel<T>>,
    sieve: OnceBox<Sieve<T>>,
}

impl Deref for Gaussians {
    type Target = Parameters;

    fn deref(&self) -> &Parameters {
        &self.parameters
    }
}

impl Gaussians {
    /// Variances must be known to be positive and finite.
    pub fn new(
        layout: Layout,
        weights: &[f64],
        means: Array2<f64>,
        covariances: &Array2<f64>,
    ) -> Result<Self> {
        Ok(Self::of(Parameters::new(layout, weights, means, covariances)?, None))
    }

    fn of(parameters: Parameters, holes: Option<HoleParameters>) -> Self {
        let packed = Both(OnceBox::new(), OnceBox::new());
        Self { parameters, holes, packed, screen: OnceBox::new() }
    }

    /// The same Gaussians, for rows in which NaN stands for a missing cell.
    pub fn for_holes(&self, weights: &[f64], covariances: &Array2<f64>) -> Self {
        let holes = HoleParameters::new(self, weights, covariances);
        let keeps_arithmetic = holes.allow_single(self.precision());
        let parameters = if keeps_arithmetic { self.parameters.clone() } else { self.uncentred() };
        Self::of(parameters, Some(holes))
    }

    pub fn are_for_holes(&self) -> bool {
        self.holes.is_some()
    }

    /// The means as the kernels for holes hold them in `T`, which their sums are about.
    pub fn held_means<T: Real>(&self) -> Array2<f64> {
        let centre = self.centre();
        let held = |(k, j)| centre[j] + T::of(self.means[[k, j]] - centre[j]).wide();
        Array2::from_shape_fn(self.means.dim(), held)
    }

    pub fn allows_single(&self) -> bool {
        matches!(self.precision(), Precision::Single { .. })
    }

    /// Runs `job` on rows of the right shape, telling it whether to work in float32.
    ///
    /// Float32 is for float32 rows under a model that allows it, and gives way to float64 if a
    /// score overflows. The [`in_precision`](crate::in_precision) macro is the way to call this.
    pub fn run<R>(&self, rows: &Rows, mut job: impl FnMut(bool) -> Result<R>) -> Result<R> {
        rows.check_shape(self.features())?;
        let single = matches!(rows, Rows::F32(_)) && self.allows_single();
        match job(single) {
            Err(Error::Row { fault: RowFault::Overflow(_), .. }) if single => job(false),
            outcome => outcome,
        }
    }

    pub(super) fn packed<T: Real>(&self) -> &Packed<T> {
        T::pick(&self.packed).get_or_init(|| {
            let mut centre = zeros(padded::<T>(self.features()));
            cast(self.centre(), &mut centre);
            Box::new(Packed {
                centre,
                constants: self.constants.iter().map(|&constant| T::of(constant)).collect(),
                strips: OnceBox::new(),
                few: OnceBox::new(),
                pairs: OnceBox::new(),
                sieve: OnceBox::new(),
            })
        })
    }

    pub(super) fn strip_kernel<T: Real>(&self) -> &StripKernel<T> {
        self.packed().strips.get_or_init(|| Box::new(StripKernel::new(self)))
    }

    pub(super) fn few_kernel<T: Real>(&self) -> &FewKernel<T> {
        self.packed().few.get_or_init(|| Box::new(FewKernel::new(self)))
    }

    pub(super) fn pair_kernel<T: Real>(&self) -> &PairKernel<T> {
        let packed = self.packed();
        packed.pairs.get_or_init(|| Box::new(PairKernel::new(self, &packed.centre)))
    }

    pub(super) fn sieve<T: Real>(&self) -> &Sieve<T> {
        self.packed().sieve.get_or_init(|| Box::new(Sieve::new(self)))
    }

    pub(super) fn screen(&self) -> Option<&Screen> {
        self.screen.get_or_init(|| Box::new(Screen::new(self))).as_ref()
    }
}

/// Evaluates `$body` with `$T` as the working precision for these Gaussians and rows.
#[macro_export]
macro_rules! in_precision {
    ($gaussians:expr, $rows:expr, $T:ident => $body:expr) => {
        $gaussians.run(&$rows, |single| {
            if single {
                type $T = f32;
                $body
            } else {
                type $T = f64;
                $body
            }
        })
    };
}
