//! Some of the rows, or some of the components.

use std::ops::Range;

/// Indices that are either consecutive or listed.
#[derive(Clone, Copy, Debug)]
pub enum Subset<'a> {
    Run { start: usize, len: usize },
    Listed(&'a [u32]),
}

impl Subset<'_> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::Listed(indices) => indices.len(),
        }
    }

    /// The index at `position`.
    #[inline(always)]
    pub fn get(self, position: usize) -> usize {
        match self {
            Self::Run { start, .. } => start + position,
            Self::Listed(indices) => indices[position] as usize,
        }
    }

    /// The indices at some positions.
    #[inline(always)]
    pub fn part(self, positions: Range<usize>) -> Self {
        match self {
            Self::Run { start, .. } => {
                Self::Run { start: start + positions.start, len: positions.len() }
            }
            Self::Listed(indices) => Self::Listed(&indices[positions]),
        }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(move |position| self.get(position))
    }
}

impl From<Range<usize>> for Subset<'_> {
    #[inline(always)]
    fn from(range: Range<usize>) -> Self {
        Self::Run { start: range.start, len: range.len() }
    }
}
