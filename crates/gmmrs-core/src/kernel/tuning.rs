//! Every constant that chooses among the kernels by their speed. None changes a result beyond rounding.
//!
//! `cargo bench -p gmmrs-core --bench tuning` times the alternatives that they decide between,
//! on the instruction set that `GMMRS_SIMD` allows, and prints the values implied.
//!
//! Costs are in *operations*: the time of one vector multiply-add in the dense kernel. That unit
//! follows the vector's width, so one set of values serves AVX2 and AVX-512.

use crate::Layout;
use crate::simd::vector_len;

/// A cost that grows with the width of the rows.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub fixed: f64,
    /// For each multiply-add of a vector that the formula needs.
    pub each: f64,
}

impl Cost {
    pub fn of(self, multiply_adds: usize) -> f64 {
        self.fixed + self.each * multiply_adds as f64
    }
}

/// Up to so many rows are scored one at a time, and not in a strip that is partly empty: under a
/// diagonal model with a strip's worth of components, and under any other.
pub const FEW_ROWS_MANY_DIAGONAL: usize = 16;
pub const FEW_ROWS: usize = 8;

/// Scoring a vector of rows under one component, with its share of the softmax.
pub const DENSE: Cost = Cost { fixed: 14.0, each: 1.0 };

/// Fewer rows than this would not repay the building of a screen.
pub const SCREEN_LEAST_ROWS: usize = 256;
/// Estimating one row's scores under a vector of components, and listing those that matter.
pub const SCREEN_ESTIMATE: Cost = Cost { fixed: 14.0, each: 1.0 };
/// What a screened row costs besides.
pub const SCREEN_ROW: f64 = 250.0;
/// Computing one listed score exactly.
pub const SCREEN_EXACT: Cost = Cost { fixed: 16.0, each: 1.8 };

/// Packing the factors for the sieve and probing it cost a tenth of so many rows, and may be in vain.
pub const SIEVE_LEAST_ROWS: usize = 1024;
/// With fewer components, the guesses alone cost more than the dense kernel.
pub const SIEVE_LEAST_COMPONENTS: usize = 12;
/// The columns that the sieve scores under every component before it drops any.
pub const SIEVE_HEAD: usize = 16;
/// Taking one pair through one more band of its factor.
pub const SIEVE_BAND: Cost = Cost { fixed: 4.0, each: 1.4 };

/// Summing one listed row into one component. A whole block's rows come from the second-level cache.
pub fn listed_sum(layout: Layout) -> Cost {
    match layout {
        Layout::Diagonal => Cost { fixed: 17.0, each: 2.8 },
        Layout::Full => Cost { fixed: 26.0, each: 1.5 },
    }
}

/// Summing a vector of rows into one component.
pub fn strip_sum(layout: Layout) -> Cost {
    match layout {
        Layout::Diagonal => Cost { fixed: 16.0, each: 1.5 },
        Layout::Full => Cost { fixed: 12.0, each: 2.0 },
    }
}

/// Transposing one column of a vector of rows.
pub const TRANSPOSING: f64 = 10.0;

/// More rows in a block amortise the work for each component, until they leave the second-level cache.
pub const BLOCK_BYTES: usize = 1 << 19;
pub const LEAST_BLOCK_ROWS: usize = 256;
pub const MOST_BLOCK_ROWS: usize = 1024;

// The benchmark does not time the next few.

/// Rows on which a pass tries the screen or the sieve, to see whether it pays.
pub const PROBED_ROWS: usize = 16;
/// A short cut must save this share of the dense kernel's work on the rows that are probed.
pub const LEAST_SAVING: f64 = 0.1;

/// In ranking up to so many components, counting the better ones of each is faster than sorting.
pub const MOST_COUNTED: usize = 256;
/// In filling so many rows of a strip, one loop over its holes beats a short one for each row.
pub const FILLED_TOGETHER: u32 = 12;

/// The bytes of one column of the rows in a rank update of a full second moment.
pub const BATCH_BYTES: usize = 384;
/// A pair scored on its own takes about so many times as long as in a strip.
pub const LONE_PAIR: f64 = 4.0;

/// In finding the best `n` of up to so many components, comparing all beats finding a threshold.
pub fn most_ranked_whole(n: usize) -> usize {
    12 + 3 * n
}

/// The multiply-adds that score one row under one component.
pub fn scoring_multiply_adds(layout: Layout, d: usize) -> usize {
    match layout {
        Layout::Diagonal => 2 * d,
        Layout::Full => d * (d + 3) / 2,
    }
}

/// A rough count of CPU cycles to add one row to one component, for sharing out work.
pub fn adding_cycles(layout: Layout, d: usize) -> f64 {
    8.0 + (d + layout.size(d)) as f64 / 8.0
}

/// The operations that score one row under `components`, in a whole strip.
pub fn dense_cost<T>(layout: Layout, d: usize, components: usize) -> f64 {
    components as f64 * DENSE.of(scoring_multiply_adds(layout, d)) / vector_len::<T>() as f64
}

/// The operations that screen one row, of whose scores so many must be `exact`.
pub fn screen_cost<T>(d: usize, components: usize, exact: f64) -> f64 {
    let estimates = components as f64 * SCREEN_ESTIMATE.of(d) / vector_len::<f32>() as f64;
    SCREEN_ROW + estimates + exact * SCREEN_EXACT.of(2 * d.div_ceil(vector_len::<T>()))
}

/// The multiply-adds of a vector that sum one listed row into one component.
pub fn listed_multiply_adds<A>(layout: Layout, d: usize) -> usize {
    let len = vector_len::<A>();
    match layout {
        Layout::Diagonal => 2 * d.div_ceil(len),
        Layout::Full => (0..d).step_by(4).map(|top| 4 * (top + 4).div_ceil(len)).sum(),
    }
}

/// The operations that sum one listed row into one component.
pub fn listed_sum_cost<A>(layout: Layout, d: usize) -> f64 {
    listed_sum(layout).of(listed_multiply_adds::<A>(layout, d))
}

/// The operations that sum a vector of rows into one component.
pub fn strip_sum_cost(layout: Layout, d: usize) -> f64 {
    strip_sum(layout).of(scoring_multiply_adds(layout, d))
}
