//! Scoring each row under its own list of components, at a cost that follows the list and not K.

use std::ops::Range;

use super::Gmm;
use super::score::{check_scores, write_scores};
use crate::base::pairs::Pair;
use crate::base::pieces::{chunk_rows, cut};
use crate::kernel::{Lists, Scorer};
use crate::{Error, Real, Result, RowFault, Rows, ensure, in_precision, parallel};

/// A block has enough rows that components recur, while its pairs stay in the cache.
const BLOCK_PAIRS: usize = 16_384;
const MOST_BLOCK_ROWS: usize = 1024;

/// A list of components for each row.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    components: &'a [i64],
    lengths: Lengths<'a>,
}

#[derive(Clone, Copy)]
enum Lengths<'a> {
    OfLength(usize),
    AtOffsets(&'a [i64]),
}

impl<'a> Selection<'a> {
    /// Lists of one `length`, end to end.
    pub fn uniform(components: &'a [i64], length: usize) -> Result<Self> {
        ensure!(
            length > 0 && components.len().is_multiple_of(length),
            "each row needs a component"
        );
        Ok(Self { components, lengths: Lengths::OfLength(length) })
    }

    /// Lists of any lengths: row i has `components[offsets[i]..offsets[i + 1]]`.
    pub fn ragged(components: &'a [i64], offsets: &'a [i64]) -> Result<Self> {
        let whole =
            offsets.first() == Some(&0) && offsets.last() == Some(&(components.len() as i64));
        ensure!(whole && offsets.is_sorted(), "offsets must rise from 0 to the number of entries");
        Ok(Self { components, lengths: Lengths::AtOffsets(offsets) })
    }

    pub fn entries(&self) -> usize {
        self.components.len()
    }

    /// Where the list of `row` starts among all entries.
    pub fn offset(&self, row: usize) -> usize {
        match self.lengths {
            Lengths::OfLength(length) => row * length,
            Lengths::AtOffsets(offsets) => offsets[row] as usize,
        }
    }

    pub fn check_rows(&self, rows: usize) -> Result<()> {
        let lists = match self.lengths {
            Lengths::OfLength(length) => self.entries() / length,
            Lengths::AtOffsets(offsets) => offsets.len() - 1,
        };
        ensure!(lists == rows, "there are {lists} lists of components for {rows} rows");
        Ok(())
    }

    /// Checks that there is one usable posterior for each entry, if there are any.
    pub fn check_posteriors(&self, posteriors: Option<&[f64]>) -> Result<()> {
        let Some(posteriors) = posteriors else { return Ok(()) };
        let given = posteriors.len();
        let entries = self.entries();
        ensure!(given == entries, "there are {given} posteriors for {entries} entries");
        ensure!(posteriors.iter().all(|&p| p >= 0.0), "posteriors must not be negative or NaN");
        Ok(())
    }

    /// Rows to work on at once.
    pub fn block_rows(&self, rows: usize) -> usize {
        (BLOCK_PAIRS * rows / self.entries().max(1)).clamp(1, MOST_BLOCK_ROWS)
    }

    /// The pairs of the rows in `block`, which count from its start. The model has `k` of `kind`.
    pub fn pairs(
        &self,
        block: Range<usize>,
        (k, kind): (usize, &str),
        pairs: &mut Vec<Pair>,
    ) -> Result<()> {
        pairs.clear();
        for (local, row) in (0..).zip(block) {
            let list = &self.components[self.offset(row)..self.offset(row + 1)];
            if let Some(component) = list.iter().find(|&&component| component as u64 >= k as u64) {
                let fault = format!(" lists {kind} {component}, but the model has {k}");
                return Err(Error::Row { row, fault: RowFault::List(fault) });
            }
            pairs.extend(
                list.iter().map(|&component| Pair { row: local, component: component as u32 }),
            );
        }
        Ok(())
    }
}

/// One thread's means of scoring blocks of rows under their lists.
pub struct SelectionScorer<'a, T> {
    scorer: Scorer<'a, T>,
    rows: Rows<'a>,
    selection: Selection<'a>,
    components: usize,
    pairs: Vec<Pair>,
}

impl<'a, T: Real> SelectionScorer<'a, T> {
    pub fn new(model: &'a Gmm, rows: Rows<'a>, selection: Selection<'a>) -> Self {
        let scorer = Scorer::new(model.gaussians(), rows);
        Self { scorer, rows, selection, components: model.n_components(), pairs: Vec::new() }
    }

    /// The scores of the lists, which may be empty or not finite.
    fn score(&mut self, block: Range<usize>) -> Result<&mut Lists<T>> {
        let selection = self.selection;
        selection.pairs(block.clone(), (self.components, "component"), &mut self.pairs)?;
        let start = selection.offset(block.start);
        let ends = block.clone().map(|row| selection.offset(row + 1) - start);
        Ok(self.scorer.lists(block, &self.pairs, ends))
    }

    /// The scores of the lists, each of which must have a finite one.
    pub fn score_for_sum(&mut self, block: Range<usize>) -> Result<&mut Lists<T>> {
        let rows = self.rows;
        let lists = self.score(block.clone())?;
        if let Some(offset) = lists.spans().position(|span| span.is_empty()) {
            let fault = RowFault::List(" has an empty list of components".into());
            return Err(Error::Row { row: block.start + offset, fault });
        }
        check_scores(&rows, block.start, lists.top())?;
        Ok(lists)
    }
}

/// What a result has one value for.
#[derive(Clone, Copy)]
enum Each {
    Row,
    Entry,
}

impl Gmm {
    /// Each row's log-likelihood, summed over its listed components only.
    pub fn log_likelihood_selected<O: Real>(
        &self,
        rows: Rows,
        selection: Selection,
        out: &mut [O],
    ) -> Result<()> {
        in_precision!(self.gaussians(), rows, T => {
            self.fill_selected::<T, O>(rows, selection, out, Each::Row, |scorer, block, out| {
                let posteriors = scorer.score_for_sum(block.clone())?.normalise(T::NEGLIGIBLE);
                write_scores(&rows, block.start, posteriors.log_likelihoods, out)
            })
        })
    }

    /// ln w_k N(x | μ_k, Σ_k) for each entry of the selection.
    pub fn component_log_likelihood_selected<O: Real>(
        &self,
        rows: Rows,
        selection: Selection,
        out: &mut [O],
    ) -> Result<()> {
        in_precision!(self.gaussians(), rows, T => {
            self.fill_selected::<T, O>(rows, selection, out, Each::Entry, |scorer, block, out| {
                crate::simd::cast(scorer.score(block.clone())?.values(), out);
                for (score, pair) in out.iter().zip(&scorer.pairs) {
                    let has_weight = || self.weights()[pair.component as usize] > 0.0;
                    if !score.is_finite() && (score.is_nan() || has_weight()) {
                        return Err(rows.blame(block.start + pair.row as usize, O::NAME));
                    }
                }
                Ok(())
            })
        })
    }

    /// The posterior of each entry of the selection, within its row's list.
    pub fn posteriors_selected<O: Real>(
        &self,
        rows: Rows,
        selection: Selection,
        out: &mut [O],
    ) -> Result<()> {
        in_precision!(self.gaussians(), rows, T => {
            self.fill_selected::<T, O>(rows, selection, out, Each::Entry, |scorer, block, out| {
                scorer.score_for_sum(block)?.write_posteriors(out);
                Ok(())
            })
        })
    }

    /// Each row's list again, with its most probable component first. Ties keep their order.
    pub fn rank_selected(&self, rows: Rows, selection: Selection, out: &mut [i64]) -> Result<()> {
        in_precision!(self.gaussians(), rows, T => {
            self.fill_selected::<T, i64>(rows, selection, out, Each::Entry, |scorer, block, out| {
                let lists = scorer.score(block.clone())?;
                let score = |entry: &i64| lists.values()[*entry as usize];
                for (row, span) in block.zip(lists.spans()) {
                    let ranked = &mut out[span.clone()];
                    for (slot, entry) in ranked.iter_mut().zip(span) {
                        *slot = entry as i64;
                    }
                    ranked.sort_by(|a, b| score(b).wide().total_cmp(&score(a).wide()));
                    check_scores(&rows, row, ranked.first().map(score).as_slice())?;
                }
                for entry in out {
                    *entry = lists.components()[*entry as usize].into();
                }
                Ok(())
            })
        })
    }

    /// A rough count of CPU cycles to score one row under its list.
    pub(crate) fn selected_cycles<T>(&self, rows: Rows, selection: Selection) -> f64 {
        let entries_per_row = selection.entries() as f64 / rows.count() as f64;
        let per_entry = 8.0 + 1.5 * self.gaussians().cycles::<T>();
        40.0 + entries_per_row * per_entry
    }

    /// Gives `finish` each block of rows and its part of `out`.
    fn fill_selected<T: Real, O: Send>(
        &self,
        rows: Rows,
        selection: Selection,
        mut out: &mut [O],
        each: Each,
        finish: impl Fn(&mut SelectionScorer<T>, Range<usize>, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = rows.count();
        selection.check_rows(count)?;
        let offset = |row| match each {
            Each::Row => row,
            Each::Entry => selection.offset(row),
        };
        assert_eq!(out.len(), offset(count));
        let per_row = self.selected_cycles::<T>(rows, selection);
        let block_rows = chunk_rows(count, per_row, 0).min(selection.block_rows(count));
        let blocks = cut(0..count, block_rows).map(|block| {
            let part = out.split_off_mut(..offset(block.end) - offset(block.start));
            (block, part.expect("length checked"))
        });
        let scratch = || SelectionScorer::new(self, rows, selection);
        let cycles = (per_row * count as f64) as usize;
        parallel::for_each(blocks, cycles, scratch, |scorer, (block, out)| {
            finish(scorer, block, out)
        })
    }
}
