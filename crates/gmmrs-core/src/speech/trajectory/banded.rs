//! A banded, positive definite system of equations.

use crate::base::pieces::cut;
use crate::linalg::{add_scaled, sum};
use crate::memory::check_room;
use crate::{Result, ensure, parallel, vectorised};

/// 8 GiB of float64.
const MAX_ENTRIES: usize = 1 << 30;
/// Rows that are eliminated between two looks for Ctrl-C.
const POLL_ROWS: usize = 4096;

pub struct Banded {
    width: usize,
    /// Each row from its diagonal on, for `width` entries.
    entries: Vec<f64>,
    pub right: Vec<f64>,
}

impl Banded {
    pub fn zeros(size: usize, width: usize) -> Result<Self> {
        ensure!(
            size.saturating_mul(width) <= MAX_ENTRIES,
            "the trajectory needs more than {MAX_ENTRIES} matrix entries; convert it in pieces"
        );
        // Each thread may be about to solve a system of its own.
        check_room(parallel::num_threads() * size * (width + 1) * size_of::<f64>())?;
        Ok(Self { width, entries: vec![0.0; size * width], right: vec![0.0; size] })
    }

    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [f64] {
        &mut self.entries[index * self.width..][..self.width]
    }

    /// Gaussian elimination, which needs no pivoting here.
    pub fn solve(self) -> Result<Vec<f64>> {
        let Self { width, mut entries, right: mut y } = self;
        for rows in cut(0..y.len(), POLL_ROWS) {
            vectorised!(_ => for r in rows.clone() {
                let (pivot, below) = entries[r * width..].split_at_mut(width);
                for (i, next) in (1..width).zip(below.chunks_exact_mut(width)) {
                    let factor = pivot[i] / pivot[0];
                    add_scaled(next, -factor, &pivot[i..]);
                    y[r + i] -= factor * y[r];
                }
            });
            parallel::poll_interrupt()?;
        }
        for (r, row) in entries.chunks_exact(width).enumerate().rev() {
            let solved = (width - 1).min(y.len() - r - 1);
            let known = sum(solved, |i| row[i + 1] * y[r + i + 1]);
            y[r] = (y[r] - known) / row[0];
        }
        Ok(y)
    }
}
