//! Which nodes of a graph are searched in each block of frames.

use std::ops::Range;

use super::graph::Graph;

/// A trellis of up to this many frames × nodes is searched whole. Each takes a bit: 128 MiB.
const MOST_CELLS: usize = 1 << 30;
/// The band of a recording of over 87 minutes. It is about a minute of speech wide.
const LEAST_WIDTH: usize = 2048;

#[derive(Clone, Copy)]
pub enum Band<'a> {
    Whole,
    /// As many nodes as [`MOST_CELLS`] allows, about the best one so far.
    AboutTheBest,
    /// The nodes within `margin` of an earlier path, which is so among those searched.
    AboutAPath {
        path: &'a [usize],
        margin: usize,
    },
}

impl Band<'_> {
    /// The nodes to search in `block`, of `frames` in all.
    ///
    /// `reached` gives the nodes that were searched before the block, with their scores.
    pub fn nodes(
        &self,
        graph: &Graph,
        block: Range<usize>,
        frames: usize,
        reached: impl Iterator<Item = (usize, f64)>,
    ) -> Range<usize> {
        let count = graph.nodes.len();
        let wanted = match *self {
            Self::Whole => 0..count,
            Self::AboutTheBest => {
                let width = (MOST_CELLS / frames).max(LEAST_WIDTH).min(count);
                let frames_left = frames - block.start;
                let in_time = reached.filter(|&(node, _)| graph.frames_needed[node] <= frames_left);
                let best = in_time.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(node, _)| node);
                let first = best.saturating_sub(width / 2).min(count - width);
                first..first + width
            }
            Self::AboutAPath { path, margin } => {
                let before = block.start.checked_sub(1).map_or(0, |frame| path[frame]);
                let after = path.get(block.end).copied().unwrap_or(count);
                before.saturating_sub(margin)..count.min(after + margin)
            }
        };
        if block.end == frames { wanted.start..count } else { wanted }
    }
}
