//! Sums of γ, γ d and γ d dᵀ in float64, where d is a row less its component's centre.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::simd::{Buffer, Lanes, STRIP, lanes, load, padded, splat, store, with_constant, zeros};
use super::transpose::Stage;
use crate::linalg::{add_scaled, row};
use crate::{Layout, Rows, vectorised};

/// Rows in one rank update of a full second moment: as many as stay in the first-level cache.
const BATCH: usize = 48;
/// Columns whose sums fit in registers when the rows are in the lanes.
const LANE_COLUMNS: usize = 4;

/// A row of the current block, and its posterior times its weight.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub row: u32,
    pub gamma: f64,
}

/// The sums of every component, padded to whole vectors.
pub struct Moments {
    pub occupancy: Vec<f64>,
    /// For each component, the first moment and then the second: one more row if diagonal, or a
    /// square of which the lower triangle counts.
    values: Buffer<f64>,
    layout: Layout,
    width: usize,
}

impl Moments {
    pub fn zeros(layout: Layout, components: usize, features: usize) -> Self {
        let width = padded::<f64>(features);
        let values = zeros(components * (width + layout.size(width)));
        Self { occupancy: vec![0.0; components], values, layout, width }
    }

    fn stride(&self) -> usize {
        self.width + self.layout.size(self.width)
    }

    pub fn add(&mut self, other: &Self) {
        let stride = self.stride();
        let blocks = self.values.chunks_exact_mut(stride).zip(other.values.chunks_exact(stride));
        vectorised!(_ => for ((own, more), &count) in blocks.zip(&other.occupancy) {
            if count != 0.0 {
                own.iter_mut().zip(more).for_each(|(sum, value)| *sum += value);
            }
        });
        add_scaled(&mut self.occupancy, 1.0, &other.occupancy);
    }

    /// The first and second moments without padding, as (K, D) and (K, layout size).
    pub fn unpadded(&self, d: usize) -> (Array2<f64>, Array2<f64>) {
        let (count, width) = (self.occupancy.len(), self.width);
        let mut first = Vec::with_capacity(count * d);
        let mut second = Vec::with_capacity(count * self.layout.size(d));
        for values in self.values.chunks_exact(self.stride()) {
            let square = &values[width..];
            first.extend_from_slice(&values[..d]);
            match self.layout {
                Layout::Diagonal => second.extend_from_slice(&square[..d]),
                Layout::Full => {
                    for i in 0..d {
                        second.extend_from_slice(&square[i * width..][..=i]);
                        second.extend((i + 1..d).map(|j| square[j * width + i]));
                    }
                }
            }
        }
        let shaped =
            |values: Vec<f64>| Array2::from_shape_vec((count, values.len() / count), values);
        (shaped(first).expect("sized above"), shaped(second).expect("sized above"))
    }

    fn component(&mut self, k: usize) -> (&mut f64, &mut [f64], &mut [f64]) {
        let stride = self.stride();
        let (first, second) = self.values[k * stride..][..stride].split_at_mut(self.width);
        (&mut self.occupancy[k], first, second)
    }
}

/// One thread's means of adding a block of rows to [`Moments`].
///
/// The block is widened to float64 on first use, by row or by strip as each method needs it.
pub struct Accumulator<'a> {
    rows: Rows<'a>,
    centres: &'a Array2<f64>,
    block: Range<usize>,
    stage: Stage<f64>,
    origin: Buffer<f64>,
    centre: Buffer<f64>,
    by_row: (Buffer<f64>, bool),
    by_strip: (Buffer<f64>, bool),
    batch: Buffer<f64>,
}

impl<'a> Accumulator<'a> {
    pub fn new(rows: Rows<'a>, centres: &'a Array2<f64>) -> Self {
        let width = padded::<f64>(rows.width());
        Self {
            rows,
            centres,
            block: 0..0,
            stage: Stage::default(),
            origin: zeros(width),
            centre: zeros(width),
            by_row: (zeros(0), false),
            by_strip: (zeros(0), false),
            batch: zeros(0),
        }
    }

    pub fn start_block(&mut self, block: Range<usize>) {
        (self.block, self.by_row.1, self.by_strip.1) = (block, false, false);
    }

    /// Whether [`Self::add_dense`] beats [`Self::add_sparse`] when `kept` rows of the block count.
    pub fn prefers_dense(&self, moments: &Moments, kept: usize) -> bool {
        let d = self.rows.width();
        // Cycles for one share, and for eight rows in the lanes.
        let (sparse, dense) = match moments.layout {
            Layout::Diagonal => (6 + 2 * d.div_ceil(8), 4 + 2 * d),
            Layout::Full if d <= LANE_COLUMNS => (14, 4 + d * (d + 3) / 2),
            Layout::Full => return false,
        };
        8 * kept * sparse > (self.block.len().next_multiple_of(STRIP) + 16) * dense
    }

    /// Adds some rows of the block to component `k`, with the features in the lanes.
    pub fn add_sparse(&mut self, moments: &mut Moments, k: usize, shares: &[Share]) {
        let (d, width, layout) = (self.rows.width(), moments.width, moments.layout);
        if !std::mem::replace(&mut self.by_row.1, true) {
            self.by_row.0.resize(self.block.len() * width, 0.0);
            self.stage.load_padded(
                &self.rows,
                self.block.clone(),
                &self.origin,
                &mut self.by_row.0,
            );
        }
        self.centre[..d].copy_from_slice(row(self.centres, k));
        let (rows, centre) = (&self.by_row.0[..], &self.centre[..]);
        let (occupancy, first, second) = moments.component(k);
        *occupancy += shares.iter().map(|share| share.gamma).sum::<f64>();
        match layout {
            Layout::Diagonal => {
                vectorised!(simd => add_diagonal(simd, rows, d, centre, shares, first, second))
            }
            Layout::Full => {
                self.batch.resize(2 * BATCH * width, 0.0);
                for shares in shares.chunks(BATCH) {
                    vectorised!(simd => {
                        centre_batch(simd, rows, centre, shares, first, &mut self.batch);
                        add_products(simd, &self.batch[..2 * shares.len() * width], d, width, second);
                    });
                }
            }
        }
    }

    /// Adds every row of the block to component `k`, with the rows in the lanes.
    pub fn add_dense(&mut self, moments: &mut Moments, k: usize, gammas: &[Lanes<f64>]) {
        let (d, width, layout) = (self.rows.width(), moments.width, moments.layout);
        if !std::mem::replace(&mut self.by_strip.1, true) {
            self.by_strip.0.resize(gammas.len() * d * STRIP, 0.0);
            let strips = self.by_strip.0.as_chunks_mut().0.chunks_exact_mut(d);
            for (range, strip) in super::cut(self.block.clone(), STRIP).zip(strips) {
                self.stage.load_strip(&self.rows, range, &self.origin, strip);
            }
        }
        let (strips, centre) = (self.by_strip.0.as_chunks().0, row(self.centres, k));
        let (occupancy, first, second) = moments.component(k);
        for start in (0..d).step_by(LANE_COLUMNS) {
            let (first, second) = (&mut first[start..], &mut second[start..]);
            let total = with_constant!(LANE_COLUMNS.min(d - start), N in [1, 2, 3, 4] => {
                let columns = Columns { strips, centre, start, gammas };
                vectorised!(simd => match layout {
                    Layout::Diagonal => add_lanes::<_, N, false>(simd, columns, first, second, 0),
                    Layout::Full => add_lanes::<_, N, true>(simd, columns, first, second, width),
                })
            });
            if start == 0 {
                *occupancy += total;
            }
        }
    }
}

#[simd]
fn add_diagonal<S: Simd>(
    simd: S,
    rows: &[f64],
    d: usize,
    centre: &[f64],
    shares: &[Share],
    first: &mut [f64],
    second: &mut [f64],
) {
    let (len, width) = (lanes::<f64, S>(simd), centre.len());
    // Each vector of columns takes three registers; only AVX-512 has room for more than four.
    let (vectors, most) = (d.div_ceil(len), if len == 8 { 6 } else { 4 });
    for start in (0..vectors).step_by(most) {
        with_constant!(most.min(vectors - start), N in [1, 2, 3, 4, 5, 6] => {
            let mut sums = [[splat(simd, 0.0); 3]; N];
            for v in 0..N {
                let at = start + v;
                sums[v] = [load(simd, centre, at), load(simd, first, at), load(simd, second, at)];
            }
            for share in shares {
                let x = &rows[share.row as usize * width + start * len..][..N * len];
                for (v, [centre, first, second]) in sums.iter_mut().enumerate() {
                    let deviation = load(simd, x, v) - *centre;
                    let weighted = deviation * share.gamma;
                    *first += weighted;
                    *second = weighted.mul_add(deviation, *second);
                }
            }
            for v in 0..N {
                store::<f64, S>(sums[v][1], first, start + v);
                store::<f64, S>(sums[v][2], second, start + v);
            }
        });
    }
}

/// Writes d and γ d of each share to `batch`, one after the other, and adds γ d to `first`.
#[simd]
fn centre_batch<S: Simd>(
    simd: S,
    rows: &[f64],
    centre: &[f64],
    shares: &[Share],
    first: &mut [f64],
    batch: &mut [f64],
) {
    let (len, width) = (lanes::<f64, S>(simd), centre.len());
    for v in 0..width / len {
        let (centre, mut sum) = (load(simd, centre, v), load(simd, first, v));
        for (share, out) in shares.iter().zip(batch.chunks_exact_mut(2 * width)) {
            let deviation = load(simd, &rows[share.row as usize * width..], v) - centre;
            let weighted = deviation * share.gamma;
            sum += weighted;
            store::<f64, S>(deviation, out, v);
            store::<f64, S>(weighted, out, width / len + v);
        }
        store::<f64, S>(sum, first, v);
    }
}

/// Adds Σ (γ d) dᵀ over a batch to the lower triangle of `second`, four rows at a time.
#[simd]
fn add_products<S: Simd>(simd: S, batch: &[f64], d: usize, width: usize, second: &mut [f64]) {
    let len = lanes::<f64, S>(simd);
    let most = if len == 8 { 5 } else { 3 };
    for top in (0..d).step_by(4) {
        let vectors = (top + 4).div_ceil(len);
        for start in (0..vectors).step_by(most) {
            with_constant!(most.min(vectors - start), N in [1, 2, 3, 4, 5] => {
                let mut sums = [[splat(simd, 0.0); N]; 4];
                for entry in batch.chunks_exact(2 * width) {
                    let deviations = &entry[start * len..][..N * len];
                    let weighted = &entry[width + top..][..4];
                    for v in 0..N {
                        let deviation = load(simd, deviations, v);
                        for i in 0..4 {
                            sums[i][v] = deviation.mul_add(weighted[i], sums[i][v]);
                        }
                    }
                }
                for i in 0..4 {
                    let out = &mut second[(top + i) * width + start * len..][..N * len];
                    for v in 0..N {
                        store::<f64, S>(load(simd, out, v) + sums[i][v], out, v);
                    }
                }
            });
        }
    }
}

/// The columns from `start` on of a block in strips, with one component's centre and posteriors.
#[derive(Clone, Copy)]
struct Columns<'a> {
    strips: &'a [Lanes<f64>],
    centre: &'a [f64],
    start: usize,
    gammas: &'a [Lanes<f64>],
}

/// Adds the moments of `N` columns and returns Σ γ. Entry (i, j) goes to `second[i * stride + j]`.
#[simd]
fn add_lanes<S: Simd, const N: usize, const FULL: bool>(
    simd: S,
    columns: Columns,
    first: &mut [f64],
    second: &mut [f64],
    stride: usize,
) -> f64 {
    let Columns { strips, centre, start, gammas } = columns;
    let zero = splat(simd, 0.0);
    let (mut total, mut firsts, mut seconds) = (zero, [zero; N], [[zero; N]; N]);
    let partners = |i: usize| if FULL { 0..i + 1 } else { i..i + 1 };
    for (strip, gammas) in strips.chunks_exact(centre.len()).zip(gammas) {
        let (strip, centre) = (&strip[start..][..N], &centre[start..][..N]);
        for v in 0..STRIP / lanes::<f64, S>(simd) {
            let gamma = load(simd, gammas, v);
            total += gamma;
            let mut deviations = [zero; N];
            for i in 0..N {
                deviations[i] = load(simd, &strip[i], v) - centre[i];
                let weighted = deviations[i] * gamma;
                firsts[i] += weighted;
                for j in partners(i) {
                    seconds[i][j] = weighted.mul_add(deviations[j], seconds[i][j]);
                }
            }
        }
    }
    for i in 0..N {
        first[i] += firsts[i].reduce_sum();
        for j in partners(i) {
            second[i * stride + j] += seconds[i][j].reduce_sum();
        }
    }
    total.reduce_sum()
}
