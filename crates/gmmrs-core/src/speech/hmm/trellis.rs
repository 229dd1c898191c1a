//! The Viterbi and forward recursions over a chain of states.

use crate::{Real, Result, ensure, parallel};

/// Frames × states of one utterance. Each takes a byte, and at most a float64 more.
const MAX_CELLS: usize = 1 << 30;

pub struct Trellis {
    /// For each state, where its scores start, and its log probabilities of staying and moving on.
    pub chain: Vec<(usize, [f64; 2])>,
    pub scores: Vec<f64>,
    /// The distance from a state's score for one frame to that for the next.
    pub stride: usize,
    pub frames: usize,
}

pub fn check_size(frames: usize, states: usize) -> Result<()> {
    ensure!(states > 0, "the transcript is empty");
    ensure!(frames >= states, "{frames} frames are too few for the transcript's {states} states");
    ensure!(
        frames.saturating_mul(states) <= MAX_CELLS,
        "{frames} frames by {states} states pass the limit of {MAX_CELLS}; cut the utterance up"
    );
    Ok(())
}

impl Trellis {
    pub fn best_path(&self, out: &mut [i64]) -> Result<f64> {
        let states = self.chain.len();
        let mut entered = vec![false; self.frames * states];
        let total = self.sweep(|frame, state, stay, enter| {
            entered[frame * states + state] = enter > stay;
            stay.max(enter)
        })?;
        let mut state = states - 1;
        for frame in (0..self.frames).rev() {
            out[frame] = state as i64;
            state -= usize::from(frame > 0 && entered[frame * states + state]);
        }
        Ok(total)
    }

    pub fn all_paths(&self) -> Result<f64> {
        self.sweep(|_, _, stay, enter| {
            let (top, gap) = (stay.max(enter), -(stay - enter).abs());
            if gap > f64::NEGLIGIBLE { top + gap.exp().ln_1p() } else { top }
        })
    }

    /// Runs the recursion, in which `join` combines staying in a state with entering it.
    fn sweep(&self, mut join: impl FnMut(usize, usize, f64, f64) -> f64) -> Result<f64> {
        let states = self.chain.len();
        let mut reached = vec![f64::NEG_INFINITY; states];
        reached[0] = self.scores[self.chain[0].0];
        for frame in 1..self.frames {
            // Only these states can be reached by now and still leave time for the rest.
            let open = (states + frame).saturating_sub(self.frames)..states.min(frame + 1);
            for state in open.rev() {
                let (first, [stay, _]) = self.chain[state];
                let enter = state
                    .checked_sub(1)
                    .map_or(f64::NEG_INFINITY, |s| reached[s] + self.chain[s].1[1]);
                reached[state] = join(frame, state, reached[state] + stay, enter)
                    + self.scores[first + frame * self.stride];
            }
            if frame % 1024 == 0 {
                parallel::poll_interrupt()?;
            }
        }
        let total = reached[states - 1] + self.chain[states - 1].1[1];
        ensure!(total.is_finite(), "the log-likelihood is too large to represent");
        Ok(total)
    }
}
