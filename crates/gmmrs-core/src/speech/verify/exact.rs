//! Trials on all components, which each speaker's own mixture scores in strips.
//!
//! That gives a ratio as the difference of two log-likelihoods, which has no digits left when both
//! are huge, as they are for a clipped frame. Such *far* frames are scored by their terms instead.

use ndarray::Array2;

use super::{Trial, Verifier, in_groups};
use crate::linalg::sum;
use crate::speech::Utterances;
use crate::{Gmm, Result, parallel};

/// Nats below a typical frame at which float32's rounding of a score passes 1e-4.
const FAR: f64 = 1000.0;

/// The UBM's log-likelihood of each frame.
struct Background {
    scores: Vec<f64>,
    /// Frames that score less than this are far.
    least: f64,
}

impl Background {
    fn new(ubm: &Gmm, utterances: Utterances) -> Result<Self> {
        let mut scores = vec![0.0; utterances.rows.count()];
        ubm.log_likelihood(utterances.rows, &mut scores)?;
        let peak = ubm.gaussians().constants.iter().copied().fold(f64::MIN, f64::max);
        let typical = peak - ubm.n_features() as f64 / 2.0;
        Ok(Self { scores, least: typical - FAR })
    }

    fn is_far(&self, frame: usize) -> bool {
        self.scores[frame] < self.least
    }

    /// The share of the near frames in the mean ratio of each `chosen` utterance, in rising order.
    fn near_ratios(
        &self,
        model: &Gmm,
        utterances: Utterances,
        chosen: &[usize],
    ) -> Result<Vec<f64>> {
        let mut means = Vec::with_capacity(chosen.len());
        let mut scores: Vec<f64> = Vec::new();
        // Neighbours are scored together, so that short utterances still fill the strips.
        for run in chosen.chunk_by(|a, b| b - a <= 1) {
            let frames = utterances.range(run[0]).start..utterances.range(run[run.len() - 1]).end;
            scores.resize(frames.len(), 0.0);
            utterances.on(frames.clone(), |rows| model.log_likelihood(rows, &mut scores))?;
            for (ratio, frame) in scores.iter_mut().zip(frames.clone()) {
                *ratio = if self.is_far(frame) { 0.0 } else { *ratio - self.scores[frame] };
            }
            for &utterance in run {
                let own = utterances.range(utterance);
                let ratios = &scores[own.start - frames.start..];
                means.push(sum(own.len(), |i| ratios[i]) / own.len() as f64);
            }
            parallel::poll_interrupt()?;
        }
        Ok(means)
    }
}

impl Verifier {
    /// The mixture of one speaker.
    pub fn model(&self, speaker: usize) -> Result<Gmm> {
        let ubm = &self.ubm;
        let weights = self.weights_of(speaker).to_vec();
        let means = Array2::from_shape_vec(ubm.means().dim(), self.means_of(speaker).to_vec());
        let means = means.expect("sized when built");
        Gmm::new(ubm.structure().clone(), weights, means, ubm.covariances().clone())
    }

    pub(super) fn exact(
        &self,
        utterances: Utterances,
        trials: &[Trial],
        out: &mut [f64],
    ) -> Result<()> {
        let background = Background::new(&self.ubm, utterances)?;
        let frames = trials.iter().map(|trial| utterances.range(trial.utterance).len()).sum();
        let score_speaker = |speaker, chosen: &[usize]| {
            background.near_ratios(&self.model(speaker)?, utterances, chosen)
        };
        let by_speaker = |trial: Trial| (trial.speaker, trial.utterance);
        in_groups(trials, by_speaker, self.ubm.scoring_cycles(frames), score_speaker, out)?;
        self.add_far_frames(&background, utterances, trials, out)
    }

    /// Adds the share of the far frames to each trial's score.
    fn add_far_frames(
        &self,
        background: &Background,
        utterances: Utterances,
        trials: &[Trial],
        out: &mut [f64],
    ) -> Result<()> {
        let far: Vec<usize> =
            (0..utterances.rows.count()).filter(|&frame| background.is_far(frame)).collect();
        if far.is_empty() {
            return Ok(());
        }
        let score_utterance = |utterance, speakers: &[usize]| {
            let frames = utterances.range(utterance);
            let first = far.partition_point(|&frame| frame < frames.start);
            let own = &far[first..far.partition_point(|&frame| frame < frames.end)];
            let rows = utterances.rows.select(own);
            let totals = self.total_ratios::<f64>(rows.view(), speakers, self.ubm.n_components());
            let totals = totals.map_err(|error| error.renumbered(|row| own[row]))?;
            Ok(totals.iter().map(|total| total / frames.len() as f64).collect())
        };
        let mut shares = vec![0.0; trials.len()];
        let by_utterance = |trial: Trial| (trial.utterance, trial.speaker);
        let cycles = self.ubm.scoring_cycles(far.len() * self.n_speakers());
        in_groups(trials, by_utterance, cycles, score_utterance, &mut shares)?;
        for (score, share) in out.iter_mut().zip(shares) {
            *score += share;
        }
        Ok(())
    }
}
