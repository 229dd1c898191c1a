//! Scoring rows under every component. Results go into slices that the caller provides, by row.

use std::ops::Range;

use super::{Gmm, unless_holes};
use crate::base::pieces::{chunk_rows, cut};
use crate::kernel::{Need, Plan, Ranking, Route, Scorer};
use crate::simd::transpose::store_rows;
use crate::simd::{STRIP, cast, first_not_finite, softmax};
use crate::{Data, Real, Result, Rows, ensure, in_precision, parallel, vectorised};

/// Posteriors stay this many nats above the smallest normal number, so that dividing them leaves
/// no subnormal ones, which are slow.
const SUBNORMAL_MARGIN: f64 = 7.0;

/// How one pass over all rows is shared among the threads.
struct Pass {
    rows: usize,
    chunk: usize,
    cycles: usize,
}

impl Pass {
    fn new<T>(model: &Gmm, rows: Rows) -> Self {
        let scoring = model.n_components() as f64 * model.gaussians().cycles::<T>();
        let loading = (4 + model.n_features()) as f64;
        let per_row = scoring + loading;
        let rows = rows.count();
        Self { rows, chunk: chunk_rows(rows, per_row, 0), cycles: (per_row * rows as f64) as usize }
    }

    /// Gives `work` each strip, its part of `out`, and the value that `scratch` made for the thread.
    fn fill<O: Send, W>(
        &self,
        out: &mut [O],
        scratch: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, Range<usize>, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        let width = out.len() / self.rows;
        let chunks = cut(0..self.rows, self.chunk).zip(out.chunks_mut(self.chunk * width));
        parallel::for_each(chunks, self.cycles, scratch, |scratch, (range, out)| {
            for (strip, out) in cut(range, STRIP).zip(out.chunks_mut(STRIP * width)) {
                work(scratch, strip, out)?;
            }
            Ok(())
        })
    }

    /// The sum of `term` over the strips.
    fn sum<W>(
        &self,
        scratch: impl Fn() -> W + Sync,
        term: impl Fn(&mut W, Range<usize>) -> Result<f64> + Sync,
    ) -> Result<f64> {
        let sum_chunk = |scratch: &mut W, index: usize| -> Result<f64> {
            let chunk = index * self.chunk..self.rows.min((index + 1) * self.chunk);
            cut(chunk, STRIP).map(|strip| term(scratch, strip)).sum()
        };
        let mut total = 0.0;
        let chunks = self.rows.div_ceil(self.chunk);
        parallel::in_order(chunks, self.cycles, scratch, sum_chunk, |sum| total += sum)?;
        Ok(total)
    }
}

/// Fails, naming the cause, unless the scores of the rows from `first_row` on are all finite.
pub(super) fn check_scores<T: Real>(rows: &Rows, first_row: usize, scores: &[T]) -> Result<()> {
    match first_not_finite(scores) {
        Some(offset) => Err(rows.blame(first_row + offset, T::NAME)),
        None => Ok(()),
    }
}

/// Casts finite scores to the output type, in which they must still be finite.
pub(super) fn write_scores<T: Real, O: Real>(
    rows: &Rows,
    first_row: usize,
    scores: &[T],
    out: &mut [O],
) -> Result<()> {
    cast(scores, out);
    if size_of::<O>() < size_of::<T>() { check_scores(rows, first_row, out) } else { Ok(()) }
}

impl Gmm {
    /// ln Σ_k w_k N(x | μ_k, Σ_k) of each row: (N).
    pub fn log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count());
        in_precision!(self.gaussians(), rows, T => {
            let plan = Plan::new::<T>(self.gaussians(), rows, Need::log_likelihood::<T>());
            if matches!(plan.route, Route::Rows) {
                return write_few(plan.scorer::<T>(), rows, out);
            }
            Pass::new::<T>(self, rows).fill(out, || plan.scorer::<T>(), |scorer, strip, out| {
                write_scores(&rows, strip.start, scorer.score(strip)?.log_likelihoods(), out)
            })
        })
    }

    /// Σ weight × log-likelihood over all rows. A labelled row counts its own component alone.
    pub fn total_log_likelihood(&self, data: Data) -> Result<f64> {
        data.check_labels(self.n_components())?;
        unless_holes(data, |data| self.total_at_once(data))
            .unwrap_or_else(|| self.total_by_pattern(data))
    }

    fn total_at_once(&self, data: Data) -> Result<f64> {
        in_precision!(self.gaussians(), data.rows, T => {
            let plan = Plan::new::<T>(self.gaussians(), data.rows, Need::log_likelihood::<T>());
            Pass::new::<T>(self, data.rows).sum(|| plan.scorer::<T>(), |scorer, strip| {
                let scores = scorer.score_labelled(data, strip.clone())?;
                Ok(data.weighted_sum(strip, scores.log_likelihoods()))
            })
        })
    }

    /// ln w_k N(x | μ_k, Σ_k) of each row and component: (N, K).
    pub fn component_log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        in_precision!(self.gaussians(), rows, T => {
            let scorer = || Scorer::<T>::new(self.gaussians(), rows);
            Pass::new::<T>(self, rows).fill(out, scorer, |scorer, strip, out| {
                store_rows(scorer.table(strip.clone())?.values(), out);
                self.check_table(&rows, strip.start, out, |k| self.weights()[k] > 0.0)
            })
        })
    }

    /// The probability of each component, given each row: (N, K).
    pub fn posteriors<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        in_precision!(self.gaussians(), rows, T => {
            let cutoff = T::EXP_FLOOR.max(O::EXP_FLOOR) + SUBNORMAL_MARGIN;
            let scorer = || Scorer::<T>::new(self.gaussians(), rows);
            Pass::new::<T>(self, rows).fill(out, scorer, |scorer, strip, out| {
                let table = scorer.table(strip)?;
                table.become_posteriors(cutoff);
                store_rows(table.values(), out);
                Ok(())
            })
        })
    }

    /// √((x − μ_k)ᵀ Σ_k⁻¹ (x − μ_k)) of each row and component: (N, K).
    pub fn mahalanobis<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        in_precision!(self.gaussians(), rows, T => {
            let constants = vec![0.0; self.n_components()];
            let scorer = || Scorer::<T>::new(self.gaussians(), rows).with_constants(&constants);
            Pass::new::<T>(self, rows).fill(out, scorer, |scorer, strip, out| {
                let table = scorer.table(strip.clone())?.values();
                softmax::distances(table, strip.len());
                store_rows(table, out);
                self.check_table(&rows, strip.start, out, |_| true)
            })
        })
    }

    /// The most probable component of each row, the lowest on a tie: (N).
    pub fn predict(&self, rows: Rows, out: &mut [i64]) -> Result<()> {
        assert_eq!(out.len(), rows.count());
        in_precision!(self.gaussians(), rows, T => {
            let plan = Plan::new::<T>(self.gaussians(), rows, Need::best(1));
            Pass::new::<T>(self, rows).fill(out, || plan.scorer::<T>(), |scorer, strip, out| {
                scorer.score(strip)?.best(out);
                Ok(())
            })
        })
    }

    /// The `n` most probable components of each row, best first: (N, n).
    pub fn top_components(&self, rows: Rows, n: usize, out: &mut [i64]) -> Result<()> {
        self.top_components_within(rows, n, None, out)
    }

    /// Like [`Self::top_components`], with −1 for those more than `depth` below the row's best.
    pub fn top_components_within(
        &self,
        rows: Rows,
        n: usize,
        depth: Option<f64>,
        out: &mut [i64],
    ) -> Result<()> {
        ensure!(depth.is_none_or(|depth| depth >= 0.0), "the depth must not be negative");
        let k = self.n_components();
        ensure!((1..=k).contains(&n), "n must be from 1 to the number of components, {k}, not {n}");
        assert_eq!(out.len(), rows.count() * n);
        let need = depth.map_or(Need::best(n), Need::within);
        in_precision!(self.gaussians(), rows, T => {
            let plan = Plan::new::<T>(self.gaussians(), rows, need);
            let scratch = || (plan.scorer::<T>(), Ranking::new(n, depth));
            Pass::new::<T>(self, rows).fill(out, scratch, |(scorer, ranking), strip, out| {
                ranking.rank(scorer.score(strip)?, out);
                Ok(())
            })
        })
    }

    /// Fails if some rows of K values hold one that is not finite, in a column that `counts`.
    fn check_table<O: Real>(
        &self,
        rows: &Rows,
        first_row: usize,
        values: &[O],
        counts: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let Some(first) = vectorised!(_ => first_not_finite(values)) else { return Ok(()) };
        let k = self.n_components();
        match (first..values.len()).find(|&i| !values[i].is_finite() && counts(i % k)) {
            Some(i) => Err(rows.blame(first_row + i / k, O::NAME)),
            None => Ok(()),
        }
    }
}

/// The path of a service that scores one frame at a time: no table and no other thread.
fn write_few<T: Real, O: Real>(mut scorer: Scorer<T>, rows: Rows, out: &mut [O]) -> Result<()> {
    for (row, total) in scorer.log_likelihoods_of_few(0..rows.count()).enumerate() {
        check_scores(&rows, row, &[total])?;
        write_scores(&rows, row, &[total], &mut out[row..=row])?;
    }
    Ok(())
}
