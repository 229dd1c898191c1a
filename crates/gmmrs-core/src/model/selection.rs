//! Scoring each row under its own list of components, at a cost that follows the list and not K.

use std::ops::Range;

use super::Gmm;
use super::score::write_scores;
use crate::kernel::pairs::Pair;
use crate::kernel::scorer::{Scorer, check_scores};
use crate::kernel::{chunk_rows, cut, softmax};
use crate::{Error, Real, Result, RowFault, Rows, ensure, in_precision, parallel};

/// A list of components for each row.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    components: &'a [i64],
    lists: Lists<'a>,
}

#[derive(Clone, Copy)]
enum Lists<'a> {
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
        Ok(Self { components, lists: Lists::OfLength(length) })
    }

    /// Lists of any lengths: row i has `components[offsets[i]..offsets[i + 1]]`.
    pub fn ragged(components: &'a [i64], offsets: &'a [i64]) -> Result<Self> {
        let whole =
            offsets.first() == Some(&0) && offsets.last() == Some(&(components.len() as i64));
        ensure!(whole && offsets.is_sorted(), "offsets must rise from 0 to the number of entries");
        Ok(Self { components, lists: Lists::AtOffsets(offsets) })
    }

    pub fn entries(&self) -> usize {
        self.components.len()
    }

    /// Where the list of `row` starts among all entries.
    pub fn offset(&self, row: usize) -> usize {
        match self.lists {
            Lists::OfLength(length) => row * length,
            Lists::AtOffsets(offsets) => offsets[row] as usize,
        }
    }

    pub fn check_rows(&self, rows: usize) -> Result<()> {
        let lists = match self.lists {
            Lists::OfLength(length) => self.entries() / length,
            Lists::AtOffsets(offsets) => offsets.len() - 1,
        };
        ensure!(lists == rows, "there are {lists} lists of components for {rows} rows");
        Ok(())
    }

    /// Checks that there is one usable posterior for each entry, if there are any.
    pub fn check_posteriors(&self, posteriors: Option<&[f64]>) -> Result<()> {
        let Some(posteriors) = posteriors else { return Ok(()) };
        let (given, entries) = (posteriors.len(), self.entries());
        ensure!(given == entries, "there are {given} posteriors for {entries} entries");
        ensure!(posteriors.iter().all(|&p| p >= 0.0), "posteriors must not be negative or NaN");
        Ok(())
    }

    /// Rows to work on at once: enough that components recur, while the pairs stay in the cache.
    pub fn block_rows(&self, rows: usize) -> usize {
        (16_384 * rows / self.entries().max(1)).clamp(1, 1024)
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
    ends: Vec<usize>,
    pub pairs: Vec<Pair>,
    /// A score or a posterior for each pair.
    pub values: Vec<T>,
    /// The log-likelihood of each row.
    pub totals: Vec<T>,
}

impl<'a, T: Real> SelectionScorer<'a, T> {
    pub fn new(model: &'a Gmm, rows: Rows<'a>, selection: Selection<'a>) -> Self {
        let (scorer, components) = (Scorer::new(model.gaussians(), rows), model.n_components());
        Self {
            scorer,
            rows,
            selection,
            components,
            ends: vec![],
            pairs: vec![],
            values: vec![],
            totals: vec![],
        }
    }

    /// Sets `pairs`, and `values` to their scores.
    pub fn score(&mut self, block: Range<usize>) -> Result<()> {
        self.selection.pairs(block.clone(), (self.components, "component"), &mut self.pairs)?;
        self.values.resize(self.pairs.len(), T::zero());
        self.scorer.score_pairs(block, &self.pairs, &mut self.values);
        Ok(())
    }

    /// Sets `pairs` and `totals`, and `values` to the posteriors within each list.
    pub fn normalise(&mut self, block: Range<usize>) -> Result<()> {
        self.score(block.clone())?;
        let (selection, start) = (self.selection, self.selection.offset(block.start));
        if let Some(row) =
            block.clone().find(|&row| selection.offset(row) == selection.offset(row + 1))
        {
            let fault = RowFault::List(" has an empty list of components".into());
            return Err(Error::Row { row, fault });
        }
        self.ends.clear();
        self.ends.extend(block.clone().map(|row| selection.offset(row + 1) - start));
        self.totals.resize(block.len(), T::zero());
        softmax::normalise_lists(&mut self.values, &self.ends, &mut self.totals);
        check_scores(&self.rows, block.start, &self.totals)
    }

    /// Removes the pairs whose posterior is too small to change a sum.
    pub fn drop_negligible(&mut self) {
        let (least, mut kept) = (T::of(T::NEGLIGIBLE.exp()), 0);
        for position in 0..self.pairs.len() {
            (self.pairs[kept], self.values[kept]) = (self.pairs[position], self.values[position]);
            kept += usize::from(self.values[kept] >= least);
        }
        self.pairs.truncate(kept);
        self.values.truncate(kept);
    }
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
            self.fill_selected::<T, O>(rows, selection, out, |row| row, |scorer, block, out| {
                scorer.normalise(block.clone())?;
                write_scores(&rows, block.start, &scorer.totals, out)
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
            self.fill_selected::<T, O>(rows, selection, out, |row| selection.offset(row), |scorer, block, out| {
                scorer.score(block.clone())?;
                for ((slot, score), pair) in out.iter_mut().zip(&scorer.values).zip(&scorer.pairs) {
                    *slot = O::of(score.wide());
                    if !slot.is_finite() && (slot.is_nan() || self.weights()[pair.component as usize] > 0.0) {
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
            self.fill_selected::<T, O>(rows, selection, out, |row| selection.offset(row), |scorer, block, out| {
                scorer.normalise(block.clone())?;
                write_scores(&rows, block.start, &scorer.values, out)
            })
        })
    }

    /// Each row's list again, with its most probable component first. Ties keep their order.
    pub fn rank_selected(&self, rows: Rows, selection: Selection, out: &mut [i64]) -> Result<()> {
        in_precision!(self.gaussians(), rows, T => {
            self.fill_selected::<T, i64>(rows, selection, out, |row| selection.offset(row), |scorer, block, out| {
                scorer.score(block.clone())?;
                let start = selection.offset(block.start);
                out.iter_mut().zip(0..).for_each(|(slot, entry)| *slot = entry);
                for row in block {
                    let list = &mut out[selection.offset(row) - start..selection.offset(row + 1) - start];
                    let score = |entry: &i64| scorer.values[*entry as usize];
                    list.sort_by(|a, b| score(b).wide().total_cmp(&score(a).wide()));
                    check_scores(&rows, row, list.first().map(score).as_slice())?;
                }
                out.iter_mut().for_each(|entry| *entry = scorer.pairs[*entry as usize].component.into());
                Ok(())
            })
        })
    }

    /// A rough count of CPU cycles to score one row under its list.
    pub(crate) fn selected_cycles<T>(&self, rows: Rows, selection: Selection) -> f64 {
        (8.0 + 1.5 * self.gaussians().cycles::<T>()) * selection.entries() as f64
            / rows.count() as f64
            + 40.0
    }

    /// Gives `finish` each block of rows and its part of `out`, where a row starts at `offset(row)`.
    fn fill_selected<T: Real, O: Send>(
        &self,
        rows: Rows,
        selection: Selection,
        mut out: &mut [O],
        offset: impl Fn(usize) -> usize + Sync,
        finish: impl Fn(&mut SelectionScorer<T>, Range<usize>, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (count, per_row) = (rows.count(), self.selected_cycles::<T>(rows, selection));
        selection.check_rows(count)?;
        assert_eq!(out.len(), offset(count));
        let blocks = cut(0..count, chunk_rows(count, per_row, 0).min(selection.block_rows(count)))
            .map(|block| {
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
