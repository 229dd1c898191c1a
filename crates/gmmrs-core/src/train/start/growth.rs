//! Few rows first: growing a model by splitting, while its batch of rows grows with it.

use super::draft::is_listed;
use super::search::SETTLE_ITERATIONS;
use super::split::Cut;
use super::{Draft, Starter};
use crate::train::Source;
use crate::{Gmm, Layout, Result};

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// Values in a sample: 48 MiB of float64.
const SAMPLE_VALUES: usize = 6 << 20;
/// Rows that every batch has, if the data does.
const LEAST_ROWS: usize = 8192;
/// Multiplications in a pass that take too little time to matter.
const CHEAP_PASS: usize = 50_000_000;

/// Rows enough to place `k` components, and more where that is cheap, to catch small clusters.
pub fn batch_size(layout: Layout, k: usize, d: usize) -> usize {
    let needed = match layout {
        Layout::Diagonal => knob("DROWS", 128.0) as usize,
        Layout::Full => 128.max(knob("FROWS", 8.0) as usize * d),
    };
    let cheap = (CHEAP_PASS / (k * k * (8 + layout.size(d)))).min(1024);
    (k * needed.max(cheap)).max(LEAST_ROWS).min(SAMPLE_VALUES / d).max(16 * k)
}

/// The rows of a survey for `k` components. Sizes are rounded up, so that candidates share surveys.
pub fn sample_size(layout: Layout, k: usize, d: usize) -> usize {
    let batch = batch_size(layout, k, d);
    (4 * batch.next_power_of_two()).min(SAMPLE_VALUES / d).max(batch)
}

impl Starter<'_> {
    /// The default start: a search at a size that makes it cheap, and growth from there.
    pub fn searched(&mut self, k: usize) -> Result<Draft> {
        let layout = self.structure.layout();
        let d = self.n_features();
        let rows = |size| batch_size(layout, size, d).min(self.survey.size());
        let pass = |size| rows(size) * size * (8 + d + layout.size(d) / 2);
        let mut size = k;
        while size > 8 && pass(size) > knob("DIRECT", 6e7) as usize {
            size = size.div_ceil(2);
        }
        self.use_rows(rows(size));
        let mut draft = self.explore(size, self.affordable_effort(size))?;
        if size == k {
            return Ok(draft);
        }
        while size < k {
            size = next_size(size, k);
            self.use_rows(batch_size(layout, size, d));
            draft = self.split_to(draft, size)?;
            draft = self.improve(draft, knob("STEPS", 4.0) as usize)?;
        }
        self.search(draft, knob("PATIENCE", 1.0) as usize)
    }

    /// A start that grows from one component, on the rows at work.
    pub fn grown_by_splitting(&mut self, k: usize) -> Result<Draft> {
        let mut draft = self.explore(1, self.affordable_effort(1))?;
        while draft.model.n_components() < k {
            if draft.model.n_components() > 1 {
                draft = self.improve(draft, knob("STEPS", 4.0) as usize)?;
            }
            let size = next_size(draft.model.n_components(), k);
            draft = self.split_to(draft, size)?;
        }
        Ok(draft)
    }

    /// Drops the idle components that no row needs, and splits those that gain most from it.
    fn split_to(&mut self, mut draft: Draft, size: usize) -> Result<Draft> {
        let count = draft.model.n_components();
        draft.list_candidates(self.data(), size)?;
        let judge = self.judge(&draft.model, size);
        let halves = self.halves(&draft, Cut::Natural)?;
        let is_viable = |k: usize| !judge.is_idle(halves.lesser_weight(k));
        let cycles = 3 * count * draft.model.layout().factor_cycles(self.n_features());
        let gains = crate::parallel::map(count, cycles, |k| Ok(halves.gain(k)))?;
        let mut chosen: Vec<usize> = (0..count).collect();
        chosen
            .sort_by(|&a, &b| is_viable(b).cmp(&is_viable(a)).then(gains[b].total_cmp(&gains[a])));
        chosen.truncate(size - count);
        halves.apply(&draft, &(0..count).collect::<Vec<_>>(), &chosen)
    }

    /// Runs EM on ever more rows, while that is cheaper than exact passes over all of them.
    ///
    /// Returns whether it has converged on all the rows.
    pub fn polish(&mut self, mut draft: Draft, source: &dyn Source) -> Result<(Gmm, bool)> {
        let is_listed = is_listed(draft.model.layout(), draft.model.n_components());
        let mut rows = self.data().rows.count() - self.batch.strays;
        let all = self.survey.census.effective_rows();
        while rows < self.survey.size() && (is_listed || (4 * rows) as f64 <= all) {
            rows = self.survey.size().min(2 * rows);
            self.use_rows(rows);
            draft = self.improve(draft, knob("POLISH", 4.0) as usize)?;
        }
        if !is_listed {
            return Ok((draft.model, false));
        }
        if self.survey.is_whole() {
            return Ok((
                self.improve(draft, knob("LAST", SETTLE_ITERATIONS as f64) as usize)?.model,
                true,
            ));
        }
        let Some(data) = source.in_memory() else { return Ok((draft.model, false)) };
        if let Some(candidates) = &mut draft.candidates {
            candidates.truncate(0);
        }
        if let Some(regulariser) = &mut self.rule.regulariser {
            regulariser.rows = all;
        }
        let draft = draft.improved(
            data.with_labels(None)?,
            all,
            &mut self.rule,
            knob("ALL", 3.0) as usize,
            self.progress,
        )?;
        Ok((draft.model, true))
    }
}

/// The next size on the way to `target`, in steps of equal ratio.
fn next_size(size: usize, target: usize) -> usize {
    let left = target as f64 / size as f64;
    let stages = (left.ln() / knob("RATIO", 1.6).ln()).ceil();
    let next = (size as f64 * left.powf(stages.recip())).round() as usize;
    next.clamp(size + 1, target.min(2 * size))
}
