//! The first alignment, which is made before there is a model.

use std::ops::Range;

use super::graph::Graph;

/// A guess at where nobody speaks, which keeps the first models of speech clear of silence.
#[derive(Clone, Copy)]
pub struct Pauses<'a> {
    /// The unit of silence.
    pub unit: usize,
    /// One for each frame.
    pub is_quiet: &'a [bool],
}

/// One utterance's frames, each with its node in the graph and the pdf that learns from it.
pub struct Alignment {
    pub path: Vec<usize>,
    pub pdfs: Vec<usize>,
}

impl Alignment {
    pub fn along(graph: &Graph, path: Vec<usize>) -> Self {
        Self { pdfs: path.iter().map(|&node| graph.pdf(node)).collect(), path }
    }

    /// Shares the frames equally among the states of the shortest route.
    pub fn even(graph: &Graph, frames: usize) -> Self {
        Self::along(graph, spread(&graph.shortest_route(), frames).collect())
    }

    /// Like [`Self::even`] for the loud frames. Each quiet run is shared among `silence`'s pdfs.
    pub fn around_pauses(graph: &Graph, is_quiet: &[bool], silence: Range<usize>) -> Self {
        let route = graph.shortest_route();
        let loud = is_quiet.iter().filter(|&&quiet| !quiet).count();
        if loud < route.len() {
            return Self::even(graph, is_quiet.len());
        }
        let silence: Vec<usize> = silence.collect();
        let mut spoken = spread(&route, loud);
        let mut path = Vec::with_capacity(is_quiet.len());
        let mut pdfs = Vec::with_capacity(is_quiet.len());
        for run in is_quiet.chunk_by(|a, b| a == b) {
            if run[0] {
                // The path only centres the first search, so it may wait where it is.
                let waiting = path.last().copied().unwrap_or(route[0]);
                path.resize(path.len() + run.len(), waiting);
                pdfs.extend(spread(&silence, run.len()));
                continue;
            }
            for node in spoken.by_ref().take(run.len()) {
                path.push(node);
                pdfs.push(graph.pdf(node));
            }
        }
        Self { path, pdfs }
    }
}

/// Repeats each item in turn, to make `count` of them.
fn spread(items: &[usize], count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| items[index * items.len() / count])
}
