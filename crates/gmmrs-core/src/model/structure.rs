//! The constraints that a model's covariances may be under.

use super::geometry::{CODES, Geometry, Sharing};
use crate::{Error, Layout, Result, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Structure {
    /// One variance for each component: VII.
    Spherical,
    /// VVI
    Diagonal,
    /// One full covariance for all components: EEE.
    Tied,
    /// VVV
    Full,
    /// The other ten of the 14 geometries, in all of which the components share something.
    Shared(Geometry),
    /// Columns are cut into consecutive blocks of these sizes, and are linked within a block.
    BlockDiagonal(Vec<usize>),
    /// Columns are linked when they have the same offset in blocks of the same size.
    BlockwiseDiagonal(Vec<usize>),
    /// Pairs of columns are the real and imaginary parts of circularly symmetric complex numbers,
    /// whose covariance has the inner structure.
    Circular(Box<Structure>),
}

/// Columns of a block structure are linked when these are equal.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Block(usize),
    Offset { offset: usize, block_size: usize },
}

impl Structure {
    /// Reads the `covariance` and `blocks` settings of the user interfaces.
    pub fn parse(covariance: &str, blocks: Option<Vec<usize>>) -> Result<Self> {
        ensure!(
            blocks.iter().flatten().all(|&size| size > 0),
            "every block needs at least one column"
        );
        if let Some(name) = covariance.strip_prefix("complex ") {
            ensure!(blocks.is_none(), "complex rows cannot have blocks");
            let inner = Self::named(name)?;
            ensure!(
                !matches!(inner, Self::Shared(_)),
                "complex rows need covariance 'diag', 'spherical', 'tied' or 'full', not '{name}'"
            );
            return Ok(Self::Circular(Box::new(inner)));
        }
        match (Self::named(covariance)?, blocks) {
            (plain, None) => Ok(plain),
            (Self::Diagonal, Some(sizes)) => Ok(Self::BlockwiseDiagonal(sizes)),
            (Self::Full, Some(sizes)) => Ok(Self::BlockDiagonal(sizes)),
            _ => Err(Error::Invalid(format!(
                "blocks need covariance 'diag' or 'full', not '{covariance}'"
            ))),
        }
    }

    fn named(name: &str) -> Result<Self> {
        match name {
            "spherical" | "VII" => Ok(Self::Spherical),
            "diag" | "VVI" => Ok(Self::Diagonal),
            "tied" | "EEE" => Ok(Self::Tied),
            "full" | "VVV" => Ok(Self::Full),
            _ => Geometry::parse(name).map(Self::Shared).ok_or_else(|| {
                Error::Invalid(format!(
                    "covariance must be 'diag', 'spherical', 'tied' or 'full', or one of {}, \
                     not '{name}'",
                    CODES.join(", ")
                ))
            }),
        }
    }

    /// The 14 structures, from EII to VVV.
    pub fn geometric() -> Vec<Self> {
        CODES.iter().map(|code| Self::named(code).expect("a known code")).collect()
    }

    /// The `covariance` setting that [`Self::parse`] reads.
    pub fn name(&self) -> String {
        match self {
            Self::Spherical => "spherical".into(),
            Self::Diagonal | Self::BlockwiseDiagonal(_) => "diag".into(),
            Self::Tied => "tied".into(),
            Self::Full | Self::BlockDiagonal(_) => "full".into(),
            Self::Shared(geometry) => geometry.code(),
            Self::Circular(inner) => format!("complex {}", inner.name()),
        }
    }

    /// Which of the 14 this is. Blocks and complex numbers are none of them.
    pub fn geometry(&self) -> Option<Geometry> {
        match self {
            Self::Spherical => Geometry::parse("VII"),
            Self::Diagonal => Geometry::parse("VVI"),
            Self::Tied => Geometry::parse("EEE"),
            Self::Full => Geometry::parse("VVV"),
            Self::Shared(geometry) => Some(*geometry),
            _ => None,
        }
    }

    /// Whether all components have the same covariance: EII, EEI and EEE.
    pub fn is_tied(&self) -> bool {
        match self {
            Self::Circular(inner) => inner.is_tied(),
            Self::Shared(geometry) => geometry.is_tied(),
            other => *other == Self::Tied,
        }
    }

    /// Whether each component has one variance for all columns: EII and VII.
    pub fn is_spherical(&self) -> bool {
        match self {
            Self::Circular(inner) => inner.is_spherical(),
            Self::Shared(geometry) => geometry.shape == Sharing::Identity,
            other => *other == Self::Spherical,
        }
    }

    pub fn blocks(&self) -> Option<&[usize]> {
        match self {
            Self::BlockDiagonal(sizes) | Self::BlockwiseDiagonal(sizes) => Some(sizes),
            _ => None,
        }
    }

    /// What remains of the structure among some of the columns, whether or not others are given.
    pub fn of_marginal(&self) -> Self {
        let survives = match self {
            Self::Shared(geometry) => geometry.is_proportional(),
            other => other.blocks().is_none(),
        };
        match self.layout() {
            _ if survives => self.clone(),
            Layout::Diagonal => Self::Diagonal,
            Layout::Full => Self::Full,
        }
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Circular(inner) => inner.layout(),
            Self::Shared(geometry) => geometry.layout(),
            Self::Spherical | Self::Diagonal => Layout::Diagonal,
            Self::BlockwiseDiagonal(sizes) if sizes.len() == 1 => Layout::Diagonal,
            _ => Layout::Full,
        }
    }

    pub fn check_width(&self, d: usize) -> Result<()> {
        if let Some(sizes) = self.blocks() {
            let total = sizes.iter().copied().fold(0, usize::saturating_add);
            ensure!(total == d, "the blocks add up to {total} columns, but there are {d}");
        }
        ensure!(
            d.is_multiple_of(2) || !matches!(self, Self::Circular(_)),
            "complex numbers need pairs of columns"
        );
        Ok(())
    }

    /// The link of each column, for block structures.
    fn links(&self) -> Option<Vec<Link>> {
        let mut links = Vec::new();
        for (block, &block_size) in self.blocks()?.iter().enumerate() {
            links.extend((0..block_size).map(|offset| match self {
                Self::BlockDiagonal(_) => Link::Block(block),
                _ => Link::Offset { offset, block_size },
            }));
        }
        Some(links)
    }

    /// Replaces a sample covariance by the most likely one for a model of one component.
    ///
    /// What components share is the work of [`CovarianceStep`](super::CovarianceStep).
    pub fn project(&self, covariance: &mut [f64], d: usize) {
        if self.is_spherical() && covariance.iter().any(|&v| v != covariance[0]) {
            covariance.fill(covariance.iter().sum::<f64>() / d as f64);
        }
        if let Self::Circular(inner) = self {
            make_circular(inner.layout(), covariance, d);
        }
        if let Some(links) = self.links().filter(|_| self.layout() == Layout::Full) {
            for (row, own) in covariance.chunks_exact_mut(d).zip(&links) {
                for (entry, other) in row.iter_mut().zip(&links) {
                    if other != own {
                        *entry = 0.0;
                    }
                }
            }
        }
    }

    /// Gives columns whose variances must be equal the largest of their floors.
    pub(super) fn level_floor(&self, floor: &mut [f64]) {
        let group = match self {
            _ if self.is_spherical() => floor.len(),
            Self::Circular(_) => 2,
            _ => return,
        };
        for floors in floor.chunks_exact_mut(group) {
            floors.fill(floors.iter().copied().fold(0.0, f64::max));
        }
    }

    /// The free parameters of `k` components in `d` dimensions, with their weights and means.
    pub fn parameters(&self, k: usize, d: usize) -> usize {
        self.parameters_beside_frozen(k, d, 0)
    }

    /// The same when some components keep their mean and covariance, and so fix what is shared.
    pub fn parameters_beside_frozen(&self, k: usize, d: usize, frozen: usize) -> usize {
        let own = d + self.covariance_parameters(Sharing::Variable, d);
        let shared = if frozen == 0 { self.covariance_parameters(Sharing::Equal, d) } else { 0 };
        k - 1 + (k - frozen) * own + shared
    }

    /// The parameters of one covariance that are shared in this way.
    pub fn covariance_parameters(&self, sharing: Sharing, d: usize) -> usize {
        if let Some(geometry) = self.geometry() {
            return geometry.parameters(sharing, d);
        }
        if self.is_tied() != (sharing == Sharing::Equal) {
            return 0;
        }
        if let Some(links) = self.links() {
            let linked_up_to = |i: usize| links[..=i].iter().filter(|&&l| l == links[i]).count();
            return (0..d).map(linked_up_to).sum();
        }
        match self.layout() {
            _ if self.is_spherical() => 1,
            Layout::Diagonal => d / 2,
            Layout::Full => d * d / 4,
        }
    }
}

/// Averages a covariance with that of the same numbers times i, so that each 2 x 2 block has the
/// form [[p, −q], [q, p]].
fn make_circular(layout: Layout, covariance: &mut [f64], d: usize) {
    if layout == Layout::Diagonal {
        for pair in covariance.chunks_exact_mut(2) {
            pair.fill(pair[0].midpoint(pair[1]));
        }
        return;
    }
    for rows in covariance.chunks_exact_mut(2 * d) {
        let (real, imaginary) = rows.split_at_mut(d);
        for (upper, lower) in real.chunks_exact_mut(2).zip(imaginary.chunks_exact_mut(2)) {
            let p = upper[0].midpoint(lower[1]);
            let q = lower[0].midpoint(-upper[1]);
            upper.copy_from_slice(&[p, -q]);
            lower.copy_from_slice(&[q, p]);
        }
    }
}
