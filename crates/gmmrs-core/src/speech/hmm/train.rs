//! Viterbi training from a flat start.

use super::{GmmHmm, trellis};
use crate::estimate::{Floors, Starvation, UpdateRule};
use crate::model::check_size;
use crate::speech::Utterances;
use crate::speech::acoustic::AmDiagGmm;
use crate::train::Starter;
use crate::{Gmm, Layout, Result, Selection, Structure, ensure, parallel, random_stream};

/// The variance floor, as a share of each column's variance over all frames.
const VARIANCE_FLOOR: f64 = 0.01;
/// Frames that a state needs for each of its Gaussians.
const FRAMES_PER_GAUSSIAN: f64 = 40.0;
/// A Gaussian with less than about a frame is removed. Every state has one frame or more.
const LEAST_FRAMES: f64 = 0.9;
/// How far apart twins start, in standard deviations.
const PERTURB: f64 = 0.2;
/// Scoring frames under their own states alone is cheap, so each alignment serves several updates.
const UPDATES_PER_ALIGNMENT: usize = 2;

pub struct HmmTrainer {
    pub units: usize,
    pub states: usize,
    /// The most Gaussians in a state.
    pub components: usize,
    /// Alignments at each number of Gaussians, which doubles from 1.
    pub iterations: usize,
    pub seed: u64,
}

pub struct Trained {
    pub model: AmDiagGmm,
    pub self_loops: Vec<f64>,
    /// The mean log-likelihood per frame of each alignment.
    pub curve: Vec<f64>,
}

impl HmmTrainer {
    pub fn fit(&self, utterances: Utterances, transcripts: &[Vec<usize>]) -> Result<Trained> {
        assert_eq!(transcripts.len(), utterances.count());
        ensure!(
            transcripts.iter().flatten().all(|&unit| unit < self.units),
            "a transcript has an unknown unit"
        );
        let pdfs = self.units.saturating_mul(self.states);
        check_size(Layout::Diagonal, pdfs, utterances.rows.width())?;
        let mut labels = Vec::with_capacity(utterances.rows.count());
        // Every path leaves each state once for each time that a transcript has it.
        let mut visits = vec![0.0; pdfs];
        for (index, transcript) in transcripts.iter().enumerate() {
            let (frames, length) = (utterances.range(index).len(), transcript.len() * self.states);
            trellis::check_size(frames, length)?;
            labels.extend((0..frames).map(|t| self.pdf(transcript, t * length / frames)));
            (0..length).for_each(|state| visits[self.pdf(transcript, state) as usize] += 1.0);
        }
        let whole = one_gaussian(utterances)?;
        let rule = UpdateRule {
            floors: Floors {
                variance: Some(whole.covariance(0).iter().map(|v| VARIANCE_FLOOR * v).collect()),
                ..Floors::default()
            },
            starvation: Starvation {
                min_occupancy: LEAST_FRAMES,
                remove: true,
                ..Starvation::default()
            },
            ..UpdateRule::default()
        };
        let reestimate = |mut model: AmDiagGmm, labels: &[i64]| -> Result<_> {
            let mut frames = Vec::new();
            for _ in 0..if model.n_gaussians() > pdfs { UPDATES_PER_ALIGNMENT } else { 1 } {
                let stats = model.accumulate(
                    utterances.rows.into(),
                    Selection::uniform(labels, 1)?,
                    None,
                )?;
                (frames, model) = (model.occupancies(&stats), model.update(&rule, &stats)?.0);
            }
            // One imagined frame of each kind keeps both transitions possible.
            let self_loops: Vec<f64> =
                frames.iter().zip(&visits).map(|(n, v)| (n - v + 1.0) / (n + 2.0)).collect();
            Ok((model, self_loops, frames))
        };
        let (mut model, mut self_loops, mut frames) =
            reestimate(AmDiagGmm::new(vec![whole; pdfs])?, &labels)?;
        let (mut curve, mut size) = (Vec::new(), 1);
        loop {
            for _ in 0..self.iterations {
                let hmm = GmmHmm::new(&model, self.states, &self_loops)?;
                curve.push(
                    self.realign(&hmm, utterances, transcripts, &mut labels)? / labels.len() as f64,
                );
                (model, self_loops, frames) = reestimate(model, &labels)?;
            }
            let allowed: Vec<usize> = frames
                .iter()
                .map(|n| self.components.min((n / FRAMES_PER_GAUSSIAN) as usize))
                .collect();
            if allowed.iter().all(|&most| most <= size) {
                return Ok(Trained { model, self_loops, curve });
            }
            size *= 2;
            let targets: Vec<usize> = allowed.iter().map(|&most| most.min(size)).collect();
            model = model.split(&targets, PERTURB, self.seed ^ (size as u64) << 32)?;
        }
    }

    fn pdf(&self, transcript: &[usize], state: usize) -> i64 {
        (transcript[state / self.states] * self.states + state % self.states) as i64
    }

    /// Sets each frame's pdf to that of the best path, and returns the paths' log-likelihood.
    fn realign(
        &self,
        hmm: &GmmHmm,
        utterances: Utterances,
        transcripts: &[Vec<usize>],
        mut labels: &mut [i64],
    ) -> Result<f64> {
        let (mut totals, cycles) = (vec![0.0; transcripts.len()], 300 * labels.len());
        let jobs = totals.iter_mut().enumerate().map(|(index, total)| {
            (
                index,
                total,
                labels.split_off_mut(..utterances.range(index).len()).expect("one label a frame"),
            )
        });
        parallel::for_each(
            jobs,
            cycles,
            || (),
            |(), (index, total, labels)| {
                let transcript = &transcripts[index];
                *total = utterances
                    .on(utterances.range(index), |frames| hmm.align(frames, transcript, labels))?;
                labels.iter_mut().for_each(|label| *label = self.pdf(transcript, *label as usize));
                Ok(())
            },
        )?;
        Ok(totals.iter().sum())
    }
}

fn one_gaussian(utterances: Utterances) -> Result<Gmm> {
    utterances.rows.check_finite()?;
    Starter::new(utterances.rows.into(), Structure::Diagonal, Floors::default())?
        .kmeans(1, &mut random_stream(0, 0))
}
