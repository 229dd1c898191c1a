//! A transcript as a graph of states, in which every node has two ways in.

use std::ops::Range;

use crate::{Result, ensure};

/// One place in a transcript: the equally likely runs of units that may fill it.
///
/// A word's pronunciations are such runs, and an empty run makes the place optional.
pub type Choice = Vec<Vec<usize>>;

/// Where every path starts, before the first frame.
pub const START: usize = 0;

#[derive(Clone, Copy)]
pub enum Node {
    Start,
    /// Emits a frame, after itself or after the node `from`.
    State {
        pdf: usize,
        from: usize,
    },
    /// Where two alternatives meet. It takes no time.
    Junction {
        from: [usize; 2],
    },
}

impl Node {
    pub fn pdf(&self) -> Option<usize> {
        match *self {
            Self::State { pdf, .. } => Some(pdf),
            _ => None,
        }
    }
}

/// Nodes come after those that lead to them, and every path ends at the last.
pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each node, the fewest frames that a path needs after it.
    pub frames_needed: Vec<usize>,
    /// The log probability of choosing one alternative at each place, which all paths share.
    pub log_prior: f64,
}

impl Graph {
    /// `units` holds the pdfs of each unit's states.
    pub fn new(transcript: &[Choice], units: &[Range<usize>]) -> Result<Self> {
        let mut nodes = vec![Node::Start];
        let mut log_prior = 0.0;
        for choice in transcript {
            ensure!(!choice.is_empty(), "a place in the transcript has no alternatives");
            let entrance = nodes.len() - 1;
            let mut exit = None;
            for run in choice {
                let mut last = entrance;
                for &unit in run {
                    ensure!(unit < units.len(), "the transcript has an unknown unit");
                    for pdf in units[unit].clone() {
                        nodes.push(Node::State { pdf, from: last });
                        last = nodes.len() - 1;
                    }
                }
                if let Some(earlier) = exit {
                    nodes.push(Node::Junction { from: [earlier, last] });
                    last = nodes.len() - 1;
                }
                exit = Some(last);
            }
            log_prior -= (choice.len() as f64).ln();
        }
        ensure!(nodes.len() > 1, "the transcript is empty");
        Ok(Self { frames_needed: frames_needed(&nodes), nodes, log_prior })
    }

    pub fn end(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The pdf of a node on a path.
    pub fn pdf(&self, state: usize) -> usize {
        self.nodes[state].pdf().expect("paths list only states")
    }

    /// The nodes that are states, in order.
    pub fn states(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].pdf().is_some()).collect()
    }

    pub fn check_frames(&self, frames: usize) -> Result<()> {
        let least = self.frames_needed[START].max(1);
        ensure!(frames >= least, "{frames} frames are too few for the transcript's {least} states");
        Ok(())
    }

    /// The states of a route with the fewest of them. Of equals, it takes the first alternative.
    pub fn shortest_route(&self) -> Vec<usize> {
        let mut lengths = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            lengths[index] = match *node {
                Node::Start => 0,
                Node::State { from, .. } => lengths[from] + 1,
                Node::Junction { from: [a, b] } => usize::min(lengths[a], lengths[b]),
            };
        }
        let mut route = Vec::new();
        let mut node = self.end();
        loop {
            node = match self.nodes[node] {
                Node::Start => break,
                Node::State { from, .. } => {
                    route.push(node);
                    from
                }
                Node::Junction { from } => from[usize::from(lengths[from[1]] < lengths[from[0]])],
            };
        }
        route.reverse();
        route
    }
}

fn frames_needed(nodes: &[Node]) -> Vec<usize> {
    let mut needed = vec![usize::MAX; nodes.len()];
    needed[nodes.len() - 1] = 0;
    for (index, node) in nodes.iter().enumerate().rev() {
        match *node {
            Node::Start => {}
            Node::State { from, .. } => needed[from] = needed[from].min(needed[index] + 1),
            Node::Junction { from } => {
                for from in from {
                    needed[from] = needed[from].min(needed[index]);
                }
            }
        }
    }
    needed
}
