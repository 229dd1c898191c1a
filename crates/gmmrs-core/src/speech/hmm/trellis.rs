//! The one recursion over frames and nodes, which gives the best path or the sum of all.
//!
//! With p the self-loop of a state s that follows node n, and ⊕ the maximum or the log-sum:
//!
//! ```text
//! α_t(s) = ((α_{t−1}(s) + ln p) ⊕ (α_{t−1}(n) + ln(1 − p))) + ln p(x_t | s)
//! α_t(junction) = α_t(a) ⊕ α_t(b)
//! ```
//!
//! A path leaves each state that it enters, so it pays for leaving on its way in. Frames are taken
//! a block at a time, and all that is kept of a block is a bit for each choice of a way in.

use std::ops::Range;

use super::band::Band;
use super::emissions::{Column, Emissions, Scores};
use super::graph::{Graph, Node, START};
use crate::memory::check_room;
use crate::speech::utterances::on_range;
use crate::{Real, Result, Rows, ensure, parallel};

/// Frames in a block: two strips, and about a second of speech.
const BLOCK_FRAMES: usize = 128;
/// How wide a band gets is not known beforehand, so room is checked after so many bytes of choices.
const TRACE_BYTES: usize = 4 << 20;
/// A block's choices at one node: bit t is set if its second way in was taken at frame t.
type Choices = u128;

/// What a model says of its states, by pdf.
pub struct States {
    pub emissions: Emissions,
    pub transitions: Vec<Transition>,
}

/// Log probabilities.
#[derive(Clone, Copy)]
pub struct Transition {
    pub stay: f64,
    pub leave: f64,
}

pub struct Trellis<'a> {
    states: &'a States,
    graph: &'a Graph,
    frames: Rows<'a>,
    band: Band<'a>,
}

/// α for a range of nodes. Any other is out of reach.
pub struct Reached {
    first: usize,
    scores: Vec<f64>,
}

impl Reached {
    pub fn score(&self, node: usize) -> f64 {
        let score = node.checked_sub(self.first).and_then(|index| self.scores.get(index));
        score.copied().unwrap_or(f64::NEG_INFINITY)
    }
}

/// The choices of one block, at the nodes from `first` on.
struct Trace {
    first: usize,
    choices: Vec<Choices>,
}

/// A block's band, with nodes numbered within it. The number after the last is out of reach.
struct Steps {
    states: Vec<StateStep>,
    junctions: Vec<JunctionStep>,
}

struct StateStep {
    node: usize,
    from: usize,
    transition: Transition,
    column: Column,
}

struct JunctionStep {
    node: usize,
    from: [usize; 2],
}

impl<'a> Trellis<'a> {
    pub fn new(
        states: &'a States,
        graph: &'a Graph,
        frames: Rows<'a>,
        band: Band<'a>,
    ) -> Result<Self> {
        graph.check_frames(frames.count())?;
        Ok(Self { states, graph, frames, band })
    }

    /// Each frame's node on the best path, and that path's log-likelihood.
    pub fn best_path(&self) -> Result<(Vec<usize>, f64)> {
        let mut traces = Vec::new();
        let better = |a: f64, b: f64| if b > a { b } else { a };
        let reached = self.sweep(better, |trace| traces.push(trace))?;
        let total = self.total(&reached)?;
        let mut path = vec![0; self.frames.count()];
        let mut node = self.graph.end();
        for frame in (0..path.len()).rev() {
            let trace = &traces[frame / BLOCK_FRAMES];
            let way_in =
                |node: usize| trace.choices[node - trace.first] >> (frame % BLOCK_FRAMES) & 1;
            while let Node::Junction { from } = self.graph.nodes[node] {
                node = from[way_in(node) as usize];
            }
            path[frame] = node;
            if let Node::State { from, .. } = self.graph.nodes[node]
                && way_in(node) == 1
            {
                node = from;
            }
        }
        Ok((path, total))
    }

    /// For each node, the log-likelihood of all the paths that are there at the last frame.
    pub fn all_paths(&self) -> Result<Reached> {
        self.sweep(log_add, drop)
    }

    /// The log-likelihood of the whole transcript.
    pub fn total(&self, reached: &Reached) -> Result<f64> {
        let total = reached.score(self.graph.end()) + self.graph.log_prior;
        ensure!(total.is_finite(), "no path has a log-likelihood that can be represented");
        Ok(total)
    }

    /// Runs the recursion with `join` as ⊕, and gives `keep` each block's choices.
    fn sweep(
        &self,
        join: impl Fn(f64, f64) -> f64,
        mut keep: impl FnMut(Trace),
    ) -> Result<Reached> {
        let count = self.frames.count();
        let mut reached = self.before_any_frame(&join);
        let mut scores = Scores::default();
        let mut unchecked_bytes = 0;
        for start in (0..count).step_by(BLOCK_FRAMES) {
            let block = start..count.min(start + BLOCK_FRAMES);
            let so_far = (reached.first..).zip(reached.scores.iter().copied());
            let nodes = self.band.nodes(self.graph, block.clone(), count, so_far);
            let pdfs = self.graph.nodes[nodes.clone()].iter().filter_map(Node::pdf);
            on_range(self.frames, block.clone(), |frames| {
                self.states.emissions.score(frames, pdfs, &mut scores)
            })?;
            let steps = self.steps(nodes.clone(), &scores);
            let mut before: Vec<f64> = nodes.clone().map(|node| reached.score(node)).collect();
            before.push(f64::NEG_INFINITY);
            let mut now = vec![f64::NEG_INFINITY; before.len()];
            let mut choices = vec![0; nodes.len()];
            for frame in 0..block.len() {
                steps.advance(frame, &scores, &join, &before, &mut now, &mut choices);
                // No path waits at the start, and no step would overwrite it.
                if nodes.start == START {
                    before[START] = f64::NEG_INFINITY;
                }
                std::mem::swap(&mut before, &mut now);
            }
            before.pop();
            reached = Reached { first: nodes.start, scores: before };
            unchecked_bytes += size_of_val(&choices[..]);
            if unchecked_bytes > TRACE_BYTES {
                unchecked_bytes = 0;
                check_room(4 * TRACE_BYTES + count * size_of::<usize>())?;
            }
            keep(Trace { first: nodes.start, choices });
            parallel::poll_interrupt()?;
        }
        Ok(reached)
    }

    /// The start, and what lies behind optional places.
    fn before_any_frame(&self, join: impl Fn(f64, f64) -> f64) -> Reached {
        let mut scores: Vec<f64> = Vec::with_capacity(self.graph.nodes.len());
        for node in &self.graph.nodes {
            scores.push(match *node {
                Node::Start => 0.0,
                Node::State { .. } => f64::NEG_INFINITY,
                Node::Junction { from: [a, b] } => join(scores[a], scores[b]),
            });
        }
        Reached { first: START, scores }
    }

    fn steps(&self, nodes: Range<usize>, scores: &Scores) -> Steps {
        let within = |node: usize| node.checked_sub(nodes.start).unwrap_or(nodes.len());
        let mut steps = Steps { states: Vec::with_capacity(nodes.len()), junctions: Vec::new() };
        for (node, &kind) in self.graph.nodes[nodes.clone()].iter().enumerate() {
            match kind {
                Node::Start => {}
                Node::State { pdf, from } => steps.states.push(StateStep {
                    node,
                    from: within(from),
                    transition: self.states.transitions[pdf],
                    column: scores.columns[pdf],
                }),
                Node::Junction { from } => {
                    steps.junctions.push(JunctionStep { node, from: from.map(within) });
                }
            }
        }
        steps
    }
}

impl Steps {
    /// Sets `now` to α at one frame of the block, given α `before` it.
    fn advance(
        &self,
        frame: usize,
        scores: &Scores,
        join: impl Fn(f64, f64) -> f64,
        before: &[f64],
        now: &mut [f64],
        choices: &mut [Choices],
    ) {
        let bits: [Choices; 2] = [0, 1 << frame];
        let scores = &scores.values[..];
        for &StateStep { node, from, transition, column } in &self.states {
            let stay = before[node] + transition.stay;
            let enter = before[from] + transition.leave;
            now[node] = join(stay, enter) + scores[column.first + frame * column.stride];
            choices[node] |= bits[usize::from(enter > stay)];
        }
        for &JunctionStep { node, from: [a, b] } in &self.junctions {
            now[node] = join(now[a], now[b]);
            choices[node] |= bits[usize::from(now[b] > now[a])];
        }
    }
}

/// ln(e^a + e^b)
fn log_add(a: f64, b: f64) -> f64 {
    let top = a.max(b);
    let gap = -(a - b).abs();
    if gap > f64::NEGLIGIBLE { top + gap.exp().ln_1p() } else { top }
}
