//! The units' models, and what they say about transcribed frames.

use std::ops::Range;

use super::band::Band;
use super::emissions::Emissions;
use super::graph::{Choice, Graph};
use super::trellis::{States, Transition, Trellis};
use crate::speech::Utterances;
use crate::speech::acoustic::AmDiagGmm;
use crate::{Result, Rows, ensure, parallel};

/// A rough cost of one frame in a small trellis, which says whether threads are worth waking.
pub(super) const FRAME_CYCLES: usize = 1000;

pub struct GmmHmm {
    /// The pdfs of each unit's states.
    units: Vec<Range<usize>>,
    pub(super) states: States,
}

impl GmmHmm {
    /// `states` holds each unit's number of states, and `self_loops` each state's probability of
    /// staying for another frame.
    pub fn new(model: &AmDiagGmm, states: &[usize], self_loops: &[f64]) -> Result<Self> {
        let units = unit_pdfs(states)?;
        let count = units[units.len() - 1].end;
        let pdfs = model.n_pdfs();
        ensure!(pdfs == count, "there are {pdfs} pdfs for {count} states");
        let given = self_loops.len();
        ensure!(given == count, "there are {given} self-loops for {count} states");
        ensure!(
            self_loops.iter().all(|&p| 0.0 < p && p < 1.0),
            "a self-loop's probability must be between 0 and 1"
        );
        let transition = |p: &f64| Transition { stay: p.ln(), leave: (1.0 - p).ln() };
        let transitions = self_loops.iter().map(transition).collect();
        let emissions = Emissions::new(model, &units);
        Ok(Self { units, states: States { emissions, transitions } })
    }

    pub fn n_units(&self) -> usize {
        self.units.len()
    }

    /// Writes each frame's state on the best path of its utterance. States are counted along the
    /// transcript, through every alternative.
    pub fn align(
        &self,
        utterances: Utterances,
        transcripts: &[Vec<Choice>],
        out: &mut [i64],
    ) -> Result<()> {
        assert_eq!(transcripts.len(), utterances.count());
        let align = |(): &mut (), (index, out): (usize, &mut [i64])| {
            let graph = Graph::new(&transcripts[index], &self.units)?;
            let (path, _) = utterances.on(utterances.range(index), |frames| {
                Trellis::new(&self.states, &graph, frames, Band::AboutTheBest)?.best_path()
            })?;
            let states = graph.states();
            for (out, node) in out.iter_mut().zip(path) {
                *out = states.partition_point(|&state| state < node) as i64;
            }
            Ok(())
        };
        let cycles = FRAME_CYCLES * out.len();
        parallel::for_each(utterances.split(out).enumerate(), cycles, || (), align)
    }

    /// The log-likelihood of the frames, summed over the paths through the transcript.
    pub fn log_likelihood(&self, frames: Rows, transcript: &[Choice]) -> Result<f64> {
        let graph = Graph::new(transcript, &self.units)?;
        let trellis = Trellis::new(&self.states, &graph, frames, Band::AboutTheBest)?;
        trellis.total(&trellis.all_paths()?)
    }

    /// The log-likelihood of each utterance as each single unit: (utterances, units).
    ///
    /// It is −∞ for a unit of more states than there are frames.
    pub fn score_units(&self, utterances: Utterances, out: &mut [f64]) -> Result<()> {
        let any_unit: Choice = (0..self.n_units()).map(|unit| vec![unit]).collect();
        let graph = Graph::new(&[any_unit], &self.units)?;
        let states = graph.states();
        let score = |(): &mut (), (index, out): (usize, &mut [f64])| {
            let reached = utterances.on(utterances.range(index), |frames| {
                let trellis = Trellis::new(&self.states, &graph, frames, Band::Whole)?;
                let reached = trellis.all_paths()?;
                trellis.total(&reached)?;
                Ok(reached)
            })?;
            for (score, pdfs) in out.iter_mut().zip(&self.units) {
                *score = reached.score(states[pdfs.end - 1]);
            }
            Ok(())
        };
        let cycles = FRAME_CYCLES * utterances.rows.count();
        parallel::for_each(out.chunks_exact_mut(self.n_units()).enumerate(), cycles, || (), score)
    }
}

/// The pdfs of units with these numbers of states.
pub(super) fn unit_pdfs(states: &[usize]) -> Result<Vec<Range<usize>>> {
    ensure!(!states.is_empty(), "an HMM needs one or more units");
    ensure!(!states.contains(&0), "each unit needs one or more states");
    let mut units = Vec::with_capacity(states.len());
    let mut first: usize = 0;
    for &count in states {
        let end = first.saturating_add(count);
        units.push(first..end);
        first = end;
    }
    Ok(units)
}
