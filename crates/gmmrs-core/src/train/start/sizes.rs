//! How many rows a start works on. The constants were chosen along with those of `growth.rs`.

use crate::Layout;

/// Values in a sample: 48 MiB of float64.
const SAMPLE_VALUES: usize = 6 << 20;
/// A sample is this many times the batch that its model needs, to leave room for growth.
const SAMPLE_BATCHES: usize = 4;
/// Rows that every batch has, if the data does.
const LEAST_ROWS: usize = 8192;
/// Rows for each component: what places it, what it has even past the limit on a sample's values,
/// and what it has at most where passes are cheap. A full covariance needs some for each column.
const ROWS_EACH: usize = 128;
pub const LEAST_ROWS_EACH: usize = 16;
const MOST_ROWS_EACH: usize = 1024;
const ROWS_EACH_COLUMN: usize = 8;

/// Multiplications in a pass that take too little time to matter.
const CHEAP_PASS: usize = 50_000_000;

pub fn rows_each(layout: Layout, d: usize) -> usize {
    if layout == Layout::Full { ROWS_EACH.max(ROWS_EACH_COLUMN * d) } else { ROWS_EACH }
}

/// Rows enough to place `k` components, and more where that is cheap, to catch small clusters.
pub fn batch_size(layout: Layout, k: usize, d: usize) -> usize {
    let cheap = CHEAP_PASS / (k * k * (8 + layout.size(d)));
    let each = rows_each(layout, d).max(cheap.min(MOST_ROWS_EACH));
    (k * each).max(LEAST_ROWS).min(SAMPLE_VALUES / d).max(LEAST_ROWS_EACH * k)
}

/// The rows of a survey for `k` components. Sizes are rounded up, so that candidates share surveys.
pub fn sample_size(layout: Layout, k: usize, d: usize) -> usize {
    let batch = batch_size(layout, k, d);
    (SAMPLE_BATCHES * batch.next_power_of_two()).min(SAMPLE_VALUES / d).max(batch)
}
