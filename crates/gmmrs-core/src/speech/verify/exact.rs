//! Trials on all components, which each speaker's own mixture scores in strips.

use ndarray::Array2;

use super::{Trial, Verifier, order_by};
use crate::linalg::sum;
use crate::speech::Utterances;
use crate::{Gmm, Result, parallel};

impl Verifier {
    /// The mixture of one speaker.
    pub fn model(&self, speaker: usize) -> Result<Gmm> {
        let ubm = &self.ubm;
        let means = Array2::from_shape_vec(ubm.means().dim(), self.means_of(speaker).to_vec());
        let means = means.expect("sized when built");
        Gmm::new(ubm.structure().clone(), ubm.weights().to_vec(), means, ubm.covariances().clone())
    }

    pub(super) fn exact(
        &self,
        utterances: Utterances,
        trials: &[Trial],
        out: &mut [f64],
    ) -> Result<()> {
        let mut background = vec![0.0; utterances.rows.count()];
        self.ubm.log_likelihood(utterances.rows, &mut background)?;
        let order = order_by(trials, |trial| (trial.speaker, trial.utterance));
        let groups: Vec<_> =
            order.chunk_by(|&a, &b| trials[a].speaker == trials[b].speaker).collect();
        let frames = trials.iter().map(|trial| utterances.range(trial.utterance).len()).sum();
        let scores = parallel::map(groups.len(), self.ubm.scoring_cycles(frames), |index| {
            let chosen: Vec<_> = groups[index].iter().map(|&i| trials[i].utterance).collect();
            let model = self.model(trials[groups[index][0]].speaker)?;
            mean_ratios(&model, utterances, &chosen, &background)
        })?;
        order.iter().zip(scores.concat()).for_each(|(&position, score)| out[position] = score);
        Ok(())
    }
}

/// The mean of log-likelihood less `background` over each chosen utterance, in rising order.
fn mean_ratios(
    model: &Gmm,
    utterances: Utterances,
    chosen: &[usize],
    background: &[f64],
) -> Result<Vec<f64>> {
    let (mut means, mut scores) = (Vec::with_capacity(chosen.len()), Vec::<f64>::new());
    // Neighbours are scored together, so that short utterances still fill the strips.
    for run in chosen.chunk_by(|a, b| b - a <= 1) {
        let frames = utterances.range(run[0]).start..utterances.range(run[run.len() - 1]).end;
        scores.resize(frames.len(), 0.0);
        utterances.on(frames.clone(), |rows| model.log_likelihood(rows, &mut scores))?;
        means.extend(run.iter().map(|&utterance| utterances.range(utterance)).map(|own| {
            let (scores, background) =
                (&scores[own.start - frames.start..], &background[own.clone()]);
            sum(own.len(), |i| (scores[i] - background[i]) / own.len() as f64)
        }));
        parallel::poll_interrupt()?;
    }
    Ok(means)
}
