//! Left-to-right hidden Markov models over an acoustic model.
//!
//! Every unit has the same number of states, and state s of unit u is pdf u × states + s. A path
//! through a transcript visits each state of each unit in turn, for one frame or more.

mod train;
mod trellis;

pub use train::HmmTrainer;
use trellis::Trellis;

use crate::speech::Utterances;
use crate::speech::acoustic::AmDiagGmm;
use crate::{Result, Rows, ensure, parallel};

pub struct GmmHmm {
    /// Each unit's states alone, so that an utterance is scored only under its own units.
    units: Vec<AmDiagGmm>,
    /// For each pdf, the logarithms of the probabilities of staying and of moving on.
    transitions: Vec<[f64; 2]>,
    states: usize,
}

impl GmmHmm {
    /// `self_loops` holds each state's probability of staying for another frame.
    pub fn new(model: &AmDiagGmm, states: usize, self_loops: &[f64]) -> Result<Self> {
        let pdfs = model.pdfs();
        ensure!(
            states > 0 && pdfs.len().is_multiple_of(states),
            "{} pdfs are not units of {states} states",
            pdfs.len()
        );
        ensure!(
            self_loops.len() == pdfs.len(),
            "there are {} self-loops for {} states",
            self_loops.len(),
            pdfs.len()
        );
        ensure!(
            self_loops.iter().all(|&p| 0.0 < p && p < 1.0),
            "a self-loop's probability must be between 0 and 1"
        );
        let units =
            pdfs.chunks(states).map(|own| AmDiagGmm::new(own.to_vec())).collect::<Result<_>>()?;
        Ok(Self {
            units,
            transitions: self_loops.iter().map(|p| [p.ln(), (1.0 - p).ln()]).collect(),
            states,
        })
    }

    /// Writes each frame's state on the best path, counted along the transcript, and returns that
    /// path's log-likelihood.
    pub fn align(&self, frames: Rows, transcript: &[usize], out: &mut [i64]) -> Result<f64> {
        self.trellis(frames, transcript)?.best_path(out)
    }

    /// The log-likelihood of the frames, summed over all paths through the transcript.
    pub fn log_likelihood(&self, frames: Rows, transcript: &[usize]) -> Result<f64> {
        self.trellis(frames, transcript)?.all_paths()
    }

    /// The log-likelihood of each utterance as each single unit: (utterances, units).
    pub fn score_units(&self, utterances: Utterances, out: &mut [f64]) -> Result<()> {
        let cycles = 300 * utterances.rows.count() * self.units.len();
        let rows = out.chunks_exact_mut(self.units.len()).enumerate();
        parallel::for_each(
            rows,
            cycles,
            || (),
            |(), (utterance, out)| {
                for (unit, score) in out.iter_mut().enumerate() {
                    *score = utterances.on(utterances.range(utterance), |frames| {
                        self.log_likelihood(frames, &[unit])
                    })?;
                }
                Ok(())
            },
        )
    }

    fn trellis(&self, frames: Rows, transcript: &[usize]) -> Result<Trellis> {
        let (count, states) = (frames.count(), self.states);
        ensure!(
            transcript.iter().all(|&unit| unit < self.units.len()),
            "the transcript has an unknown unit"
        );
        trellis::check_size(count, transcript.len() * states)?;
        let mut distinct = transcript.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let mut scores = vec![0.0; distinct.len() * count * states];
        for (&unit, scores) in distinct.iter().zip(scores.chunks_exact_mut(count * states)) {
            self.units[unit].log_likelihood(frames, scores)?;
        }
        let chain = transcript.iter().flat_map(|unit| {
            let first_score = distinct.binary_search(unit).expect("listed") * count * states;
            (0..states).map(move |s| (first_score + s, self.transitions[unit * states + s]))
        });
        Ok(Trellis { chain: chain.collect(), scores, stride: states, frames: count })
    }
}
