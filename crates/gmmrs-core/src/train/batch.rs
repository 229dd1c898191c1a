//! The rows that a start is working on.

use ndarray::Array2;

use super::clustering::Scales;
use crate::{Data, OwnedData, OwnedRows, Real};

/// Some rows of a survey.
pub struct Batch {
    /// The strays come first. Any missing cells have been filled.
    pub data: OwnedData,
    /// The rows before that, if there were any.
    pub with_holes: Option<OwnedRows>,
    pub strays: usize,
    /// How many rows it counts for.
    pub rows: f64,
}

impl Batch {
    /// Any holes start at their columns' centres.
    pub fn new(mut data: OwnedData, strays: usize, rows: f64, scales: &Scales) -> Self {
        let with_holes = data.view().has_holes().then(|| data.rows.clone());
        data.missing = false;
        if with_holes.is_some() {
            match &mut data.rows {
                OwnedRows::F32(rows) => fill_with(rows, &scales.centres),
                OwnedRows::F64(rows) => fill_with(rows, &scales.centres),
            }
        }
        Self { data, with_holes, strays, rows }
    }

    /// The rows as they were recorded.
    pub fn observed(&self) -> Data<'_> {
        let mut data = self.data.view();
        if let Some(rows) = &self.with_holes {
            data.rows = rows.view();
        }
        data.with_missing(self.with_holes.is_some())
    }
}

fn fill_with<T: Real>(rows: &mut Array2<T>, values: &[f64]) {
    for ((_, column), cell) in rows.indexed_iter_mut().filter(|(_, cell)| cell.is_nan()) {
        *cell = T::of(values[column]);
    }
}
