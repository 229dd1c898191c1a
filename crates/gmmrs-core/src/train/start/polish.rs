//! From the start's batch to all the rows, on passes that are cheaper than exact ones.

use super::draft::{Limit, is_listed};
use super::judge::Judge;
use super::regroup::regroup;
use super::{Draft, Starter};
use crate::estimate::UpdateRule;
use crate::train::Source;
use crate::train::stopping::Stopping;
use crate::{Data, Gmm, Layout, Result, Stats};

/// EM iterations each time the batch doubles.
const DOUBLING_ITERATIONS: usize = 4;
/// The most on all the rows. On a million patches, those of a full model take several times as long.
const LAST_DIAGONAL_ITERATIONS: usize = 12;
const LAST_FULL_ITERATIONS: usize = 6;
/// Those passes cost a small part of an exact one, so they pursue gains this many times smaller.
const THOROUGHNESS: f64 = 8.0;
/// Rounds that move idle components on all the rows, and the iterations after a split and a merge.
/// One round leaves about a tenth of them, since its own iterations starve a few more.
const MOST_RESEEDINGS: usize = 3;
const RESEEDING_ITERATIONS: usize = 3;
/// A dense pass over a batch pays while there are so many times as many rows in all.
const DENSE_SAVING: f64 = 4.0;
/// Batches drawn from a source that is not in memory: at most so many, and so many times its rows.
const MOST_DRAWS: usize = 16;
const DRAWN_EPOCHS: f64 = 2.0;

/// A start, and whether it has converged on all the rows.
pub struct Polished {
    pub model: Gmm,
    pub is_settled: bool,
}

impl From<Draft> for Polished {
    fn from(draft: Draft) -> Self {
        Self { model: draft.model, is_settled: draft.is_settled }
    }
}

impl Starter<'_> {
    pub fn polish(&mut self, mut draft: Draft, source: &dyn Source) -> Result<Polished> {
        if draft.is_settled {
            return Ok(draft.into());
        }
        let has_holes =
            source.in_memory().map_or(self.survey.allows_holes(), |all| all.has_holes());
        let is_listed = !has_holes && is_listed(draft.model.layout(), draft.model.n_components());
        let all = self.survey.census.effective_rows();
        let mut rows = self.sampled_rows();
        while rows < self.survey.size() && (is_listed || DENSE_SAVING * rows as f64 <= all) {
            rows = self.survey.size().min(2 * rows);
            self.use_rows(rows);
            draft = self.improve(draft, DOUBLING_ITERATIONS)?;
        }
        if !is_listed {
            return Ok(draft.into());
        }
        let mut rule = self.rule.clone();
        if let Some(regulariser) = &mut rule.regulariser {
            regulariser.rows = all;
        }
        let settled = match source.in_memory() {
            _ if self.survey.is_whole() => self.converged(draft, self.data(), rule)?,
            Some(data) => {
                draft.forget_rows();
                self.converged(draft, data.with_missing(false).with_labels(None)?, rule)?
            }
            None => return Ok(self.averaged_over_draws(draft, source, rule)?.into()),
        };
        self.reseeded += settled.reseeded;
        Ok(Polished { model: settled.draft.model, is_settled: true })
    }

    /// Truncated EM on all the rows, with another chance for components that it leaves idle.
    fn converged(&self, draft: Draft, data: Data, mut rule: UpdateRule) -> Result<Converged> {
        let rows = self.survey.census.effective_rows();
        let stopping = Stopping::Negligible { rows: THOROUGHNESS * rows };
        let mut improve = |draft: Draft, iterations| {
            draft.improved(data, rows, &mut rule, Limit { iterations, stopping }, self.progress)
        };
        let iterations = match draft.model.layout() {
            Layout::Diagonal => LAST_DIAGONAL_ITERATIONS,
            Layout::Full => LAST_FULL_ITERATIONS,
        };
        let mut draft = improve(draft, iterations)?;
        let size = draft.model.n_components();
        let judge = Judge::new(&draft.model, size, rows, self.rule.regulariser.is_some());
        let mut idle = judge.count_idle(&draft.model);
        let mut reseeded = 0;
        for _ in 0..MOST_RESEEDINGS {
            if idle == 0 {
                break;
            }
            let enlarged = improve(draft.with_heaviest_halved(idle)?, RESEEDING_ITERATIONS)?;
            let groups = regroup(&enlarged, data, &judge, size, &self.rule.frozen)?;
            draft =
                improve(self.assembled(&enlarged, groups, &draft.model)?, RESEEDING_ITERATIONS)?;
            let left = judge.count_idle(&draft.model);
            if left >= idle {
                break;
            }
            reseeded += idle - left;
            idle = left;
        }
        Ok(Converged { draft, reseeded })
    }

    /// Online EM on fresh samples, whose memory is that of one sample.
    fn averaged_over_draws(
        &mut self,
        mut draft: Draft,
        source: &dyn Source,
        mut rule: UpdateRule,
    ) -> Result<Draft> {
        let size = self.survey.size();
        let epochs = DRAWN_EPOCHS * self.survey.census.effective_rows() / size as f64;
        let draws = MOST_DRAWS.min(epochs as usize);
        let mut running: Option<Stats> = None;
        for drawn in 0..draws {
            let batch = self.survey.fresh_batch(source, &mut self.random)?;
            self.use_batch(batch);
            // By now a component that only the first sample supported has lost its weight.
            let judge = self.judge(&draft.model, draft.model.n_components());
            if drawn == draws / 4 && judge.count_idle(&draft.model) > 0 {
                draft.forget_rows();
                draft = self.improve(draft, 1)?;
                draft = self.mend(draft)?;
                running = None;
                continue;
            }
            let mut stats = draft.accumulate_afresh(self.data())?;
            (self.progress)(draft.model.n_components(), stats.totals.mean_log_likelihood())?;
            let mut rows = self.batch.rows;
            if let Some(mut past) = running {
                // The first half of the draws forget quickly, and the rest average their noise away.
                let memory = 1 + drawn.saturating_sub(draws / 2);
                past.scale(memory as f64 * stats.totals.weight / past.totals.weight)?;
                stats.add(&past)?;
                rows *= 1.0 + memory as f64;
            }
            if let Some(regulariser) = &mut rule.regulariser {
                regulariser.rows = rows;
            }
            draft.model = rule.apply_in_fit(&draft.model, &stats)?.0;
            running = Some(stats);
        }
        Ok(draft)
    }
}

struct Converged {
    draft: Draft,
    reseeded: usize,
}
