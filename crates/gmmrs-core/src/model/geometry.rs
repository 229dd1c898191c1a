//! The 14 structures of Celeux and Govaert (1995), under mclust's names.
//!
//! A covariance is λ D A Dᵀ: a volume λ, a diagonal shape A of determinant 1, and orthogonal axes D.
//! Three letters say whether each is Equal among the components, Variable, or the Identity.

use crate::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Identity,
    Equal,
    Variable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub volume: Sharing,
    pub shape: Sharing,
    pub orientation: Sharing,
}

/// In mclust's order, from the fewest parameters to the most.
pub const CODES: [&str; 14] = [
    "EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV",
    "VVV",
];

impl Geometry {
    /// Reads one of [`CODES`].
    pub fn parse(code: &str) -> Option<Self> {
        if !CODES.contains(&code) {
            return None;
        }
        let sharing = |position: usize| match code.as_bytes()[position] {
            b'I' => Sharing::Identity,
            b'E' => Sharing::Equal,
            _ => Sharing::Variable,
        };
        Some(Self { volume: sharing(0), shape: sharing(1), orientation: sharing(2) })
    }

    pub fn code(self) -> String {
        let letter = |sharing| match sharing {
            Sharing::Identity => 'I',
            Sharing::Equal => 'E',
            Sharing::Variable => 'V',
        };
        [self.volume, self.shape, self.orientation].into_iter().map(letter).collect()
    }

    pub fn layout(self) -> Layout {
        if self.orientation == Sharing::Identity { Layout::Diagonal } else { Layout::Full }
    }

    /// Whether all components have the same covariance.
    pub fn is_tied(self) -> bool {
        ![self.volume, self.shape, self.orientation].contains(&Sharing::Variable)
    }

    /// Whether the covariances are multiples of one matrix.
    pub fn is_proportional(self) -> bool {
        ![self.shape, self.orientation].contains(&Sharing::Variable)
    }

    /// The names of what is equal among the components.
    pub fn shared_parts(self) -> Vec<&'static str> {
        let parts = [(self.volume, "volume"), (self.shape, "shape"), (self.orientation, "axes")];
        parts.iter().filter(|(own, _)| *own == Sharing::Equal).map(|(_, name)| *name).collect()
    }

    /// The parameters of one covariance in `d` dimensions that are shared in this way.
    pub fn parameters(self, sharing: Sharing, d: usize) -> usize {
        let parts = [(self.volume, 1), (self.shape, d - 1), (self.orientation, d * (d - 1) / 2)];
        parts.iter().filter(|(own, _)| *own == sharing).map(|(_, count)| count).sum()
    }
}
