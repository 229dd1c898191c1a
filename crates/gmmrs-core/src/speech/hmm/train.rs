//! Viterbi training from a flat start.

use std::ops::Range;

use super::band::Band;
use super::flat_start::{Alignment, Pauses};
use super::graph::{Choice, Graph, START};
use super::model::{FRAME_CYCLES, GmmHmm, unit_pdfs};
use super::trellis::Trellis;
use crate::estimate::{Floors, Starvation, UpdateRule};
use crate::memory::check_room;
use crate::model::check_size;
use crate::speech::Utterances;
use crate::speech::acoustic::AmDiagGmm;
use crate::train::clustering::{Scales, cells};
use crate::{Gmm, Layout, Result, Selection, ensure, parallel, random_stream};

/// The variance floor, as a share of each column's variance over all frames.
const VARIANCE_FLOOR: f64 = 0.01;
/// Frames that a state needs for each of its Gaussians.
const FRAMES_PER_GAUSSIAN: f64 = 40.0;
/// A Gaussian with less than about a frame is removed.
const LEAST_FRAMES: f64 = 0.9;
/// How far apart twins start, in standard deviations.
const PERTURB: f64 = 0.2;
/// Scoring frames under their own states alone is cheap, so each alignment serves several updates.
const UPDATES_PER_ALIGNMENT: usize = 2;
/// The nodes by which one alignment may always differ from the last: two words or so.
const MARGIN: usize = 32;
/// Each frame has a node and a pdf in two alignments at once, a label, and a share of a graph.
const FRAME_BYTES: usize = 64;

pub struct HmmTrainer {
    /// The number of states of each unit.
    pub states: Vec<usize>,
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
    /// `observe` is given the mean log-likelihood per frame of each alignment.
    pub fn fit(
        &self,
        utterances: Utterances,
        transcripts: &[Vec<Choice>],
        pauses: Option<Pauses>,
        mut observe: impl FnMut(f64) -> Result<()>,
    ) -> Result<Trained> {
        let mut run = Run::new(&self.states, utterances, transcripts, pauses)?;
        run.reestimate()?;
        let mut curve = Vec::new();
        let mut size = 1;
        loop {
            for _ in 0..self.iterations {
                let log_likelihood = run.realign(&self.states, size == 1)?;
                run.reestimate()?;
                curve.push(log_likelihood);
                observe(log_likelihood)?;
            }
            let allowed =
                |frames: &f64| self.components.min((frames / FRAMES_PER_GAUSSIAN) as usize);
            if run.frames.iter().map(allowed).all(|most| most <= size) {
                return Ok(Trained { model: run.model, self_loops: run.self_loops, curve });
            }
            size *= 2;
            let targets: Vec<usize> = run.frames.iter().map(|n| allowed(n).min(size)).collect();
            run.model = run.model.split(&targets, PERTURB, self.seed ^ (size as u64) << 32)?;
        }
    }
}

/// A training in progress.
struct Run<'a> {
    utterances: Utterances<'a>,
    graphs: Vec<Graph>,
    alignments: Vec<Alignment>,
    rule: UpdateRule,
    model: AmDiagGmm,
    self_loops: Vec<f64>,
    /// The frames that each pdf was last estimated from.
    frames: Vec<f64>,
}

impl<'a> Run<'a> {
    fn new(
        states: &[usize],
        utterances: Utterances<'a>,
        transcripts: &[Vec<Choice>],
        pauses: Option<Pauses>,
    ) -> Result<Self> {
        assert_eq!(transcripts.len(), utterances.count());
        let units = unit_pdfs(states)?;
        let pdfs = units[units.len() - 1].end;
        check_size(Layout::Diagonal, pdfs, utterances.rows.width())?;
        check_room(FRAME_BYTES * utterances.rows.count())?;
        let mut graphs = Vec::with_capacity(transcripts.len());
        let mut alignments = Vec::with_capacity(transcripts.len());
        for (index, transcript) in transcripts.iter().enumerate() {
            let graph = Graph::new(transcript, &units)?;
            alignments.push(first_alignment(&graph, utterances.range(index), pauses, &units)?);
            graphs.push(graph);
        }
        let whole = one_gaussian(utterances)?;
        Ok(Self {
            utterances,
            graphs,
            alignments,
            rule: update_rule(&whole),
            model: AmDiagGmm::new(vec![whole; pdfs])?,
            self_loops: vec![0.5; pdfs],
            frames: vec![0.0; pdfs],
        })
    }

    /// Finds each utterance's best path near its last, and returns the log-likelihood per frame.
    fn realign(&mut self, states: &[usize], is_rough: bool) -> Result<f64> {
        let hmm = GmmHmm::new(&self.model, states, &self.self_loops)?;
        let count = self.utterances.rows.count();
        let realign = |index: usize| {
            let graph = &self.graphs[index];
            // An even start strays from the truth as a random walk does.
            let stray = if is_rough { 2 * graph.nodes.len().isqrt() } else { 0 };
            let band =
                Band::AboutAPath { path: &self.alignments[index].path, margin: MARGIN + stray };
            let (path, total) = self.utterances.on(self.utterances.range(index), |frames| {
                Trellis::new(&hmm.states, graph, frames, band)?.best_path()
            })?;
            Ok((Alignment::along(graph, path), total))
        };
        let found = parallel::map(self.graphs.len(), FRAME_CYCLES * count, realign)?;
        let totals: Vec<f64>;
        (self.alignments, totals) = found.into_iter().unzip();
        Ok(totals.iter().sum::<f64>() / count as f64)
    }

    fn reestimate(&mut self) -> Result<()> {
        let mut labels = Vec::with_capacity(self.utterances.rows.count());
        let mut stays = vec![0.0; self.frames.len()];
        self.frames.fill(0.0);
        for Alignment { path, pdfs } in &self.alignments {
            for (frame, &pdf) in pdfs.iter().enumerate() {
                let stayed = frame > 0 && path[frame - 1] == path[frame] && pdfs[frame - 1] == pdf;
                stays[pdf] += f64::from(stayed);
                self.frames[pdf] += 1.0;
                labels.push(pdf as i64);
            }
        }
        // One imagined frame of each kind keeps both transitions possible.
        let self_loop = |(stays, frames): (&f64, &f64)| (stays + 1.0) / (frames + 2.0);
        self.self_loops = stays.iter().zip(&self.frames).map(self_loop).collect();

        let has_mixtures = self.model.n_gaussians() > self.frames.len();
        for _ in 0..if has_mixtures { UPDATES_PER_ALIGNMENT } else { 1 } {
            let labels = Selection::uniform(&labels, 1)?;
            let stats = self.model.accumulate(self.utterances.rows.into(), labels, None)?;
            self.model = self.model.update(&self.rule, &stats)?.0;
        }
        Ok(())
    }
}

fn first_alignment(
    graph: &Graph,
    frames: Range<usize>,
    pauses: Option<Pauses>,
    units: &[Range<usize>],
) -> Result<Alignment> {
    ensure!(graph.frames_needed[START] > 0, "a transcript needs a unit that is not optional");
    graph.check_frames(frames.len())?;
    Ok(match pauses {
        None => Alignment::even(graph, frames.len()),
        Some(Pauses { unit, is_quiet }) => {
            Alignment::around_pauses(graph, &is_quiet[frames], units[unit].clone())
        }
    })
}

fn update_rule(whole: &Gmm) -> UpdateRule {
    let least_variances = whole.covariance(0).iter().map(|v| VARIANCE_FLOOR * v).collect();
    UpdateRule {
        floors: Floors { variance: Some(least_variances), ..Floors::default() },
        starvation: Starvation {
            min_occupancy: LEAST_FRAMES,
            remove: true,
            ..Starvation::default()
        },
        ..UpdateRule::default()
    }
}

fn one_gaussian(utterances: Utterances) -> Result<Gmm> {
    utterances.rows.check_finite()?;
    cells(utterances.rows.into(), &Scales::of(utterances.rows)?, 1, &mut random_stream(0, 0))
}
