//! Few rows first: growing a model by splitting, while its batch of rows grows with it.
//!
//! Splitting cannot tell where components will be needed in the end, but merging can. So a model
//! grows past its size, and is merged back. The constants were chosen by held-out likelihood for
//! the time taken, on speech frames and image patches with 16 to 2048 components.

use super::sizes::{LEAST_ROWS_EACH, batch_size, rows_each};
use super::split::{Cut, Halves};
use super::{Draft, Effort, Starter};
use crate::model::check_size;
use crate::{Layout, Result, parallel};

/// A model is searched for at its own size if a pass takes no more multiplications than the first.
/// Otherwise it grows from a size at which a pass takes no more than the second.
const SEARCHED_PASS: usize = 30_000_000;
const SEED_PASS: usize = 10_000_000;
/// Models of no more components than this are always searched for.
const SEED_SIZE: usize = 8;

/// How many times its size a model grows to: the least if the sample is short of rows, and otherwise
/// the most for its layout. Full components gain nothing from more.
const LEAST_SURPLUS: f64 = 1.3;
const MOST_DIAGONAL_SURPLUS: f64 = 6.0;
const MOST_FULL_SURPLUS: f64 = 2.8;
/// The ratio of sizes from one merge to the next.
const MERGE_RATIO: f64 = 1.42;
/// EM iterations after a split, and after a merge.
const GROWING_ITERATIONS: usize = 3;
const MERGING_ITERATIONS: usize = 4;

impl Starter<'_> {
    /// The default start: a search where that is cheap, and otherwise growth from a small model.
    pub fn searched(&mut self, k: usize) -> Result<Draft> {
        if k <= SEED_SIZE || self.pass_cost(k) <= SEARCHED_PASS {
            return self.explore(k, self.affordable_effort(k));
        }
        let mut size = k.div_ceil(2);
        while size > SEED_SIZE && self.pass_cost(size) > SEED_PASS {
            size = size.div_ceil(2);
        }
        self.use_rows(self.batch_size(size));
        let mut draft = self.explore(size, Effort { starts: 2, patience: 0 })?;

        let largest = self.largest_size(k);
        while size < largest {
            size = next_size(size, largest);
            // Where passes are cheap, a smaller model has had more rows than this one needs.
            self.use_rows(self.batch_size(size).max(self.sampled_rows()));
            draft = self.split_to(draft, size)?;
            draft = self.improve(draft, GROWING_ITERATIONS)?;
        }
        while size > k {
            size = k.max((size as f64 / MERGE_RATIO) as usize);
            draft = self.merged_to(&draft, size)?;
            draft = self.improve(draft, MERGING_ITERATIONS)?;
        }
        self.mend(draft)
    }

    /// A start that grows from one component, on the rows at work.
    pub fn grown_by_splitting(&mut self, k: usize) -> Result<Draft> {
        let mut draft = Draft::from(self.one_gaussian()?);
        let mut size = 1;
        while size < k {
            if size > 1 {
                draft = self.improve(draft, GROWING_ITERATIONS)?;
            }
            size = next_size(size, k);
            draft = self.split_to(draft, size)?;
        }
        Ok(draft)
    }

    /// Multiplications in a pass of `k` components over their batch.
    pub(super) fn pass_cost(&self, k: usize) -> usize {
        let layout = self.structure.layout();
        let d = self.n_features();
        let rows = self.batch_size(k).min(self.survey.size());
        rows * k * (8 + d + layout.size(d) / 2)
    }

    fn batch_size(&self, k: usize) -> usize {
        batch_size(self.structure.layout(), k, self.n_features())
    }

    fn largest_size(&self, k: usize) -> usize {
        let layout = self.structure.layout();
        let d = self.n_features();
        let supported = (self.survey.size() / rows_each(layout, d)) as f64;
        let most = if layout == Layout::Full { MOST_FULL_SURPLUS } else { MOST_DIAGONAL_SURPLUS };
        let largest = supported.clamp(LEAST_SURPLUS * k as f64, most * k as f64) as usize;
        let has_rows = self.survey.size() >= LEAST_ROWS_EACH / 2 * largest;
        if has_rows && check_size(layout, largest, d).is_ok() { largest } else { k }
    }

    fn split_to(&mut self, mut draft: Draft, size: usize) -> Result<Draft> {
        draft.list_candidates(self.observed(), size)?;
        let halves = self.halves(&draft, Cut::Natural)?;
        let mut chosen = self.by_promise(&draft, &halves, size)?;
        chosen.truncate(size - draft.model.n_components());
        halves.apply(&draft, &chosen)
    }

    /// The components by falling gain from their split. Those with an idle half come last.
    pub(super) fn by_promise(
        &self,
        draft: &Draft,
        halves: &Halves,
        size: usize,
    ) -> Result<Vec<usize>> {
        let count = draft.model.n_components();
        let judge = self.judge(&draft.model, size);
        let promise = |k| {
            let is_viable = !judge.has_few_rows(halves.lesser_weight(k));
            Ok(if is_viable { halves.gain(k) } else { f64::NEG_INFINITY })
        };
        let cycles = 3 * count * draft.model.layout().factor_cycles(self.n_features());
        let promises = parallel::map(count, cycles, promise)?;
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|&a, &b| promises[b].total_cmp(&promises[a]));
        Ok(order)
    }
}

/// The next size on the way to `target`, in the fewest steps of one ratio that at most double it.
fn next_size(size: usize, target: usize) -> usize {
    let left = target as f64 / size as f64;
    let ratio = left.powf(left.log2().ceil().recip());
    ((size as f64 * ratio).round() as usize).clamp(size + 1, target.min(2 * size))
}
