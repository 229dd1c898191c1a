//! Speaker verification against a universal background model (UBM).
//!
//! A speaker is the UBM with other means, μ_k + s_k, and other weights, r_k w_k. With the whitened
//! y = W_k (x − μ_k) and δ = W_k s_k, the log-likelihood ratio of a frame is
//!
//! ```text
//! ln Σ_k exp(2 y·δ + ln r_k − δ·δ + ln p(k | x))
//! ```
//!
//! where p is the UBM's posterior among the components summed over. So each exponent is the dot
//! product of a frame's *terms* [2y, 1, ln p] and a speaker's [δ, ln r − δ·δ, 1]: half the work of
//! scoring the speaker's Gaussian, and no difference of two large log-likelihoods is taken.

mod exact;
mod matrix;
mod terms;
mod trials;

use once_cell::race::OnceBox;

use crate::simd::{Both, Buffer, Family, STRIP};
use crate::speech::Utterances;
use crate::{Gmm, Real, Result, ensure, in_precision, parallel};

/// With fewer speakers than this, exact scores come faster from each speaker's own mixture.
const MANY_SPEAKERS: usize = 24;
/// Speakers whose terms lie side by side, one to a lane.
const PANEL: usize = STRIP;

/// One utterance to be scored against one speaker.
#[derive(Clone, Copy)]
pub struct Trial {
    pub utterance: usize,
    pub speaker: usize,
}

pub struct Verifier {
    ubm: Gmm,
    /// (speakers, K)
    weights: Vec<f64>,
    /// (speakers, K, D)
    means: Vec<f64>,
    /// The terms of each panel of speakers, and of each speaker alone. Built on first use.
    panels: Vec<Both<Lazy>>,
    speakers: Vec<Both<Lazy>>,
}

struct Lazy;

impl Family for Lazy {
    type Of<T: Real> = OnceBox<Buffer<T>>;
}

impl Verifier {
    /// `weights` is (speakers, K), and `means` (speakers, K, D).
    pub fn new(ubm: Gmm, weights: Vec<f64>, means: Vec<f64>) -> Result<Self> {
        let size = ubm.means().len();
        let count = means.len() / size;
        ensure!(count > 0 && count * size == means.len(), "each speaker needs {size} means");
        let k = ubm.n_components();
        ensure!(weights.len() == count * k, "each speaker needs {k} weights");
        let lazy = |count| (0..count).map(|_| Both(OnceBox::new(), OnceBox::new())).collect();
        let panels = lazy(count.div_ceil(PANEL));
        let verifier = Self { ubm, weights, means, panels, speakers: lazy(count) };
        parallel::map(count, verifier.means.len(), |speaker| verifier.check_speaker(speaker))?;
        Ok(verifier)
    }

    pub fn n_speakers(&self) -> usize {
        self.speakers.len()
    }

    /// The (K, D) means of every speaker in turn.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    fn weights_of(&self, speaker: usize) -> &[f64] {
        let k = self.ubm.n_components();
        &self.weights[speaker * k..][..k]
    }

    fn means_of(&self, speaker: usize) -> &[f64] {
        let size = self.ubm.means().len();
        &self.means[speaker * size..][..size]
    }

    /// The mean log-likelihood ratio per frame: (utterances, speakers).
    ///
    /// Each frame is scored on the UBM's `top` best components for it, or on all of them.
    pub fn score(&self, utterances: Utterances, top: Option<usize>, out: &mut [f64]) -> Result<()> {
        let speakers = self.n_speakers();
        let top = self.components_used(top)?;
        assert_eq!(out.len(), utterances.count() * speakers);
        if top == self.ubm.n_components() && speakers < MANY_SPEAKERS {
            let trial = |i| Trial { utterance: i / speakers, speaker: i % speakers };
            let trials: Vec<Trial> = (0..out.len()).map(trial).collect();
            return self.exact(utterances, &trials, out);
        }
        in_precision!(self.ubm.gaussians(), utterances.rows, T => {
            self.matrix::<T>(utterances, top, out)
        })
    }

    /// Like [`Self::score`], for the listed trials alone.
    pub fn score_trials(
        &self,
        utterances: Utterances,
        trials: &[Trial],
        top: Option<usize>,
        out: &mut [f64],
    ) -> Result<()> {
        assert_eq!(out.len(), trials.len());
        let known = |t: &Trial| t.utterance < utterances.count() && t.speaker < self.n_speakers();
        ensure!(trials.iter().all(known), "a trial names an unknown utterance or speaker");
        let top = self.components_used(top)?;
        if top == self.ubm.n_components() {
            return self.exact(utterances, trials, out);
        }
        in_precision!(self.ubm.gaussians(), utterances.rows, T => {
            self.trials::<T>(utterances, trials, top, out)
        })
    }

    fn components_used(&self, top: Option<usize>) -> Result<usize> {
        ensure!(top != Some(0), "top must be at least 1");
        Ok(top.unwrap_or(usize::MAX).min(self.ubm.n_components()))
    }
}

/// Scores the trials a group at a time, in parallel.
///
/// `split` gives a trial's key, such as its speaker, and its other half. `score` takes a key and
/// the other halves of the trials that have it, in rising order.
fn in_groups(
    trials: &[Trial],
    split: impl Fn(Trial) -> (usize, usize) + Sync,
    cycles: usize,
    score: impl Fn(usize, &[usize]) -> Result<Vec<f64>> + Sync,
    out: &mut [f64],
) -> Result<()> {
    let key = |position: usize| split(trials[position]).0;
    let other = |&position: &usize| split(trials[position]).1;
    let mut order: Vec<usize> = (0..trials.len()).collect();
    order.sort_by_key(|&position| split(trials[position]));
    let groups: Vec<_> = order.chunk_by(|&a, &b| key(a) == key(b)).collect();
    let scores = parallel::map(groups.len(), cycles, |index| {
        let others: Vec<usize> = groups[index].iter().map(other).collect();
        score(key(groups[index][0]), &others)
    })?;
    for (&position, score) in order.iter().zip(scores.concat()) {
        out[position] = score;
    }
    Ok(())
}
