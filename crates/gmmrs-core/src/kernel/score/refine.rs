//! Computing again in float64 the few scores that float32 may have got wrong.

use crate::base::pairs::Pair;
use crate::base::subset::Subset;
use crate::kernel::parameters::Parameters;
use crate::kernel::precision::{Delicate, Precision};
use crate::linalg::{row, sum};
use crate::simd::{Lanes, Real};
use crate::{Layout, Rows, vectorised, with_rows};

/// Rounding moves no score by this much of its constant, so a score that is further behind than
/// the depth by so much cannot matter.
const MOST_ROUNDING: f64 = 1e-4;

pub struct Refiner<'a, T> {
    parameters: &'a Parameters,
    rows: Rows<'a>,
    constants: &'a [T],
    delicate: &'a [Delicate],
    /// Scores nearer to zero than this are doubtful.
    cancelling: Option<T>,
    deviation: Vec<f64>,
}

impl<'a, T: Real> Refiner<'a, T> {
    pub fn new(parameters: &'a Parameters, rows: Rows<'a>, constants: &'a [T]) -> Self {
        let cancelling = match *parameters.precision() {
            Precision::Single { cancelling, .. } if size_of::<T>() == 4 => cancelling.map(T::of),
            _ => None,
        };
        let delicate = parameters.delicate::<T>();
        Self { parameters, rows, constants, delicate, cancelling, deviation: Vec::new() }
    }

    /// Mends the scores of some rows under the delicate ones among `components`.
    pub fn mend_delicate(&mut self, rows: Subset, components: Subset, table: &mut [Lanes<T>]) {
        if self.delicate.is_empty() {
            return;
        }
        for (k, scores) in components.iter().zip(table) {
            let Some(floor) = self.delicate_floor(k) else { continue };
            for (row, score) in rows.iter().zip(scores) {
                if *score > floor {
                    *score = self.exact(row, k);
                }
            }
        }
    }

    /// Mends the scores that are near zero and within `depth` of their row's `top`, and returns
    /// whether there were any.
    pub fn mend_cancelled(
        &mut self,
        rows: Subset,
        components: Subset,
        table: &mut [Lanes<T>],
        top: &Lanes<T>,
        depth: f64,
    ) -> bool {
        let Some(cancelling) = self.cancelling else { return false };
        let mut any = false;
        for (k, scores) in components.iter().zip(table) {
            let depth = T::of(depth + MOST_ROUNDING * self.constants[k].wide().abs());
            for ((row, score), &top) in rows.iter().zip(scores).zip(top) {
                if score.abs() < cancelling && top - *score <= depth {
                    *score = self.exact(row, k);
                    any = true;
                }
            }
        }
        any
    }

    /// Mends the scores of `pairs`, whose rows are positions in `rows`.
    pub fn mend_pairs(&mut self, rows: Subset, pairs: &[Pair], scores: &mut [T]) {
        if self.delicate.is_empty() && self.cancelling.is_none() {
            return;
        }
        // One bit stands for many components, and spares most pairs the search.
        let suspects =
            self.delicate.iter().fold(0u128, |bits, own| bits | 1 << (own.component % 128));
        for (pair, score) in pairs.iter().zip(scores) {
            let k = pair.component as usize;
            let is_suspect = suspects >> (k % 128) & 1 == 1;
            let is_near = is_suspect && self.delicate_floor(k).is_some_and(|floor| *score > floor);
            if is_near || self.cancelling.is_some_and(|limit| score.abs() < limit) {
                *score = self.exact(rows.get(pair.row as usize), k);
            }
        }
    }

    /// Mends the scores of one row under every component.
    pub fn mend_row(&mut self, row: usize, scores: &mut [T]) {
        for &Delicate { component: k, reach } in self.delicate {
            if scores[k] > self.constants[k] - T::of(reach) {
                scores[k] = self.exact(row, k);
            }
        }
        let Some(cancelling) = self.cancelling else { return };
        for (k, score) in scores.iter_mut().enumerate() {
            if score.abs() < cancelling {
                *score = self.exact(row, k);
            }
        }
    }

    /// The score above which a row is within the reach of component `k`, if that is delicate.
    fn delicate_floor(&self, k: usize) -> Option<T> {
        let found = self.delicate.binary_search_by_key(&k, |own| own.component).ok()?;
        Some(self.constants[k] - T::of(self.delicate[found].reach))
    }

    fn exact(&mut self, index: usize, k: usize) -> T {
        let mean = row(&self.parameters.means, k);
        let factor = row(&self.parameters.factors, k);
        let d = mean.len();
        self.deviation.clear();
        with_rows!(self.rows, view => {
            self.deviation.extend(view.row(index).iter().zip(mean).map(|(x, mean)| x.wide() - mean));
        });
        let gap = &self.deviation[..d];
        let distance = vectorised!(_ => match self.parameters.layout {
            Layout::Diagonal => sum(d, |j| (factor[j] * gap[j]).powi(2)),
            Layout::Full => {
                let mut total = 0.0;
                for (i, weights) in factor.chunks_exact(d).enumerate() {
                    total += sum(i + 1, |j| weights[j] * gap[j]).powi(2);
                }
                total
            }
        });
        // The model's own constant has more digits than its copy in `T`.
        let own = self.parameters.constants[k];
        let constant = if T::of(own) == self.constants[k] { own } else { self.constants[k].wide() };
        T::of(constant - distance)
    }
}
