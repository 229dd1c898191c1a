//! Scoring rows under every component. Results go into slices that the caller provides, by row.

use std::ops::Range;

use super::Gmm;
use crate::kernel::gaussians::Gaussians;
use crate::kernel::scorer::{Scorer, check_scores};
use crate::kernel::screen::Need;
use crate::kernel::top::Ranking;
use crate::kernel::transpose::store_rows;
use crate::kernel::{chunk_rows, cut, softmax};
use crate::simd::{Buffer, Lanes, STRIP, zeros};
use crate::{Data, Real, Result, Rows, ensure, in_precision, parallel};

/// A strip that has just been scored.
struct Scored<'a, T> {
    rows: Range<usize>,
    table: &'a mut [Lanes<T>],
    top: Lanes<T>,
}

impl<T: Real> Scored<'_, T> {
    fn log_likelihood(&self) -> Lanes<T> {
        softmax::log_total(&self.top, &softmax::sum_exp(self.table, &self.top, self.rows.len()))
    }
}

/// One pass over all rows.
struct Pass<'a, T> {
    gaussians: &'a Gaussians,
    rows: Rows<'a>,
    constants: &'a [T],
    /// Without one, every score is exact.
    need: Option<Need>,
}

impl<'a, T: Real> Pass<'a, T> {
    fn new(model: &'a Gmm, rows: Rows<'a>) -> Self {
        let gaussians = model.gaussians();
        Self { gaussians, rows, constants: &gaussians.packed().constants, need: None }
    }

    fn needing(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }

    /// The rows in a chunk, and the cycles of the whole pass.
    fn plan(&self) -> (usize, usize) {
        let (gaussians, count) = (self.gaussians, self.rows.count());
        let per_row =
            gaussians.count() as f64 * gaussians.cycles::<T>() + (4 + gaussians.features()) as f64;
        (chunk_rows(count, per_row, 0), (per_row * count as f64) as usize)
    }

    fn scratch(&self) -> (Scorer<'a, T>, Buffer<T>) {
        let mut scorer = Scorer::new(self.gaussians, self.rows);
        scorer.constants = self.constants;
        (scorer, zeros(self.gaussians.count() * STRIP))
    }

    /// Gives `finish` each scored strip, its part of `out`, and a value that `own` made for the thread.
    fn fill<O: Send, W>(
        &self,
        out: &mut [O],
        own: impl Fn() -> W + Sync,
        finish: impl Fn(&mut W, Scored<T>, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        let ((chunk, cycles), count) = (self.plan(), self.rows.count());
        let width = out.len() / count;
        let chunks = cut(0..count, chunk).zip(out.chunks_mut(chunk * width));
        let scratch = || (self.scratch(), own());
        parallel::for_each(chunks, cycles, scratch, |((scorer, table), own), (range, out)| {
            let table = table.as_chunks_mut().0;
            for (rows, out) in cut(range, STRIP).zip(out.chunks_mut(STRIP * width)) {
                let top = scorer.score_strip(rows.clone(), self.need, table)?;
                finish(own, Scored { rows, table, top }, out)?;
            }
            Ok(())
        })
    }

    /// Σ weight × log-likelihood.
    fn total(&self, data: Data) -> Result<f64> {
        let ((chunk, cycles), count) = (self.plan(), self.rows.count());
        let part = |(scorer, table): &mut (Scorer<T>, Buffer<T>), index: usize| {
            let table = table.as_chunks_mut().0;
            cut(index * chunk..count.min((index + 1) * chunk), STRIP).try_fold(0.0, |sum, rows| {
                let top = scorer.score_for_sum(data, rows.clone(), table)?;
                let scores = Scored { rows: rows.clone(), table, top }.log_likelihood();
                Ok(sum + data.weighted_sum(rows, &scores))
            })
        };
        let mut total = 0.0;
        parallel::in_order(
            count.div_ceil(chunk),
            cycles,
            || self.scratch(),
            part,
            |sum| total += sum,
        )?;
        Ok(total)
    }
}

/// Casts scores to the output type, in which they must still be finite.
pub(super) fn write_scores<T: Real, O: Real>(
    rows: &Rows,
    first_row: usize,
    scores: &[T],
    out: &mut [O],
) -> Result<()> {
    out.iter_mut().zip(scores).for_each(|(slot, score)| *slot = O::of(score.wide()));
    if size_of::<O>() < size_of::<T>() { check_scores(rows, first_row, out) } else { Ok(()) }
}

impl Gmm {
    /// ln Σ_k w_k N(x | μ_k, Σ_k) of each row: (N).
    pub fn log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count());
        in_precision!(self.gaussians(), rows, T => {
            if self.gaussians().are_few(rows.count()) {
                return self.log_likelihood_of_few::<T, O>(rows, out);
            }
            Pass::<T>::new(self, rows).needing(Need::sum::<T>()).fill(out, || (), |(), strip, out| {
                write_scores(&rows, strip.rows.start, &strip.log_likelihood(), out)
            })
        })
    }

    /// The path of a service that scores one frame at a time: no table and no other thread.
    fn log_likelihood_of_few<T: Real, O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        let mut scorer = Scorer::<T>::new(self.gaussians(), rows);
        let each = scorer.score_rows(0..rows.count()).zip(out.chunks_mut(1));
        for (row, (scores, out)) in each.enumerate() {
            let total = [softmax::log_sum_exp(scores)];
            check_scores(&rows, row, &total)?;
            write_scores(&rows, row, &total, out)?;
        }
        Ok(())
    }

    /// Σ weight × log-likelihood over all rows. A labelled row counts its own component alone.
    pub fn total_log_likelihood(&self, data: Data) -> Result<f64> {
        data.check_labels(self.n_components())?;
        in_precision!(self.gaussians(), data.rows, T => Pass::<T>::new(self, data.rows).total(data))
    }

    /// ln w_k N(x | μ_k, Σ_k) of each row and component: (N, K).
    pub fn component_log_likelihood<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        in_precision!(self.gaussians(), rows, T => Pass::<T>::new(self, rows).fill(out, || (), |(), strip, out| {
            store_rows(strip.table, out);
            self.check_table(&rows, strip.rows.start, out, |k| self.weights()[k] > 0.0)
        }))
    }

    /// The probability of each component, given each row: (N, K).
    pub fn posteriors<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        let kept = || vec![0; self.n_components()];
        in_precision!(self.gaussians(), rows, T => Pass::<T>::new(self, rows).fill(out, kept, |kept, strip, out| {
            // The margin keeps the quotients clear of subnormal numbers, which are slow.
            let cutoff = T::EXP_FLOOR.max(O::EXP_FLOOR) + 7.0;
            let sums = softmax::exponentiate(strip.table, &strip.top, strip.rows.len(), cutoff, kept);
            softmax::normalise(strip.table, &sums, strip.rows.len());
            store_rows(strip.table, out);
            Ok(())
        }))
    }

    /// √((x − μ_k)ᵀ Σ_k⁻¹ (x − μ_k)) of each row and component: (N, K).
    pub fn mahalanobis<O: Real>(&self, rows: Rows, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * self.n_components());
        in_precision!(self.gaussians(), rows, T => {
            let constants = vec![0.0; self.n_components()];
            Pass::<T> { constants: &constants, ..Pass::new(self, rows) }.fill(out, || (), |(), strip, out| {
                softmax::distances(strip.table, strip.rows.len());
                store_rows(strip.table, out);
                self.check_table(&rows, strip.rows.start, out, |_| true)
            })
        })
    }

    /// The most probable component of each row, the lowest on a tie: (N).
    pub fn predict(&self, rows: Rows, out: &mut [i64]) -> Result<()> {
        assert_eq!(out.len(), rows.count());
        in_precision!(self.gaussians(), rows, T => Pass::<T>::new(self, rows).needing(Need::best(1)).fill(out, || (), |(), strip, out| {
            let best = softmax::position(strip.table, &strip.top, out.len());
            out.iter_mut().zip(best).for_each(|(slot, k)| *slot = (k as i32).into());
            Ok(())
        }))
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
        let need = depth.map_or(Need::best(n), |depth| Need { best: 1, depth });
        let k = self.n_components();
        ensure!((1..=k).contains(&n), "n must be from 1 to the number of components, {k}, not {n}");
        assert_eq!(out.len(), rows.count() * n);
        in_precision!(self.gaussians(), rows, T => {
            Pass::<T>::new(self, rows).needing(need).fill(out, || Ranking::new(n, depth), |ranking, strip, out| {
                ranking.rank(strip.table, strip.rows.len(), out);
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
        let k = self.n_components();
        let overflow = |(i, value): (usize, &O)| !value.is_finite() && counts(i % k);
        let finite =
            crate::vectorised!(_ => values.iter().fold(true, |all, value| all & value.is_finite()));
        let found = (!finite).then(|| values.iter().enumerate().position(overflow)).flatten();
        found.map_or(Ok(()), |i| Err(rows.blame(first_row + i / k, O::NAME)))
    }
}
